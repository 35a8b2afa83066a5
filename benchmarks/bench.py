"""What the jobs of one run share: its folders, its peers, and how a command is started."""

import os
import shutil
from pathlib import Path

from benchmarks.inputs import SCALES, Inputs
from benchmarks.invoking import command
from benchmarks.measuring import CORES, measure
from benchmarks.programs.timing import CLOCK_VARIABLE

_KEEP_FREED_MEMORY = {
    "MALLOC_TOP_PAD_": str(2**28),
    "MALLOC_TRIM_THRESHOLD_": str(2**32),
    "MALLOC_MMAP_MAX_": "0",
}


class UnavailableError(Exception):
    """The job cannot run on this machine."""


class Bench:
    def __init__(self, options):
        self.options, self.scale = options, SCALES[options.scale]
        self.work = options.work / options.scale
        self.work.mkdir(parents=True, exist_ok=True)
        self.inputs = Inputs(self, options.backgrounds)
        self._remembered = {}
        # Both sides start from their defaults, whatever the shell has set.
        self._environment = {
            **{
                k: v for k, v in os.environ.items() if "NUM_THREADS" not in k and "MALLOC_" not in k
            },
            CLOCK_VARIABLE: options.clock,
            "PYTHONPATH": os.pathsep.join(
                filter(None, (str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")))
            ),
        }

    def run(self, argv, cores=None, *, cache=None, status=0, **variables):
        os.sync()  # so that no earlier writing is charged to this run
        variables |= {"FLARESYNTH_CACHE": str(cache or self.work / "cache")}
        return measure(argv, cores or len(CORES), self.work, self._environment | variables, status)

    def run_with_tuned_malloc(self, argv, cores=None, **variables):
        """Run a peer at its fastest, with glibc told to keep freed memory."""
        return self.run(argv, cores, **_KEEP_FREED_MEMORY, **variables)

    def median(self, argv, **options):
        runs = sorted(self.run(argv, **options) for _ in range(self.scale.repeats))
        return runs[len(runs) // 2]

    def cached(self, key, take):
        """Call `take` only once per key, for results that several jobs need."""
        if key not in self._remembered:
            self._remembered[key] = take()
        return self._remembered[key]

    def scratch(self, name=""):
        """Return a path that does not exist yet. It is removed after the job."""
        path = self.work / "scratch" / name
        shutil.rmtree(path, ignore_errors=True)
        path.parent.mkdir(exist_ok=True)
        return path

    def checkout(self, name):
        path = getattr(self.options, name)
        if not (path and path.is_dir()):
            raise UnavailableError(f"no checkout at --{name}")
        return path

    def warm_up(self, recipe):
        """Fill the cache, and have numba compile, as an earlier build would have."""
        self.run(command("prepare", **recipe))
        self.run(command("build", **{**recipe, "samples": 2}, out=self.scratch("dataset")))

    def build(self, recipe, cores=1, interface=command, cache=None):
        """Time a build from start to exit, and divide by its number of samples."""
        argv = interface("build", **recipe, out=self.scratch("dataset"))
        return self.run(argv, cores, cache=cache).per(recipe["samples"])

    def warm_build(self, recipe, interface=command):
        self.warm_up(recipe)
        return self.build(recipe, interface=interface)

    def past_start_up(self, recipe, run):
        """Return a one-core build's time per sample, less the time of a build of one sample."""
        count, alone = recipe["samples"], self.build({**recipe, "samples": 1})
        return run._replace(seconds=(count * run.seconds - alone.seconds) / (count - 1))
