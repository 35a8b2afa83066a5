"""Gives each of a night photo's lamps a flare that follows only from the lamp's brightness.

Every quantity here changes gradually with the picture, so that no flare jumps between frames.
"""

import math
from dataclasses import replace

import cv2
import numpy as np

from flaresynth.optics.arrays import Pixels
from flaresynth.synthesis.flares.copies import Copy
from flaresynth.synthesis.flares.painting import FlarePainter
from flaresynth.synthesis.flares.prepared import PreparedFlare
from flaresynth.synthesis.framing import REFERENCE_SIZE
from flaresynth.synthesis.lamps import LARGEST_LAMP, Lamp, glow_colour

MOST_LAMPS = 16

_DIMMEST, _WHITE = 215, 250  # A pixel counts more and more between these levels of grey.
_NO_FLARE_RADIUS, _FULL_FLARE_RADIUS = 1.5, 6  # in pixels of a 512 px sample
_FAINTEST_GAIN = 0.002  # A fainter flare would cost time and not be seen.
_MOST_TOTAL_GAIN = 3  # A camera exposes for its scene, so many lamps do not wash the frame out.


def has_lamps(picture: Pixels) -> bool:
    """Tell whether a picture shows a lamp that would visibly flare."""
    return any(gain > 0.1 for _, gain in weighed_lamps(picture))


def copies_by_brightness(
    picture: Pixels, like: Copy, flare: PreparedFlare, painter: FlarePainter
) -> tuple[Copy, ...]:
    """Return a copy on each lamp, turned as `like` is. With no lamp, return one with no light."""
    copies = tuple(
        replace(painter.onto(lamp, like, flare), own_gain=gain)
        for lamp, gain in weighed_lamps(picture)
    )
    return copies or (replace(like, own_gain=0.0),)


def weighed_lamps(picture: Pixels) -> list[tuple[Lamp, float]]:
    """Return the brightest lamps, each with a gain up to 1.

    A lamp is clipped to white, so its brightness shows in the size of its white core.
    """
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    count, regions, boxes, _ = cv2.connectedComponentsWithStats((grey > _DIMMEST).astype(np.uint8))
    rows, columns = np.nonzero(grey > _DIMMEST)
    owners = regions[rows, columns].astype(np.intp)
    weights = np.minimum((grey[rows, columns] - float(_DIMMEST)) / (_WHITE - _DIMMEST), 1)
    areas = np.bincount(owners, weights, count) + 1e-9
    x, y, squares = (
        np.bincount(owners, weights * each, count) / areas
        for each in (columns, rows, columns**2 + rows**2)
    )
    # This is 1 for a disc, and much less for a lit pole, a window's panes or a road marking.
    roundness = areas / (2 * math.pi * (squares - x**2 - y**2 + 0.1))
    radii, unit = np.sqrt(areas / math.pi), math.sqrt(grey.size) / REFERENCE_SIZE
    strengths = (radii / unit - _NO_FLARE_RADIUS) / (_FULL_FLARE_RADIUS - _NO_FLARE_RADIUS)
    is_lamp = np.clip(2 - areas / (LARGEST_LAMP * grey.size), 0, 1)
    is_lamp *= np.clip((roundness - 0.3) / 0.4, 0, 1)
    strengths = np.maximum(strengths, 0) * is_lamp
    order = np.argsort(-strengths, kind="stable")
    # The brightest lamp that is left out sets the zero, so a lamp fades before it drops out.
    gains = np.minimum(strengths - strengths[order[MOST_LAMPS:]].max(initial=0), is_lamp)
    gains = np.maximum(gains, 0) ** 2
    gains /= max(1, gains.sum() / _MOST_TOTAL_GAIN)
    lamps, reach = [], math.ceil(12 * unit)
    for n in order[gains[order] > _FAINTEST_GAIN]:
        left, top, width, height = boxes[n, :4]
        around = picture[
            max(top - reach, 0) : top + height + reach, max(left - reach, 0) : left + width + reach
        ]
        centre = np.array([x[n], y[n]])
        lamps.append((Lamp(centre, float(radii[n]), glow_colour(around)), float(gains[n])))
    return lamps
