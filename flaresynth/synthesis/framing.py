"""Which part of a photo a sample shows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from flaresynth.optics.arrays import Floats, Pixels
from flaresynth.optics.exposure import mirrored
from flaresynth.recipe.models import Backgrounds
from flaresynth.synthesis.randomness import Draws

Size = tuple[int, int]
Indices = NDArray[np.int64]
View = tuple[Pixels, Indices, Indices]
"""An image, and its rows and columns that make a sample."""


def picture_of(view: View) -> Pixels:
    image, rows, columns = view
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
    """Of the crop in the scaled photo. Negative where the photo is too small, and is mirrored."""
    size: Size
    flips: tuple[bool, bool]

    @classmethod
    def draw(cls, draws: Draws, photo: Size, size: Size, settings: Backgrounds) -> "Framing":
        scale = max(size[0] / photo[0], size[1] / photo[1]) if settings.fit == "resize" else 1
        scaled = (round(photo[0] * scale), round(photo[1] * scale))
        x, y = (draws.integer(*sorted((0, scaled[axis] - size[axis]))) for axis in (0, 1))
        flips = (draws.chance(settings.flip_x), draws.chance(settings.flip_y))
        return cls(photo, scaled, (x, y), size, flips)

    @property
    def reduction(self) -> int:
        """The power of two by which the photo may be shrunk as it is decoded."""
        most = min(self.photo[axis] // self.scaled[axis] for axis in (0, 1))
        return 1 << max(most.bit_length() - 1, 0)

    def view(self, photo: Pixels) -> View:
        """From the photo at `reduction`."""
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

    def in_photo(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Where sample pixels lie, as fractions of the photo. Outside the frame, its edge."""
        return self._fractions(x, 0), self._fractions(y, 1)

    def source_to_sample(self) -> Floats:
        """The 2×3 map between pixel centres, the first of which is (0, 0)."""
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
