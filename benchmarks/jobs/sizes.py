"""Builds at other sizes than the usual one."""

from functools import partial

from benchmarks.jobs.loaders import beside_loader
from benchmarks.measuring import CORES
from benchmarks.table import row


def sides(bench):
    for side, photos in bench.inputs.by_side.items():
        ours = partial(bench.warm_build, bench.inputs.recipe(photos=photos, size=side))
        what = f"Warm build of {photos.count} samples of {side} px, a sample"
        yield beside_loader(bench, "flarex", what, ours, photos=photos, side=side)


def large_photos(bench):
    photos = bench.inputs.large
    what = f"Warm build from {photos.count} photos of 12 megapixels"
    cropped = partial(bench.warm_build, bench.inputs.recipe(photos=photos))
    yield beside_loader(bench, "flarex", f"{what}, cropped, a sample", cropped, photos=photos)
    resized = bench.inputs.recipe(photos=photos, **{"backgrounds.fit": "resize"})
    yield row(f"{what}, resized, a sample", bench.warm_build(resized))


def ten_times(bench):
    """At 256 px, since the dataset alone would take 43 GB at 512."""
    inputs, runs = bench.inputs, {}
    for times in (1, 10):
        photos = inputs.small._replace(count=times * inputs.usual.count)
        flares, cache = inputs.copied_flares(times), bench.scratch("cache")
        for seed, state in enumerate(("Cold", "Warm")):
            recipe = inputs.recipe(photos=photos, size=256, seed=seed) | {"flares": flares}
            runs[state, times] = bench.build(recipe, len(CORES), cache=cache)
    for state in ("Cold", "Warm"):
        what = f"{state} build of {photos.count:,} samples of 256 px on all cores, a sample"
        yield row(what, runs[state, 10], "a tenth of the job", runs[state, 1])
