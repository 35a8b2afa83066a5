"""What the jobs of one run share: its folders, its peers, and how a command is started."""

import os
import shutil
from pathlib import Path

from benchmarks.inputs import SCALES, Inputs
from benchmarks.invoking import command
from benchmarks.measuring import CORES, measure

_KEEP_FREED_MEMORY = {
    "MALLOC_TOP_PAD_": str(2**28),
    "MALLOC_TRIM_THRESHOLD_": str(2**32),
    "MALLOC_MMAP_MAX_": "0",
}


class AbsentError(Exception):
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
            "PYTHONPATH": os.pathsep.join(
                filter(None, (str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")))
            ),
        }

    def run(self, words, cores=None, *, cache=None, status=0, **variables):
        os.sync()  # so that no earlier writing is charged to this run
        variables |= {"FLARESYNTH_CACHE": str(cache or self.work / "cache")}
        return measure(words, cores or len(CORES), self.work, self._environment | variables, status)

    def at_its_best(self, words, cores=None):
        return self.run(words, cores, **_KEEP_FREED_MEMORY)

    def median(self, words, **how):
        runs = sorted(self.run(words, **how) for _ in range(self.scale.repeats))
        return runs[len(runs) // 2]

    def once(self, key, take):
        """For what several jobs need."""
        if key not in self._remembered:
            self._remembered[key] = take()
        return self._remembered[key]

    def scratch(self, name=""):
        """A path that is free now, and is removed after the job."""
        path = self.work / "scratch" / name
        shutil.rmtree(path, ignore_errors=True)
        path.parent.mkdir(exist_ok=True)
        return path

    def checkout(self, name):
        path = getattr(self.options, name)
        if not (path and path.is_dir()):
            raise AbsentError(f"no checkout at --{name}")
        return path

    def warm_up(self, recipe):
        """Fill the cache, and have numba compile, as an earlier build would have."""
        self.run(command("prepare", **recipe))
        self.run(command("build", **{**recipe, "samples": 2}, out=self.scratch("dataset")))

    def build(self, recipe, cores=1, interface=command, cache=None):
        """A sample's share of the time from start to exit."""
        words = interface("build", **recipe, out=self.scratch("dataset"))
        return self.run(words, cores, cache=cache).per(recipe["samples"])

    def warm_build(self, recipe, cores=1):
        self.warm_up(recipe)
        return self.build(recipe, cores)
