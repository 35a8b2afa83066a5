"""Finds out which depth model or depth files a recipe means, without importing torch."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from flaresynth.errors import InputError
from flaresynth.paths import is_written_as_path
from flaresynth.recipe.models import Depth, DepthKind
from flaresynth.sources.hashing import hash_of
from flaresynth.sources.hub import brief, fetch_file
from flaresynth.sources.inventory import Model

MAP_VERSION = 1
"""Raise it with any change to what is cached for a photo."""
COMPLETION_VERSION = 2
"""Raise it with any change to how sparse maps are completed."""

_DEFAULT_MODEL = "Intel/dpt-large"
_DEFAULT_REVISION = "bc15f29aa3a80d532f2ed650b5e16ac48d8958f9"
_KIND_BY_MODEL_TYPE: dict[str, DepthKind] = {
    "dpt": "disparity",
    "depth_anything": "disparity",
    "depth_pro": "distance",
    "glpn": "distance",
    "zoedepth": "distance",
}
# Raise a family's version with any change to how the estimator runs it. The others are at 1.
_VERSION_BY_MODEL_TYPE = {"depth_pro": 2, "zoedepth": 2}
_CARD = "README.md"
_CARD_HEADER = re.compile(r"\s*---\s*\n(.*?)\n---", re.DOTALL)


class DepthSource(Model):
    """Records where a dataset's depth came from."""

    kind: DepthKind
    model: str | None = None
    """The model's hub name, or the last part of its folder's path. None for depth files."""
    revision: str | None = None
    """The model's commit, or the hash of the files in its folder."""
    licence: str | None = None
    version: int = 1
    """The version of the way in which flaresynth runs this family of models."""
    is_approximate: bool = False
    """Whether a CPU may run the model with `depth.approximate`."""
    is_completed: bool = False
    """Whether the depth files are sparse, and are completed before rendering."""
    completing_model: "DepthSource | None" = None
    """The model whose maps help to complete them."""

    @property
    def estimator(self) -> "DepthSource | None":
        """The model that must see each photo, if there is one."""
        return self if self.model else self.completing_model

    def part_versions(self) -> dict[str, int]:
        """Return the versions above 1 of the code that makes the depth. They enter the id."""
        versions = {
            "depth estimator": self.estimator.version if self.estimator else 1,
            "completion of sparse depth": COMPLETION_VERSION if self.is_completed else 1,
        }
        return {part: version for part, version in versions.items() if version > 1}

    def cache_key(self, photo_sha256: str) -> str:
        """Return the key under which the cache holds this model's map of a photo."""
        key = hash_of("depth", MAP_VERSION, self.revision, self.kind, photo_sha256)
        key = hash_of(key, "approximate") if self.is_approximate else key
        return key if self.version == 1 else hash_of(key, self.version)


def identify_depth(depth: Depth) -> DepthSource:
    """Describe the source that `depth` names. This may download a model's config and card."""
    if depth.path:
        if depth.kind is None:
            raise InputError(
                "depth.path needs depth.kind: `disparity` if larger values are nearer (MiDaS, DPT, "
                "Depth Anything), or `distance` if they are farther (metres, LiDAR)."
            )
        return DepthSource(kind=depth.kind, licence=depth.licence)
    if depth.model is None:
        raise InputError(
            "This recipe needs depth maps (for haze, the depth layer, or a plug-in with "
            f"needs_depth): set depth.model={_DEFAULT_MODEL}, or depth.path."
        )
    if depth.model == _DEFAULT_MODEL and depth.revision in (None, _DEFAULT_REVISION):
        return DepthSource(
            kind="disparity",
            model=depth.model,
            revision=_DEFAULT_REVISION,
            licence="Apache-2.0",
            is_approximate=depth.approximate,
        )
    if is_written_as_path(depth.model):
        folder = Path(depth.model)
        if not (folder / "config.json").is_file():
            raise InputError(f"depth.model: {folder} is not a model's folder with a config.json.")
        name, revision = folder.name, _folder_hash(folder)
        licence = _licence(folder / _CARD, depth.licence)
    else:
        folder = _fetch_config(depth.model, depth.revision).parent
        name, revision = depth.model, folder.name
        licence = _hub_licence(name, revision, depth.licence)
    config = _read_config(folder, name)
    if depth.approximate and not _can_approximate(config):
        raise InputError(
            f"depth.approximate would change nothing: it is only for {_DEFAULT_MODEL} and models "
            f"of its structure, and {name} is not one. Remove it."
        )
    return DepthSource(
        kind=_output_kind(config, name, depth.kind),
        model=name,
        revision=revision,
        licence=licence,
        version=_VERSION_BY_MODEL_TYPE.get(str(config.get("model_type")), 1),
        is_approximate=depth.approximate,
    )


def _can_approximate(config: dict[str, Any]) -> bool:
    has_other_encoder = any(map(config.get, ("is_hybrid", "backbone", "backbone_config")))
    return config.get("model_type") == "dpt" and not has_other_encoder


def cannot_load(name: str, error: Exception) -> InputError:
    return InputError(
        f"Cannot load the depth model {name}: {brief(error)}\n"
        "Check its name and the network. Offline, copy the model's files into a folder and pass "
        "--set depth.model=FOLDER."
    )


def _fetch_config(name: str, revision: str | None) -> Path:
    try:
        config = fetch_file(name, "config.json", revision)
    except Exception as error:
        raise cannot_load(name, error) from None
    if config is None:
        raise InputError(f"depth.model: {name} has no config.json, so transformers cannot load it.")
    return config


def _read_config(folder: Path, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / "config.json").read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"depth.model: the config.json of {name} is damaged: {error}") from None


def _hub_licence(name: str, commit: str, stated: str | None) -> str | None:
    """Return a hub model's licence. transformers caches a model without its card."""
    try:
        card = fetch_file(name, _CARD, commit)
    except Exception:
        # The card may bar commercial use, so a stated licence must not clear the model.
        return _joined("unknown, as the model card could not be downloaded", stated)
    return _licence(card, stated) if card else stated


def _licence(card: Path, stated: str | None) -> str | None:
    """Return the licence in a model card. The stated one counts only where the card names none."""
    text = card.read_text("utf-8-sig", errors="replace") if card.is_file() else ""
    header = _CARD_HEADER.match(text)
    try:
        fields = dict(YAML(typ="safe", pure=True).load(header[1]) or {}) if header else {}
    except (YAMLError, ValueError, TypeError):
        return _joined("unknown, as the model card could not be read", stated)
    listed = fields.get("license")
    names = listed if isinstance(listed, list) else [listed]
    standard = [name for name in names if name not in (None, "other", "unknown")]
    own_terms = fields.get("license_name")
    # The user may have read the model's own terms, and may know that they bar commercial use.
    return _joined(*standard, own_terms, stated if own_terms or not standard else None)


def _joined(*licences: object) -> str | None:
    return "; ".join(dict.fromkeys(each for each in licences if isinstance(each, str))) or None


def _output_kind(config: dict[str, Any], name: str, stated: DepthKind | None) -> DepthKind:
    """Tell whether a model gives disparity or distance."""
    model_type = str(config.get("model_type"))
    if model_type == "prompt_depth_anything":
        raise InputError(
            f"depth.model: {name} gives metres only when it is also given a LiDAR scan. Choose a "
            "model that needs the photo alone, or pass its finished maps as depth.path."
        )
    # Only the MiDaS checkpoints of DPT are known to give disparity.
    if model_type == "dpt" and "dinov2" in str(config.get("backbone_config")):
        model_type = "dpt on dinov2"
    kind = _KIND_BY_MODEL_TYPE.get(model_type, stated)
    if config.get("depth_estimation_type") == "metric":
        kind = "distance"
    if model_type == "depth_pro" and not config.get("use_fov_model"):
        kind = "disparity"  # Without its estimate of the field of view, it has no scale.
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
