"""Which depth model a recipe means, found without importing torch."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path

from flaresynth.errors import FlaresynthError, InputError
from flaresynth.paths import is_written_as_path
from flaresynth.recipe.models import Depth, DepthKind
from flaresynth.sources.hashing import hash_of
from flaresynth.sources.hub import brief, require_reachable
from flaresynth.sources.inventory import Model

_DEFAULT_MODEL = "Intel/dpt-large"
_DEFAULT_REVISION = "bc15f29aa3a80d532f2ed650b5e16ac48d8958f9"
_KIND_BY_MODEL_TYPE: dict[str, DepthKind] = {
    "dpt": "disparity",
    "depth_anything": "disparity",
    "depth_pro": "distance",
    "glpn": "distance",
    "zoedepth": "distance",
}


class DepthSource(Model):
    """Where a dataset's depth came from."""

    kind: DepthKind
    model: str | None = None
    """The hub name, or a local folder's name alone. None for the user's depth files."""
    revision: str | None = None
    """The commit, or the hash of a local folder's files."""
    licence: str | None = None


def identify_depth(depth: Depth) -> DepthSource:
    if depth.path:
        if depth.kind is None:
            raise InputError(
                "depth.path needs depth.kind: `disparity` if larger values are nearer (MiDaS, DPT, "
                "Depth Anything), or `distance` if they are farther (metres, LiDAR)."
            )
        return DepthSource(kind=depth.kind, licence=depth.licence)
    if depth.model is None:
        raise InputError(
            f"Haze and the depth layer need depth: set depth.model={_DEFAULT_MODEL}, or depth.path."
        )
    if depth.model == _DEFAULT_MODEL and depth.revision in (None, _DEFAULT_REVISION):
        return DepthSource(
            kind="disparity",
            model=depth.model,
            revision=_DEFAULT_REVISION,
            licence="Apache-2.0",
        )
    folder = Path(depth.model)
    if is_written_as_path(depth.model):
        if not (folder / "config.json").is_file():
            raise InputError(f"depth.model: {folder} is not a model's folder with a config.json.")
        name, revision = folder.name, _folder_hash(folder)
    else:
        folder = _download(depth.model, depth.revision)
        name, revision = depth.model, folder.name
    kind, licence = _kind(folder, name, depth.kind), _card_licence(folder) or depth.licence
    return DepthSource(kind=kind, model=name, revision=revision, licence=licence)


def _card_licence(folder: Path) -> str | None:
    card = folder / "README.md"
    found = card.is_file() and re.search(rb"^license: *['\"]?([\w.-]+)", card.read_bytes(), re.M)
    return found[1].decode() if found and found[1] not in (b"other", b"unknown") else None


def _kind(folder: Path, name: str, stated: DepthKind | None) -> DepthKind:
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except ValueError as error:
        raise InputError(f"depth.model: the config.json of {name} is damaged: {error}") from None
    model_type = config.get("model_type")
    # Only the MiDaS checkpoints of DPT are known to give disparity.
    if model_type == "dpt" and "dinov2" in str(config.get("backbone_config")):
        model_type = "dpt on dinov2"
    is_metric = config.get("depth_estimation_type") == "metric"
    kind = "distance" if is_metric else _KIND_BY_MODEL_TYPE.get(model_type, stated)
    if kind is None:
        raise InputError(
            f"depth.model: it is not known what {name} ({model_type}) estimates. If it is a depth "
            "model, set depth.kind to `disparity` (larger is nearer) or `distance`."
        )
    if stated not in (None, kind):
        raise InputError(
            f"depth.kind is {stated}, but {name} gives {kind}. Remove depth.kind. If you retrained "
            'the model to give distance, put "depth_estimation_type": "metric" in its config.json.'
        )
    return kind


def _folder_hash(folder: Path) -> str:
    hashes = {}
    for path in sorted(folder.iterdir()):
        if path.suffix in (".json", ".safetensors", ".bin"):
            with path.open("rb") as file:
                hashes[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return hash_of(hashes)


def _download(name: str, revision: str | None) -> Path:
    """The folder of its config and card. A copy already on this machine wins, so a branch stays
    put and no network is needed."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    try:
        cached = try_to_load_from_cache(name, "config.json", revision=revision)
        if isinstance(cached, str):
            return Path(cached).parent
        require_reachable(name, revision)
        folder = Path(hf_hub_download(name, "config.json", revision=revision)).parent
        with suppress(OSError, EntryNotFoundError):  # not every model has a card
            hf_hub_download(name, "README.md", revision=revision)
        return folder
    except Exception as error:
        raise unavailable(name, error) from None


def unavailable(name: str, error: Exception) -> FlaresynthError:
    return InputError(
        f"Cannot load the depth model {name}: {brief(error)}\n"
        "Check its name and the network. Offline, copy the model's files into a folder and pass "
        "--set depth.model=FOLDER."
    )
