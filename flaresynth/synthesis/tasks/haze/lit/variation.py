"""Changes that the input and the target share, so that one picture gives many targets."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from flaresynth.optics.arrays import Floats, Floats32, Pixels, kernel
from flaresynth.optics.fields import GRID
from flaresynth.synthesis.frame import Light
from flaresynth.synthesis.lighting import smooth_noise
from flaresynth.synthesis.tasks.haze.colours import DISPLAY_GAMMA
from flaresynth.synthesis.tasks.haze.lit.draw import NO_VARIATION, Variation

_BRIGHTEST_SURFACE = 245.0
_MAX_BLACK = 0.16  # a higher black level would leave nothing of the target
# Lamps must stay white in a darkened picture. This says how white each largest channel is.
_WHITENESS = np.square(
    np.clip((np.arange(256, dtype=np.float32) - 215) / 35, 0, 1), dtype=np.float32
)


def varied(picture: Pixels, variation: Variation, lights: Sequence[Light]) -> Pixels:
    """Return the picture with another contrast, exposure and colour, and with uneven light."""
    if replace(variation, seed=0, editing=0) == NO_VARIATION:
        return picture
    curve = np.linspace(0, 1, 256) ** variation.contrast
    shading = _shading(variation, lights, picture.shape[1::-1]) ** (1 / DISPLAY_GAMMA)
    few = cv2.resize(picture, (GRID, GRID), interpolation=cv2.INTER_NEAREST_EXACT)
    kept_mean = (few.mean() / 255 + 1e-3) / (
        (curve[few.astype(np.intp)].mean(axis=2) * shading).mean() + 1e-3
    )
    cast = np.array(variation.cast)
    gains = kept_mean * (variation.exposure * cast / cast.mean()) ** (1 / DISPLAY_GAMMA)
    tables = (255 * gains[:, None] * curve).astype(np.float32)
    out, rows = np.empty(picture.shape, np.uint8), (len(picture), -1)
    field = np.asarray(cv2.resize(shading.astype(np.float32), picture.shape[1::-1]), np.float32)
    _vary(picture.reshape(rows), tables, field, _WHITENESS, out.reshape(rows))
    return out


def edited(hazy: Pixels, target: Pixels, strength: float) -> tuple[Pixels, Pixels]:
    """Give both layers the black level and the contrast that a photographer gives a foggy photo.

    Near things turn into silhouettes, and the fog's colour becomes more saturated.
    """
    if not strength:
        return hazy, target
    few = cv2.resize(hazy, (GRID, GRID), interpolation=cv2.INTER_NEAREST_EXACT) / 255
    black = strength * np.minimum(np.quantile(few, 0.2, axis=(0, 1)), _MAX_BLACK)
    levels = np.maximum(np.linspace(0, 1, 256)[:, None] - black, 0) / (1 - black)
    # The odds are raised to a power, which steepens the curve and keeps black, white and the pivot.
    power, pivot = 1 + 0.5 * strength, np.clip(np.quantile(few.max(axis=2), 0.5), 0.15, 0.5)
    bright, dark = (levels / pivot) ** power * pivot, ((1 - levels) / (1 - pivot)) ** power
    table = np.rint(255 * bright / (bright + dark * (1 - pivot))).astype(np.uint8)[None]
    return np.asarray(cv2.LUT(hazy, table), np.uint8), np.asarray(cv2.LUT(target, table), np.uint8)


def _shading(variation: Variation, lights: Sequence[Light], size: Sequence[int]) -> Floats:
    """Return a factor for each cell of the grid: broad shadows, and pools of light at the lamps."""
    axis = (np.arange(GRID) + 0.5) / GRID
    x, y = (np.reshape([(light.x, light.y) for light in lights], (-1, 2)) / size).T[..., None, None]
    nearest = np.min((axis - x) ** 2 + (axis[:, None] - y) ** 2, axis=0, initial=1)
    pools = -0.5 * np.log(nearest + 0.01)
    return np.asarray(np.exp(variation.shading * (smooth_noise(variation.seed) + pools)))


@kernel
def _vary(
    picture: Pixels, tables: Floats32, field: Floats32, whiteness: Floats32, out: Pixels
) -> None:
    values, whites = np.empty(picture.shape[1], np.float32), np.empty(picture.shape[1], np.float32)
    for y in range(len(picture)):
        row, result = picture[y], out[y]
        # The tables are read in a separate loop, so that the arithmetic can be vectorised.
        for x in range(field.shape[1]):
            red, green, blue = np.uint64(3 * x), np.uint64(3 * x + 1), np.uint64(3 * x + 2)
            white = whiteness[max(row[red], row[green], row[blue])]
            whites[red] = whites[green] = whites[blue] = white
            values[red] = tables[0, row[red]] * field[y, x]
            values[green] = tables[1, row[green]] * field[y, x]
            values[blue] = tables[2, row[blue]] * field[y, x]
        for i in range(len(row)):
            # A soft limit keeps brightened surfaces from turning into lamps.
            square = values[i] * values[i] * np.float32(_BRIGHTEST_SURFACE**-2)
            value = values[i] / np.sqrt(np.sqrt(np.float32(1) + square * square))
            value += whites[i] * max(np.float32(row[i]) - value, np.float32(0))
            result[i] = np.int32(value + np.float32(0.5))
