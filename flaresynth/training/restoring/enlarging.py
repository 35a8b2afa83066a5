"""Enlarging maps one strip at a time, so that they never exist at a photo's full size.

Each function returns another, which takes a slice of rows and gives those rows of the enlarged
maps. Interpolation is separable, so the strips join exactly.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional


def bilinear_rows(maps: Tensor, size: tuple[int, int]) -> Callable[[slice], Tensor]:
    """Widen only the few rows that a strip needs, and mix them, which is faster than torch."""
    if maps.shape[-2:] == size:
        return lambda rows: maps[:, :, rows]
    height = maps.shape[-2]
    centres = (torch.arange(size[0], dtype=torch.float64) + 0.5) * height / size[0] - 0.5

    def enlarged(rows: slice) -> Tensor:
        positions = centres[rows].clamp(0, height - 1)
        first, last = math.floor(positions[0]), math.ceil(positions[-1])
        weights = (1 - (positions[:, None] - torch.arange(first, last + 1)).abs()).relu()
        wide = _widened(maps[:, :, first : last + 1], size[1], "bilinear")
        with torch.autocast("cpu", enabled=False):
            return weights.to(wide.dtype) @ wide

    return enlarged


def bicubic_rows(maps: Tensor, size: tuple[int, int]) -> Callable[[slice], Tensor]:
    if maps.shape[-2:] == size:
        return lambda rows: maps[:, :, rows]
    tall = functional.interpolate(maps.contiguous(), (size[0], maps.shape[-1]), mode="bicubic")
    return lambda rows: _widened(tall[:, :, rows], size[1], "bicubic")


def _widened(strip: Tensor, width: int, mode: str) -> Tensor:
    return functional.interpolate(strip.contiguous(), (strip.shape[-2], width), mode=mode)
