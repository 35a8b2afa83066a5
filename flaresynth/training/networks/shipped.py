"""Our own networks: their keys and declarations. Each imports torch only when it is built."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, Field

from flaresynth.keys import Whole
from flaresynth.training.networks.network import Network

if TYPE_CHECKING:
    from torch import nn

Priors = Literal["both", "dark", "bright", "none"]
BlockKind = Literal["naf", "residual", "vit"]


def _even(width: int) -> int:
    if width % 2:
        raise ValueError("this network halves its channels, so its width must be even")
    return width


_Width = Annotated[Whole, Field(ge=1, le=128, description="Number of channels at the first level.")]
_EvenWidth = Annotated[_Width, AfterValidator(_even)]
_MAP_SIZE = "The short side, in pixels, of the small copy in which flare or haze is found."
_MapSize = Annotated[Whole, Field(ge=16, le=512, description=_MAP_SIZE)]
_MapScales = Annotated[
    Whole,
    Field(
        ge=1,
        le=4,
        description="Number of sizes at which flare or haze is found when a photo is restored. "
        "Each further size is two thirds of the last, and their results are averaged. It does not "
        "affect training.",
    ),
]


class _FlareNetwork(Network):
    outputs = 6
    channels_last = True


class UformerNetwork(_FlareNetwork):
    """Flare7K's variant of Uformer, a U-shaped transformer with attention in windows."""

    name = "uformer"
    size_multiple = 128

    width: _Width = 32

    def build(self) -> "nn.Module":
        from flaresynth.training.networks.backbones.uformer import Uformer

        return Uformer(self.width)


class RestormerNetwork(_FlareNetwork):
    """FlareX's reduced form of Restormer, a transformer with attention across channels."""

    name = "restormer"
    size_multiple = 8

    width: _EvenWidth = 16
    refinement_blocks: Annotated[Whole, Field(ge=1, le=16)] = 1
    """Number of blocks after the decoder. The full-size Restormer has 4, and a width of 48."""

    def build(self) -> "nn.Module":
        from flaresynth.training.networks.backbones.restormer import Restormer

        return Restormer(self.width, self.refinement_blocks)


class MPRNetNetwork(_FlareNetwork):
    """FlareX's reduced form of MPRNet, which restores an image in three stages."""

    name = "mprnet"
    size_multiple = 8

    width: _Width = 24

    def build(self) -> "nn.Module":
        from flaresynth.training.networks.backbones.mprnet import MPRNet

        return MPRNet(self.width)


class HINetNetwork(_FlareNetwork):
    """FlareX's form of HINet: two U-shaped stages with instance normalisation."""

    name = "hinet"
    size_multiple = 16
    min_size = 32  # a 1×1 feature map cannot be normalised

    width: _EvenWidth = 64

    def build(self) -> "nn.Module":
        from flaresynth.training.networks.backbones.hinet import HINet

        return HINet(self.width)


class UNetNetwork(_FlareNetwork):
    """The U-Net of Flare7K's baseline."""

    name = "unet"
    size_multiple = 16
    min_size = 32  # a 1×1 feature map cannot be normalised

    width: _Width = 64

    def build(self) -> "nn.Module":
        from flaresynth.training.networks.backbones.unet import UNet

        return UNet(self.width)


class LiteNetwork(_FlareNetwork):
    """Our own small network for CPUs, which finds the flare in a shrunken copy of the image."""

    name = "lite"
    adds_input = True
    predicts_maps = True

    width: _Width = 16
    map_size: _MapSize = 160
    map_scales: _MapScales = 1
    ridges: bool = False
    """Whether it is shown the image's narrow bright details, and can remove them directly. It
    then learns to remove thin streaks much sooner."""
    keep_lamps: bool = False
    """Whether it also predicts which white pixels are lamps, and leaves those as they are."""

    def build(self) -> "nn.Module":
        from flaresynth.training.networks.backbones.lite import Lite

        return Lite(self.width, self.map_size, self.ridges, self.keep_lamps, self.map_scales)


class _HazeNetwork(Network):
    tiles = False  # each tile would judge the haze and the exposure differently
    adds_input = True
    dehazes = True
    channels_last = True


class LiteHazeNetwork(_HazeNetwork):
    """Our own small dehazer for CPUs, which finds the haze in a shrunken copy of the image."""

    name = "lite_haze"
    predicts_maps = True

    width: _Width = 16
    map_size: _MapSize = 96
    map_scales: _MapScales = 1

    def build(self) -> "nn.Module":
        from flaresynth.training.networks.backbones.lite_haze import Dehazer, HazeMaps

        return Dehazer(HazeMaps(self.width, self.map_size, self.map_scales), self.map_size)


class NightHazeFormerNetwork(_HazeNetwork):
    """NightHazeFormer, which removes haze from night photos."""

    name = "nighthazeformer"

    width: _Width = 32
    priors: Priors = "both"
    """The priors from which the attention's queries are made: the dark channel, the bright channel
    or both. With `none`, the queries come from the latent features."""
    block: BlockKind = "naf"
    """The kind of block. `naf` is NAFNet's, and the others are for the paper's ablation."""
    latent_blocks: Annotated[Whole, Field(ge=0, le=64)] = 8
    """Number of blocks at the lowest resolution."""
    map_size: _MapSize | None = None
    """If nighthazeformer has no `map_size`, it predicts the image itself, as in the paper."""

    @property
    def predicts_maps(self) -> bool:  # type: ignore[override]
        return self.map_size is not None

    @property
    def size_multiple(self) -> int:  # type: ignore[override]
        return 1 if self.predicts_maps else self._body_multiple

    @property
    def _body_multiple(self) -> int:
        return 128 if self.block == "vit" else 16

    def build(self) -> "nn.Module":
        from flaresynth.training.networks.backbones import lite_haze, nighthazeformer

        keys = self.width, self.priors, self.block, self.latent_blocks
        if self.map_size is None:
            return nighthazeformer.NightHazeFormer(*keys)
        body = nighthazeformer.NightHazeFormerMaps(*keys, self._body_multiple)
        return lite_haze.Dehazer(body, self.map_size)
