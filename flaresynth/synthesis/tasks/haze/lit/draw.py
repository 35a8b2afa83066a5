"""Every random choice of a sample of the `lit` haze model."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

from flaresynth.optics.pinhole import Pinhole
from flaresynth.recipe.haze import Haze, Lit
from flaresynth.recipe.models import Recipe
from flaresynth.synthesis.choosing import BACKGROUND, Chooser
from flaresynth.synthesis.framing import SOURCE_TO_SAMPLE, Framing, draw_framing
from flaresynth.synthesis.lens import FOV, PRINCIPAL_POINT, sample_lens
from flaresynth.synthesis.randomness import Draws
from flaresynth.synthesis.records import NUMBER, RGB, SEED, Inner, Stored
from flaresynth.synthesis.tasks.haze.colours import Colour, any_lamp_colour

_WEAK_CAST = 0.15
_OUTDOOR_HALOS = 0.7  # the share of a room's multiple scattering that is halos outdoors


@dataclass(frozen=True)
class LitFog:
    thickness: Annotated[float, NUMBER]
    """The optical thickness at the picture's typical distance, or 0 for no fog."""
    gap: Annotated[float, NUMBER]
    """The distance at which the fog begins, as a fraction of the typical distance."""
    near: Annotated[float, NUMBER]
    far: Annotated[float, NUMBER]
    brightness: Annotated[float, NUMBER]
    halos: Annotated[float, NUMBER]
    uneven: Annotated[float, NUMBER]
    blue: Annotated[float, NUMBER]
    greyness: Annotated[float, NUMBER]
    """How much of the surfaces' colour the fog lacks, since lamps light it too, from 0 to 1."""
    seed: Annotated[int, SEED]
    """The seed of the fog's variation across the image."""


@dataclass(frozen=True)
class Variation:
    """A change to the picture itself, which the input and the target share."""

    exposure: Annotated[float, NUMBER]
    contrast: Annotated[float, NUMBER]
    cast: Annotated[Colour, Stored(axes=RGB)]
    shading: Annotated[float, NUMBER]
    seed: Annotated[int, Stored("shading_seed", "uint64")]
    editing: Annotated[float, NUMBER]
    """The strength of the editing that follows the fog."""


NO_VARIATION = Variation(exposure=1, contrast=1, cast=(1, 1, 1), shading=0, seed=0, editing=0)


@dataclass(frozen=True)
class UnseenLamp:
    xy: tuple[float, float]
    """Its place outside the frame, as fractions of the frame's width and height."""
    distance: float
    """Its distance, as a multiple of the picture's typical distance."""
    strength: float
    """Its light at the camera, relative to that of all visible lamps together."""
    colour: Colour


@dataclass(frozen=True)
class LitRecord:
    background: Annotated[int, BACKGROUND]
    framing: Annotated[Framing, SOURCE_TO_SAMPLE]
    gamma: Annotated[float, NUMBER]
    lens: Annotated[Pinhole, FOV, PRINCIPAL_POINT]
    variation: Annotated[Variation, Inner()]
    fog: Annotated[LitFog, Inner("fog_")]
    unseen_lamps: tuple[UnseenLamp, ...]
    outdoor_gain: float

    def in_place(self, openness: float) -> "LitRecord":
        """Return the record for a place whose `openness` is from 0 (a room) to 1 (the open air).

        A room's lamps are nearly white, and its haze is fine and close to the camera. Outdoors,
        no walls return the light, so the fog is bright near lamps and dark elsewhere. It is also
        thicker and outshines the ground, so a camera exposes for the fog.
        """
        fog, gain = self.fog, self.outdoor_gain**openness
        foggy_air = openness if fog.thickness else 0
        power = _WEAK_CAST + (1 - _WEAK_CAST) * foggy_air
        variation = replace(
            self.variation,
            exposure=self.variation.exposure / gain,
            cast=tuple(channel**power for channel in self.variation.cast),
            editing=self.variation.editing * foggy_air,
        )
        fog = replace(
            fog,
            thickness=fog.thickness * gain,
            brightness=fog.brightness * gain,
            gap=fog.gap * openness,
            halos=fog.halos + (1 - fog.halos) * _OUTDOOR_HALOS * openness,
            uneven=fog.uneven * (1 + 1.5 * openness),
            blue=fog.blue * (1 - openness),
            greyness=fog.greyness * (1 - openness),
        )
        return replace(self, variation=variation, fog=fog)


def draw_lit(recipe: Recipe, chooser: Chooser, index: int) -> LitRecord:
    background, lit = chooser.background(index), recipe.haze.lit
    photo, lamps = chooser.photos[background], chooser.stage(index, "unseen lamps")
    framing = draw_framing(chooser.stage(index, "framing"), photo, recipe)
    return LitRecord(
        background=background,
        framing=framing,
        gamma=chooser.stage(index, "gamma").uniform(*recipe.gamma),
        lens=sample_lens(chooser, index, photo, framing, recipe),
        variation=_variation(chooser.stage(index, "variation"), lit),
        fog=_fog(chooser.stage(index, "fog"), recipe.haze),
        unseen_lamps=tuple(_unseen_lamp(lamps) for _ in range(lamps.integer(*lit.unseen_lamps))),
        outdoor_gain=chooser.stage(index, "outdoors").log_uniform(*lit.outdoor_gain),
    )


def _fog(draws: Draws, haze: Haze) -> LitFog:
    lit = haze.lit
    is_clear, thickness = draws.chance(lit.clear), draws.log_uniform(*lit.thickness)
    return LitFog(
        thickness=0 if is_clear else thickness,
        gap=draws.uniform(*lit.gap),
        near=draws.uniform(*haze.near),
        far=draws.uniform(*haze.far),
        brightness=draws.log_uniform(*lit.brightness),
        halos=draws.uniform(*lit.halos),
        uneven=draws.uniform(*lit.uneven),
        blue=draws.uniform(*lit.blue),
        greyness=draws.unit(),
        seed=draws.bits(),
    )


def _variation(draws: Draws, lit: Lit) -> Variation:
    strength = draws.uniform(*lit.cast)
    return Variation(
        exposure=draws.log_uniform(*lit.exposure),
        contrast=draws.log_uniform(*lit.contrast),
        cast=tuple(channel**strength for channel in any_lamp_colour(draws)),
        shading=draws.uniform(*lit.shading),
        seed=draws.bits(),
        editing=draws.uniform(*lit.editing),
    )


def _unseen_lamp(draws: Draws) -> UnseenLamp:
    turn, away = draws.uniform(0, 2 * math.pi), draws.uniform(0.72, 1.3)
    return UnseenLamp(
        xy=(0.5 + away * math.cos(turn), 0.5 + away * math.sin(turn)),
        distance=draws.log_uniform(0.4, 1.5),
        strength=draws.log_uniform(0.1, 2),
        colour=tuple(math.sqrt(channel) for channel in any_lamp_colour(draws)),
    )
