"""Drawing the copies of a flare in a sample: where each lies, and how it is turned and scaled."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

from flaresynth.recipe.models import Recipe
from flaresynth.sources.inventory import Flare
from flaresynth.synthesis.choosing import Chooser
from flaresynth.synthesis.flares import ASSET_SIZE
from flaresynth.synthesis.framing import REFERENCE_SIZE
from flaresynth.synthesis.randomness import Draws, round_to_float32
from flaresynth.synthesis.records import NUMBER, RGB, XY, Stored

_FANNING_DEGREES = 10


def _has_tints(recipe: Recipe) -> bool:
    lights = recipe.lights
    return any((lights.on_lamps, lights.mixed, lights.blue, recipe.backgrounds.generate))


@dataclass(frozen=True)
class Copy:
    rotation: Annotated[float, NUMBER]
    scale: Annotated[float, NUMBER]
    shear: Annotated[float, NUMBER]
    shift: Annotated[tuple[float, float], Stored(axes=XY)]
    """The offset from the frame's centre to the flare image's centre, in the sample's pixels."""
    flips: Annotated[tuple[bool, bool], Stored("flip", "bool", XY)]
    bare: Annotated[bool, Stored(dtype="bool", when=lambda r: r.lights.bare or r.flares.clean)]
    """Whether the light makes no flare."""
    distance: float
    """The light's relative distance. It is used only if the recipe draws distances at random."""
    tint: Annotated[tuple[float, ...], Stored(axes=RGB, when=_has_tints)]
    own_gain: float | None = None
    """The gain of a lamp in the photo. If it is set, the law of illumination does not apply."""
    shrink: Annotated[float, Stored(when=lambda r: r.backgrounds.generate)] = 1.0
    """A factor in `scale` that stands for a lower gain: the copy is smaller, but no dimmer."""


def draw_copies(
    recipe: Recipe,
    chooser: Chooser,
    index: int,
    asset: Flare,
    lens: Draws,
    count: int | None = None,
) -> tuple[Copy, ...]:
    count = count or chooser.stage(index, "count").integer(*recipe.lights.count)
    copies = [_copy(chooser.stage(index, f"copy {k}"), recipe, asset, k > 0) for k in range(count)]
    aligned = lens.chance(recipe.lights.aligned)
    return tuple(_aligned(copy, copies[0]) if aligned else copy for copy in copies)


def _copy(draws: Draws, recipe: Recipe, asset: Flare, is_later: bool) -> Copy:
    settings = recipe.flares
    longest = max(asset.width, asset.height, ASSET_SIZE)
    extent = (asset.width / longest, asset.height / longest) if asset.light else (1.0, 1.0)
    x, y = (
        settings.shift * share * side / REFERENCE_SIZE
        for share, side in zip(extent, recipe.size, strict=True)
    )
    return Copy(
        rotation=draws.uniform(*settings.rotation),
        scale=draws.uniform(*settings.scale),
        shear=draws.uniform(*settings.shear),
        shift=(draws.uniform(-x, x), draws.uniform(-y, y)),
        flips=(draws.chance(settings.flip), draws.chance(settings.flip)),
        bare=draws.chance(recipe.lights.bare) and is_later,
        distance=draws.log_uniform(1, recipe.depth.far_ratio),
        tint=_draw_tint(draws) if is_later and draws.chance(recipe.lights.mixed) else (1.0,) * 3,
    )


def _draw_tint(draws: Draws) -> tuple[float, ...]:
    """Draw a filter that makes a light warmer or cooler. Its largest channel is 1."""
    warmth = draws.uniform(-1, 1)
    logarithms = min(warmth, 0), -abs(warmth) / 2, min(-warmth, 0)
    return tuple(round_to_float32(math.exp(value)) for value in logarithms)


def _aligned(copy: Copy, first: Copy) -> Copy:
    """Turn a copy almost like the first: one smear's streaks fan out a little across the frame."""
    turn = (copy.rotation - first.rotation + 180) % 360 - 180
    rotation = round_to_float32(first.rotation + _FANNING_DEGREES * turn / 180)
    return replace(copy, rotation=rotation, shear=first.shear, flips=first.flips)
