"""Gaussian blur of linear light, in place, with mirrored borders."""

import math

import numpy as np
from numpy.typing import NDArray

from flaresynth.optics.arrays import Linear, kernel
from flaresynth.optics.exposure import mirrored


def gaussian_blur(image: Linear, sigma: float, max_radius: int) -> None:
    # Encoding lifts faint tails into view, so the usual cut at 3σ would show.
    radius = min(max_radius, math.floor(5 * sigma))
    if radius == 0:
        return
    taps = np.exp(-0.5 * (np.arange(radius + 1) / sigma) ** 2)
    taps /= 2 * taps.sum() - 1
    height, width = image.shape[0], image.shape[1] // 3
    rows = mirrored(np.arange(-radius, height + radius), height)
    columns = mirrored(np.arange(-radius, width + radius), width)
    _blur(image, taps.astype(np.float32), rows, columns)


@kernel
def _scale(out: Linear, source: Linear, tap: np.float32) -> None:
    for i in range(len(out)):
        out[i] = tap * source[i]


@kernel
def _add_pair(out: Linear, before: Linear, after: Linear, tap: np.float32) -> None:
    for i in range(len(out)):
        out[i] += tap * (before[i] + after[i])


@kernel
def _blur(
    image: Linear, taps: NDArray[np.float32], rows: NDArray[np.int64], columns: NDArray[np.int64]
) -> None:
    height, length = image.shape
    radius = len(taps) - 1
    margin, span = 3 * radius, 2 * radius + 1
    padded = np.empty(length + 2 * margin, np.float32)
    recent = np.empty((span, length), np.float32)  # rows blurred along x, as a ring
    for ahead in range(height + radius):
        if ahead < height:
            source, across = image[ahead], recent[ahead % span]
            _scale(padded[margin : margin + length], source, np.float32(1))
            for i in range(margin):
                padded[i] = source[3 * columns[i // 3] + i % 3]
                end = margin + length + i
                padded[end] = source[3 * columns[end // 3] + i % 3]
            _scale(across, source, taps[0])
            for k in range(1, radius + 1):
                _add_pair(across, padded[margin - 3 * k :], padded[margin + 3 * k :], taps[k])
        y = ahead - radius
        if y >= 0:
            _scale(image[y], recent[y % span], taps[0])
            for k in range(1, radius + 1):
                above, below = rows[ahead - k] % span, rows[ahead + k] % span
                _add_pair(image[y], recent[above], recent[below], taps[k])
