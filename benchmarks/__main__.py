"""Time each feature and its peer, and print the results as a Markdown table."""

import argparse
import platform
import sys
import time
from pathlib import Path

import psutil

from benchmarks.bench import Bench, UnavailableError
from benchmarks.inputs import SCALES
from benchmarks.jobs import (
    commands,
    depth,
    evaluating,
    making,
    recipes,
    restoring,
    sizes,
    steps,
    stored,
    transforms,
)
from benchmarks.measuring import CORES, CommandFailedError
from benchmarks.programs.timing import CLOCKS
from benchmarks.table import HEADER, row

JOBS = {
    "cold": making.cold,
    "flare7kpp": making.flare7kpp,
    "flare7k-star": making.flare7k_star,
    "cores": making.cores,
    "stream": making.stream,
    "stream-flare7kpp": making.stream_flare7kpp,
    "night": recipes.night,
    "night-haze": recipes.night_haze,
    "foggy-night": recipes.foggy_night,
    "scenes": recipes.scenes,
    "driving": recipes.driving,
    "transforms": transforms.in_memory,
    "small-samples": sizes.small_samples,
    "large-samples": sizes.large_samples,
    "large-photos": sizes.large_photos,
    "read": stored.read,
    "verify": stored.verify,
    "export": stored.export,
    "report": stored.report,
    "depth-cpu": depth.on_cpu,
    "depth-gpu": depth.on_gpu,
    "depth-host": depth.host,
    "depth-start-up": depth.start_up,
    "step-cpu": steps.uformer_on_cpu,
    "step-gpu": steps.uformer_on_gpu,
    "step-lite": steps.lite,
    "evaluate": evaluating.evaluate,
    "restore": restoring.restore,
    "quick": commands.quick,
    "repeat": commands.repeat,
    "interfaces": commands.interfaces,
}
ON_REQUEST = {"ten-times": sizes.ten_times}


def _path(text):
    return Path(text).absolute()


def _jobs(text):
    known = JOBS | ON_REQUEST
    if unknown := set(text.split(",")) - set(known):
        raise argparse.ArgumentTypeError(f"{', '.join(unknown)}: the jobs are {', '.join(known)}")
    return {name: known[name] for name in text.split(",")}


def _options():
    epilog = f"Jobs: {', '.join(JOBS)}. Only on request: {', '.join(ON_REQUEST)}."
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=epilog)
    add = parser.add_argument
    add("--work", type=_path, required=True, metavar="DIR", help="keeps the inputs between runs")
    add("--backgrounds", type=_path, required=True, metavar="DIR", help="JPEG or PNG photos")
    add("--flare7k", type=_path, metavar="CHECKOUT", help="a clone of ykdai/Flare7K")
    add("--flarex", type=_path, metavar="CHECKOUT", help="a clone of qulishen/FlareX")
    add("--only", type=_jobs, default=JOBS, metavar="JOB,...")
    add("--scale", choices=SCALES, default="default", help="smoke uses tiny inputs, as a check")
    add("--clock", choices=CLOCKS, default="wall", help="cpu suits one-core jobs on a busy machine")
    add("--depth-model", default="Intel/dpt-large", metavar="NAME|DIR")
    add("--inputs-only", action="store_true", help="make the inputs, and time nothing")
    return parser.parse_args()


def _machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return (
        f"{names[0] if names else platform.machine()}, {len(CORES)} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}, "
        f"load {psutil.getloadavg()[0]:.1f} at the start"
    )


def main():
    bench = Bench(_options())
    if bench.options.inputs_only:
        return bench.inputs.make_all()
    method = f"{bench.options.scale} scale, {bench.options.clock} time"
    print(f"{_machine()}, {method}.\n\n{HEADER}", flush=True)
    failed = False
    for name, job in bench.options.only.items():
        began = time.perf_counter()
        try:
            for line in job(bench):
                print(line, flush=True)
        except UnavailableError as reason:
            print(row(f"`{name}`", note=f"not run: {reason}"), flush=True)
        except CommandFailedError as error:
            print(row(f"`{name}`", note="failed"), flush=True)
            print(error, file=sys.stderr)
            failed = True
        finally:
            bench.scratch()
        print(f"{name} took {time.perf_counter() - began:.0f} s", file=sys.stderr)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
