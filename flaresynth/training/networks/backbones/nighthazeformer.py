"""NightHazeFormer (Liu et al., 2023): a NAFNet with attention that is guided by image priors."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from flaresynth.training.networks.backbones.layers import conv
from flaresynth.training.networks.backbones.lite_haze import HAZE_MAPS
from flaresynth.training.networks.backbones.maps import blur
from flaresynth.training.networks.backbones.naf import NafBlock
from flaresynth.training.networks.backbones.uformer import Stage
from flaresynth.training.networks.priors import bright_channel, dark_channel
from flaresynth.training.networks.shipped import BlockKind, Priors
from flaresynth.training.networks.sizes import run_padded

_LEVELS = 4
_PATCH = 1 << _LEVELS
_HEADS = 8
_PRIOR_WINDOW = 15
_PRIORS = {
    "both": (dark_channel, bright_channel),
    "dark": (dark_channel,),
    "bright": (bright_channel,),
    "none": (),
}


class _ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = conv(channels, channels, 3), conv(channels, channels, 3)

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.second(self.first(x).relu())
        return x + change


def _mlp(before: int, hidden: int, after: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(before, hidden), nn.GELU(), nn.Linear(hidden, after))


def _tokens(x: Tensor) -> Tensor:
    return x.flatten(2).transpose(1, 2)


class _PriorDecoder(nn.Module):
    """Each latent cell attends to all cells, with a query made from its patch of the priors."""

    def __init__(self, channels: int, priors: Priors) -> None:
        super().__init__()
        self.priors = _PRIORS[priors]
        self.query = _mlp(len(self.priors) * _PATCH**2 or channels, channels, channels)
        self.norm = nn.LayerNorm(channels)
        self.key, self.value, self.out = (nn.Linear(channels, channels) for _ in range(3))
        self.feed = nn.Sequential(nn.LayerNorm(channels), _mlp(channels, 4 * channels, channels))

    def forward(self, latent: Tensor, image: Tensor) -> Tensor:
        x = _tokens(latent)
        query_input = normalised = self.norm(x)
        if self.priors:
            maps = torch.cat([prior(image, _PRIOR_WINDOW) for prior in self.priors], 1)
            query_input = _tokens(functional.pixel_unshuffle(maps, _PATCH))
        query, key, value = (
            part.unflatten(2, (_HEADS, -1)).transpose(1, 2)
            for part in (self.query(query_input), self.key(normalised), self.value(normalised))
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        result: Tensor = x + self.feed(x)
        return result.transpose(1, 2).reshape(latent.shape)


class NightHazeFormer(nn.Module):
    def __init__(
        self, width: int, priors: Priors, block: BlockKind, latent_blocks: int, outputs: int = 3
    ) -> None:
        super().__init__()

        def new_block(channels: int) -> nn.Module:
            if block == "vit":  # attention between all pixels would be too costly, so use windows
                return Stage(channels, head_width=width, drop_rates=[0])
            return NafBlock(channels) if block == "naf" else _ResidualBlock(channels)

        widths, deepest = [width << level for level in range(_LEVELS)], width << _LEVELS
        self.stem = conv(3, width, 3)
        self.encoder = nn.ModuleList(map(new_block, widths))
        self.downs = nn.ModuleList(nn.Conv2d(c, 2 * c, 2, 2) for c in widths)
        self.middle = nn.Sequential(*(new_block(deepest) for _ in range(latent_blocks)))
        self.prior_decoder = _PriorDecoder(deepest, priors)
        self.ups = nn.ModuleList(
            nn.Sequential(conv(2 * c, 4 * c, 1, bias=False), nn.PixelShuffle(2))
            for c in reversed(widths)
        )
        self.decoder = nn.ModuleList(map(new_block, reversed(widths)))
        self.head = conv(width, outputs, 3)

    def forward(self, image: Tensor) -> Tensor:
        return image + self._run(image)

    def _run(self, image: Tensor) -> Tensor:
        x, skips = self.stem(image.contiguous(memory_format=torch.channels_last)), []
        for block, down in zip(self.encoder, self.downs, strict=True):
            skips.append(block(x))
            x = down(skips[-1])
        x = self.prior_decoder(self.middle(x), image)
        for up, block in zip(self.ups, self.decoder, strict=True):
            x = block(up(x) + skips.pop())
        output: Tensor = self.head(x)
        return output.float()


class NightHazeFormerMaps(NightHazeFormer):
    """The same network, with a head that gives the maps for `Dehazer` in place of an image."""

    def __init__(
        self, width: int, priors: Priors, block: BlockKind, latent_blocks: int, size_multiple: int
    ) -> None:
        super().__init__(width, priors, block, latent_blocks, HAZE_MAPS)
        self._size_multiple = size_multiple
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)  # start as the identity

    def forward(self, image: Tensor) -> Tensor:
        # The blur removes the checks that pixel shuffles leave, which would show when enlarged.
        return blur(run_padded(self._run, image, self._size_multiple).contiguous())
