"""Loading a recipe from a name, a file, a `Recipe` or a manifest."""

from pathlib import Path
from typing import Any

from flaresynth.paths import Location
from flaresynth.recipe.models import SPLITS, Recipe
from flaresynth.recipe.schema import Overlay, Overrides, Schema, flag_overlay
from flaresynth.recipe.unread import CheckedKeys, flat_values, refuse_unread_keys

__all__ = ["RECIPES", "Overrides", "RecipeSource", "load_recipe", "recorded_recipe"]

RecipeSource = Location | Recipe

_LICENSED = {
    "backgrounds": ("path",),
    "flares": ("path",),
    "depth": ("path", "model"),
}
"""The sections that take a `licence`, and the keys that name what the licence is for."""

RECIPES = Schema(
    Recipe,
    noun="recipe",
    subfolder=".",
    paths=frozenset(
        {
            "backgrounds.path",
            "flares.path",
            "depth.path",
            *(f"backgrounds.lists.{split}" for split in SPLITS),
        }
    ),
    hub_names=frozenset({"depth.model"}),
    texts=frozenset(
        {"depth.revision", "name", "backgrounds.group"}
        | {f"{section}.licence" for section in _LICENSED}
    ),
    replaces={
        "flares.path": "flares.generate",
        "flares.generate": "flares.path",
        "backgrounds.builtin": "backgrounds.path",
        "depth.model": "depth.revision",
        "size": "backgrounds.whole",
        "backgrounds.whole": "size",
        "camera.fov": "camera.focal_length",
    },
)


def load_recipe(
    recipe: RecipeSource,
    *,
    backgrounds: Location | None = None,
    scenes: int | None = None,
    flares: Location | None = None,
    samples: int | None = None,
    overrides: Overrides = (),
) -> Recipe:
    """Load and validate a recipe, given as a shipped recipe's name, a YAML file or a `Recipe`.

    `overrides` looks like `{"lights.fov": 60}` or `["lights.fov=60"]`. `samples` is the size of the
    train split, and `scenes` the number of generated scenes. All paths in the result are absolute.
    """
    flags = {"backgrounds.path": backgrounds, "flares.path": flares, "splits.train": samples}
    overlays, checked = [*RECIPES.overlays(recipe, overrides), flag_overlay(flags)], CheckedKeys()
    # `scenes` goes before the overrides, so that one that the scenes leave unread is refused.
    overlays.insert(-2, flag_overlay({"backgrounds.generate": scenes}))
    if isinstance(recipe, Recipe):
        checked = recipe._checked
        if "fit" in recipe.backgrounds.model_fields_set:  # choosing the default is a choice too
            overlays[0].values["backgrounds", "fit"] = recipe.backgrounds.fit
    for section in _LICENSED:
        _drop_outdated_licence(section, overlays)
    merged = RECIPES.merge(overlays)
    loaded = RECIPES.validate_merged(merged, overlays)
    refuse_unread_keys(loaded, merged, overlays, checked)
    RECIPES.name_replaced_overrides(*overlays[-2:])
    return _as_checked(loaded)


def recorded_recipe(values: dict[str, Any]) -> Recipe:
    """Return a manifest's recipe, which may hold keys that its task does not read."""
    return _as_checked(Recipe.model_validate(values))


def _as_checked(recipe: Recipe) -> Recipe:
    recipe._checked = CheckedKeys(flat_values(recipe.model_dump()))
    return recipe


def _drop_outdated_licence(section: str, overlays: list[Overlay]) -> None:
    """Remove a stated licence if a later overlay names other files than it was stated for."""
    key = section, "licence"
    stating = [overlay for overlay in overlays if key in overlay.values]
    if not stating:
        return
    last = stating[-1]
    # One command's --set and --backgrounds belong together, though they are two overlays.
    names_its_files = any((section, name) in last.values for name in _LICENSED[section])
    count = len(overlays) if last.is_command and not names_its_files else overlays.index(last) + 1
    stated_for = _licensed_source(section, overlays[:count])
    if stated_for is not None and stated_for != _licensed_source(section, overlays):
        for overlay in stating:
            del overlay.values[key]


def _licensed_source(section: str, overlays: list[Overlay]) -> Any:
    """Return the folder or model that the user's overlays name, or None if they name none."""
    merged = RECIPES.merge(overlays)
    for name in _LICENSED[section]:
        value, overlay = merged.get((section, name), (None, None))
        if overlay and not overlay.is_shipped and isinstance(value, str):
            return Path(value).resolve() if Path(value).is_absolute() else value.rstrip("/")
    return None
