"""What is trained, saved and run: a backbone, with or without AFM, and its settings."""

from torch import Tensor, nn

from flaresynth.training.networks.focus import AdaptiveFocus
from flaresynth.training.networks.settings import NetworkSettings


class Restorer(nn.Module):
    def __init__(self, settings: NetworkSettings, body: nn.Module) -> None:
        super().__init__()
        self.settings, self.body = settings, body

    @property
    def focus(self) -> AdaptiveFocus | None:
        return self.body if isinstance(self.body, AdaptiveFocus) else None

    @property
    def backbone(self) -> nn.Module:
        """Its keys are those of published checkpoints."""
        return self.body if self.focus is None else self.focus.backbone

    def forward(self, image: Tensor) -> Tensor:
        """N×3×H×W in [0, 1], of any size, to N×6×H×W in float32: the clean image, then the flare.

        A dehazing network gives the clean image alone, N×3×H×W. The result is not clamped, and
        with AFM, `lite` or `nighthazeformer` it can leave [0, 1].
        """
        layers: Tensor = self.body(image)
        return layers
