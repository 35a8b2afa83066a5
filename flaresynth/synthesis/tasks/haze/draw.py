"""Every random choice of a physical haze sample."""

from dataclasses import dataclass
from typing import Annotated

from flaresynth.optics.pinhole import Pinhole
from flaresynth.recipe.haze import Haze, Lamps
from flaresynth.recipe.models import Recipe
from flaresynth.synthesis.choosing import Choice, Chooser
from flaresynth.synthesis.flares.copies import Copy, draw_copies
from flaresynth.synthesis.framing import SOURCE_TO_SAMPLE, Framing, draw_framing, length_unit
from flaresynth.synthesis.lens import FOV, PRINCIPAL_POINT, sample_lens
from flaresynth.synthesis.randomness import Draws, round_to_float32
from flaresynth.synthesis.records import LIGHT_COUNT, NUMBER, PER_LIGHT, RGB, SEED, Inner, Stored
from flaresynth.synthesis.tasks.haze.colours import (
    Colour,
    saturated_colour,
    street_colour,
    to_linear,
)

_WITH_FLARES = Stored(when=lambda recipe: recipe.needs_flares)


@dataclass(frozen=True)
class DrawnLamp:
    places: tuple[tuple[int, int], ...]
    """Candidate positions, as (x, y) pixels. The one with the farthest surface is used."""
    share: float
    """The lamp's distance, as a fraction of the distance of the surface behind it."""
    radius: float
    power: Annotated[float, Stored("gain")]
    colour: Annotated[Colour, Stored("tint", axes=RGB)]
    """The lamp's colour, in linear light."""


@dataclass(frozen=True)
class Fog:
    density: Annotated[float, NUMBER]
    anisotropy: Annotated[float, NUMBER]
    near: Annotated[float, NUMBER]
    far: Annotated[float, NUMBER]
    ambient: Annotated[float, NUMBER]
    airlight: Annotated[float, NUMBER]
    seed: Annotated[int, SEED]
    """The seed of the fog's variation across the image."""


@dataclass(frozen=True)
class Spread:
    glow: Annotated[float, NUMBER]
    glow_radius: Annotated[float, NUMBER]
    glow_forward: Annotated[float, NUMBER]
    bloom: Annotated[float, NUMBER]
    motion_length: Annotated[float, NUMBER]
    """The length of the motion blur in the sample's pixels, or 0 for no blur."""
    motion_angle: Annotated[float, NUMBER]


@dataclass(frozen=True)
class HazeRecord:
    choice: Annotated[Choice, Inner()]
    framing: Annotated[Framing, SOURCE_TO_SAMPLE]
    gamma: Annotated[float, NUMBER]
    lens: Annotated[Pinhole, FOV, PRINCIPAL_POINT]
    fog: Annotated[Fog, Inner("fog_")]
    lamps: Annotated[tuple[DrawnLamp, ...], LIGHT_COUNT, PER_LIGHT]
    level: Annotated[float, NUMBER]
    black: Annotated[float, NUMBER]
    spread: Annotated[Spread, Inner()]
    copies: tuple[Copy, ...]
    """The copies of the flare, which are placed on the brightest lamps."""
    intensity: Annotated[float, _WITH_FLARES]
    mirror: Annotated[float, _WITH_FLARES]


def draw_haze(recipe: Recipe, chooser: Chooser, index: int) -> HazeRecord:
    haze, choice = recipe.haze, chooser.choose(index)
    photo = chooser.photos[choice.background]
    framing = draw_framing(chooser.stage(index, "framing"), photo, recipe)
    is_lit = photo.generated is not None
    lamps: list[DrawnLamp] = []
    for number in range(0 if is_lit else chooser.stage(index, "lamps").integer(*haze.lamps.count)):
        draws = chooser.stage(index, f"lamp {number}")
        lamps.append(_lamp(draws, haze.lamps, recipe.size, lamps[0] if lamps else None))
    lens = chooser.stage(index, "haze lens")
    copies: tuple[Copy, ...] = ()
    if not (lens.chance(haze.flare) and (lamps or is_lit)):
        choice = Choice(choice.background, None, None)
    if choice.flare is not None:
        copies = draw_copies(recipe, chooser, index, chooser.flares[choice.flare], lens)
    return HazeRecord(
        choice=choice,
        framing=framing,
        gamma=chooser.stage(index, "gamma").uniform(*recipe.gamma),
        lens=sample_lens(chooser, index, photo, framing, recipe),
        fog=_fog(chooser.stage(index, "fog"), haze),
        lamps=tuple(lamps),
        level=chooser.stage(index, "exposure").uniform(*haze.level),
        black=chooser.stage(index, "black").uniform(*haze.black) if lamps else 0,
        spread=_spread(chooser.stage(index, "spread"), haze, length_unit(recipe)),
        copies=copies,
        intensity=lens.log_uniform(*recipe.lights.intensity),
        mirror=lens.uniform(*recipe.lights.mirror),
    )


def _lamp(
    draws: Draws, settings: Lamps, size: tuple[int, int], first: DrawnLamp | None
) -> DrawnLamp:
    alike, warmth = draws.chance(settings.alike), draws.uniform(*settings.warmth)
    shown = saturated_colour(draws) if draws.chance(settings.hue) else street_colour(draws, warmth)
    return DrawnLamp(
        share=draws.uniform(*settings.distance),
        radius=draws.uniform(*settings.radius),
        power=draws.log_uniform(*settings.power),
        colour=first.colour if first and alike else to_linear(shown),
        places=tuple(
            (draws.integer(0, size[0] - 1), draws.integer(0, size[1] - 1))
            for _ in range(settings.tries)
        ),
    )


def _fog(draws: Draws, haze: Haze) -> Fog:
    return Fog(
        density=(draws.log_uniform if haze.fog[0] else draws.uniform)(*haze.fog),
        anisotropy=draws.uniform(*haze.anisotropy),
        near=draws.uniform(*haze.near),
        far=draws.uniform(*haze.far),
        ambient=draws.uniform(*haze.ambient),
        airlight=draws.uniform(*haze.airlight),
        seed=draws.bits(),
    )


def _spread(draws: Draws, haze: Haze, unit: float) -> Spread:
    return Spread(
        glow=draws.uniform(*haze.glow),
        glow_radius=draws.uniform(*haze.glow_radius),
        glow_forward=draws.uniform(*haze.glow_forward),
        bloom=draws.uniform(*haze.bloom),
        motion_length=round_to_float32(
            draws.chance(haze.motion) * unit * draws.uniform(*haze.motion_length)
        ),
        motion_angle=draws.uniform(0, 180),
    )
