"""Which part of a photo a sample shows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from flaresynth.depth.maps import DepthMap
from flaresynth.optics.arrays import Floats, Floats32, Pixels
from flaresynth.optics.exposure import mirrored
from flaresynth.recipe.backgrounds import Backgrounds
from flaresynth.recipe.models import Recipe
from flaresynth.sources.images import Box
from flaresynth.sources.inventory import Calibration, Photo
from flaresynth.synthesis.randomness import Draws
from flaresynth.synthesis.records import XY, Stored

REFERENCE_SIZE = 512
"""A recipe gives lengths in pixels of a sample of this size."""

Size = tuple[int, int]
Indices = NDArray[np.int64]
View = tuple[Pixels, Indices, Indices]
"""An image, and the indices of the rows and columns that a sample takes from it."""


def length_unit(recipe: Recipe) -> float:
    """Return how many of the sample's pixels one pixel of a recipe's lengths stands for."""
    return math.sqrt(recipe.size[0] * recipe.size[1]) / REFERENCE_SIZE


def picture_of(view: View) -> Pixels:
    image, rows, columns = view
    if (np.diff(rows) == 1).all() and (np.diff(columns) == 1).all():
        return np.require(
            image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], None, ["C", "W"]
        )
    flat = image.reshape(len(image), -1).take(rows, axis=0)
    return flat.take((3 * columns[:, None] + np.arange(3)).ravel(), axis=1).reshape(
        len(rows), -1, 3
    )


@dataclass(frozen=True)
class Framing:
    """Scale the photo, crop it, then flip it. Every pair is (x, y)."""

    photo: Size
    scaled: Size
    offset: tuple[int, int]
    """The crop's offset in the scaled photo. It is negative if a small photo must be mirrored."""
    size: Size
    flips: tuple[bool, bool]
    calibration: Calibration | None = None
    """The photo's own camera, before framing."""

    @classmethod
    def draw(cls, draws: Draws, photo: Size, size: Size, settings: Backgrounds) -> "Framing":
        scaled = _scaled(photo, size, settings)
        x, y = (draws.integer(*sorted((0, scaled[axis] - size[axis]))) for axis in (0, 1))
        flips = (draws.chance(settings.flip_x), draws.chance(settings.flip_y))
        return cls(photo, scaled, (x, y), size, flips)

    @property
    def reduction(self) -> int:
        """The power of two by which the photo may be shrunk as it is decoded."""
        return _reduction(self.photo, self.scaled)

    @property
    def is_small_crop(self) -> bool:
        """Whether the sample shows only a small part of the photo, at the photo's own scale."""
        return self.scaled == self.photo and math.prod(self.photo) >= 4 * math.prod(self.size)

    def view(self, photo: Pixels) -> View:
        """Return the sample's view of a photo that has already been shrunk by `reduction`."""
        columns, rows = self._indices(0), self._indices(1)
        if self.scaled == self.photo:
            return photo, rows, columns
        x, y = self.offset
        corners = (x, y, x + self.size[0], y + self.size[1])
        left, top, right, bottom = (
            corner * self.photo[i % 2] / self.scaled[i % 2] / self.reduction
            for i, corner in enumerate(corners)
        )
        crop = Image.fromarray(photo).resize(
            self.size, Image.Resampling.BICUBIC, (left, top, right, bottom)
        )
        return np.asarray(crop), rows - y, columns - x

    def view_of_region(self, read: Callable[[Box], Pixels]) -> View:
        """Return the view of a photo that is not scaled. Only the box that it shows is read."""
        columns, rows = self._indices(0), self._indices(1)
        left, top = int(columns.min()), int(rows.min())
        region = read((left, top, int(columns.max()) + 1, int(rows.max()) + 1))
        return region, rows - top, columns - left

    def in_photo(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Return where sample pixels lie in the photo, as fractions of its width and height.

        A point outside the sample is first moved to the sample's edge.
        """
        return self._fractions(x, 0), self._fractions(y, 1)

    def distances(self, depth: DepthMap, far_ratio: float) -> Floats:
        """Return the distance at each of the sample's pixels, with no interpolation."""
        x, y = self.in_photo(*(np.arange(float(side)) for side in self.size))
        return depth.distances(x[None], y[:, None], far_ratio)

    def resample(self, field: Floats32) -> Floats32:
        """Interpolate a map of the whole photo, of any resolution, at the sample's pixels."""
        if field.shape[1] > self.scaled[0]:
            field = np.asarray(
                cv2.resize(field, self.scaled, interpolation=cv2.INTER_AREA), np.float32
            )
        x, y = (
            ((self._indices(axis) + 0.5) * side / self.scaled[axis] - 0.5).astype(np.float32)
            for axis, side in enumerate(field.shape[::-1])
        )
        columns, rows = np.meshgrid(x, y)
        moved = cv2.remap(field, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(moved, np.float32)

    def source_to_sample(self) -> Floats:
        """Return the 2×3 map from photo to sample. In both, the first pixel's centre is (0, 0)."""
        affine = np.zeros((2, 3))
        for axis in (0, 1):
            scale = self.scaled[axis] / self.photo[axis]
            shift = (scale - 1) / 2 - self.offset[axis]
            flipped = (-scale, self.size[axis] - 1 - shift)
            affine[axis, [axis, 2]] = flipped if self.flips[axis] else (scale, shift)
        return affine

    def _indices(self, axis: int) -> Indices:
        positions = np.arange(self.size[axis])[:: -1 if self.flips[axis] else 1]
        return mirrored(positions + self.offset[axis], self.scaled[axis])

    def _fractions(self, positions: Floats, axis: int) -> Floats:
        pixels = np.rint(positions).clip(0, self.size[axis] - 1).astype(np.intp)
        return (self._indices(axis)[pixels] + 0.5) / self.scaled[axis]


SOURCE_TO_SAMPLE = Stored("source_to_sample", axes={**XY, "xy1": 3}, value=Framing.source_to_sample)


def draw_framing(draws: Draws, photo: Photo, recipe: Recipe) -> Framing:
    framing = Framing.draw(draws, (photo.width, photo.height), recipe.size, recipe.backgrounds)
    return replace(framing, calibration=photo.calibration) if photo.calibration else framing


def reduction_of(photo: Photo, recipe: Recipe) -> int:
    """Return the power of two by which this photo can be shrunk before it is framed."""
    size = photo.width, photo.height
    return _reduction(size, _scaled(size, recipe.size, recipe.backgrounds))


def _scaled(photo: Size, size: Size, settings: Backgrounds) -> Size:
    scale = max(size[0] / photo[0], size[1] / photo[1]) if settings.fit == "resize" else 1
    return round(photo[0] * scale), round(photo[1] * scale)


def _reduction(photo: Size, scaled: Size) -> int:
    most = min(photo[axis] // scaled[axis] for axis in (0, 1))
    return 1 << max(most.bit_length() - 1, 0)
