"""Whether there is a GPU."""

from benchmarks.bench import AbsentError
from benchmarks.invoking import program


def require_gpu(bench):
    """Returns its name."""
    name = bench.once("gpu", lambda: bench.run(program("devices.gpu")).found["name"])
    if not name:
        raise AbsentError("no CUDA device")
    return name
