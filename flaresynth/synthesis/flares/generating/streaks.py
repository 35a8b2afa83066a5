"""Generates streaks. Grease that is wiped one way scatters a lamp's light across the wipe."""

import functools
import math

import cv2
import numpy as np
from numpy.typing import NDArray

from flaresynth.optics.arrays import Floats
from flaresynth.synthesis.flares import ASSET_SIZE
from flaresynth.synthesis.flares.generating.diffraction import Field
from flaresynth.synthesis.randomness import Draws

SIDE = ASSET_SIZE // 2
"""Cells along each side of the grid for scattered light, which has no finer detail."""

_AXIS = (2 * np.arange(SIDE) - (SIDE - 1)).astype(np.float32)
_LONGEST = 1024  # From the lamp to beyond the grid's corners.
_WIDEST, _STEPS_PER_WIDTH = 8, 64  # The extent and resolution of a cross-section.
_ACROSS = np.linspace(-_WIDEST, _WIDEST, 2 * _WIDEST * _STEPS_PER_WIDTH + 1)


@functools.cache
def cell_radii() -> NDArray[np.intp]:
    """Return each cell's distance from the lamp, in whole pixels of the flare."""
    return np.asarray(np.hypot(_AXIS, _AXIS[:, None]), np.intp)


def streak(draws: Draws, emitter: Field, colour: Floats, is_main: bool) -> Field:
    """Return a blade through the lamp, SIDE × SIDE × 3, blurred by the shape of the `emitter`."""
    turn = draws.uniform(0, math.pi)
    cos, sin = math.cos(turn), math.sin(turn)
    along = _AXIS * cos + _AXIS[:, None] * sin
    across = _AXIS[:, None] * cos - _AXIS * sin
    # A curved wipe bends both ends the same way. Most wipes are nearly straight.
    across -= along**2 * (7e-4 * draws.uniform(-1, 1) ** 3)
    fan = draws.log_uniform(0.014, 0.14)  # The half-angle, in radians.
    half_width = np.sqrt(draws.uniform(1.5, 4.5) ** 2 + (fan * along) ** 2)
    place = ((across / half_width + _WIDEST) * _STEPS_PER_WIDTH + 0.5).astype(np.intp)
    sharp = _cross_section(draws, fan).take(place, mode="clip")
    blade = np.maximum(cv2.filter2D(sharp, -1, emitter), 0, dtype=np.float32)
    # A larger lamp makes a wider streak, and gives more light to fill it.
    blade /= max(float(blade[np.abs(cell_radii() - 120) < 2].max()), 0.3)

    height = draws.log_uniform(0.14, 1.4) * (1 if is_main else draws.uniform(0.1, 0.8))
    height *= (0.06 / fan) ** 0.25
    # Fine grooves scatter short waves more, so a streak tends to be bluer than its lamp. The ratio
    # of its red to its blue is typically half of the lamp's.
    tint = colour ** draws.uniform(0.4, 1.4) * np.array([0.5, 0.76, 1]) ** draws.uniform(-0.1, 1.9)
    brightness = (_along_the_blade(draws) * (height * tint / tint.max())).astype(np.float32)
    return np.asarray(blade[..., None] * brightness.take((along + _LONGEST).astype(np.intp), 0))


def _cross_section(draws: Draws, fan: float) -> Field:
    """Return the brightness at `_ACROSS` half-widths: uneven rays in a faint, wider skirt."""
    core = np.exp(-(np.abs(_ACROSS) ** draws.uniform(1.5, 4)))
    rays = np.zeros_like(_ACROSS)
    for _ in range(6):
        height, frequency = draws.normal() / 3**0.5, draws.uniform(1.5, 4 + 40 * fan)
        rays += height * np.cos(frequency * _ACROSS + draws.uniform(0, math.tau))
    skirt = draws.log_uniform(0.005, 0.15) * np.exp(-((_ACROSS / draws.uniform(2, 3.5)) ** 2))
    section = (core + skirt) * np.exp(draws.uniform(0.03, 0.4) * rays)
    section[[0, -1]] = 0
    return np.asarray(section / section.max(), np.float32)


def _along_the_blade(draws: Draws) -> Floats:
    """Return RGB for each pixel from one end to the other. It is about 1 at 80 px from the lamp."""
    position = np.arange(-_LONGEST, _LONGEST)[:, None] + 0.5
    # Longer waves scatter farther.
    distance = np.abs(position) / np.array([1.1, 1, 0.88]) ** draws.uniform(0, 1)
    knee, power = draws.log_uniform(35, 220), draws.uniform(0.2, 0.8)
    reach = draws.log_uniform(170, 700) * np.exp(np.sign(position) * draws.uniform(-0.25, 0.25))
    profile = ((1 + (distance / knee) ** 2) / (1 + (80 / knee) ** 2)) ** -power
    profile *= np.exp(-((distance / reach) ** draws.uniform(1.5, 4)))
    # Evenly spaced grooves act as a grating, which leaves a gap beside the lamp and parts colours.
    if draws.chance(0.3):
        profile *= 1 - draws.uniform(0.5, 1) * np.exp(-((distance / draws.uniform(20, 70)) ** 3))
    profile *= 1 + draws.uniform(0, 0.5) ** 2 * np.cos(distance / draws.uniform(12, 45))
    return np.asarray(profile * (1 + draws.uniform(-0.4, 0.4) * np.tanh(position / 30)))
