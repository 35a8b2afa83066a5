"""Our own small network. It finds flare in a small copy of a photo, and removes it at full size."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from flaresynth.training.networks.backbones.layers import conv
from flaresynth.training.networks.sizes import (
    has_size,
    has_symbolic_size,
    run_padded,
    within_short_side,
)

_WIDENING = (1, 2, 3, 4, 6)
_SIZE_MULTIPLE = 2 ** len(_WIDENING)
_OUTPUT_SCALE = 0.2  # the maps' values are much smaller than the features'
_RIDGE_WIDTHS = (5, 13)  # in pixels of the small copy
_SCALE_STEP = 2 / 3
_COLOUR_MAPS = 9  # three each for black, white and the flare


def find_ridges(image: Tensor) -> list[Tensor]:
    """Return, for each of `_RIDGE_WIDTHS`, how far narrower details rise above their surroundings.

    This is a top-hat filter. On a streak it gives the streak's own profile and colour, so the
    network only has to say where the streaks are.
    """
    image = image.contiguous()
    smooth = _blur(image)
    top = (image + smooth) / 2
    floors = (_slide(_slide(smooth, w, torch.minimum), w, torch.maximum) for w in _RIDGE_WIDTHS)
    return [top - _blur(floor) for floor in floors]


def _slide(image: Tensor, width: int, pick: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Return the minimum or maximum over a square. Doubling is much faster than `max_pool2d`."""
    image = functional.pad(image, (width // 2,) * 4, mode="replicate")
    for axis in (2, 3):
        covered = 1
        while covered < width:
            step = min(covered, width - covered)
            length = image.shape[axis] - step
            image = pick(image.narrow(axis, 0, length), image.narrow(axis, step, length))
            covered += step
    return image


def _blur(image: Tensor) -> Tensor:
    x = functional.pad(image, (1, 1, 1, 1), mode="replicate")
    x = x[..., :-2] + 2 * x[..., 1:-1] + x[..., 2:]
    return (x[..., :-2, :] + 2 * x[..., 1:-1, :] + x[..., 2:, :]) / 16


def _shrink(image: Tensor, short_side: int) -> Tensor:
    size = within_short_side(image.shape[-2], image.shape[-1], short_side)
    if has_size(image, size):
        return image
    # Many torch releases have no MPS kernel for this resize or for its gradient.
    source = image.cpu() if image.device.type == "mps" else image
    small: Tensor = functional.interpolate(source, size, mode="bilinear", antialias=True)
    return small.to(image.device)


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = conv(channels, channels, 3)

    def forward(self, x: Tensor) -> Tensor:
        return x + functional.silu(self.conv(x))


class _GlobalContext(nn.Module):
    """Gives each position the frame's mean, which shows the veil, and its peak, for the lights."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = nn.Sequential(
            nn.Linear(2 * channels, channels), nn.SiLU(), nn.Linear(channels, channels)
        )

    def forward(self, x: Tensor) -> Tensor:
        context: Tensor = self.mix(torch.cat([x.mean((2, 3)), x.amax((2, 3))], 1))
        return x + context[:, :, None, None]


class _MapPredictor(nn.Module):
    def __init__(self, width: int, ridges: bool, keep_lamps: bool, smaller: list[int]) -> None:
        """`smaller` holds the short sides of further copies, which are used only to restore."""
        super().__init__()
        self._smaller = smaller
        self._ridge_count = len(_RIDGE_WIDTHS) if ridges else 0
        widths = [width * factor for factor in _WIDENING]
        self.stem = nn.Sequential(nn.Conv2d(4 + 3 * self._ridge_count, width, 4, 2, 1), nn.SiLU())
        self.encoder = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(narrow, wide, 3, 2, 1), nn.SiLU(), _Residual(wide), _Residual(wide)
            )
            for narrow, wide in pairwise(widths)
        )
        self.middle = nn.Sequential(_GlobalContext(widths[-1]), _Residual(widths[-1]))
        self.ups = nn.ModuleList(
            nn.Sequential(conv(wide, narrow, 1), nn.Upsample(scale_factor=2, mode="bilinear"))
            for wide, narrow in pairwise(widths[::-1])
        )
        self.decoder = nn.ModuleList(_Residual(channels) for channels in widths[-2::-1])
        self.head = conv(width, _COLOUR_MAPS + keep_lamps + self._ridge_count, 1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)  # start as the identity

    def forward(self, image: Tensor) -> Tensor:
        if self.training:
            return run_padded(self._predict, image, _SIZE_MULTIPLE)
        # The errors at different sizes and in a mirror image are partly independent, so their mean
        # is smaller. It costs only milliseconds.
        total, size = self._with_mirror_image(image), (image.shape[-2], image.shape[-1])
        for side in self._smaller:
            maps = self._with_mirror_image(_shrink(image, side))
            total = total + functional.interpolate(maps, size, mode="bilinear")
        return total / (1 + len(self._smaller))

    def _with_mirror_image(self, image: Tensor) -> Tensor:
        both = torch.cat([image, image.flip(3)])
        plain, mirrored = run_padded(self._predict, both, _SIZE_MULTIPLE).chunk(2)
        return (plain + mirrored.flip(3)) / 2

    def _predict(self, image: Tensor) -> Tensor:
        # The input is centred and scaled to about unit variance, since no layer normalises it.
        whiteness = (40 * (image.mean(1, keepdim=True) - 0.85)).relu()  # marks the lights
        ridges = find_ridges(image) if self._ridge_count else []
        x = torch.cat([(image - 0.4) * 4, whiteness, *(10 * ridge for ridge in ridges)], 1)
        if not has_symbolic_size(x):  # this faster layout would tie an export to some sizes
            x = x.contiguous(memory_format=torch.channels_last)
        x = self.stem(x)
        skips = []
        for down in self.encoder:
            skips.append(x)
            x = down(x)
        x = self.middle(x)
        for up, block in zip(self.ups, self.decoder, strict=True):
            x = block(up(x) + skips.pop())
        maps = self.head(x).float().contiguous() * _OUTPUT_SCALE
        maps = functional.interpolate(maps, scale_factor=2, mode="bilinear")
        if not ridges:
            return maps
        # The share of each ridge to remove is smooth, but the ridge keeps its fine shape.
        sizes = [3, 3, maps.shape[1] - 6 - len(ridges)] + [1] * len(ridges)
        from_black, from_white, others, *shares = torch.split(maps, sizes, 1)
        removed = sum(share * ridge for share, ridge in zip(shares, ridges, strict=True))
        streaks = removed / _OUTPUT_SCALE
        return torch.cat([from_black + streaks, from_white + streaks, others], 1)


class Lite(nn.Module):
    """Predicts correction maps from a shrunken copy, and applies them to the full image."""

    def __init__(
        self, width: int, map_size: int, ridges: bool, keep_lamps: bool, map_scales: int = 1
    ) -> None:
        super().__init__()
        self._map_size, self._keep_lamps = map_size, keep_lamps
        smaller = [round(map_size * _SCALE_STEP**number) for number in range(1, map_scales)]
        self.predict_maps = _MapPredictor(width, ridges, keep_lamps, smaller)

    def forward(self, image: Tensor) -> Tensor:
        maps = self.predict_maps(self.shrink(image))
        size = image.shape[-2], image.shape[-1]
        if not has_size(maps, size):
            maps = functional.interpolate(maps, size, mode="bilinear")
        return self.apply_maps(image, maps)

    def shrink(self, image: Tensor) -> Tensor:
        return _shrink(image, self._map_size)

    def apply_maps(self, image: Tensor, maps: Tensor) -> Tensor:
        """Scale and offset each channel. The maps hold how much black and white are each lowered.

        A veil lifts black and leaves a light source white, so the first map does most of the work.
        """
        from_black, from_white, flare, *lamps = torch.split(maps, 3, 1)
        change = from_black + (from_white - from_black) * image
        if self._keep_lamps:
            # The map says roughly where lamps are, and the full image gives their exact outline.
            whiteness = ((image.amin(1, keepdim=True) - 0.85) / 0.12).clamp(0, 1)
            change = change * (1 - whiteness * (2 + 20 * lamps[0]).sigmoid())
        return torch.cat([image - change, flare], 1)
