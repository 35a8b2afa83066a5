"""Speeds up DPT on x86 CPUs by multiplying 8-bit integers, with oneDNN's kernels.

torch's own quantised layers are deprecated. Each input is scaled by its own range, so no
calibration is needed, and no photo affects another.
"""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from flaresynth.optics.arrays import kernel

# AVX2 adds pairs of products in 16 bits, so weights of 8 bits would overflow.
_LARGEST_WEIGHT = 63
_MIDDLE_LEVEL = 128
_TINY = 1e-20  # It keeps the scale of zeros above 0.
# The kernels' last arguments: an output with no scale, no offset and no activation.
_FLOAT_OUTPUT: tuple[Any, ...] = (1.0, 0, torch.float32, "none", [], "")

_Weights = tuple[Tensor, Tensor, Tensor]
"""A layer's packed integers, and the scale and the zero level of each output channel."""


def cpu_has_int8() -> bool:
    is_recent_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return is_recent_x86 and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]


@torch.no_grad()
def adapt_to_int8(network: Any) -> None:
    """Change the encoder's linear layers and all 3×3 convolutions in place.

    The layers between the encoder and the decoder stay in float32, since they see outliers.
    """
    for layer in network.dpt.encoder.modules():
        if isinstance(layer, nn.Linear):
            layer.forward = partial(_linear, layer, _pack(layer))  # type: ignore[method-assign]
            del layer.weight
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3):
            layer.forward = partial(_convolve, layer, _pack(layer))  # type: ignore[method-assign]


def _pack(layer: nn.Linear | nn.Conv2d) -> _Weights:
    rows = layer.weight.flatten(1)
    scales = rows.abs().amax(1) / _LARGEST_WEIGHT + _TINY
    integers = (rows / scales[:, None]).round_().to(torch.int8).view(layer.weight.shape)
    if isinstance(layer, nn.Linear):
        packed = torch.ops.onednn.qlinear_prepack(integers, None)
    else:
        packed = torch.ops.onednn.qconv_prepack(integers, scales, 1.0, 0, *_geometry(layer), None)
    return packed, scales, torch.zeros(len(scales), dtype=torch.long)


def _geometry(layer: nn.Conv2d) -> tuple[Any, ...]:
    return layer.stride, layer.padding, layer.dilation, layer.groups


def _linear(layer: nn.Linear, weights: _Weights, input: Tensor) -> Tensor:
    """Scale each token by itself, because a few tokens have far larger values than the rest."""
    tokens = input.reshape(-1, layer.in_features).contiguous()
    scales = _largest_magnitudes(tokens.numpy()) / np.float32(_MIDDLE_LEVEL - 1) + _TINY
    levels = torch.from_numpy(_to_levels(tokens.numpy(), scales, _MIDDLE_LEVEL))
    output: Tensor = torch.ops.onednn.qlinear_pointwise(
        levels, 1.0, _MIDDLE_LEVEL, *weights, None, *_FLOAT_OUTPUT
    )
    bias = output.new_zeros(()) if layer.bias is None else layer.bias
    torch.addcmul(bias, output, torch.from_numpy(scales)[:, None], out=output)
    return output.view(*input.shape[:-1], -1)


def _convolve(layer: nn.Conv2d, weights: _Weights, input: Tensor) -> Tensor:
    pixels = input.permute(0, 2, 3, 1).contiguous()
    low, high = min(float(pixels.amin()), 0), max(float(pixels.amax()), 0)
    scale = (high - low) / 254 + _TINY  # One level is spare, since the zero level is rounded up.
    zero_level = math.ceil(-low / scale)
    levels = _to_levels(pixels.view(1, -1).numpy(), np.array([scale], np.float32), zero_level)
    image = torch.from_numpy(levels).view(pixels.shape).permute(0, 3, 1, 2)
    output: Tensor = torch.ops.onednn.qconv2d_pointwise(
        image, scale, zero_level, *weights, layer.bias, *_geometry(layer), *_FLOAT_OUTPUT
    )
    return output


@kernel
def _largest_magnitudes(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    # Without its sign, a float's bits sort as an integer, and an integer maximum vectorises.
    bits, largest = rows.view(np.int32), np.empty(len(rows), np.int32)
    for row in range(len(rows)):
        found = np.int32(0)
        for column in range(rows.shape[1]):
            found = np.maximum(found, np.int32(bits[row, column] & 0x7FFFFFFF))
        largest[row] = found
    return largest.view(np.float32)


@kernel
def _to_levels(
    rows: NDArray[np.float32], scales: NDArray[Any], zero_level: int
) -> NDArray[np.uint8]:
    """Round each row to 8 bits. torch would need three passes over the memory."""
    levels = np.empty(rows.shape, np.uint8)
    offset = np.float32(zero_level + 0.5)
    for row in range(len(rows)):
        factor = np.float32(1) / scales[row]
        for column in range(rows.shape[1]):
            levels[row, column] = np.int32(rows[row, column] * factor + offset)
    return levels
