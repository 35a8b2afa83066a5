"""Speeds up a depth network on CPUs that can multiply in bfloat16."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def cpu_has_bfloat16() -> bool:
    """Tell whether the CPU has bfloat16 instructions. Emulating them is slower than float32."""
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()  # type: ignore[no-untyped-call]


def adapt_to_bfloat16(network: Any) -> None:
    """Change the layers in place for autocast, which alone is no faster than float32."""
    network.set_attn_implementation("eager")  # The fused kernel is slow in bfloat16.
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            layer.to(torch.bfloat16)
            layer.forward = partial(_as_convolution, layer)  # type: ignore[method-assign]
        elif isinstance(layer, nn.Conv2d) and layer.out_channels == 1:
            layer.forward = partial(_in_float32, layer)  # type: ignore[method-assign]


def _as_convolution(layer: nn.Linear, input: Tensor) -> Tensor:
    """Run a linear layer as oneDNN's 1×1 convolution, which is up to twice as fast."""
    tokens = input.to(torch.bfloat16).reshape(1, -1, 1, layer.in_features).permute(0, 3, 1, 2)
    output = functional.conv2d(tokens, layer.weight[:, :, None, None], layer.bias)
    return output.permute(0, 2, 3, 1).reshape(*input.shape[:-1], -1)


def _in_float32(layer: nn.Conv2d, input: Tensor) -> Tensor:
    """Run the output layer in float32, because bfloat16's 8 bits turn a slope into stairs."""
    with torch.autocast("cpu", enabled=False):
        return nn.Conv2d.forward(layer, input.float())
