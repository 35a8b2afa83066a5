"""input = B ⊕ F, target = B ⊕ L and flare = F − L, encoded in one pass."""

import numpy as np
from numpy.typing import NDArray

from flaresynth.optics.arrays import Linear, Pixels, kernel
from flaresynth.optics.gamma import FLOAT_SHIFT, encoding_table

_WEIGHT_STEPS = 1024


def convex_weights(steepness: float) -> NDArray[np.float32]:
    """The flare's share of the blend, by its brightness: 0 for black and 1 for white."""
    brightness = np.arange(_WEIGHT_STEPS + 2) / _WEIGHT_STEPS  # one spare, to interpolate at 1
    sigmoid = 1 / (1 + np.exp(-steepness * (brightness - 0.5)))
    weights = (sigmoid - sigmoid[0]) / (sigmoid[_WEIGHT_STEPS] - sigmoid[0])
    return np.asarray(weights, np.float32)


def composite(
    background: Linear,
    flare: Linear,
    light: Linear,
    gamma: float,
    steepness: float | None,
    headroom: float = 1,
) -> tuple[Pixels, Pixels, Pixels]:
    """The input, the target and the flare layer: convex if given a steepness, else clipped.

    With `headroom` h, light x is shown as x / (1 + x·(1 − 1/h)), and the background is so already.
    """
    shoulder = np.float32(1 - 1 / headroom if steepness is None else 0)
    weights = np.empty(0, np.float32) if steepness is None else convex_weights(steepness)
    layers = np.empty((3, *background.shape), np.uint8)
    _composite(background, flare, light, weights, shoulder, encoding_table(gamma), layers)
    flared, target, flare_alone = layers.reshape(3, len(background), -1, 3)
    return flared, target, flare_alone


def develop(image: Linear, gamma: float, headroom: float = 1) -> Pixels:
    """One H × W × 3 picture through that same tone curve. Overwrites `image`."""
    picture = np.empty(image.shape, np.uint8)
    rows, out = image.reshape(len(image), -1), picture.reshape(len(image), -1)
    _develop(rows, np.float32(1 - 1 / headroom), encoding_table(gamma), out)
    return picture


@kernel
def _develop(image: Linear, shoulder: np.float32, table: NDArray[np.uint16], out: Pixels) -> None:
    for y in range(len(image)):
        _bend(image[y], shoulder)
        _encode(image[y], table, out[y])


@kernel
def _clip(source: Linear, white: np.float32, out: Linear) -> None:
    for i in range(len(out)):
        out[i] = min(source[i], white)


@kernel
def _bend(values: Linear, shoulder: np.float32) -> None:
    """The tone curve; with the opposite sign, its inverse."""
    if shoulder:
        for i in range(len(values)):
            values[i] /= np.float32(1) + shoulder * values[i]


@kernel
def _combine(background: Linear, layer: Linear, weights: NDArray[np.float32], out: Linear) -> None:
    if len(weights) == 0:
        for i in range(len(out)):
            out[i] = background[i] + layer[i]
        return
    u64 = np.uint64
    for x in range(len(out) // 3):
        total = layer[u64(3 * x)] + layer[u64(3 * x + 1)] + layer[u64(3 * x + 2)]
        position = total * np.float32(_WEIGHT_STEPS / 3)
        step = np.uint32(position)
        low, high = weights[step], weights[step + np.uint32(1)]
        weight = low + (position - np.float32(step)) * (high - low)
        for c in range(3):
            at = u64(3 * x + c)
            out[at] = background[at] + weight * (layer[at] - background[at])


@kernel
def _encode(values: Linear, table: NDArray[np.uint16], out: Pixels) -> None:
    """Clip to [0, 1] and encode. Overwrites `values`."""
    bits = values.view(np.int32)
    last = np.int32(len(table) - 1)
    for i in range(len(out)):
        bits[i] = min(max(np.int32(bits[i] >> FLOAT_SHIFT), np.int32(0)), last)
    indices = values.view(np.uint32)
    for i in range(len(out)):
        out[i] = table[indices[i]]


@kernel
def _composite(
    background: Linear,
    flare: Linear,
    light: Linear,
    weights: NDArray[np.float32],
    shoulder: np.float32,
    table: NDArray[np.uint16],
    layers: Pixels,
) -> None:
    length = background.shape[1]
    flare_row, light_row = np.empty(length, np.float32), np.empty(length, np.float32)
    row = np.empty(length, np.float32)
    white = np.float32(1 / (1 - shoulder))
    for y in range(len(background)):
        _clip(flare[y], white, flare_row)
        _clip(light[y], white, light_row)
        _bend(background[y], -shoulder)
        for layer in range(3):
            if layer < 2:
                _combine(background[y], light_row if layer else flare_row, weights, row)
            else:
                for i in range(length):
                    row[i] = max(flare_row[i] - light_row[i], np.float32(0))
            _bend(row, shoulder)
            _encode(row, table, layers[layer, y])
