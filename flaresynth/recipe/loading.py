"""A recipe from its layers: the files it extends, its own file, then the overrides."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from flaresynth.errors import InputError, did_you_mean
from flaresynth.recipe.models import Recipe
from flaresynth.recipe.yaml_text import MAX_BYTES, Key, parse_yaml

MAX_EXTENDS = 16

Location = str | os.PathLike[str]
RecipeSource = Location | Recipe
Overrides = Mapping[str, Any] | Sequence[str]

_PATH_KEYS = {("backgrounds", "path"), ("flares", "path"), ("depth", "path")}
_MODEL_KEY = ("depth", "model")
_TEXT_KEYS = _PATH_KEYS | {_MODEL_KEY, ("depth", "revision"), ("name",)}
# Setting a key drops the inherited values that belonged to what it replaces.
_REPLACES: dict[Key, list[Key]] = {
    ("flares", "path"): [("flares", "generate")],
    ("flares", "generate"): [("flares", "path")],
    ("backgrounds", "builtin"): [("backgrounds", "path")],
    _MODEL_KEY: [("depth", "revision")],
}


@dataclass
class _Layer:
    values: dict[Key, Any]
    origin: str
    folder: Path
    lines: dict[Key, int] = field(default_factory=dict)

    def where(self, key: Key) -> str:
        known = [key[:n] for n in range(len(key), 0, -1) if key[:n] in self.lines]
        return f"{self.origin}, line {self.lines[known[0]]}" if known else self.origin


def shipped_recipes() -> dict[str, Path]:
    packed = Path(__file__).parent / "shipped"
    folder = packed if packed.is_dir() else Path(__file__).parents[2] / "recipes"  # a checkout
    return {path.stem: path for path in sorted(folder.glob("*.yaml"), key=lambda p: p.stem)}


def load_recipe(
    recipe: RecipeSource,
    *,
    backgrounds: Location | None = None,
    flares: Location | None = None,
    samples: int | None = None,
    overrides: Overrides = (),
) -> Recipe:
    """Load and validate a shipped recipe's name, a YAML file or a `Recipe`.

    `overrides` is like `{"lights.fov": 60}` or `["lights.fov=60"]`. `samples` is the size of the
    train split. Paths come back absolute.
    """
    if isinstance(recipe, Recipe):
        values = dict(_flatten(recipe.model_dump(exclude_defaults=True)))
        layers = [_Layer(values, "recipe", Path.cwd())]
    else:
        layers = _file_layers(find_recipe(os.fspath(recipe), Path.cwd()), ())
    flags: dict[Key, Any] = {
        ("backgrounds", "path"): backgrounds,
        ("flares", "path"): flares,
        ("splits", "train"): samples,
    }
    given = {key: value for key, value in flags.items() if value is not None}
    layers += [_override_layer(overrides), _Layer(given, "the command", Path.cwd())]
    return _validate(layers)


def find_recipe(name: str, folder: Path, where: str = "") -> Path:
    shipped = shipped_recipes()
    if name in shipped:
        return shipped[name]
    path = folder / Path(name).expanduser()
    if not path.is_file():
        nearby = [file.name for file in path.parent.glob("*.y*ml")]
        raise InputError(
            f"{where}'{name}' is neither a recipe file nor a shipped recipe "
            f"({', '.join(shipped)}).{did_you_mean(path.name, [*shipped, *nearby])}"
        )
    return path.absolute()


def _file_layers(path: Path, children: tuple[Path, ...]) -> list[_Layer]:
    chain = " -> ".join(file.name for file in (*children, path))
    if any(path.samefile(child) for child in children):
        raise InputError(f"{children[-1]}: `extends` goes round in a loop: {chain}.")
    if len(children) > MAX_EXTENDS:
        raise InputError(f"{children[0]}: `extends` is more than {MAX_EXTENDS} recipes deep.")
    with path.open("rb") as file:
        document, lines = parse_yaml(file.read(MAX_BYTES + 1), str(path))
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold `key: value` lines, such as `extends: flare7k-star`.")
    parent = document.pop("extends", None)
    layer = _Layer(
        {("name",): path.stem, **dict(_flatten(document))}, str(path), path.parent, lines
    )
    if parent is None:
        return [layer]
    where = f"{layer.where(('extends',))}: extends: "
    return [*_file_layers(find_recipe(str(parent), path.parent, where), (*children, path)), layer]


def _override_layer(overrides: Overrides) -> _Layer:
    if isinstance(overrides, Mapping):
        return _Layer(dict(_flatten(overrides)), "overrides", Path.cwd())
    values: dict[Key, Any] = {}
    for override in overrides:
        name, equals, text = (part.strip() for part in override.partition("="))
        if not equals or not text:
            raise InputError(f"--set {override}: write KEY=VALUE, such as lights.fov=60.")
        is_text = tuple(name.split(".")) in _TEXT_KEYS and text != "null"
        value = text if is_text else parse_yaml(text, f"--set {name}")[0]
        values.update(_flatten({name: value}))
    return _Layer(values, "--set", Path.cwd())


def _flatten(mapping: Mapping[Any, Any], prefix: Key = ()) -> Iterator[tuple[Key, Any]]:
    for name, value in mapping.items():
        key = (*prefix, *str(name).split("."))
        if isinstance(value, Mapping) and value:
            yield from _flatten(value, key)
        elif not (value in (None, {}) and _section_keys(key)):  # a section with nothing under it
            yield key, value


def _section_keys(key: Key) -> list[str]:
    """The keys that belong under `key`; none if it is not a section."""
    model: Any = Recipe
    for name in key:
        model = model.model_fields[name].annotation if name in model.model_fields else None
        if not (isinstance(model, type) and issubclass(model, BaseModel)):
            return []
    return list(model.model_fields)


def _resolve_location(key: Key, value: Any, layer: _Layer) -> Any:
    if key not in {*_PATH_KEYS, _MODEL_KEY} or not isinstance(value, str | int | os.PathLike):
        return value
    text = str(value)
    if not text.strip():
        raise InputError(f"{layer.where(key)}: {'.'.join(key)} is empty; name a folder.")
    if "://" in text:
        return text
    path = layer.folder / Path(text).expanduser()
    is_hub_name = key == _MODEL_KEY and not path.is_dir() and not text.startswith((".", "~"))
    return text if is_hub_name else os.path.normpath(path)


def _validate(layers: list[_Layer]) -> Recipe:
    merged: dict[Key, tuple[Any, _Layer]] = {}
    for layer in layers:
        for key, value in layer.values.items():
            _check_known(key, value, layer)
            for replaced in _REPLACES.get(key, []) if value else []:
                merged.pop(replaced, None)
        merged.update(
            (key, (_resolve_location(key, value, layer), layer))
            for key, value in layer.values.items()
        )
    document: dict[str, Any] = {}
    for key, (value, _) in merged.items():
        section = document
        for name in key[:-1]:
            section = section.setdefault(name, {})
        section[key[-1]] = value
    try:
        return Recipe.model_validate(document)
    except ValidationError as error:
        problems = {}
        for problem in error.errors():
            key = tuple(part for part in problem["loc"] if isinstance(part, str))
            culprits = [layer for name, (_, layer) in merged.items() if name[: len(key)] == key]
            where = max(culprits, key=layers.index).where(key)
            message = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
            shown = f" = {merged[key][0]!r:.60}" if key in merged else ""
            problems[key] = f"{where}: {'.'.join(key)}{shown}: {message}."
        raise InputError("\n".join(problems.values())) from None


def _check_known(key: Key, value: Any, layer: _Layer) -> None:
    for length, name in enumerate(key):
        known = _section_keys(key[:length])
        if name not in known:
            unknown = ".".join(key[: length + 1])
            same_name = [other for other in _all_keys() if other.endswith(f".{name}")]
            hint = (
                did_you_mean(name, known)
                or (same_name and f" Did you mean '{same_name[0]}'?")
                or (known and f" The keys here are {', '.join(known)}.")
                or f" {'.'.join(key[:length])} takes a value, not keys."
            )
            raise InputError(f"{layer.where(key[: length + 1])}: unknown key '{unknown}'.{hint}")
    if known := _section_keys(key):
        raise InputError(
            f"{layer.where(key)}: {'.'.join(key)} takes keys ({', '.join(known)}), not the value "
            f"{value!r:.60}. Set one of them, such as {'.'.join(key)}.{known[0]}."
        )


def _all_keys(prefix: Key = ()) -> Iterator[str]:
    for name in _section_keys(prefix):
        yield ".".join((*prefix, name))
        yield from _all_keys((*prefix, name))
