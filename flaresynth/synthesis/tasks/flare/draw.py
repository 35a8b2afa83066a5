"""Every random choice of a flare sample."""

import functools
from dataclasses import dataclass, replace
from typing import Annotated

from flaresynth.optics.pinhole import Pinhole
from flaresynth.recipe.models import Recipe
from flaresynth.synthesis.choosing import Choice, Chooser
from flaresynth.synthesis.clip_draws import draw_noise_seed
from flaresynth.synthesis.flares.copies import Copy, draw_copies
from flaresynth.synthesis.framing import SOURCE_TO_SAMPLE, Framing, draw_framing, length_unit
from flaresynth.synthesis.lens import FOV, PRINCIPAL_POINT, sample_lens
from flaresynth.synthesis.randomness import Draws, round_to_float32
from flaresynth.synthesis.records import LIGHT_COUNT, NUMBER, PER_LIGHT, SEED, Inner, Stored

_CALIBRATED_POINT = replace(PRINCIPAL_POINT, when=lambda recipe: recipe.camera.is_calibrated)


@dataclass(frozen=True)
class FlareRecord:
    choice: Annotated[Choice, Inner()]
    framing: Annotated[Framing, SOURCE_TO_SAMPLE]
    gamma: Annotated[float, NUMBER]
    background_gain: Annotated[float, NUMBER]
    noise_sigma: Annotated[float, NUMBER]
    noise_seed: Annotated[int, SEED]
    copies: Annotated[tuple[Copy, ...], LIGHT_COUNT, PER_LIGHT]
    blur_sigma: Annotated[float, NUMBER]
    lens: Annotated[Pinhole, FOV, _CALIBRATED_POINT]
    steepness: Annotated[float | None, Stored(when=lambda r: r.composite.mode == "convex")]
    """The slope of the convex blend, or None for clipped compositing."""
    intensity: Annotated[float, Stored(when=lambda r: r.lights.intensity != (1, 1))]
    veil: Annotated[float, Stored(when=lambda r: r.flares.veil[1])]
    mirror: Annotated[float, Stored(when=lambda r: r.lights.mirror[1])]
    on_lamps: bool
    blue: tuple[float, float, float] | None
    """The added lights' colour, if they are deep blue. It is stored as their tints."""
    own_glow: Annotated[float, Stored(when=lambda r: r.storage.own_glow)] = 0
    """The glow that the photo already has, in levels. It is measured later, and not drawn."""


def draw_flare(recipe: Recipe, chooser: Chooser, index: int) -> FlareRecord:
    choice, stage = chooser.choose(index), functools.partial(chooser.stage, index)
    assert choice.flare is not None
    framing = draw_framing(stage("framing"), chooser.photos[choice.background], recipe)
    exposure, lens = stage("exposure"), stage("lens")
    steepness = stage("composite").uniform(*recipe.composite.steepness)
    clean = lens.chance(recipe.flares.clean) and chooser.split == "train"
    copies = draw_copies(recipe, chooser, index, chooser.flares[choice.flare], lens)
    flare_factor = 0 if clean else 1
    return FlareRecord(
        choice=choice,
        framing=framing,
        gamma=stage("gamma").uniform(*recipe.gamma),
        background_gain=exposure.uniform(*recipe.backgrounds.gain),
        noise_sigma=round_to_float32(recipe.backgrounds.noise * exposure.normal() ** 2),
        noise_seed=draw_noise_seed(exposure),
        copies=tuple(replace(copy, bare=True) if clean else copy for copy in copies),
        blur_sigma=round_to_float32(
            flare_factor * length_unit(recipe) * stage("blur").uniform(*recipe.flares.blur)
        ),
        lens=sample_lens(chooser, index, chooser.photos[choice.background], framing, recipe),
        steepness=steepness if recipe.composite.mode == "convex" else None,
        intensity=lens.log_uniform(*recipe.lights.intensity),
        veil=flare_factor * lens.uniform(*recipe.flares.veil),
        mirror=flare_factor * lens.uniform(*recipe.lights.mirror),
        on_lamps=lens.chance(recipe.lights.on_lamps),
        blue=_deep_blue(lens) if lens.chance(recipe.lights.blue) else None,
    )


def _deep_blue(draws: Draws) -> tuple[float, float, float]:
    green = draws.uniform(0.15, 0.5)
    return green * draws.log_uniform(0.02, 0.4), green, 1
