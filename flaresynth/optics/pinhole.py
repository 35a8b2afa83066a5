"""A pinhole camera, in the pixels of one frame. The first pixel's centre is (0, 0)."""

import math
from dataclasses import dataclass

import numpy as np

from flaresynth.optics.arrays import Floats


@dataclass(frozen=True)
class Pinhole:
    size: tuple[int, int]
    fov: float
    """Horizontal, in degrees, of a frame this wide that is centred on the axis."""
    centre: tuple[float, float]
    """The principal point."""
    aspect: float = 1.0
    """fx / fy."""

    @property
    def focal_length(self) -> float:
        """Along x."""
        return focal_length(self.size[0], self.fov)

    def offsets(self, points: Floats) -> Floats:
        """Of n × 2 points from the axis, in square pixels."""
        return np.asarray((points - self.centre) * (1, self.aspect))

    def tangents(self) -> tuple[Floats, Floats]:
        """x/z of each column's rays, and y/z of each row's."""
        x, y = (
            np.arange(side) - middle for side, middle in zip(self.size, self.centre, strict=True)
        )
        return x / self.focal_length, y * self.aspect / self.focal_length

    def rays(self, points: Floats) -> Floats:
        """Unit vectors, n × 3."""
        rays = np.column_stack([self.offsets(points) / self.focal_length, np.ones(len(points))])
        return np.asarray(rays / np.sqrt((rays**2).sum(axis=1, keepdims=True)))


def focal_length(width: float, fov: float) -> float:
    return width / 2 / math.tan(math.radians(fov) / 2)


def field_of_view(width: float, focal: float) -> float:
    return math.degrees(2 * math.atan(width / 2 / focal))
