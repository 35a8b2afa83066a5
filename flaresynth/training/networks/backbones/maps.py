"""The shared parts of networks that predict maps from a small copy and apply them at full size."""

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

OUTPUT_SCALE = 0.2  # the maps' values are much smaller than the features'
_WIDENING = (1, 2, 3, 4, 6)
_SIZE_MULTIPLE = 2 ** len(_WIDENING)
_SCALE_STEP = 2 / 3


def slide(image: Tensor, width: int, pick: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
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


def blur(image: Tensor) -> Tensor:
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


def whiteness(image: Tensor) -> Tensor:
    """Return an input channel that marks the lights."""
    return (40 * (image.mean(1, keepdim=True) - 0.85)).relu()


def stacked(channels: list[Tensor]) -> Tensor:
    """Join the channels in the faster memory format, unless that would tie an export to a size."""
    x = torch.cat(channels, 1)
    return x if has_symbolic_size(x) else x.contiguous(memory_format=torch.channels_last)


class MapPredictor(nn.Module):
    """A small U-shaped network. A subclass chooses its inputs, in `_predict`."""

    def __init__(self, inputs: int, outputs: int, width: int, map_size: int, scales: int) -> None:
        """`scales` is the number of sizes whose maps are averaged outside training."""
        super().__init__()
        self._smaller = [round(map_size * _SCALE_STEP**number) for number in range(1, scales)]
        widths = [width * factor for factor in _WIDENING]
        self.stem = nn.Sequential(nn.Conv2d(inputs, width, 4, 2, 1), nn.SiLU())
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
        self.head = conv(width, outputs, 1)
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
        raise NotImplementedError

    def _half_size_maps(self, x: Tensor) -> Tensor:
        """Run the network from its stem's output."""
        skips = []
        for down in self.encoder:
            skips.append(x)
            x = down(x)
        x = self.middle(x)
        for up, block in zip(self.ups, self.decoder, strict=True):
            x = block(up(x) + skips.pop())
        maps: Tensor = self.head(x)
        return maps.float().contiguous() * OUTPUT_SCALE


class MapNetwork(nn.Module):
    """Predicts correction maps from a shrunken copy, and applies them to the full image."""

    def __init__(self, predict_maps: nn.Module, map_size: int) -> None:
        super().__init__()
        self.predict_maps, self._map_size = predict_maps, map_size

    def forward(self, image: Tensor) -> Tensor:
        maps = self.predict_maps(self.shrink(image))
        size = image.shape[-2], image.shape[-1]
        if not has_size(maps, size):
            maps = functional.interpolate(maps, size, mode="bilinear")
        return self.apply_maps(image, maps)

    def shrink(self, image: Tensor) -> Tensor:
        return _shrink(image, self._map_size)

    def apply_maps(self, image: Tensor, maps: Tensor) -> Tensor:
        raise NotImplementedError
