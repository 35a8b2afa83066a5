"""Shrinking and padding images to the sizes that a network takes.

During `torch.export` a size is a symbol, and a branch on it would tie the program to some sizes.
"""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional


def within_short_side(height: int, width: int, limit: int) -> tuple[int, int]:
    """Return this size, scaled down if necessary so that its short side is at most `limit`."""
    short = cast(int, torch.sym_min(height, width))
    target = cast(int, torch.sym_min(short, limit))
    tall, wide = (_new_symbol((side * target + short // 2) // short) for side in (height, width))
    return tall, wide


def _new_symbol(side: int | torch.SymInt) -> int:
    """Hide a symbolic side's formula. An export would spend minutes simplifying nested ones."""
    if isinstance(side, torch.SymInt):
        side = cast(int, torch.scalar_tensor(side, dtype=torch.int64).item())
        torch._check(side >= 1)
    return side


def has_symbolic_size(image: Tensor) -> bool:
    """Tell whether the image stands for images of any size, as it does during an export."""
    return any(isinstance(side, torch.SymInt) for side in image.shape[-2:])


def has_size(image: Tensor, size: tuple[int, int]) -> bool:
    """Tell whether the image is known to have this size, so that it needs no resize or padding."""
    return not has_symbolic_size(image) and image.shape[-2:] == size


def run_padded(
    forward: Callable[[Tensor], Tensor], image: Tensor, multiple: int, min_size: int = 1
) -> Tensor:
    """Pad the image below and on the right, call `forward`, and crop the result."""
    if multiple == min_size == 1:
        return forward(image)
    height, width = image.shape[-2:]
    tall, wide = ((side + multiple - 1) // multiple * multiple for side in (height, width))
    if min_size > multiple:
        least = -(-min_size // multiple) * multiple
        tall, wide = (cast(int, torch.sym_max(side, least)) for side in (tall, wide))
    if not has_size(image, (tall, wide)):
        # Reflection would invent light sources, and cannot pad by more than the image's size.
        image = functional.pad(image, (0, wide - width, 0, tall - height), mode="replicate")
    output = forward(image)
    if has_symbolic_size(output):  # a slice's memory layout depends on whether anything is cut off
        rows, columns = (torch.arange(side, device=output.device) for side in (height, width))
        return output.index_select(2, rows).index_select(3, columns)
    return output[..., :height, :width]
