"""The module that is trained, saved and run: a network's backbone, with or without AFM."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import torch
from torch import Tensor, nn

from flaresynth.plugins.registry import PluginError
from flaresynth.training.networks.focus import AdaptiveFocus
from flaresynth.training.networks.settings import NetworkSettings
from flaresynth.training.networks.sizes import run_padded


class Restorer(nn.Module):
    """Runs a backbone on images of any size, and checks what it returns."""

    def __init__(self, settings: NetworkSettings, body: nn.Module) -> None:
        super().__init__()
        self.settings, self.body, self.plugin = settings, body, settings.plugin
        # These are plain values, since torch.compile cannot always trace a pydantic model.
        self.outputs, self._channels_last = self.plugin.outputs, self.plugin.channels_last
        self._padding = self.plugin.size_multiple, self.plugin.min_size
        self._has_focus = settings.afm != "off"

    @property
    def focus(self) -> AdaptiveFocus | None:
        return self.body if self._has_focus and isinstance(self.body, AdaptiveFocus) else None

    @property
    def backbone(self) -> nn.Module:
        """The module without AFM. Its state-dict keys are those of published checkpoints."""
        return self.body if self.focus is None else self.focus.backbone

    def to_training_device(self, device: torch.device) -> Self:
        """Move the weights to the device, in the fastest memory format that is safe there."""
        if self._uses_channels_last(device):
            self.to(memory_format=torch.channels_last)
        return self.to(device)

    def forward(self, image: Tensor) -> Tensor:
        """Map N×3×H×W values in [0, 1] to the clean image, followed by any flare, in float32.

        The result has 3 or 6 channels, as the network declares. It is not clamped to [0, 1].
        """
        return self.predict(image)

    def predict(self, image: Tensor, threshold: Tensor | None = None) -> Tensor:
        """Do what `forward` does. For a tile, pass AFM's `threshold` for the whole image."""
        if self.focus is None:
            return run_padded(self._run_backbone, image, *self._padding)
        focused = self.focus.hide_dark_pixels(image, threshold)
        output = run_padded(self._run_backbone, focused, *self._padding)
        return self.focus.fuse(image, focused, output)

    @contextmanager
    def naming_errors(self, occasion: str) -> Iterator[None]:
        """Name a user's network if it raises an exception, unless the GPU is simply full."""
        try:
            with self.plugin.naming_errors(occasion):
                yield
        except PluginError as error:
            if error.__cause__ and "out of memory" in str(error.__cause__):
                raise error.__cause__ from None
            raise

    def _uses_channels_last(self, device: torch.device) -> bool:
        # On Apple's GPUs, batch norm's gradient is wrong in that format (pytorch issue 175189).
        return self._channels_last and device.type != "mps"

    def _run_backbone(self, image: Tensor) -> Tensor:
        if not self._uses_channels_last(image.device):
            image = image.contiguous()
        if torch.compiler.is_compiling():
            output = self.backbone(image)
        else:
            with self.naming_errors(f"on an input of shape {tuple(image.shape)}"):
                output = self.backbone(image)
        expected = (image.shape[0], self.outputs, *image.shape[2:])
        if not isinstance(output, Tensor) or output.shape != expected:
            found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise self.plugin.failure(
                f"returned {found} for an input of shape {tuple(image.shape)}, but must return one "
                f"tensor of shape {expected}. Check its `outputs` and `size_multiple`."
            )
        return output.float()


def build_network(settings: NetworkSettings) -> Restorer:
    """Build the network with new weights, which are drawn from torch's global generator."""
    plugin = settings.plugin
    with plugin.naming_errors("in build()"):
        body = plugin.build()
    if not isinstance(body, nn.Module) or next(body.parameters(), None) is None:
        raise plugin.failure(
            f"returned {type(body).__name__} from build(), which must return a torch.nn.Module "
            "that has parameters."
        )
    if settings.afm != "off":
        body = AdaptiveFocus(body, settings.afm, adds_input=plugin.adds_input)
    return Restorer(settings, body)
