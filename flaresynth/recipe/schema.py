"""Reading settings files and merging them: first those that a file extends, then the overrides."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from flaresynth.errors import InputError, did_you_mean
from flaresynth.paths import Location, local_path
from flaresynth.progress import Progress
from flaresynth.recipe.key_tree import PLUGIN_ON, KeyTree
from flaresynth.recipe.yaml_text import MAX_BYTES, Key, parse_yaml

MAX_EXTENDS = 16
_EXPONENT = re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+")

Overrides = Mapping[str, Any] | Sequence[str]
_Settings = TypeVar("_Settings", bound=BaseModel)


@dataclass(eq=False)
class Overlay:
    """The values that one file or one command lays over those that came before it."""

    values: dict[Key, Any]
    origin: str
    folder: Path = field(default_factory=Path.cwd)
    """The folder that its relative paths start from."""
    lines: dict[Key, int] = field(default_factory=dict)
    is_shipped: bool = False
    is_command: bool = False
    """Whether these are overrides or flags."""

    def where(self, key: Key) -> str:
        """Return the file and line, or the command, that gave this key, for use in a message."""
        known = [key[:n] for n in range(len(key), 0, -1) if key[:n] in self.lines]
        return f"{self.origin}, line {self.lines[known[0]]}" if known else self.origin


Merged = dict[Key, tuple[Any, Overlay]]
"""The last value of each key, and the overlay that gave it."""


@dataclass(frozen=True)
class Schema(Generic[_Settings]):
    """One kind of settings file, such as a recipe. Its fields name keys in their dotted form."""

    model: type[_Settings]
    noun: str
    subfolder: str
    """The folder that holds the shipped files of this kind, relative to the shipped recipes."""
    paths: frozenset[str]
    hub_names: frozenset[str]
    """Keys whose value is a path if that path exists, and otherwise a model's name on the hub."""
    texts: frozenset[str]
    """Other keys whose overrides are not read as YAML."""
    replaces: Mapping[str, str] = field(default_factory=dict)
    """For each key, the other key whose inherited value is dropped when this one is set."""
    name_prefixes: tuple[str, ...] = ()
    """A value of `paths` that starts with one of these is a name, and stays as it is."""

    @property
    def tree(self) -> KeyTree:
        return KeyTree(self.model)

    def shipped(self) -> dict[str, Path]:
        packed = Path(__file__).parent / "shipped"
        folder = packed if packed.is_dir() else Path(__file__).parents[2] / "recipes"  # a checkout
        files = (folder / self.subfolder).glob("*.yaml")
        return {path.stem: path for path in sorted(files, key=lambda path: path.stem)}

    def overlays(self, source: Location | _Settings, overrides: Overrides) -> list[Overlay]:
        if isinstance(source, BaseModel):
            own = [
                Overlay(
                    dict(self.tree.flatten(source.model_dump(exclude_defaults=True))), self.noun
                )
            ]
        else:
            own = self._file_overlays(self._find(os.fspath(source), Path.cwd()), ())
        return [*own, self._override_overlay(overrides)]

    def merge(self, overlays: list[Overlay]) -> Merged:
        """Return each key's last value, with paths made absolute, and the overlay that gave it."""
        merged: Merged = {}
        for overlay in overlays:
            for key, value in overlay.values.items():
                self.tree.check_known(key, value, overlay.where)
                if value and (replaced := self.replaces.get(".".join(key))):
                    merged.pop(tuple(replaced.split(".")), None)
            for key, value in overlay.values.items():
                if self.tree.is_plugin(key):
                    self._switch_plugin(key, value, overlay, merged)
                else:
                    merged[key] = self._resolve(key, value, overlay), overlay
        return merged

    def validate(self, overlays: list[Overlay]) -> _Settings:
        return self.validate_merged(self.merge(overlays), overlays)

    def validate_merged(self, merged: Merged, overlays: list[Overlay]) -> _Settings:
        document: dict[str, Any] = {}
        for key, (value, _) in merged.items():
            section = document
            for name in key[:-1]:
                section = section.setdefault(name, {})
            section.setdefault(key[-1], {} if self.tree.is_plugin(key) else value)
        try:
            return self.model.model_validate(document)
        except ValidationError as error:
            problems: dict[Key, str] = {}
            for problem in error.errors():
                names = (part for part in problem["loc"] if isinstance(part, str))
                key = tuple(part for name in names for part in name.split("."))
                # For a union, pydantic appends the member's name to the key, so cut that off.
                values = (name for name in merged if not self.tree.is_plugin(name))
                key = next((name for name in values if key[: len(name)] == name), key)
                culprits = [
                    overlay for name, (_, overlay) in merged.items() if name[: len(key)] == key
                ]
                where = max(culprits or overlays[-1:], key=overlays.index).where(key)
                cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
                shown = f" = {merged[key][0]!r:.60}" if key in merged else ""
                subject = f"{'.'.join(key)}{shown}: " if key else ""
                problems.setdefault(key, f"{where}: {subject}{cause.rstrip('.')}.")
            raise InputError("\n".join(problems.values())) from None

    def name_replaced_overrides(self, overrides: Overlay, flags: Overlay) -> None:
        """Warn of each override that has no effect, because a flag sets or replaces its key."""
        if not flags.values:
            return
        final = self.merge([overrides, flags])
        for key, (value, _) in self.merge([overrides]).items():
            if value and final.get(key, [None])[0] != value:
                Progress().warn(
                    f"{overrides.origin}: {'.'.join(key)}={value} is not used, because another "
                    "option replaces it."
                )

    def _find(self, name: str, folder: Path, where: str = "") -> Path:
        shipped = self.shipped()
        if name in shipped:
            return shipped[name]
        path = local_path(name, folder)
        if not path.is_file():
            nearby = [file.name for file in path.parent.glob("*.y*ml")]
            raise InputError(
                f"{where}'{name}' is neither a {self.noun} file nor a shipped {self.noun} "
                f"({', '.join(shipped)}).{did_you_mean(path.name, [*shipped, *nearby])}"
            )
        return path

    def _file_overlays(self, path: Path, children: tuple[Path, ...]) -> list[Overlay]:
        chain = " -> ".join(file.name for file in (*children, path))
        if any(path.samefile(child) for child in children):
            raise InputError(f"{children[-1]}: `extends` goes round in a loop: {chain}.")
        if len(children) > MAX_EXTENDS:
            raise InputError(f"{children[0]}: `extends` is more than {MAX_EXTENDS} files deep.")
        with path.open("rb") as file:
            document, lines = parse_yaml(file.read(MAX_BYTES + 1), str(path))
        if not isinstance(document, dict):
            raise InputError(f"{path} must hold `key: value` lines, such as `seed: 0`.")
        parent = document.pop("extends", None)
        values = {("name",): path.stem, **dict(self.tree.flatten(document))}
        overlay = Overlay(values, str(path), path.parent, lines, path in self.shipped().values())
        if parent is None:
            return [overlay]
        found = self._find(str(parent), path.parent, f"{overlay.where(('extends',))}: extends: ")
        return [*self._file_overlays(found, (*children, path)), overlay]

    def _override_overlay(self, overrides: Overrides) -> Overlay:
        if isinstance(overrides, Mapping):
            given = self.tree.flatten(overrides)
            plain = {key: value if self._is_text(key) else _plain(value) for key, value in given}
            return Overlay(plain, "overrides", is_command=True)
        values: dict[Key, Any] = {}
        for override in [overrides] if isinstance(overrides, str) else overrides:
            name, equals, text = (part.strip() for part in override.partition("="))
            if not equals or not text:
                raise InputError(f"--set {override}: write KEY=VALUE, such as seed=1.")
            is_text = self._is_text((name,)) and text != "null"
            value = text if is_text else parse_yaml(text, f"--set {name}")[0]
            values.update(self.tree.flatten({name: value}))
        return Overlay(values, "--set", is_command=True)

    def _is_text(self, key: Key) -> bool:
        return ".".join(key) in self.paths | self.hub_names | self.texts

    def _resolve(self, key: Key, value: Any, overlay: Overlay) -> Any:
        name = ".".join(key)
        if name not in self.paths | self.hub_names or not isinstance(
            value, str | int | os.PathLike
        ):
            return value
        text = str(value)
        if not text.strip():
            raise InputError(f"{overlay.where(key)}: {name} is empty; give a path.")
        if "://" in text or text.startswith(self.name_prefixes):
            return text
        path = local_path(text, overlay.folder)
        on_hub = name in self.hub_names and not path.exists() and not text.startswith((".", "~"))
        return text if on_hub else str(path)

    def _switch_plugin(self, key: Key, value: Any, overlay: Overlay, merged: Merged) -> None:
        """Apply a plug-in's name with no keys, which switches it on or off."""
        inherited = [other for other in merged if other[: len(key)] == key]
        if value is None and (inherited or overlay.is_command):
            raise InputError(
                f"{overlay.where(key)}: set {'.'.join(key)} to `on` or `off`, not null."
            )
        if value in PLUGIN_ON:
            merged[key] = {}, overlay
        else:
            for other in inherited:
                del merged[other]


def _plain(value: Any) -> Any:
    """Convert NumPy and torch values to Python's, and text such as 1e-2 (from PyYAML) to floats."""
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, str) and _EXPONENT.fullmatch(value):
        return float(value)
    return value.tolist() if hasattr(value, "tolist") else value


def flag_overlay(flags: Mapping[str, Any]) -> Overlay:
    given = {tuple(key.split(".")): value for key, value in flags.items() if value is not None}
    return Overlay(given, "the command", is_command=True)
