"""Times builds of other sizes than the standard job."""

from functools import partial

from benchmarks.jobs.loaders import compare_with_loader
from benchmarks.measuring import CORES
from benchmarks.table import row


def _against_flarex(bench, what, photos, target, side=512, **overrides):
    recipe = bench.inputs.recipe(photos=photos, size=side, **overrides)
    ours = partial(bench.warm_build, recipe)
    return compare_with_loader(bench, "flarex", what, ours, target, photos, side, recipe)


def _at_side(bench, side):
    photos = bench.inputs.by_side[side]
    what = f"Warm build of {photos.count} samples of {side} px, per sample"
    return _against_flarex(bench, what, photos, 25, side)


def small_samples(bench):
    yield _at_side(bench, 256)


def large_samples(bench):
    for side in (1024, 2048):
        yield _at_side(bench, side)


def large_photos(bench):
    photos, target = bench.inputs.large, "15; 25 past start-up"
    what = f"Warm build from {photos.count} photos of 12 megapixels"
    cropped = {"backgrounds.fit": "crop"}
    yield _against_flarex(bench, f"{what}, cropped, per sample", photos, target, **cropped)
    # From four uses on, the cache keeps a reduced copy of each photo.
    for uses in (1, 10):
        count, resized = uses * photos.count, {"backgrounds.fit": "resize"}
        recipe = bench.inputs.recipe(photos=photos, samples=count, **resized)
        yield row(f"{what}, resized for {count} samples, per sample", bench.warm_build(recipe))


def ten_times(bench):
    """Time ten times the standard job. It uses 256 px, since 512 px would take 43 GB."""
    inputs, runs = bench.inputs, {}
    for times in (1, 10):
        photos = inputs.small._replace(count=times * inputs.standard.count)
        flares, cache = inputs.copied_flares(times), bench.scratch("cache")
        for seed, state in enumerate(("Cold", "Warm")):
            recipe = inputs.recipe(photos=photos, size=256, seed=seed) | {"flares": flares}
            runs[state, times] = bench.build(recipe, len(CORES), cache=cache)
    for state in ("Cold", "Warm"):
        what = f"{state} build of {photos.count:,} samples of 256 px on all cores, per sample"
        yield row(what, runs[state, 10], "a tenth of the job", runs[state, 1])
