"""Fast, repeatable training data for lens flare removal and night dehazing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from flaresynth.errors import DamagedDataError, FlaresynthError, InputError

if TYPE_CHECKING:
    from flaresynth.dataset.documents import write_card
    from flaresynth.dataset.reader import open_dataset
    from flaresynth.dataset.verification import verify
    from flaresynth.pipeline.building import build
    from flaresynth.pipeline.composing import compose
    from flaresynth.pipeline.exporting import export
    from flaresynth.pipeline.preparing import prepare
    from flaresynth.pipeline.reproducing import reproduce
    from flaresynth.pipeline.streaming import stream
    from flaresynth.recipe.loading import load_recipe
    from flaresynth.recipe.models import Recipe
    from flaresynth.report.page import write_report
    from flaresynth.training.adapters import BasicSRDataset
    from flaresynth.training.config import TrainConfig, load_config
    from flaresynth.training.evaluating import evaluate
    from flaresynth.training.realism import realism
    from flaresynth.training.restoring import restore
    from flaresynth.training.runs import train
    from flaresynth.training.scoring import score

__version__ = "0.1.0"

__all__ = [
    "BasicSRDataset",
    "DamagedDataError",
    "FlaresynthError",
    "InputError",
    "Recipe",
    "TrainConfig",
    "build",
    "compose",
    "evaluate",
    "export",
    "load_config",
    "load_recipe",
    "open_dataset",
    "prepare",
    "realism",
    "reproduce",
    "restore",
    "score",
    "stream",
    "train",
    "verify",
    "write_card",
    "write_report",
]

# Imported on first use, so that `--help` and the workers do not pay for what they never call.
_HOMES = {
    "BasicSRDataset": "training.adapters",
    "Recipe": "recipe.models",
    "TrainConfig": "training.config",
    "build": "pipeline.building",
    "compose": "pipeline.composing",
    "evaluate": "training.evaluating",
    "export": "pipeline.exporting",
    "load_config": "training.config",
    "load_recipe": "recipe.loading",
    "open_dataset": "dataset.reader",
    "prepare": "pipeline.preparing",
    "realism": "training.realism",
    "reproduce": "pipeline.reproducing",
    "restore": "training.restoring",
    "score": "training.scoring",
    "stream": "pipeline.streaming",
    "train": "training.runs",
    "verify": "dataset.verification",
    "write_card": "dataset.documents",
    "write_report": "report.page",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
