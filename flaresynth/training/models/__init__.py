"""The trained models that come with flaresynth, and how their names are told from paths.

This folder holds each model's checkpoint and its card. Nothing here imports torch.
"""

import functools
import json
from pathlib import Path
from typing import Any

from safetensors import safe_open

from flaresynth.errors import InputError
from flaresynth.paths import Location
from flaresynth.progress import Progress

MODELS = ("flare", "haze")
PREFIX = "shipped:"
"""A name with this prefix means the shipped model, whatever files the user has."""
FOLDER = Path(__file__).parent
METADATA_KEY = "flaresynth"
"""The entry of a safetensors file's metadata that describes one of our checkpoints."""


def shipped_model(checkpoint: Location, start: Path = Path()) -> str | None:
    """Return the name of the shipped model that `checkpoint` means, or None if it is a path.

    A bare name means the user's own checkpoint if the folder `start` has one of that name. Any
    other folder of that name, such as one of photos, does not count.
    """
    if not isinstance(checkpoint, str):
        return None
    if checkpoint in MODELS:
        own = (start / checkpoint).absolute()
        if own.is_file() or any(own.glob("*.safetensors")):
            _warn_once(own)
            return None
        return checkpoint
    if not checkpoint.startswith(PREFIX):
        return None
    name = checkpoint.removeprefix(PREFIX)
    if name not in MODELS:
        raise InputError(f"There is no shipped model '{name}'. Choose {' or '.join(MODELS)}.")
    return name


def model_file(name: str) -> Path:
    file = FOLDER / f"{name}.safetensors"
    if not file.is_file():
        raise InputError(f"The shipped model {file} is missing. Install flaresynth again.")
    return file


def network_keys(name: str) -> dict[str, Any]:
    """Return the `network` section with which a shipped model was trained."""
    with safe_open(model_file(name), "numpy") as opened:
        return dict(json.loads(opened.metadata()[METADATA_KEY])["network"])


@functools.cache
def _warn_once(own: Path) -> None:
    Progress().warn(
        f"'{own.name}' means your own checkpoint {own}. Write {PREFIX}{own.name} for the shipped "
        f"model, or ./{own.name} to hide this warning."
    )
