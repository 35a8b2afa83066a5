"""The record of how a result was made, which is stored in the result and printed by `--json`."""

import hashlib
from dataclasses import dataclass
from typing import Any

import torch

from flaresynth import __version__
from flaresynth.errors import InputError
from flaresynth.paths import Location, local_path
from flaresynth.plugins.registry import records_of
from flaresynth.training.models import PREFIX, shipped_model
from flaresynth.training.networks import Restorer
from flaresynth.training.restoring.inference import check_settings


@dataclass(frozen=True)
class Settings:
    """The options of `restore` that change a result's pixels."""

    blend_lights: bool
    working_size: int | None
    strength: float
    jpeg: int | None

    def __post_init__(self) -> None:
        check_settings(self.working_size, self.strength)
        if self.jpeg is not None and (self.jpeg is True or self.jpeg not in range(1, 101)):
            raise InputError(f"jpeg must be a quality from 1 to 100, such as 95, not {self.jpeg}.")


def describe_run(checkpoint: Location, network: Restorer, settings: Settings) -> dict[str, Any]:
    """Return all that decides a result's pixels besides its photo, as JSON values.

    Results are passed on to other people, so this holds the checkpoint's name but not its path.
    """
    model = shipped_model(checkpoint)
    return {
        "checkpoint": PREFIX + model if model else local_path(checkpoint).name,
        "weights_sha256": _weights_hash(network),
        "network": network.settings.model_dump(exclude={"working_size"}),
        "plugin": next((record.model_dump() for record in records_of([network.plugin])), None),
        "working_size": int(settings.working_size or network.settings.working_size),
        "blend_lights": bool(settings.blend_lights),
        "strength": float(settings.strength),
        "jpeg": settings.jpeg and int(settings.jpeg),
        "release": __version__,
    }


def _weights_hash(network: Restorer) -> str:
    """Hash the loaded weights. A running training may have replaced their file since."""
    digest = hashlib.sha256()
    for key, value in sorted(network.state_dict().items()):
        digest.update(key.encode())
        digest.update(value.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
