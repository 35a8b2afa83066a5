"""Checkpoints: safetensors files that record their network's settings and their data's origin."""

import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from pydantic import BaseModel, ConfigDict, ValidationError
from torch import Tensor

from flaresynth import __version__
from flaresynth.errors import FlaresynthError, InputError, did_you_mean, listing
from flaresynth.paths import Location, local_path
from flaresynth.plugins.registry import HOW_TO_LOAD, PluginRecord, records_of, registered
from flaresynth.progress import Progress
from flaresynth.sources.folder import LocalFolder
from flaresynth.training.models import METADATA_KEY, MODELS, model_file, shipped_model
from flaresynth.training.networks import NetworkSettings, Restorer, build_network
from flaresynth.training.networks.basicsr import recognise

FORMAT_VERSION = 1
FINAL_WEIGHTS = "model.safetensors"
"""The checkpoint that is loaded when a training run's folder is given."""
LATEST_WEIGHTS = "latest.safetensors"


class Provenance(BaseModel):
    """Where the weights come from. It is shared along with them, so it holds no local path."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    data_id: str | None = None
    """The id of the dataset or recipe, or a hash of the pairs."""
    licences: dict[str, str | None] = {}
    """Each source of the data, and its licence where that is known."""
    steps: int = 0
    """The number of training steps taken."""
    release: str = __version__
    """The flaresynth release that trained them."""


class Checkpoint(NamedTuple):
    network: Restorer
    """The network, on the CPU and in evaluation mode."""
    provenance: Provenance | None
    """Where the weights come from, or None if another tool saved them."""


class _Metadata(BaseModel):
    format_version: int
    network: dict[str, Any]
    plugin: PluginRecord | None = None
    """The version and source hash of a user's network."""
    provenance: Provenance


def save_checkpoint(
    path: Location,
    state_dict: Mapping[str, Tensor],
    settings: NetworkSettings,
    provenance: Provenance,
) -> None:
    """Write a `Restorer`'s weights. An interrupted save leaves the previous file whole."""
    path = Path(path)
    # The weights are copied, since safetensors takes neither shared nor channels-last tensors.
    weights = {
        key: value.detach().cpu().clone(memory_format=torch.contiguous_format)
        for key, value in state_dict.items()
    }
    if broken := _not_finite(weights):
        raise FlaresynthError(
            listing(f"{path} was not written: these weights hold NaN or infinity:", broken, most=5)
        )
    metadata = _Metadata(
        format_version=FORMAT_VERSION,
        network=settings.model_dump(),
        plugin=next(iter(records_of([settings.plugin])), None),
        provenance=provenance,
    )
    data = safetensors.torch.save(weights, {METADATA_KEY: metadata.model_dump_json()})
    LocalFolder(str(path.parent)).write(path.name, data, sync=True)


def load_checkpoint(path: Location) -> Checkpoint:
    """Load a checkpoint file, a training run's folder, or a BasicSR-style `.pth` file.

    The names "flare" and "haze" load the models that come with flaresynth.
    """
    model = shipped_model(path)
    file = model_file(model) if model else _find(local_path(path))
    content, text = _read(file)
    if text is None:
        settings, weights = recognise(content, str(file))
        return Checkpoint(_network(settings, weights, file), None)
    metadata = _parse(text, file)
    return Checkpoint(_network(_settings(metadata, file), content, file), metadata.provenance)


def _final_weights(run: Path) -> Path:
    final, latest = run / FINAL_WEIGHTS, run / LATEST_WEIGHTS
    unfinished = f"The run has not finished; its last saved weights are {latest}."
    if not final.is_file():
        other = "Give a checkpoint file, or the folder of a finished training run."
        raise InputError(
            f"{run} holds no {FINAL_WEIGHTS}. {unfinished if latest.exists() else other}"
        )
    if latest.is_file() and _steps(latest) > (steps := _steps(final)):
        Progress().warn(f"{final} is from step {steps:,}. {unfinished}")
    return final


def _steps(file: Path) -> int:
    text = _read(file, header_only=True)[1]
    return _parse(text, file).provenance.steps if text else 0


def _find(path: Path) -> Path:
    if path.is_dir():
        return _final_weights(path)
    if not path.exists():
        hint = did_you_mean(path.name, [*MODELS, *LocalFolder(str(path.parent)).names()])
        raise InputError(f"The checkpoint {path} does not exist.{hint}")
    return path


def _read(file: Path, *, header_only: bool = False) -> tuple[dict[str, Tensor], str | None]:
    """Return the file's content, and our metadata if it has any."""
    with file.open("rb") as stream:
        is_safetensors = stream.read(9)[8:] == b"{"  # its header's length, then JSON
    if is_safetensors:
        try:
            with safetensors.safe_open(file, "pt") as opened:
                keys = [] if header_only else opened.keys()
                weights = {key: opened.get_tensor(key) for key in keys}
                return weights, (opened.metadata() or {}).get(METADATA_KEY)
        except safetensors.SafetensorError as error:
            raise InputError(f"The checkpoint {file} is cut off or damaged ({error}).") from None
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.load(file, map_location="cpu", weights_only=True), None
    except MemoryError:
        raise
    except Exception:  # an unpickler raises anything, and torch's message advises an unsafe load
        raise InputError(
            f"{file} is not a checkpoint that can be loaded: it is damaged, of another format, or "
            "holds Python objects beside its weights. Give a .safetensors file, or a .pth file of "
            "weights only."
        ) from None


def _parse(text: str, file: Path) -> _Metadata:
    try:
        document = json.loads(text)
        version = int(document["format_version"])
    except (ValueError, TypeError, KeyError):
        raise InputError(f"The checkpoint {file} has damaged metadata.") from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"The checkpoint {file} has format {version}, and flaresynth {__version__} reads up to "
            f"format {FORMAT_VERSION}. Upgrade flaresynth."
        )
    try:
        return _Metadata.model_validate(document)
    except ValidationError:
        raise InputError(f"The checkpoint {file} has damaged metadata.") from None


def _settings(metadata: _Metadata, file: Path) -> NetworkSettings:
    remedy = "If a later release made it, upgrade flaresynth."
    if metadata.plugin:
        _check_plugin(metadata.plugin, file)
        remedy = "Load the plug-in as it was when this checkpoint was trained."
    try:
        settings = NetworkSettings.model_validate(metadata.network)
    except ValidationError as error:
        problems = [
            ".".join(["network", *map(str, problem["loc"])])
            + f": {problem['msg'].removeprefix('Value error, ')}"
            for problem in error.errors()
        ]
        headline = f"The checkpoint {file} has settings that cannot be used:"
        raise InputError(listing(headline, problems, remedy)) from None
    if metadata.plugin and not settings.plugin.is_shipped():
        _warn_of_edit(metadata.plugin, settings.plugin.record(), file)
    return settings


def _check_plugin(trained: PluginRecord, file: Path) -> None:
    network = registered("network").get(trained.name)
    if network is None or network.is_shipped():
        raise InputError(
            f"The checkpoint {file} needs {trained} (version {trained.version}), which is a "
            f"plug-in that is not loaded. A checkpoint holds no code, so {HOW_TO_LOAD}."
        )
    if network.version != trained.version:
        raise InputError(
            f"The checkpoint {file} was trained with version {trained.version} of {trained}, but "
            f"version {network.version} is loaded. Load version {trained.version}, or train again."
        )


def _warn_of_edit(trained: PluginRecord, loaded: PluginRecord, file: Path) -> None:
    if loaded.source_sha256 != trained.source_sha256:
        Progress().warn(
            f"The source of {trained} has changed since {file} was trained (its hash was "
            f"{trained.source_sha256[:12]}, and is now {loaded.source_sha256[:12]}). The results "
            "may differ."
        )


def _network(settings: NetworkSettings, weights: dict[str, Tensor], file: Path) -> Restorer:
    with torch.random.fork_rng(devices=[]):  # loading must not shift the caller's random numbers
        network = build_network(settings)
    expected = network.state_dict()
    # This index follows from the size of the attention window, and some files leave it out.
    weights = weights | {k: v for k, v in expected.items() if k.endswith("relative_position_index")}
    problems = [
        *(
            f"{key} has shape {tuple(weights[key].shape)}, not {tuple(value.shape)}"
            for key, value in expected.items()
            if key in weights and weights[key].shape != value.shape
        ),
        *(f"{key} is missing" for key in expected if key not in weights),
        *(f"{key} is not part of the network" for key in weights if key not in expected),
        *(f"{key} holds NaN or infinity" for key in _not_finite(weights)),
    ]
    if problems:
        lines = [problem.removeprefix("body.") for problem in problems]
        raise InputError(listing(f"{file} does not fit {settings.name}:", lines, most=8))
    network.load_state_dict(weights)
    return network.eval()


def _not_finite(weights: Mapping[str, Tensor]) -> list[str]:
    return [key for key, value in weights.items() if not value.isfinite().all()]
