"""What a camera does to a photo: exposing it in linear light, and adding grain and JPEG damage."""

import functools
from statistics import NormalDist

import cv2
import numpy as np
from numpy.typing import NDArray

from flaresynth.optics.arrays import LinearRows, Pixels, kernel
from flaresynth.optics.gamma import decoding_table

_QUANTILES = 4096
_INCREMENT = 0x9E3779B97F4A7C15


@functools.cache
def _normal_quantiles() -> NDArray[np.float64]:
    return np.array([NormalDist().inv_cdf((i + 0.5) / _QUANTILES) for i in range(_QUANTILES)])


def mirrored(positions: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    """Fold positions into [0, length), reflecting about the first and last pixel."""
    period = max(2 * (length - 1), 1)
    folded = positions % period
    return np.minimum(folded, period - folded)


def expose(
    photo: Pixels,
    rows: NDArray[np.int64],
    columns: NDArray[np.int64],
    *,
    gamma: float,
    gain: float,
    noise_sigma: float,
    noise_seed: int,
    out: LinearRows,
) -> None:
    """Write clip(gain · (photo[rows][:, columns]^γ + noise)) into `out`."""
    levels = (gain * decoding_table(gamma)).astype(np.float32)
    noise = (gain * noise_sigma * _normal_quantiles()).astype(np.float32)
    flat = np.ascontiguousarray(photo).reshape(len(photo), -1).view()
    flat.flags.writeable = False  # always read-only, so that numba compiles only one version
    _expose(flat, rows, (3 * columns).astype(np.uint64), levels, noise, np.uint64(noise_seed), out)


def add_grain(picture: Pixels, sigma: float, seed: int) -> None:
    """Add Gaussian noise to the picture in place. `sigma` is in 8-bit levels."""
    steps = np.rint(sigma * _normal_quantiles()).astype(np.int16)
    _add_grain(picture.reshape(-1), steps, np.uint64(seed))


def through_jpeg(picture: Pixels, quality: int) -> Pixels:
    """Return the picture as it comes back from a JPEG file of that quality."""
    options = [cv2.IMWRITE_JPEG_QUALITY, quality]
    data = cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), options)[1]
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR_RGB), np.uint8)


@kernel
def _split_mix(state: np.uint64) -> np.uint64:
    """Return the SplitMix64 output for a state. Its bits choose the noise of all three channels."""
    u64 = np.uint64
    bits = (state ^ (state >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> u64(27))) * u64(0x94D049BB133111EB)
    return bits ^ bits >> u64(31)


@kernel
def _add_grain(levels: Pixels, steps: NDArray[np.int16], state: np.uint64) -> None:
    u64 = np.uint64
    for i in range(len(levels) // 3):
        state += u64(_INCREMENT)
        bits = _split_mix(state)
        for c in range(3):
            at = u64(3 * i + c)
            noisy = levels[at] + steps[(bits >> u64(16 * c)) & u64(_QUANTILES - 1)]
            levels[at] = min(max(noisy, 0), 255)


@kernel
def _expose(
    photo: Pixels,
    rows: NDArray[np.int64],
    offsets: NDArray[np.uint64],
    levels: NDArray[np.float32],
    noise: NDArray[np.float32],
    state: np.uint64,
    out: LinearRows,
) -> None:
    u64 = np.uint64
    for y in range(len(rows)):
        source, row = photo[rows[y]], out[y]
        for x in range(len(offsets)):
            state += u64(_INCREMENT)
            bits, offset = _split_mix(state), offsets[x]
            for c in range(3):
                quantile = (bits >> u64(16 * c)) & u64(_QUANTILES - 1)
                row[u64(3 * x + c)] = levels[source[offset + u64(c)]] + noise[quantile]
        for i in range(len(row)):
            row[i] = min(max(row[i], np.float32(0)), np.float32(1))
