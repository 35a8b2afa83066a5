"""Times the standard job: builds and streams at 512 px, from the whole flare library."""

from functools import partial

from benchmarks.invoking import program
from benchmarks.jobs.loaders import compare_with_loader
from benchmarks.measuring import CORES
from benchmarks.table import row


def _second_build(bench, name, cores=1):
    """Time a build whose cache was filled by a build with another seed."""
    bench.cached(("warm", name), lambda: bench.warm_up(bench.inputs.recipe(name)))
    recipe = bench.inputs.recipe(name, seed=1)
    return bench.cached(("build", name, cores), lambda: bench.build(recipe, cores))


def cold(bench):
    bench.warm_up(bench.inputs.recipe(samples=2))
    ours = partial(bench.build, bench.inputs.recipe(), cache=bench.scratch("cache"))
    yield compare_with_loader(bench, "flare7k", "Cold `flare7k-star` build, per sample", ours, 15)


def flare7kpp(bench):
    ours = partial(_second_build, bench, "flare7kpp")
    yield compare_with_loader(bench, "flare7k", "Warm `flare7kpp` build, per sample", ours, 25)


def flare7k_star(bench):
    ours = partial(_second_build, bench, "flare7k-star")
    yield compare_with_loader(bench, "flarex", "Warm `flare7k-star` build, per sample", ours, 25)


def cores(bench):
    for count, target in ((2, 1.8), (16, 13)):
        what = f"Warm `flare7k-star` build on {count} cores, per sample"
        if count > len(CORES):
            yield row(what, target=target, note=f"not run: {len(CORES)} cores here")
        else:
            one, many = (_second_build(bench, "flare7k-star", n) for n in (1, count))
            yield row(what, many, "one core", one, target)


def stream(bench, name="flare7k-star"):
    recipe = bench.inputs.recipe(name)
    bench.cached(("warm", name), partial(bench.warm_up, recipe))
    argv = program("reading.stream", count=2 * bench.scale.samples, **recipe)
    what = f"`stream` of `{name}`, shuffled, per sample"
    yield compare_with_loader(bench, "flare7k", what, partial(_run_self_timed, bench, argv), 40)


def stream_flare7kpp(bench):
    yield from stream(bench, "flare7kpp")


def _run_self_timed(bench, argv):
    return bench.run(argv, 1).self_timed()
