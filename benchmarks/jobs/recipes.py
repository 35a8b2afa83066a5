"""Compares the other shipped recipes, and generated scenes, with `flare7k-star`."""

from benchmarks.invoking import INTERFACES, command, program
from benchmarks.table import row

_TRAIN_ONLY = {"splits.val": 0, "splits.test": 0}
_TRAINING_SIDE = 160
_SAMPLES_PER_SCENE = 10


def _recipe(bench, name, side, on_scenes):
    count = bench.scale.samples if side <= 512 else max(2, bench.scale.samples // 8)
    photos = bench.inputs.by_side[side] if side > 512 else None
    recipe = bench.inputs.recipe(name, photos, count, size=side, **_TRAIN_ONLY)
    if name == "foggy-night":  # its lamps make no flare
        del recipe["flares"]
    if not on_scenes:
        return recipe
    del recipe["backgrounds"]
    scenes = max(2, count // _SAMPLES_PER_SCENE)
    return recipe | {"scenes": scenes, "overrides": {"size": side, **_TRAIN_ONLY}}


def _warm(bench, name, side=512, interface="command", on_scenes=False):
    recipe = _recipe(bench, name, side, on_scenes)
    return bench.cached(
        ("short build", name, side, interface, on_scenes),
        lambda: bench.warm_build(recipe, interface=INTERFACES[interface]),
    )


def _at_three_sizes(bench, name, target, on_scenes=False):
    """Time a stream as small as training's, the command at 512 px, and Python at 1024 px."""
    what = f"`{name}` on scenes" if on_scenes else f"`{name}`"
    small = _recipe(bench, name, _TRAINING_SIDE, on_scenes)
    streamed = bench.run(program("reading.stream", count=small["samples"], **small), 1)
    yield row(f"`stream` of {what} at {_TRAINING_SIDE} px, per sample", streamed.self_timed())
    for side, interface in ((512, "command"), (1024, "Python")):
        star = _warm(bench, "flare7k-star", side, interface)
        ours = _warm(bench, name, side, interface, on_scenes)
        count = _recipe(bench, name, side, on_scenes)["samples"]
        title = f"Warm build of {what}, {count} samples of {side} px, {interface}, per sample"
        note = f"{ours.seconds / star.seconds:.1f} times the cost"
        yield row(title, ours, "`flare7k-star`", star, target, note)


def night(bench):
    yield from _at_three_sizes(bench, "night", 0.25)


def night_haze(bench):
    yield from _at_three_sizes(bench, "night-haze", 0.25)


def foggy_night(bench):
    yield from _at_three_sizes(bench, "foggy-night", 0.5)
    yield from _at_three_sizes(bench, "foggy-night", 0.5, on_scenes=True)


def scenes(bench):
    yield from _at_three_sizes(bench, "night", 0.5, on_scenes=True)
    count, overrides = max(2, bench.scale.samples // 10), {"flares.generate": 1}
    argv = command("prepare", recipe="night", scenes=count, overrides=overrides)
    made = bench.run(argv, 1, cache=bench.scratch("cache"))
    yield row(f"Generating {count} scenes of 512 px, per scene", made.per(count))


def driving(bench):
    star = _warm(bench, "flare7k-star").per(512 * 512 / 1e6)
    for frames, target in zip(bench.inputs.frames, ("", "under 2,000 MB"), strict=True):
        width, height = frames.size
        ours = bench.warm_build(bench.inputs.recipe("driving", frames, **_TRAIN_ONLY))
        what = f"Warm `driving` build of {frames.count} frames of {width} × {height}, per megapixel"
        yield row(what, ours.per(width * height / 1e6), "`flare7k-star` at 512 px", star, target)
