"""What a camera does to a finished picture: its tone curve's headroom, sensor noise, and JPEG."""

from dataclasses import dataclass

import cv2
import numpy as np

from flaresynth.optics.arrays import Pixels
from flaresynth.optics.exposure import add_grain
from flaresynth.recipe.models import Camera
from flaresynth.synthesis.randomness import Draws


@dataclass(frozen=True)
class Capture:
    headroom: float
    noise: float
    noise_seed: int
    quality: int
    """0 for no JPEG."""

    @classmethod
    def draw(cls, draws: Draws, settings: Camera) -> "Capture":
        return cls(
            headroom=draws.log_uniform(*settings.headroom),
            noise=draws.uniform(*settings.noise),
            noise_seed=draws.bits(),
            quality=draws.integer(*settings.jpeg or (0, 0)),
        )

    def finish(self, picture: Pixels, unit: float) -> Pixels:
        """Input and target get the same noise, so that a network is not taught to blur."""
        if self.noise:
            # Shot noise grows as the root of the light, so it is even once that is encoded.
            add_grain(picture, self.noise * unit, self.noise_seed)
        if not self.quality:
            return picture
        options = [cv2.IMWRITE_JPEG_QUALITY, self.quality]
        data = cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), options)[1]
        return np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR_RGB), np.uint8)
