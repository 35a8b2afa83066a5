"""Depth maps as the cache keeps them, and distances read from them.

A disparity map is kept as nearness in [0, 1], and a distance map as it is. NaN marks a hole.
"""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from numcodecs import zstd
from numpy.typing import NDArray

from flaresynth.recipe.models import DepthKind
from flaresynth.sources.images import UnreadableError

MAP_VERSION = 1
"""Raise it with any change to what is cached for a photo."""

_Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class DepthMap:
    """Covers the whole upright photo, at any resolution."""

    values: _Floats
    kind: DepthKind

    @classmethod
    def from_raw(cls, raw: NDArray[Any], kind: DepthKind) -> "DepthMap":
        values = raw.astype(np.float64)
        valid = np.isfinite(values) & ((values > 0) | (kind == "disparity"))
        if not valid.any():
            raise UnreadableError("no valid depth: every pixel is a hole")
        values[~valid] = np.nan
        if kind == "distance":
            return cls(values.clip(1e-30, 1e30).astype(np.float32), kind)
        low, high = np.nanmin(values), np.nanmax(values)
        # Stretching a flat map's rounding errors would invent depth.
        flat = high - low <= 1e-6 * max(abs(low), abs(high))
        nearness = values * 0 + 1 if flat else (values - low) / (high - low)
        return cls(nearness.astype(np.float16), kind)

    def pack(self) -> bytes:
        file = io.BytesIO()
        np.save(file, self.values)
        # Dense maps barely shrink, but LiDAR maps are mostly holes.
        return bytes(zstd.compress(file.getvalue(), -1))

    @classmethod
    def unpack(cls, data: memoryview, kind: DepthKind) -> "DepthMap":
        return cls(np.load(io.BytesIO(zstd.decompress(data))), kind)

    def distances(self, x: _Floats, y: _Floats, far_ratio: float) -> NDArray[np.float64]:
        """At the nearest pixels to positions given as fractions of the width and height."""
        return self._to_distance(self.values[self._pixels(x, y)], far_ratio)

    def mean_distance(self, x: _Floats, y: _Floats, far_ratio: float) -> float:
        """The mean over those pixels, or the nearest valid depth if all are holes."""
        distances = self.distances(x, y, far_ratio)
        distances = distances[~np.isnan(distances)]
        if len(distances):
            return float(distances.mean())
        row, column = (int(np.median(axis)) for axis in self._pixels(x, y))
        return float(self._to_distance(self._nearest_valid(row, column), far_ratio)[0])

    def _pixels(self, x: _Floats, y: _Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        height, width = self.values.shape
        rows = np.minimum((y * height).astype(np.intp), height - 1)
        return rows, np.minimum((x * width).astype(np.intp), width - 1)

    def _to_distance(self, values: _Floats, far_ratio: float) -> NDArray[np.float64]:
        exact = values.astype(np.float64)
        return exact if self.kind == "distance" else 1 / (exact + (1 - exact) / far_ratio)

    def _nearest_valid(self, row: int, column: int) -> _Floats:
        reach = 8
        while True:
            top, left = max(row - reach, 0), max(column - reach, 0)
            window = self.values[top : row + reach + 1, left : column + reach + 1]
            rows, columns = np.nonzero(~np.isnan(window))
            squares = (rows + top - row) ** 2 + (columns + left - column) ** 2
            # A hit in the window's corner could lose to one just outside its side.
            if len(squares) and squares.min() <= reach**2:
                best = squares.argmin()
                return np.array([window[rows[best], columns[best]]])
            reach *= 2
