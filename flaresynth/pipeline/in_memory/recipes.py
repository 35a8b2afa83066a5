"""A transform's recipe: its defaults, the keys that it refuses, and what its severity changes."""

import math
from typing import Any, TypeVar

from flaresynth.errors import InputError
from flaresynth.keys import Section
from flaresynth.recipe.backgrounds import Backgrounds
from flaresynth.recipe.loading import (
    RECIPES,
    Overrides,
    RecipeSource,
    load_recipe,
    recorded_recipe,
)
from flaresynth.recipe.models import Recipe, Splits, Storage
from flaresynth.recipe.unread import is_within

USUAL_SEVERITY = 3
"""The severity at which a recipe's values apply as they are written."""
_INTENSITY_STEP, _FOG_STEP = 2.2, 1.8  # the factors from one severity to the next

# These change no pixel that the flare or the fog does not reach.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "flare": {
        "gamma": 2.2,
        "backgrounds": {"noise": 0, "gain": 1},
        "flares": {
            "reflective": 0.15,
            "scale": [0.5, 1.1],
            "shear": [-8, 8],
            "shift": 220,
            "blur": 0,
        },
        "depth": {"model": None, "far_ratio": 2},
        "lights": {
            "fov": [50, 90],
            "intensity": [0.8, 1.6],
            "peak": 20,
            "aligned": 1,
            "on_lamps": 0.7,
            "mirror": [0, 0.01],
        },
    },
    "haze": {
        "task": "haze",
        "gamma": 2.2,
        "lights": {"fov": [50, 90]},
        "haze": {
            "near": [3, 5],
            "far": [25, 35],
            "fog": [0.008, 0.016],
            "airlight": [0.7, 1],
            "lamps": {"count": 0},
            "motion": 0,
        },
    },
}

_KEPT_BACKGROUND_KEYS = ("backgrounds.noise", "backgrounds.gain")
_REFUSED = {
    ("size", "backgrounds.whole", "backgrounds.fit", "backgrounds.flip_x", "backgrounds.flip_y"): (
        "would move pixels, so that labels no longer fit. Resize or flip in another transform"
    ),
    ("seed",): "would change nothing. Pass seed= when you call the transform",
    ("depth.model", "depth.revision", "depth.approximate", "depth.path", "depth.licence"): (
        "would change nothing: a transform loads no depth. Pass depth= when you call it"
    ),
    ("name", "splits", "holdout", "storage", "backgrounds", "flares.licence"): (
        "would change nothing: it describes a dataset. Remove it"
    ),
}

_Section = TypeVar("_Section", bound=Section)


def transform_recipe(task: str, source: RecipeSource | None, overrides: Overrides) -> Recipe:
    """Load a transform's recipe, without the keys that describe a dataset or move pixels.

    A recipe may hold such keys, since it can serve a dataset too. An override of one is refused.
    """
    base = recorded_recipe(_DEFAULTS[task]) if source is None else load_recipe(source)
    for parts, value in RECIPES.overlays(base, overrides)[-1].values.items():
        RECIPES.tree.check_known(parts, value, lambda _: "overrides")
        _refuse_if_useless(".".join(parts), value)
    recipe = load_recipe(base, overrides=overrides)
    if recipe.task != task:
        raise InputError(
            f"Add{task.title()} needs a recipe with `task: {task}`, and this one makes "
            f"{recipe.task}."
        )
    photo = recipe.backgrounds
    return _with(
        recipe,
        seed=0,
        splits=Splits(train=1),
        storage=Storage(),
        backgrounds=Backgrounds(flip_x=0, flip_y=0, noise=photo.noise, gain=photo.gain),
        depth=_with(recipe.depth, model=None, path=None),
    )


def _refuse_if_useless(key: str, value: Any) -> None:
    asks_for_what_it_gets = {"backgrounds.flip_x": 0, "backgrounds.flip_y": 0, "depth.model": None}
    if key in _KEPT_BACKGROUND_KEYS or (key, value) in asks_for_what_it_gets.items():
        return
    for keys, reason in _REFUSED.items():
        if is_within(key, keys):
            raise InputError(f"overrides: {key} {reason}.")


def at_severity(recipe: Recipe, severity: float) -> Recipe:
    """Return the recipe with brighter or dimmer flares, or with thicker or thinner fog."""
    steps = severity - USUAL_SEVERITY
    if recipe.task == "flare":
        intensity = tuple(end * _INTENSITY_STEP**steps for end in recipe.lights.intensity)
        return _with(recipe, lights=_with(recipe.lights, intensity=intensity))
    haze, factor = recipe.haze, _FOG_STEP**steps
    fog = tuple(end * factor for end in haze.fog)
    lit = _with(haze.lit, thickness=tuple(end * factor for end in haze.lit.thickness))
    least = haze.nhr_transmission**factor
    return _with(recipe, haze=_with(haze, fog=fog, lit=lit, nhr_transmission=least))


def for_image(recipe: Recipe, image_size: tuple[int, int], size: tuple[int, int]) -> Recipe:
    """Return the recipe for an image that is rendered at `size`.

    Flares are prepared for the nearest power of two, so that images of many sizes share them.
    """
    side = 2 ** min(max(round(math.log2(math.prod(size)) / 2), 5), 11)
    camera = _with(recipe.camera, frame=recipe.camera.frame or image_size)
    return _with(recipe, size=(side, side), camera=camera).for_frame(size)


def only_relights(recipe: Recipe) -> bool:
    """Tell whether the recipe does nothing but dim each pixel and add light to it.

    Such a change can be rendered for a smaller copy of the image, and then enlarged.
    """
    if recipe.user_effects or recipe.camera.alters_pixels:
        return False
    if recipe.task == "haze":
        haze = recipe.haze
        return haze.model == "physical" and not (haze.lamps.count[1] or haze.motion)
    photo = recipe.backgrounds
    keeps_photo = not (photo.noise or recipe.grade.chance) and photo.gain == (1, 1)
    return keeps_photo and recipe.composite.mode == "clipped"


def _with(section: _Section, **changes: Any) -> _Section:
    return section.model_copy(update=changes)
