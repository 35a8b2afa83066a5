"""What a task is: a kind of damage, with the recipe keys that it reads."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

from flaresynth.recipe.unread import SwitchedOff
from flaresynth.synthesis.effects.base import ImagePlugin

if TYPE_CHECKING:
    from flaresynth.recipe.models import Layer, Recipe
    from flaresynth.synthesis.synthesizer import Synthesizer

DEPTH_SOURCE_KEYS = tuple(
    f"depth.{key}"
    for key in ("model", "revision", "approximate", "path", "kind", "licence", "check")
)


class Task(ImagePlugin):
    """Subclass it to add a task. `task` chooses it, and its keys are under its name.

    `apply` turns `frame.image` from the clean scene into the input. It may change `frame.target`.
    """

    plugin_kind = "task"

    reads: ClassVar[tuple[str, ...]] = (
        *("gamma", "depth", "camera.noise", "camera.jpeg"),
        *("grade.chance", "grade.level", "grade.contrast", "grade.uneven"),
    )
    """The keys and sections that it reads, besides its own and those that every task reads."""
    default_layers: ClassVar[tuple[Layer, ...]] = ("input", "target")
    optional_layers: ClassVar[tuple[Layer, ...]] = ("depth",)
    needs_metres: ClassVar[bool] = False
    """Whether the task reads distances as metres, so that maps in another unit must be refused."""
    target_has_noise: ClassVar[bool] = False
    """Whether the target gets the camera's noise and JPEG too, so that a network keeps them."""

    def synthesizer_type(self) -> type[Synthesizer]:
        from flaresynth.synthesis.tasks.simple import SimpleSynthesizer

        return SimpleSynthesizer

    def shipped_effects(self, recipe: Recipe) -> list[str]:
        """Return the names of our own effects that this recipe switches on."""
        used = {"grade": recipe.grade.chance, "camera": recipe.camera.alters_pixels}
        return [name for name in used if used[name]]

    def needs_flares(self, recipe: Recipe) -> bool:
        return False

    def needs_light_distances(self, recipe: Recipe) -> bool:
        """Tell whether it reads the depth at its lights, which a manifest then records."""
        return False

    def layers_add_up(self, recipe: Recipe) -> bool:
        """Tell whether the target and the flare layer sum to the input in linear light."""
        return False

    def switched_off(self, recipe: Recipe) -> Iterator[SwitchedOff]:
        """Yield the keys that the task can read, but that have no effect because of another key."""
        if not recipe.grade.chance:
            yield SwitchedOff("grade.chance", ("grade",))
        if not recipe.needs_depth_maps:
            yield SwitchedOff("task", ("depth",), "no task, effect or layer here takes depth")
        yield SwitchedOff("task", ("depth.max_gain",), "this task has no flares")
