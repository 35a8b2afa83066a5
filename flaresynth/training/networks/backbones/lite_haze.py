"""Our own small dehazer. It finds haze in a small copy of a photo, and removes it at full size."""

import torch
from torch import Tensor
from torch.nn import functional

from flaresynth.training.networks.backbones.layers import conv
from flaresynth.training.networks.backbones.maps import (
    MapNetwork,
    MapPredictor,
    blur,
    slide,
    stacked,
    whiteness,
)

HAZE_MAPS = 6
"""The number of maps that `Dehazer` applies: three for black, and three for white."""
_FLOORS = 3


class Dehazer(MapNetwork):
    def apply_maps(self, image: Tensor, maps: Tensor) -> Tensor:
        """Scale and offset each channel. The maps hold how much black and white are each lowered.

        The result is a smooth function of the photo's own pixels, so it is as sharp as the photo.
        """
        from_black, from_white = torch.split(maps, 3, 1)
        change = from_black + (from_white - from_black) * image
        grey = image.mean(1, keepdim=True)
        # A bright halo hides what is behind it, and its strongest channel is clipped. So it is
        # dimmed in its own hue, and a small glow stays. Otherwise a lamp gets a dark green ring.
        in_own_hue = image * (change.mean(1, keepdim=True) / (grey + 0.01))
        change = change.lerp(in_own_hue, ((image.amax(1, keepdim=True) - 0.5) / 0.3).clamp(0, 1))
        cleared = image - change * ((0.96 - grey) / 0.26).clamp(0, 1)  # Lamps are left as they are.
        return cleared.maximum((image * grey) ** 2)


def find_floors(image: Tensor) -> list[Tensor]:
    """Return each colour's darkest level in a small window, a large one and the whole frame.

    A clear night has something black nearly everywhere, so these are first guesses at the haze.
    They have half of the image's size.
    """
    half = functional.avg_pool2d(image.contiguous(), 2)
    cells = -functional.max_pool2d(-half, 4)
    wide = blur(blur(slide(cells, 3, torch.minimum)))
    return [
        blur(blur(slide(half, 5, torch.minimum))),
        functional.interpolate(wide, scale_factor=4, mode="bilinear"),
        cells.amin((2, 3), keepdim=True).expand_as(half),
    ]


class HazeMaps(MapPredictor):
    def __init__(self, width: int, map_size: int, scales: int) -> None:
        super().__init__(7, HAZE_MAPS + _FLOORS, width, map_size, scales)
        self.floor_stem = conv(3 * _FLOORS, width, 1)

    def _predict(self, image: Tensor) -> Tensor:
        # Logarithms spread out the shadows, where haze shows most.
        dark, grey = (
            (plane.contiguous() + 0.03).log()
            for plane in (image.amin(1, keepdim=True), image.mean(1, keepdim=True))
        )
        floors = find_floors(image)
        # The inputs are centred and scaled to about unit variance, since no layer normalises them.
        cues = [dark + 1.6, slide(dark, 9, torch.minimum) + 2.1, (grey - blur(grey)) * 10]
        x = self.stem(stacked([(image - 0.35) * 4, whiteness(image), *cues]))
        maps = self._half_size_maps(x + self.floor_stem((stacked(floors) - 0.15) * 6))
        from_black, from_white, *shares = torch.split(maps, [3, 3] + [1] * _FLOORS, 1)
        for share, floor in zip(shares, floors, strict=True):
            from_black = from_black + 3 * share * floor
        maps = torch.cat([from_black, from_white], 1)
        return functional.interpolate(maps, scale_factor=2, mode="bilinear")
