"""Turns a flare's picture into an asset: on true black, faded at the edges, and centred."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from flaresynth.optics.arrays import Pixels
from flaresynth.recipe.flare import Flares
from flaresynth.synthesis.flares import ASSET_SIZE

Mask = NDArray[np.float32]

# One cleaned asset serves all samples, so this is the middle of the samples' range of gamma.
_GAMMA = 2.0
# A brightest spot on the border that is dimmer than this is glare from a light out of view.
_DIMMEST_CUT_CORE = 200
# A frame whose border is dimmer than this holds the whole flare, and only its rim is faded.
_DIMMEST_CUT_FLARE, _RIM = 12, 16


def clean_pair(flare: Pixels, light: Pixels, settings: Flares) -> tuple[Pixels, Pixels]:
    """Clean a flare and its light file. Both stay where the library put them."""
    flare = shrunk(flare)
    if light.shape != flare.shape:
        light = resized(light, flare.shape[1], flare.shape[0])
    rows = flare.reshape(len(flare), -1)
    flare = _without_black(flare, rows.min(axis=0).reshape(-1, 3).min(axis=0))
    return _centred(_faded(flare, settings.fade)), _centred(_faded(light, settings.fade))


def clean_reflective(ghosts: Pixels, settings: Flares) -> Pixels:
    return _centred(_faded(shrunk(ghosts), settings.fade))


def clean_alone(flare: Pixels, settings: Flares) -> tuple[Pixels, Pixels]:
    """Centre a flare that has no light file on its core. Return it, and the core as its light."""
    flare = shrunk(flare)
    black = np.percentile(flare[::2, ::2], settings.black_percentile, axis=(0, 1), method="lower")
    flare = _without_black(flare, black)
    core, in_view = _find_core(flare, settings)
    rows, columns = np.nonzero(core)
    # The canvas's centre lies between pixels, so the light is placed by a pixel's corner.
    corner = (int(columns.mean()) + 1, int(rows.mean()) + 1)
    if not in_view:
        glare = _centred(_faded(flare, settings.fade), corner)
        return glare, np.zeros_like(glare)
    if max(flare[[0, -1]].max(), flare[:, [0, -1]].max()) < _DIMMEST_CUT_FLARE:
        whole = _faded(_centred(_faded(flare, _RIM), corner), settings.fade)
    else:
        whole = _completed(flare, corner, settings.fade)
    placed = _centred(core, corner)
    if _touches_border(core):
        placed = placed | placed[::-1, ::-1]
    grown = cv2.dilate(placed, np.ones((3, 3), np.uint8))
    return whole, _scaled(whole, cv2.GaussianBlur(grown.astype(np.float32), (0, 0), 1.5))


def resized(image: Pixels, width: int, height: int) -> Pixels:
    """Resize by averaging areas, which keeps thin streaks from aliasing."""
    return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def smoothstep(position: NDArray[np.floating]) -> Mask:
    clipped: Mask = np.clip(position, 0, 1).astype(np.float32)
    return clipped * clipped * (3 - 2 * clipped)


def shrunk(image: Pixels) -> Pixels:
    """Shrink an image that is larger than the canvas until it fits."""
    height, width = image.shape[:2]
    scale = ASSET_SIZE / max(height, width)
    if scale >= 1:
        return image
    return resized(image, max(1, round(width * scale)), max(1, round(height * scale)))


def _without_black(flare: Pixels, black: NDArray[Any]) -> Pixels:
    """Subtract each channel's black in linear light, and stretch back to its peak."""
    if not black.any():
        return flare
    peak = flare.reshape(len(flare), -1).max(axis=0).reshape(-1, 3).max(axis=0)
    low, high = (black / 255) ** _GAMMA, (peak / 255) ** _GAMMA
    linear = np.linspace(0, 1, 256)[:, None] ** _GAMMA
    stretched = ((linear - low) * high / np.maximum(high - low, 1e-9)).clip(0, 1)
    table = np.rint(255 * stretched ** (1 / _GAMMA)).astype(np.uint8)
    return np.asarray(cv2.LUT(flare, table[None]), np.uint8)


def _scaled(image: NDArray[Any], factor: NDArray[Any]) -> Pixels:
    return np.asarray(np.rint(image * factor[..., None]), np.uint8)


def _faded(image: Pixels, fade: float) -> Pixels:
    """Fade the outer `fade` pixels of each side to black."""
    height, width = image.shape[:2]
    reach = int(min(fade, height / 4, width / 4))
    ramp = smoothstep(np.arange(reach) / max(reach, 1))
    rows = np.require(image, requirements=["C", "W", "O"]).reshape(height, -1)
    across = np.repeat(ramp, 3)
    for strip, factor in (
        (rows[:reach], ramp[:, None]),
        (rows[height - reach :], ramp[::-1, None]),
        (rows[:, : 3 * reach], across),
        (rows[:, 3 * (width - reach) :], across[::-1].copy()),
    ):
        if strip.max(initial=0):
            strip[:] = np.rint(strip * factor)
    return rows.reshape(image.shape)


def _centred(image: Pixels, corner: tuple[int, int] | None = None) -> Pixels:
    """Place an image on the canvas, with the top left corner of pixel `corner` at the centre."""
    height, width = image.shape[:2]
    x, y = corner or (width // 2, height // 2)
    left, top = ASSET_SIZE // 2 - x, ASSET_SIZE // 2 - y
    if (left, top, width, height) == (0, 0, ASSET_SIZE, ASSET_SIZE):
        return image
    canvas = np.zeros((ASSET_SIZE, ASSET_SIZE, *image.shape[2:]), image.dtype)
    kept = image[max(-top, 0) : ASSET_SIZE - top, max(-left, 0) : ASSET_SIZE - left]
    top, left = max(top, 0), max(left, 0)
    canvas[top : top + kept.shape[0], left : left + kept.shape[1]] = kept
    return canvas


def _find_core(flare: Pixels, settings: Flares) -> tuple[Pixels, bool]:
    """Return the mask of the largest bright spot, and whether it is a light that is in view."""
    # A coloured lamp clips in one channel, and is white only at its very centre. In a library's
    # flares the glow often clips too, and only the sum of the channels tells the light from it.
    levels = flare.max(axis=2) if settings.captured else flare.sum(axis=2, dtype=np.float32)
    brightness = cv2.GaussianBlur(levels.astype(np.float32), (0, 0), 1.0)
    bright = (brightness >= settings.core_threshold * brightness.max()).astype(np.uint8)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(bright)
    core = labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
    # The roots of bright streaks belong to the flare, and would pull the centre off the light.
    thickness = _distance_inside(core.astype(np.uint8))
    half = thickness.max() / 2
    core &= _distance_inside((thickness < half).astype(np.uint8), outside=1) <= half
    mask = core.astype(np.uint8)
    return mask, not _touches_border(mask) or flare[core].max() >= _DIMMEST_CUT_CORE


def _touches_border(mask: Pixels) -> bool:
    return bool(mask[[0, -1]].any() or mask[:, [0, -1]].any())


def _completed(flare: Pixels, corner: tuple[int, int], fade: float) -> Pixels:
    """Centre the flare, fill in what its frame cut off, and fade it within a circle.

    Scattering is close to symmetric about the light, so a missing part is the flare turned by
    180°. Where that is missing too, it is the round glare that the rest shows.
    """
    (height, width), (x, y) = flare.shape[:2], corner
    reach = min(math.ceil(math.hypot(max(x, width - x), max(y, height - y))), ASSET_SIZE // 2)
    box = (slice(ASSET_SIZE // 2 - reach, ASSET_SIZE // 2 + reach),) * 2
    placed = _centred(flare, corner)[box]
    known = _centred(np.ones((height, width), np.uint8), corner)[box]
    axis = np.arange(-reach, reach, dtype=np.float32) + 0.5
    radius = np.hypot(axis[:, None], axis)

    # Near the light the ramps narrow, so that they fan out from it and leave it whole.
    ramp = np.clip(radius / 2, 1, max(fade, 1))
    own = smoothstep(_distance_inside(known) / np.minimum(ramp, 48))
    turned = (1 - own) * own[::-1, ::-1]
    share = (own / np.maximum(own + turned, 1e-12))[..., None]
    blended = share * placed + (1 - share) * placed[::-1, ::-1]
    outline = known | known[::-1, ::-1]
    seen = smoothstep((_distance_inside(outline, outside=1) - 1) / ramp)[..., None]
    filled = seen * blended + (1 - seen) * _round_glare(placed, known, radius)
    return _centred(_scaled(filled, smoothstep((reach - radius) / ramp)))


def _round_glare(flare: Pixels, known: Pixels, radius: Mask) -> Mask:
    """Draw the glare without its streaks, from the median of each ring around the centre."""
    rings, pixels = radius[known > 0].astype(np.uint16), flare[known > 0]
    order = np.argsort(rings, kind="stable")
    present, starts = np.unique(rings[order], return_index=True)
    medians = [np.median(ring, axis=0) for ring in np.split(pixels[order], starts[1:])]
    # It never rises, since a streak may fill the little that is known of a far ring.
    falling = np.minimum.accumulate(medians).T
    return np.dstack([np.interp(radius, present + 0.5, c) for c in falling]).astype(np.float32)


def _distance_inside(mask: Pixels, outside: int = 0) -> Mask:
    """Return each pixel's distance from a zero. Beyond its border, the mask is `outside`."""
    padded = np.pad(mask, 1, constant_values=outside)
    distances = cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.asarray(distances[1:-1, 1:-1], np.float32)
