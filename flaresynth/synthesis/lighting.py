"""Uneven light over a frame: broad shadows, and pools of light and glow around its lamps."""

from collections.abc import Sequence

import cv2
import numpy as np

from flaresynth.optics import fields
from flaresynth.optics.arrays import Floats, Floats32
from flaresynth.synthesis.effects.grade import Grading
from flaresynth.synthesis.frame import Frame, Light
from flaresynth.synthesis.randomness import Draws

_KNOTS = 4
_POOL_RADIUS = 0.3  # as a fraction of the frame's side
_USUAL_GLOW_RADIUS = 0.1  # a wider glow spreads its light, and is fainter


def smooth_noise(seed: int) -> Floats:
    """Return a field of a few broad bumps, whose variance is about 1."""
    draws = Draws("lighting", seed)
    knots = np.array([draws.normal() for _ in range(_KNOTS**2)]).reshape(_KNOTS, _KNOTS)
    field = cv2.resize(knots, (fields.GRID, fields.GRID), interpolation=cv2.INTER_CUBIC)
    return np.asarray(field, np.float64)


def relight(frame: Frame, grading: Grading, max_gain: float) -> None:
    """Light the frame by its lamps, and expose it so that it has the grading's brightness."""
    height, width = frame.image.shape[:2]
    axis = (np.arange(fields.GRID) + 0.5) / fields.GRID
    squares = [
        (axis - (light.x + 0.5) / width) ** 2 + (axis[:, None] - (light.y + 0.5) / height) ** 2
        for light in frame.lights
    ]
    nearest = np.min(squares or [np.inf], axis=0)
    pools = 1 / (1 + nearest / _POOL_RADIUS**2)
    colour = np.array(frame.lights[0].colour if frame.lights else (1, 1, 1))
    brightness = np.exp(grading.uneven * (smooth_noise(grading.seed) + pools))
    # This is how a point of light falls on a flat surface behind it.
    brightness *= 1 + grading.lamplight / (1 + nearest / grading.lamplight_radius**2) ** 1.5
    lighting = brightness[..., None] * colour**grading.tint
    # A camera exposes for the scene, so one mean brightness is reached from any photo.
    rows = frame.image.reshape(height, -1)
    mean = float((fields.coarse(rows) * lighting).mean())
    gain = min(grading.level**frame.gamma / max(mean, 1e-9), max_gain / float(lighting.mean()))
    fields.multiply(rows, gain * lighting)
    if grading.glow and frame.lights:
        fields.add(rows, _glow(frame.lights, np.array(squares), grading))
        np.minimum(rows, 1, out=rows)


def _glow(lights: Sequence[Light], squares: Floats, grading: Grading) -> Floats32:
    """Return the light that the air and a clean lens scatter around the lamps.

    The lamps also light the scene, so their glow follows the scene's brightness. It does not follow
    the flare's, which depends on how dirty the lens is.
    """
    gains = np.array([light.gain for light in lights])
    colours = np.array([light.colour for light in lights]) * gains[:, None] / (gains.max() or 1)
    peak = grading.glow * grading.level * (_USUAL_GLOW_RADIUS / grading.glow_radius) ** 0.5
    profiles = (1 + squares / grading.glow_radius**2) ** -1.5
    return np.asarray(peak * (profiles[..., None] * colours[:, None, None]).sum(axis=0), np.float32)
