"""The training loss of Flare7K++: L1, VGG perceptual and reconstruction."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from flaresynth.errors import InputError
from flaresynth.training.loss_settings import LossSettings
from flaresynth.training.pretrained import fetch_vgg, read_features

_DEFAULT_GAMMA = 2.2
_BLOCK_WEIGHTS = (1 / 2.6, 1 / 4.8, 1 / 3.7, 1 / 5.6, 10 / 1.5)
_VGG_MIN_SIDE = 16  # four poolings


def download_loss_weights(settings: LossSettings) -> Path | None:
    """Fetch what `FlareLoss` will need, so that it can later be built offline."""
    return fetch_vgg(settings.vgg) if settings.perceptual else None


class FlareLoss(nn.Module):
    """It has no parameters and an empty state, so VGG reaches no optimiser or checkpoint.

    `layers_add_up` says that target and flare sum to the input in linear light.
    """

    def __init__(self, settings: LossSettings, *, layers_add_up: bool = False) -> None:
        super().__init__()
        self.settings = settings
        self.layers_add_up = layers_add_up
        weights = download_loss_weights(settings)
        self.vgg = VggDistance(weights) if weights else None

    def forward(self, output: Tensor, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The terms that apply, each times its weight, and their sum as `total`.

        `output` is N×6×H×W: the clean image, then the flare. The batch's images are in [0, 1].
        """
        clean, flare = output[:, :3].float(), output[:, 3:].float()
        supervised = [(clean, batch["target"].float())]
        if "flare" in batch:
            supervised.append((flare, batch["flare"].float()))
        terms = {}
        if self.settings.l1:
            errors = [functional.l1_loss(*pair) for pair in supervised]
            terms["l1"] = self.settings.l1 * torch.stack(errors).sum()
        if self.settings.rmse:
            squares = [(ours - theirs).square().mean((1, 2, 3)) for ours, theirs in supervised]
            terms["rmse"] = self.settings.rmse * (torch.stack(squares) + 1e-8).sqrt().mean(1).sum()
        if self.vgg:
            distances = [self.vgg(*pair) for pair in supervised]
            terms["perceptual"] = self.settings.perceptual * torch.stack(distances).sum()
        if self.settings.reconstruction and self.layers_add_up and "flare" in batch:
            gamma = batch["gamma"].float().view(-1, 1, 1, 1) if "gamma" in batch else _DEFAULT_GAMMA
            error = functional.l1_loss(_add_light(clean, flare, gamma), batch["input"].float())
            terms["reconstruction"] = self.settings.reconstruction * error
        return {**terms, "total": torch.stack(list(terms.values())).sum()}


def _add_light(clean: Tensor, flare: Tensor, gamma: Tensor | float) -> Tensor:
    # A power of a negative number is NaN, and the root's gradient is infinite at 0.
    linear = clean.clamp(0, 1).pow(gamma) + flare.clamp(0, 1).pow(gamma)
    return linear.clamp(1e-7, 1).pow(1 / gamma)


class _FrozenConvolution(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor, block: int, position: int) -> None:
        super().__init__()
        self.register_buffer("weight", weight, persistent=False)
        self.register_buffer("bias", bias, persistent=False)
        self.after_pooling = block > 1 and position == 1
        self.compared = position == 2

    def forward(self, x: Tensor) -> Tensor:
        if self.after_pooling:
            x = functional.max_pool2d(x, 2)
        return functional.conv2d(x, self.weight, self.bias, padding=1)


class VggDistance(nn.Module):
    """The weighted L1 distance at conv1_2 to conv5_2, before their ReLUs.

    As in Flare7K, the images are not normalised with ImageNet's mean and deviation.
    """

    def __init__(self, weights: Path) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(_read_vgg(weights))

    def forward(self, image: Tensor, target: Tensor) -> Tensor:
        if min(image.shape[-2:]) < _VGG_MIN_SIDE:
            raise InputError(f"The perceptual loss needs {_VGG_MIN_SIDE} px or more on each side.")
        # A wild output would overflow half precision. Beyond these bounds, L1 pulls it back.
        features = self._features(image.clamp(-1, 2)), self._features(target.detach())
        distances = [
            weight * (ours - theirs).abs().mean(dtype=torch.float32)
            for weight, ours, theirs in zip(_BLOCK_WEIGHTS, *features, strict=True)
        ]
        return torch.stack(distances).sum()

    def _features(self, x: Tensor) -> Iterator[Tensor]:
        for convolution in self.convolutions:
            x = convolution(x)
            if convolution.compared:
                yield x
            x = x.relu()


def _read_vgg(path: Path) -> list[_FrozenConvolution]:
    """The convolutions up to conv5_2.

    The keys count every layer, so the next convolution is 2 further on (a ReLU between) within a
    block, and 3 (a pooling too) where a new block starts.
    """
    tensors = read_features(path)
    convolutions = []
    index, channels = 0, 3
    for block in range(1, 6):
        position = 0
        while f"{index}.weight" in tensors and (block, position) != (5, 2):
            weight, bias = tensors[f"{index}.weight"], tensors.get(f"{index}.bias")
            if weight.shape[1:] != (channels, 3, 3) or bias is None or len(bias) != len(weight):
                raise _not_vgg(path)
            index, channels, position = index + 2, len(weight), position + 1
            convolutions.append(_FrozenConvolution(weight, bias, block, position))
        if position < 2:
            raise _not_vgg(path)
        index += 1
    return convolutions


def _not_vgg(path: Path) -> InputError:
    return InputError(
        f"loss.vgg: {path} is not a VGG-13, -16 or -19 without batch norm, with the keys of "
        "torchvision or timm (features.0.weight and so on)."
    )
