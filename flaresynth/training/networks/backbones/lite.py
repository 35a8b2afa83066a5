"""Our own small network. It finds flare in a small copy of a photo, and removes it at full size."""

import torch
from torch import Tensor
from torch.nn import functional

from flaresynth.training.networks.backbones.maps import (
    OUTPUT_SCALE,
    MapNetwork,
    MapPredictor,
    blur,
    slide,
    stacked,
    whiteness,
)

_RIDGE_WIDTHS = (5, 13)  # in pixels of the small copy
_COLOUR_MAPS = 9  # three each for black, white and the flare


def find_ridges(image: Tensor) -> list[Tensor]:
    """Return, for each of `_RIDGE_WIDTHS`, how far narrower details rise above their surroundings.

    This is a top-hat filter. On a streak it gives the streak's own profile and colour, so the
    network only has to say where the streaks are.
    """
    image = image.contiguous()
    smooth = blur(image)
    top = (image + smooth) / 2
    floors = (slide(slide(smooth, w, torch.minimum), w, torch.maximum) for w in _RIDGE_WIDTHS)
    return [top - blur(floor) for floor in floors]


class _FlareMaps(MapPredictor):
    def __init__(
        self, width: int, map_size: int, scales: int, ridges: bool, keep_lamps: bool
    ) -> None:
        count = len(_RIDGE_WIDTHS) if ridges else 0
        super().__init__(4 + 3 * count, _COLOUR_MAPS + keep_lamps + count, width, map_size, scales)
        self._has_ridges = ridges

    def _predict(self, image: Tensor) -> Tensor:
        ridges = find_ridges(image) if self._has_ridges else []
        # The input is centred and scaled to about unit variance, since no layer normalises it.
        x = stacked([(image - 0.4) * 4, whiteness(image), *(10 * ridge for ridge in ridges)])
        maps = self._half_size_maps(self.stem(x))
        maps = functional.interpolate(maps, scale_factor=2, mode="bilinear")
        if not ridges:
            return maps
        # The share of each ridge to remove is smooth, but the ridge keeps its fine shape.
        sizes = [3, 3, maps.shape[1] - 6 - len(ridges)] + [1] * len(ridges)
        from_black, from_white, others, *shares = torch.split(maps, sizes, 1)
        removed = sum(share * ridge for share, ridge in zip(shares, ridges, strict=True))
        streaks = removed / OUTPUT_SCALE
        return torch.cat([from_black + streaks, from_white + streaks, others], 1)


class Lite(MapNetwork):
    def __init__(
        self, width: int, map_size: int, ridges: bool, keep_lamps: bool, map_scales: int = 1
    ) -> None:
        super().__init__(_FlareMaps(width, map_size, map_scales, ridges, keep_lamps), map_size)
        self._keep_lamps = keep_lamps

    def apply_maps(self, image: Tensor, maps: Tensor) -> Tensor:
        """Scale and offset each channel. The maps hold how much black and white are each lowered.

        A veil lifts black and leaves a light source white, so the first map does most of the work.
        """
        from_black, from_white, flare, *lamps = torch.split(maps, 3, 1)
        change = from_black + (from_white - from_black) * image
        if self._keep_lamps:
            # The map says roughly where lamps are, and the full image gives their exact outline.
            is_white = ((image.amin(1, keepdim=True) - 0.85) / 0.12).clamp(0, 1)
            change = change * (1 - is_white * (2 + 20 * lamps[0]).sigmoid())
        return torch.cat([image - change, flare], 1)
