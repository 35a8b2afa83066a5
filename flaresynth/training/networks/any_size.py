"""Padding and cropping, so that a network with a pyramid takes images of any size."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor, nn
from torch.nn import functional


class AnySize(nn.Module, ABC):
    multiple: int
    """`forward_padded` gets sides that are multiples of this."""
    least: ClassVar[int] = 1
    """And no shorter than this: statistics over a 1×1 map are undefined."""

    @abstractmethod
    def forward_padded(self, image: Tensor) -> Tensor: ...

    def forward(self, image: Tensor) -> Tensor:
        height, width = image.shape[-2:]
        below, right = (max(-side % self.multiple, self.least - side) for side in (height, width))
        if below or right:
            # Reflection would invent light sources, and cannot pad by more than the image.
            image = functional.pad(image, (0, right, 0, below), mode="replicate")
        return self.forward_padded(image)[..., :height, :width]
