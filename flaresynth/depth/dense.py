"""Inverse depth at every pixel of a photo, from maps with holes or with few levels."""

import cv2
import numpy as np
from numpy.typing import NDArray

from flaresynth.depth.maps import DepthMap

_Map = NDArray[np.float32]

_COMPLETED_SIDE = 360
_SKY_FADE = 0.3  # of the height


def dense_nearness(depth: DepthMap) -> _Map:
    """Disparity in [0, 1], or 1/distance. The sky is 0."""
    values = depth.values().astype(np.float32)
    if depth.kind == "distance":
        values = np.reciprocal(values)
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
    """Holes take the returns round them. Above the highest returns is sky."""
    height, width = values.shape
    scale = min(1, _COMPLETED_SIDE / min(height, width))
    size = round(width * scale), round(height * scale)
    sums, shares = (_shrunk(each, size) for each in (values, known.astype(np.float32)))
    reach = size[0] // 50
    near_a_return = cv2.dilate((shares > 0).astype(np.uint8), np.ones((1, 2 * reach + 1), np.uint8))
    # Dense maps show the skyline. A scanner's top beam does not, so things fade out above it.
    is_dense = known[known.any(axis=1).argmax() :].mean() > 0.5
    seen = shares > 0 if is_dense else near_a_return > 0
    top = np.where(seen.any(axis=0), seen.argmax(axis=0), size[1]).astype(np.float32)[None]
    if not is_dense:
        top = np.asarray(cv2.blur(top, (8 * reach + 1, 1)), np.float32)
    above = top - np.arange(size[1], dtype=np.float32)[:, None]
    left = np.clip(1 - above / (1 if is_dense else _SKY_FADE * size[1]), 0, 1)
    rows = np.maximum(np.arange(size[1])[:, None], np.ceil(top).astype(np.intp))
    upright = np.take_along_axis(_filled(sums, shares, known.mean()), rows.clip(0, size[1] - 1), 0)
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
