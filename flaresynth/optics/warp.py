"""Bilinear affine warps that add straight into linear light.

The arithmetic is in integers, so the result is the same on every CPU, which OpenCV's is not.
"""

import math

import numpy as np
from numpy.typing import NDArray

from flaresynth.optics.arrays import Floats, Linear, kernel

Canvas = NDArray[np.uint32]
"""Encoded pixels in quarter levels (0 to 1020), packed as R | G << 10 | B << 21."""

TABLE_STEPS = 16
"""Entries a level in the table that takes a warped value to linear light."""

_FRACTION = 32
_WEIGHT = 11


def affine_about(
    rotation: float, scale: float, shear: float, flips: tuple[bool, bool]
) -> NDArray[np.float64]:
    """The 2×2 map that scales, shears along x, rotates and flips; angles in degrees."""
    cos, sin = math.cos(math.radians(rotation)), math.sin(math.radians(rotation))
    slant = math.tan(math.radians(shear))
    x, y = (-scale if flip else scale for flip in flips)
    return np.array([[x * cos, x * (-cos * slant - sin)], [y * sin, y * (cos - sin * slant)]])


def invert(affine: Floats) -> Floats:
    (a, b, x), (c, d, y) = affine.tolist()
    adjugate = np.array([[d, -b, b * y - d * x], [-c, a, c * x - a * y]])
    return np.asarray(adjugate / (a * d - b * c))


def transform(affine: Floats, points: Floats) -> Floats:
    """Points, n × 2, through a 2×3 map. Spelt out, because BLAS rounds differently by CPU."""
    return points[:, :1] * affine[:, 0] + points[:, 1:] * affine[:, 1] + affine[:, 2]


def add_warped(
    canvas: Canvas, box: tuple[int, int, int, int], affine: Floats, table: Linear, out: Linear
) -> None:
    """Add `table[canvas]` to `out` under the 2×3 map from canvas to frame.

    `box` is (left, top, right, bottom), inclusive and inside the canvas. Its rim must be black,
    and nothing outside it is read. `table` has one row, or one for each channel.
    """
    left, top, right, bottom = box
    corners = transform(affine, np.array([[x, y] for x in (left, right) for y in (top, bottom)]))
    frame = (out.shape[1] // 3, out.shape[0])
    x0, y0 = np.clip(np.floor(corners.min(axis=0)), 0, frame).astype(int).tolist()
    x1, y1 = np.clip(np.ceil(corners.max(axis=0)) + 1, 0, frame).astype(int).tolist()
    inverse = invert(affine)
    inverse[:, 2] += 0.5 / (1 << _WEIGHT) - np.array([left, top])  # the half rounds to nearest
    fixed = np.rint(inverse * (1 << _FRACTION)).astype(np.int64)
    stride = canvas.shape[1]
    source = canvas.reshape(-1)[top * stride + left :]
    region, flat = (x0, y0, x1, y1), table.reshape(-1)
    step = table.shape[-1] if len(flat) > table.shape[-1] else 0
    _add_warped(source, stride, right - left, bottom - top, fixed, region, flat, step, out)


@kernel
def _spread(pixel: np.uint32) -> np.uint64:
    """Move the channels to bits 0 (R), 21 (B) and 42 (G), so one product weights all three."""
    wide = np.uint64(pixel)
    return (wide | wide << np.uint64(32)) & np.uint64(0x3FF | 0x3FF << 21 | 0x3FF << 42)


@kernel
def _add_warped(
    source: Canvas,
    stride: int,
    width: int,
    height: int,
    inverse: NDArray[np.int64],
    region: tuple[int, int, int, int],
    table: Linear,
    channel_step: int,
    out: Linear,
) -> None:
    green, blue = table[channel_step:], table[2 * channel_step :]
    u64 = np.uint64  # unsigned indices spare numba's check for negative ones
    x0, y0, x1, y1 = region
    du, dv = inverse[0, 0], inverse[1, 0]
    one, whole, below = u64(1), u64(1 << _WEIGHT), u64(stride)
    # Strips keep a rotated read within the cache.
    for start in range(x0, x1, 128):
        stop = min(start + 128, x1)
        for y in range(y0, y1):
            row = out[y]
            u = du * (start - 1) + inverse[0, 1] * y + inverse[0, 2]
            v = dv * (start - 1) + inverse[1, 1] * y + inverse[1, 2]
            for i in range(3 * start, 3 * stop, 3):
                u += du
                v += dv
                column, line = u64(u >> _FRACTION), u64(v >> _FRACTION)
                if column >= u64(width) or line >= u64(height):
                    continue
                at = line * below + column
                a, b = source[at], source[at + one]
                c, d = source[at + below], source[at + below + one]
                if not a | b | c | d:
                    continue
                fx = u64(u >> _FRACTION - _WEIGHT) & (whole - one)
                fy = u64(v >> _FRACTION - _WEIGHT) & (whole - one)
                both = fx * fy >> u64(_WEIGHT)
                mixed = (
                    _spread(a) * (whole + both - fx - fy)
                    + _spread(b) * (fx - both)
                    + _spread(c) * (fy - both)
                    + _spread(d) * both
                    + u64(1 << 8 | 1 << 29 | 1 << 50)
                )
                row[u64(i)] += table[mixed >> u64(9) & u64(0xFFF)]
                row[u64(i + 1)] += green[mixed >> u64(51)]
                row[u64(i + 2)] += blue[mixed >> u64(30) & u64(0xFFF)]
