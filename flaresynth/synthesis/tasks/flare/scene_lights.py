"""Puts a flare on each visible lamp of a generated scene."""

import math
from dataclasses import replace

import numpy as np

from flaresynth.optics.illumination import incidence_angles
from flaresynth.recipe.models import Recipe
from flaresynth.synthesis.choosing import Chooser
from flaresynth.synthesis.flares.copies import draw_copies
from flaresynth.synthesis.flares.painting import FlarePainter
from flaresynth.synthesis.flares.prepared import PreparedFlare
from flaresynth.synthesis.lamps import Lamp
from flaresynth.synthesis.randomness import round_to_float32
from flaresynth.synthesis.scenes.rendering.view import SceneLamp
from flaresynth.synthesis.tasks.flare.draw import FlareRecord
from flaresynth.synthesis.tasks.flare.lights import MeasuredLight, MeasuredLights, gains_by_law

MOST_SCENE_LIGHTS = 32
_FAINTEST_GAIN = 0.005  # relative to the brightest lamp
_SMALLEST_SHRINK = 0.15  # thin streaks break up into dots below this


def light_scene_lamps(
    recipe: Recipe,
    chooser: Chooser,
    index: int,
    record: FlareRecord,
    lamps: list[SceneLamp],
    painter: FlarePainter,
    flare: PreparedFlare,
) -> tuple[FlareRecord, MeasuredLights]:
    """Return the record with a copy on each lamp, and the lights, with the brightest first.

    A lamp's gain is its power times the law's gain at its true distance, scaled so that the
    brightest lamp has the sample's intensity, or as `lights.metered` says. Glare falls with the
    square of the angle from its lamp, so a flare of a quarter of the gain looks like the same flare
    at half the size. A dim lamp's copy is shrunk in that way, which is also far quicker to paint.
    """
    xy = np.array([(lamp.x, lamp.y) for lamp in lamps])
    distances = np.array([lamp.distance for lamp in lamps])
    angles = incidence_angles(np.hypot(*record.lens.offsets(xy).T), recipe.size[0], record.lens.fov)
    gains = gains_by_law(recipe.lights.law_plugin, distances, angles)
    gains = gains * [lamp.power for lamp in lamps]
    gains /= gains.max() or 1
    count = min(max(int((gains >= _FAINTEST_GAIN).sum()), 1), MOST_SCENE_LIGHTS)
    assert record.choice.flare is not None
    asset, lens = chooser.flares[record.choice.flare], chooser.stage(index, "scene flares")
    drawn = draw_copies(recipe, chooser, index, asset, lens, count)
    is_clean = record.copies[0].bare
    order = np.argsort(-gains, kind="stable")[:count]
    intensity = record.intensity / (
        (math.hypot(*gains[order]) or 1) if recipe.lights.metered else 1
    )
    copies, lights = [], []
    for k, copy in zip(order.tolist(), drawn, strict=True):
        shrink = round_to_float32(max(math.sqrt(gains[k]), _SMALLEST_SHRINK))
        lamp = Lamp(xy[k], lamps[k].radius, np.array(lamps[k].colour))
        # A bulb is much smaller than the white core around it, so it does not limit the flare.
        shrunk = replace(copy, bare=is_clean, shrink=shrink)
        copies.append(painter.onto(lamp, shrunk, flare, only_grow=True))
        gain = round_to_float32(gains[k] * intensity)
        lights.append(MeasuredLight(xy[k], distances[k], angles[k], gain))
    return replace(record, copies=tuple(copies)), MeasuredLights(tuple(lights))
