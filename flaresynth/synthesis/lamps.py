"""Tells night photos from day photos, and finds the lamps in a night photo."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from flaresynth.optics.arrays import Floats, Pixels

LAMP_FINDER_VERSION = 2
"""Raise it with any change to which photos count as night, or to which lamps are found."""

_GRID_SIDE = 128
# These are levels of grey, out of 255.
_BLACK, _DARK, _BRIGHT, _WHITE = 40, 85, 170, 235
LARGEST_LAMP = 0.012  # As a share of the frame. Anything larger is a window or a screen.


class Lamp(NamedTuple):
    """A lamp in a picture. Its centre and radius are in pixels."""

    xy: Floats
    radius: float
    colour: Floats
    """The colour of the glow around it, in linear light, with a largest channel of 1."""


def is_night(picture: Pixels) -> bool:
    """Tell whether a picture is dark and shows no sign of daylight.

    Darkness alone is not enough: a camera that exposes for the sun turns the shade black.
    """
    return _is_night(*_thumbnails(picture))


def find_lamps(picture: Pixels, most: int) -> list[Lamp]:
    """Return up to `most` lamps, the largest first. A day photo has none."""
    small, grey = _thumbnails(picture)
    if not _is_night(small, grey):
        return []
    height, width = picture.shape[:2]
    _, _, stats, centres = cv2.connectedComponentsWithStats((grey >= _WHITE).astype(np.uint8))
    lamps = []
    for (left, top, wide, tall, area), centre in zip(stats[1:].tolist(), centres[1:], strict=True):
        if 2 <= area <= LARGEST_LAMP * grey.size:
            around = small[max(top - 3, 0) : top + tall + 3, max(left - 3, 0) : left + wide + 3]
            xy = (centre + 0.5) * (width, height) / _GRID_SIDE - 0.5
            radius = math.sqrt(area * width * height / math.pi) / _GRID_SIDE
            lamps.append(Lamp(xy, radius, glow_colour(around)))
    return sorted(lamps, key=lambda lamp: (-lamp.radius, *lamp.xy))[:most]


def glow_colour(around: Pixels) -> Floats:
    """Return a lamp's colour from the pixels around it, since the lamp itself is clipped."""
    colour = ((around / 255) ** 2 * (around.min(axis=2) < _WHITE)[..., None]).sum((0, 1))
    return np.asarray((colour + 1e-3) / (colour.max() + 1e-3))


def own_glow(picture: Pixels) -> float:
    """Return the strongest glow around a night photo's own lamps, in levels out of 255.

    It is how much brighter the darker pixels are near a lamp than farther away. Glow lifts all of
    them, while a lit scene keeps some shadows.
    """
    step = max(1, min(picture.shape[:2]) // _GRID_SIDE)
    small, grey = _thumbnails(np.ascontiguousarray(picture[::step, ::step]))
    glows, axis = [0.0], np.arange(_GRID_SIDE)
    for lamp in find_lamps(small, most=3):
        distance = np.hypot(axis - lamp.xy[0], axis[:, None] - lamp.xy[1]) - lamp.radius
        rings = (grey[(distance > a) & (distance <= b)] for a, b in ((4, 12), (25, 45)))
        near, far = (np.sort(ring, kind="stable")[len(ring) // 10] for ring in rings)
        glows.append(float(near) - float(far))
    return max(glows)


def _thumbnails(picture: Pixels) -> tuple[Pixels, Pixels]:
    """Return the picture on a small square grid, in colour and in grey."""
    small = cv2.resize(picture, (_GRID_SIDE, _GRID_SIDE), interpolation=cv2.INTER_AREA)
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    return np.asarray(small, np.uint8), np.asarray(grey, np.uint8)


def _is_night(small: Pixels, grey: Pixels) -> bool:
    # Few real night photos exceed any limit but the first.
    for level, most in ((_DARK + 1, 0.5), (_BRIGHT, 0.16), (_WHITE, 0.05)):
        if np.count_nonzero(grey >= level) > most * grey.size:
            return False
    red, green, blue = (channel.astype(np.int16) for channel in cv2.split(small))
    sky = ((grey >= _BRIGHT) & (blue >= red - 15))[: _GRID_SIDE // 8]  # White or blue, at the top.
    foliage = (grey > _BLACK) & (green >= red) & (green > blue + 15)
    return bool(sky.mean() <= 0.1 and foliage.mean() <= 0.2)
