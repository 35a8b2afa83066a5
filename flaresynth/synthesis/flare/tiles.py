"""Flares as compressed tiles. A sample sees about a quarter of a flare, and unpacks only that."""

import math
from collections.abc import Sequence

import numpy as np
from numcodecs import lz4
from numpy.typing import NDArray

from flaresynth.optics.arrays import Floats, Linear, Pixels, kernel
from flaresynth.optics.gamma import FLOAT_SHIFT, decoding_table, encoding_table
from flaresynth.optics.warp import Canvas, invert, transform

TILE = 96
Tiles = Sequence[bytes | memoryview]
"""Row by row. A black tile is empty."""


def tiles_across(side: int) -> int:
    return math.ceil(side / TILE)


def cut_tiles(image: Pixels) -> list[bytes]:
    """Each tile is three planes of differences between rows, which LZ4 packs well."""
    margin = tiles_across(len(image)) * TILE - len(image)
    padded = np.pad(image, ((0, margin), (0, margin), (0, 0))) if margin else image
    rows = padded.reshape(len(padded), -1)
    planes = np.empty((3, TILE, TILE), np.uint8)
    return [
        lz4.compress(planes) if _cut(rows, top, left, planes) else b""
        for top in range(0, len(padded), TILE)
        for left in range(0, len(padded), TILE)
    ]


def tiles_in_view(side: int, affines: Sequence[Floats], size: tuple[int, int]) -> NDArray[np.bool_]:
    """Which tiles a frame of `size` may read under any of these maps from canvas to frame."""
    across = tiles_across(side)
    centres = (
        np.indices((across, across), np.float64)[::-1].reshape(2, -1).T * TILE + (TILE - 1) / 2
    )
    reach = TILE / 2 + 1  # bilinear sampling reads one pixel further
    half_frame = (np.array(size) - 1) / 2
    seen = np.zeros(len(centres), bool)
    for affine in affines:
        # Two parallelograms overlap unless a side of one of them separates them.
        inverse = invert(affine)
        in_frame = np.abs(transform(affine, centres) - half_frame)
        in_canvas = np.abs(centres - transform(inverse, half_frame[None]))
        seen |= (
            (in_frame <= half_frame + reach * np.abs(affine[:, :2]).sum(axis=1))
            & (in_canvas <= reach + (np.abs(inverse[:, :2]) * half_frame).sum(axis=1))
        ).all(axis=1)
    return seen.reshape(across, across)


def paint_tiles(
    canvas: Canvas, wanted: NDArray[np.bool_], tiles: Tiles, ghosts: Tiles | None, gamma: float
) -> None:
    """Unpack the wanted tiles, adding `ghosts` in linear light. The rest of `canvas` is stale."""
    planes, ghost_planes = np.empty((2, 3, TILE, TILE), np.uint8)
    if ghosts:
        decode, encode = decoding_table(gamma).astype(np.float32), encoding_table(gamma, steps=4)
    for index in np.flatnonzero(wanted).tolist():
        top, left = (TILE * position for position in divmod(index, len(wanted)))
        _unpack(tiles[index], planes)
        _paint(planes, canvas, top, left)
        if ghosts and ghosts[index]:
            _unpack(ghosts[index], ghost_planes)
            _paint_sum(planes, ghost_planes, decode, encode, canvas, top, left)


def _unpack(tile: bytes | memoryview, planes: Pixels) -> None:
    if tile:
        lz4.decompress(tile, planes)
        _accumulate_rows(planes)
    else:
        planes.fill(0)


@kernel
def _cut(rows: Pixels, top: int, left: int, planes: Pixels) -> bool:
    lit = np.uint8(0)
    for y in range(TILE):
        row = rows[top + y, 3 * left :]
        for i in range(3 * TILE):
            lit |= row[i]
    if not lit:
        return False
    for y in range(TILE):
        row = rows[top + y, 3 * left :]
        red, green, blue = planes[0, y], planes[1, y], planes[2, y]
        for x in range(TILE):
            red[x], green[x], blue[x] = row[3 * x], row[3 * x + 1], row[3 * x + 2]
    for c in range(3):
        for y in range(TILE - 1, 0, -1):
            row, above = planes[c, y], planes[c, y - 1]
            for x in range(len(row)):
                row[x] -= above[x]
    return True


@kernel
def _accumulate_rows(planes: Pixels) -> None:
    for c in range(3):
        plane = planes[c].reshape(-1)
        for i in range(TILE * (TILE - 1)):
            plane[i + TILE] += plane[i]


@kernel
def _paint(planes: Pixels, canvas: Canvas, top: int, left: int) -> None:
    u32 = np.uint32
    for y in range(TILE):
        red, green, blue, out = planes[0, y], planes[1, y], planes[2, y], canvas[top + y, left:]
        for x in range(len(red)):
            out[x] = u32(red[x]) << 2 | u32(green[x]) << 12 | u32(blue[x]) << 23


@kernel
def _paint_sum(
    planes: Pixels,
    ghosts: Pixels,
    decode: Linear,
    encode: NDArray[np.uint16],
    canvas: Canvas,
    top: int,
    left: int,
) -> None:
    for y in range(TILE):
        out = canvas[top + y, left:]
        for x in range(TILE):
            if ghosts[0, y, x] | ghosts[1, y, x] | ghosts[2, y, x]:
                packed = np.int64(0)
                for c in range(3):
                    total = min(decode[planes[c, y, x]] + decode[ghosts[c, y, x]], np.float32(1))
                    level = encode[np.uint32(np.float32(total).view(np.uint32) >> FLOAT_SHIFT)]
                    packed |= np.int64(level) << (10 * c + c // 2)
                out[x] = packed
