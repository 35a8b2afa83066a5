"""Refusing keys that would change no pixel, so that no ablation finds "no effect" by mistake."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from flaresynth.errors import InputError

if TYPE_CHECKING:
    from flaresynth.recipe.models import Recipe
    from flaresynth.recipe.schema import Merged, Overlay

EVERY_TASK_READS = (
    *("name", "task", "seed", "size", "splits", "holdout", "skip_unreadable", "storage", "effects"),
    *("backgrounds.path", "backgrounds.licence", "backgrounds.builtin", "backgrounds.mix"),
    *("backgrounds.group", "backgrounds.lists", "backgrounds.whole", "backgrounds.fit"),
    *("backgrounds.flip_x", "backgrounds.flip_y", "backgrounds.layout", "backgrounds.clips"),
    *("backgrounds.generate", "backgrounds.seed", "backgrounds.homes", "backgrounds.scene_weight"),
)


class SwitchedOff(NamedTuple):
    """Keys that have no effect while the key `switch` has its current value."""

    switch: str
    keys: tuple[str, ...]
    reason: str = ""
    """By default the switch's value is given as the reason."""


@dataclass(frozen=True)
class CheckedKeys:
    """The values that a `Recipe` was loaded with. They are not refused when it is loaded again."""

    values: dict[str, Any] = field(default_factory=dict, compare=False)


def is_within(key: str, sections: Iterable[str]) -> bool:
    return any(f"{key}.".startswith(f"{section}.") for section in sections)


def flat_values(section: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested dictionaries into one whose keys are joined with dots."""
    flat: dict[str, Any] = {}
    for name, value in section.items():
        is_section = isinstance(value, dict) and value
        flat |= flat_values(value, f"{prefix}{name}.") if is_section else {prefix + name: value}
    return flat


def refuse_unread_keys(
    recipe: Recipe, merged: Merged, overlays: list[Overlay], checked: CheckedKeys
) -> None:
    """Raise an `InputError` that names each key that the user wrote and that nothing reads."""
    values, defaults = flat_values(recipe.model_dump()), flat_values(type(recipe)().model_dump())
    order = {".".join(key): overlays.index(overlay) for key, (_, overlay) in merged.items()}
    problems = []
    for key, (_, overlay) in merged.items():
        name = ".".join(key)
        # A file may be a full listing of a recipe, with every key at its default.
        harmless = [] if overlay.is_command else [defaults, checked.values]
        if overlay.is_shipped or any(
            name in each and each[name] == values.get(name) for each in harmless
        ):
            continue
        if reason := _why_unread(recipe, name, order, values):
            problems.append(f"{overlay.where(key)}: {name} would change nothing: {reason}.")
    if problems:
        raise InputError(
            "\n".join([*problems, "Remove it." if len(problems) == 1 else "Remove them."])
        )


def only_for_photos(*keys: str) -> SwitchedOff:
    """Describe keys that have no effect in a recipe whose backgrounds are all scenes."""
    reason = "it is for photos, and all backgrounds are generated scenes"
    return SwitchedOff("backgrounds.generate", keys, reason)


def _switched_off_by_scenes(recipe: Recipe) -> Iterator[SwitchedOff]:
    if not recipe.backgrounds.generate:
        keys = ("backgrounds.seed", "backgrounds.homes", "backgrounds.scene_weight", "grade.scenes")
        yield SwitchedOff("backgrounds.generate", keys, "no scene is generated")
    elif recipe.backgrounds.are_all_scenes:
        names = ("licence", "mix", "group", "lists", "clips", "layout", "scene_weight")
        yield only_for_photos(*(f"backgrounds.{name}" for name in names))
        # These choose the lights' distances in a scene that gets its flares as a photo does.
        used = ("model", "far_ratio", "max_gain") if recipe.lights.scenes_as_photos else ()
        unused = [name for name in type(recipe.depth).model_fields if name not in used]
        yield only_for_photos(*(f"depth.{name}" for name in unused))
        if not recipe.grade.scenes:
            graded = (
                f"grade.{name}" for name in type(recipe.grade).model_fields if name != "scenes"
            )
            yield only_for_photos(*graded)


def _why_unread(recipe: Recipe, key: str, order: dict[str, int], values: dict[str, Any]) -> str:
    task = recipe.task_plugin
    if not is_within(key, (*EVERY_TASK_READS, *task.reads, *recipe.named_plugins())):
        return f"the task {task.name} does not read it"
    section, _, inner = key.partition(".")
    law = inner.partition(".")[0]
    if section == "lights" and law not in (*type(recipe.lights).model_fields, recipe.lights.law):
        return f"lights.law is {recipe.lights.law}"
    ungrouped = SwitchedOff(
        "backgrounds.group", () if recipe.backgrounds.group else ("backgrounds.clips",)
    )
    no_model = SwitchedOff("depth.model", () if recipe.depth.model else ("depth.approximate",))
    for switch, keys, reason in (
        ungrouped,
        no_model,
        *_switched_off_by_scenes(recipe),
        *task.switched_off(recipe),
    ):
        # A file that switches a part off may keep that part's keys, and so may earlier files.
        if key != switch and is_within(key, keys) and order[key] > order.get(switch, -1):
            value = values[switch]
            shown = list(value) if isinstance(value, tuple) else value
            return reason or f"{switch} is {'not set' if value is None else shown}"
    return ""
