"""Inverse depth at every pixel of a photo, from maps with holes or with few levels."""

import cv2
import numpy as np
from numpy.typing import NDArray

from flaresynth.depth.maps import DepthMap, is_scattered

_Map = NDArray[np.float32]

_COMPLETED_SIDE = 360
# Shares of the height, then of the width.
_FADE, _BEAM_TOLERANCE = 0.3, 0.04
_GAP, _NARROWEST_BUILDING = 0.04, 0.15


def dense_nearness(depth: DepthMap) -> _Map:
    """Disparity in [0, 1], or 1/distance. The sky is 0."""
    values = depth.values().astype(np.float32)
    if depth.kind == "distance":
        values = np.reciprocal(values)
        values[np.isposinf(depth.raw)] = 0
    known = ~np.isnan(values)
    if not known.all():
        return _completed(np.where(known, values, np.float32(0)), known)
    if depth.raw.dtype == np.uint8:  # smoothing within half a level takes the stairs out of slopes
        levels = depth.raw.astype(np.float32)
        smooth = cv2.GaussianBlur(levels, (0, 0), min(levels.shape) / 100)
        finer = levels + np.clip(smooth - levels, -0.5, 0.5)
        return dense_nearness(DepthMap(finer, depth.kind, depth.span, depth.steps_per_metre))
    return values


def _completed(values: _Map, known: NDArray[np.bool_]) -> _Map:
    """Holes take the returns round them, unless they are sky."""
    height, width = values.shape
    scale = min(1, _COMPLETED_SIDE / min(height, width))
    size = round(width * scale), round(height * scale)
    sums, shares = (_shrunk(each, size) for each in (values, known.astype(np.float32)))
    filled = _filled(sums, shares, known.mean())
    if is_scattered(known):
        return _under_the_top_beam(filled, shares > 0)
    # A dense map shows the skyline itself: the sky is the holes that reach the top.
    _, regions = cv2.connectedComponents((~known).astype(np.uint8), connectivity=4)
    sky = np.isin(regions, regions[0][~known[0]])
    holes = np.where(sky, 0, cv2.resize(filled, (width, height)))
    return np.where(known, values, holes).astype(np.float32)


def _under_the_top_beam(filled: _Map, seen: NDArray[np.bool_]) -> _Map:
    """Above a scanner's returns is sky, but wide things that its top beam cuts only fade out."""
    height, width = filled.shape
    gap, building = (
        np.ones((1, int(share * width) | 1), np.uint8) for share in (_GAP, _NARROWEST_BUILDING)
    )
    highest = np.where(seen.any(axis=0), seen.argmax(axis=0), height).astype(np.float32)[None]
    top = cv2.morphologyEx(highest, cv2.MORPH_OPEN, gap)
    cut = (top <= top.min() + _BEAM_TOLERANCE * height).astype(np.float32)
    wide = cv2.morphologyEx(cut, cv2.MORPH_OPEN, building)
    reach = 1 + _FADE * height * wide * cv2.blur(wide, building.shape[::-1]) ** 2
    rows = np.arange(height)[:, None]
    left = np.clip(1 - (top - rows) / reach, 0, 1)
    upright = np.take_along_axis(
        filled, np.maximum(rows, top).clip(0, height - 1).astype(np.intp), 0
    )
    return np.asarray(upright * left**2 * (3 - 2 * left), np.float32)


def _filled(sums: _Map, shares: _Map, usual: float) -> _Map:
    """Each cell's mean, and where it has fewer returns than usual, that of a larger cell."""
    means: _Map = np.divide(sums, np.maximum(shares, np.float32(1e-12)))
    if sums.size == 1:
        return means
    height, width = sums.shape
    half = (width + 1) // 2, (height + 1) // 2
    coarse = cv2.resize(_filled(_shrunk(sums, half), _shrunk(shares, half), usual), (width, height))
    return np.asarray(coarse + np.minimum(shares / usual, 1) * (means - coarse), np.float32)


def _shrunk(values: _Map, size: tuple[int, int]) -> _Map:
    return np.asarray(cv2.resize(values, size, interpolation=cv2.INTER_AREA), np.float32)
