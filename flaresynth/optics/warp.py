"""Bilinear affine warps that add straight into linear light.

The arithmetic is in integers, so the result is the same on every CPU, which OpenCV's is not.
"""

import math

import numpy as np
from numpy.typing import NDArray

from flaresynth.optics.arrays import Floats, Floats32, LinearRows, kernel

Canvas = NDArray[np.uint32]
"""Encoded pixels in quarter levels (0 to 1020), packed as R | G << 10 | B << 21."""

_Words = NDArray[np.uint32]
_Pairs = NDArray[np.uint64]
_Four = tuple[np.uint32, np.uint32, np.uint32, np.uint32]

TABLE_STEPS = 16
"""The number of entries per level in the table that turns a warped value into linear light."""

_FRACTION_BITS = 32
_WEIGHT_BITS = 11
_INDEX_SHIFT = 9  # from weighted quarter levels to steps of the table
_STRIP = 128  # pixels; strips keep a rotated read within the cache


def affine_about(
    rotation: float, scale: float, shear: float, flips: tuple[bool, bool], to: tuple[float, float]
) -> Floats:
    """Return the 2×3 map that scales, shears along x, rotates, flips, and moves the origin `to`.

    Angles are in degrees.
    """
    cos, sin = math.cos(math.radians(rotation)), math.sin(math.radians(rotation))
    slant = math.tan(math.radians(shear))
    x, y = (-scale if flip else scale for flip in flips)
    return np.array(
        [[x * cos, x * (-cos * slant - sin), to[0]], [y * sin, y * (cos - sin * slant), to[1]]]
    )


def invert(affine: Floats) -> Floats:
    (a, b, x), (c, d, y) = affine.tolist()
    det = a * d - b * c
    return np.array(
        [[d / det, -b / det, (b * y - d * x) / det], [-c / det, a / det, (c * x - a * y) / det]]
    )


def transform(affine: Floats, points: Floats) -> Floats:
    """Apply a 2×3 affine map to n × 2 points. It avoids BLAS, whose rounding depends on the CPU."""
    return (affine[:, :1] * points[:, 0] + affine[:, 1:2] * points[:, 1] + affine[:, 2:]).T


def add_warped(
    canvas: Canvas, box: tuple[int, int, int, int], affine: Floats, table: Floats32, out: LinearRows
) -> None:
    """Add `table[canvas]` to `out` under the 2×3 map from canvas to frame.

    `box` is (left, top, right, bottom), inclusive and inside the canvas. Its rim must be black,
    and nothing outside it is read. `table` has one row, or one for each channel.
    """
    left, top, right, bottom = box
    (x0, x1), (y0, y1) = (
        _pixel_range([x * a + y * b + c for x in (left, right) for y in (top, bottom)], side)
        for (a, b, c), side in zip(affine.tolist(), (out.shape[1] // 3, len(out)), strict=True)
    )
    if right <= left or bottom <= top:  # a black light has no box
        return
    inverse = invert(affine)
    half = 0.5 / (1 << _WEIGHT_BITS)  # so that the weights are rounded to nearest
    inverse[0, 2] += half - left
    inverse[1, 2] += half - top
    fixed = np.rint(inverse * (1 << _FRACTION_BITS)).astype(np.int64)
    stride = canvas.shape[1]
    source = canvas.reshape(-1)[top * stride + left :]
    region, flat = (x0, y0, x1, y1), table.reshape(-1)
    step = table.shape[-1] if len(flat) > table.shape[-1] else 0
    _add_warped(source, stride, right - left, bottom - top, fixed, region, flat, step, out)


def _pixel_range(corners: list[float], side: int) -> tuple[int, int]:
    """Return the start and stop of the frame's pixels that lie between these coordinates."""
    return min(max(math.floor(min(corners)), 0), side), min(math.ceil(max(corners)) + 1, side)


@kernel
def _locate(
    u: int,
    v: int,
    du: int,
    dv: int,
    box: tuple[int, int, int],
    places: _Words,
    across: _Words,
    down: _Words,
) -> None:
    """Compute each pixel's index in the canvas, and its fractional position along x and y.

    A pixel outside the canvas is marked by a fraction of exactly 1 in `across`.
    """
    u32, whole, (stride, width, height) = np.uint32, 1 << _WEIGHT_BITS, box
    for i in range(len(places)):
        # From here on, 32 bits are enough, and a vector holds twice as many of those.
        x = u32(u >> _FRACTION_BITS - _WEIGHT_BITS)
        y = u32(v >> _FRACTION_BITS - _WEIGHT_BITS)
        u, v = u + du, v + dv
        column, line = u32(x >> _WEIGHT_BITS), u32(y >> _WEIGHT_BITS)
        inside = (column < u32(width)) & (line < u32(height))
        places[i] = u32(line * u32(stride) + column) if inside else u32(0)
        across[i] = u32(x & u32(whole - 1)) if inside else u32(whole)
        down[i] = y & u32(whole - 1)


@kernel
def _fetch(upper: Canvas, lower: Canvas, places: _Words, top: _Pairs, bottom: _Pairs) -> None:
    u64 = np.uint64  # unsigned indices spare numba's check for negative ones
    for i in range(len(places)):
        at = u64(places[i])
        top[i] = u64(upper[at]) | u64(upper[at + u64(1)]) << u64(32)
        bottom[i] = u64(lower[at]) | u64(lower[at + u64(1)]) << u64(32)


@kernel
def _interpolated(corners: _Four, weights: _Four, shift: int) -> np.uint32:
    """Return the table's index for the channel that starts at bit `shift` of each corner."""
    u32, total = np.uint32, np.uint32(1 << _INDEX_SHIFT - 1)
    for k in range(4):
        total = u32(total + u32(u32(corners[k] >> shift & 0x3FF) * weights[k]))
    return u32(total >> _INDEX_SHIFT)


@kernel
def _mix(top: _Words, bottom: _Words, across: _Words, down: _Words, mixed: _Words) -> bool:
    """Interpolate each pixel from its four neighbours. Return False if all pixels are black.

    `mixed` gets a row of the table's indices for each channel.
    """
    u32, whole, lit = np.uint32, np.uint32(1 << _WEIGHT_BITS), np.uint32(0)
    for i in range(len(across)):
        fx, fy = across[i], down[i]
        both = u32(u32(fx * fy) >> _WEIGHT_BITS)
        weights = u32(whole + both - fx - fy), u32(fx - both), u32(fy - both), both
        corners = top[2 * i], top[2 * i + 1], bottom[2 * i], bottom[2 * i + 1]
        keep = u32(0xFFF if fx < whole else 0)
        r = mixed[0, i] = u32(_interpolated(corners, weights, 0) & keep)
        g = mixed[1, i] = u32(_interpolated(corners, weights, 10) & keep)
        b = mixed[2, i] = u32(_interpolated(corners, weights, 21) & keep)
        lit = u32(lit | r | g | b)
    return bool(lit)


@kernel
def _add_light(
    mixed: _Words, red: Floats32, green: Floats32, blue: Floats32, row: Floats32
) -> None:
    u64 = np.uint64
    for i in range(mixed.shape[1]):
        row[u64(3 * i)] += red[mixed[0, i]]
        row[u64(3 * i + 1)] += green[mixed[1, i]]
        row[u64(3 * i + 2)] += blue[mixed[2, i]]


@kernel
def _add_warped(
    source: Canvas,
    stride: int,
    width: int,
    height: int,
    inverse: NDArray[np.int64],
    region: tuple[int, int, int, int],
    table: Floats32,
    channel_step: int,
    out: LinearRows,
) -> None:
    """Warp in separate passes, so that all but the two passes with look-ups are vectorised."""
    green, blue, lower = table[channel_step:], table[2 * channel_step :], source[stride:]
    x0, y0, x1, y1 = region
    du, dv = inverse[0, 0], inverse[1, 0]
    for start in range(x0, x1, _STRIP):
        n = min(_STRIP, x1 - start)
        words, pairs = np.empty((6, n), np.uint32), np.empty((2, n), np.uint64)
        places, across, down, mixed = words[0], words[1], words[2], words[3:]
        top, bottom = pairs[0], pairs[1]
        tops, bottoms = top.view(np.uint32), bottom.view(np.uint32)
        for y in range(y0, y1):
            u = du * start + inverse[0, 1] * y + inverse[0, 2]
            v = dv * start + inverse[1, 1] * y + inverse[1, 2]
            _locate(u, v, du, dv, (stride, width, height), places, across, down)
            _fetch(source, lower, places, top, bottom)
            if _mix(tops, bottoms, across, down, mixed):
                _add_light(mixed, table, green, blue, out[y, 3 * start :])
