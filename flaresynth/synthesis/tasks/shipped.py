"""Our own tasks, as recipes see them. Their renderers are imported only when they are needed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from flaresynth.recipe.unread import SwitchedOff, only_for_photos
from flaresynth.synthesis.tasks.base import DEPTH_SOURCE_KEYS, Task

if TYPE_CHECKING:
    from flaresynth.recipe.models import Recipe
    from flaresynth.synthesis.synthesizer import Synthesizer


def _keys_in(section: str, names: str) -> tuple[str, ...]:
    return tuple(f"{section}.{name}" for name in names.split())


def _switched_off_in_camera(recipe: Recipe) -> Iterator[SwitchedOff]:
    camera = recipe.camera
    if camera.focal_length:
        yield SwitchedOff("camera.focal_length", ("lights.fov", "camera.fov"))
    elif camera.fov:
        yield SwitchedOff("camera.fov", ("lights.fov",))
    if not (camera.focal_length or camera.principal_point):
        yield SwitchedOff("camera.focal_length", ("camera.frame",))


def _switched_off_in_lights(recipe: Recipe) -> Iterator[SwitchedOff]:
    if recipe.lights.count[1] == 1:
        yield SwitchedOff("lights.count", _keys_in("lights", "aligned bare mixed"))
    if recipe.flares.path and not recipe.flares.generated:
        yield SwitchedOff("flares.path", ("flares.seed",), "no flare is generated")
    if recipe.flares.generate:
        files_only = _keys_in("flares", "captured black_percentile core_threshold")
        yield SwitchedOff("flares.generate", files_only, "it is for flares from files")


class FlareTask(Task):
    """Lens flare, as in Flare7K++ and Flare7K*. Its version stays 1: papers cite its pixels."""

    name, has_own_section = "flare", True
    reads = (
        *("gamma", "backgrounds.noise", "backgrounds.gain"),
        *("grade", "flares", "depth", "lights", "composite", "camera"),
    )
    default_layers = ("input", "target", "flare")
    optional_layers = ("depth", "mask")
    target_has_noise = True

    def synthesizer_type(self) -> type[Synthesizer]:
        from flaresynth.synthesis.tasks.flare.synthesizer import FlareSynthesizer

        return FlareSynthesizer

    def needs_flares(self, recipe: Recipe) -> bool:
        return True

    def needs_light_distances(self, recipe: Recipe) -> bool:
        return recipe.lights.law_plugin.uses_distances(recipe.lights.count[1])

    def layers_add_up(self, recipe: Recipe) -> bool:
        after_the_sum = any(effect.where != "scene" for effect in recipe.user_effects)
        altered = after_the_sum or recipe.camera.alters_pixels
        return recipe.composite.mode == "clipped" and not altered

    def switched_off(self, recipe: Recipe) -> Iterator[SwitchedOff]:
        yield from _switched_off_in_camera(recipe)
        yield from _switched_off_in_lights(recipe)
        if not recipe.backgrounds.generate:
            yield SwitchedOff(
                "backgrounds.generate", ("lights.scenes_as_photos",), "no scene is generated"
            )
        elif recipe.backgrounds.are_all_scenes and not recipe.lights.scenes_as_photos:
            placing = _keys_in("lights", "count bare mixed blue on_lamps by_brightness")
            yield only_for_photos("flares.shift", *placing)
        if not recipe.grade.chance:
            yield SwitchedOff("grade.chance", ("grade",))
        if not recipe.lights.on_lamps:
            yield SwitchedOff("lights.on_lamps", ("lights.by_brightness",))
        if not recipe.flares.blur[1]:
            yield SwitchedOff("flares.blur", ("flares.blur_radius",))
        is_convex = recipe.composite.mode == "convex"
        yield SwitchedOff(
            "composite.mode", ("camera.headroom" if is_convex else "composite.steepness",)
        )
        if recipe.lights.law == "off" and recipe.lights.count[1] == 1:
            yield SwitchedOff("lights.law", ("lights.metered",), "the only light has a gain of 1")
        if recipe.lights.law == "off" and not recipe.backgrounds.generate:
            yield SwitchedOff("lights.law", ("lights.fov", "camera.fov", "camera.focal_length"))
        if not recipe.needs_depth_maps and not self.needs_light_distances(recipe):
            switch = "lights.law" if recipe.lights.law == "off" else "lights.count"
            yield SwitchedOff(switch, _keys_in("depth", "far_ratio max_gain steps_per_metre"))
        elif recipe.depth.kind == "distance":
            yield SwitchedOff("depth.kind", ("depth.far_ratio",))
        elif recipe.depth.kind == "disparity" or recipe.draws_depth:
            switch = "depth.model" if recipe.draws_depth else "depth.kind"
            yield SwitchedOff(switch, ("depth.max_gain", "depth.steps_per_metre"))


_FLARE_APPEARANCE_KEYS = (
    *_keys_in(
        "flares", "reflective rotation scale shear flip fade black_percentile core_threshold"
    ),
    *_keys_in("flares", "seed tint_ghosts"),
    *_keys_in("lights", "count intensity peak aligned bare mirror"),
)


def _switched_off_by_depth_kind(recipe: Recipe) -> Iterator[SwitchedOff]:
    if recipe.depth.kind == "disparity":
        yield SwitchedOff("depth.kind", ("depth.steps_per_metre",))
    elif recipe.depth.kind == "distance" and recipe.depth.steps_per_metre:
        yield SwitchedOff("depth.kind", ("haze.near", "haze.far"), "the depth is in metres")


class HazeTask(Task):
    """Night haze from the physics of scattering."""

    name, has_own_section = "haze", True
    needs_depth = needs_metres = True
    reads = (
        *("gamma", "camera", "lights.fov", "depth.steps_per_metre", *DEPTH_SOURCE_KEYS),
        *_keys_in("haze", "model target near far fog patchy anisotropy lamps ambient airlight"),
        *_keys_in("haze", "level black glow glow_radius glow_forward bloom flare"),
        *_keys_in("haze", "motion motion_length"),
        *_keys_in("flares", "path licence captured generate add_generated weights"),
        *_FLARE_APPEARANCE_KEYS,
    )

    def synthesizer_type(self) -> type[Synthesizer]:
        from flaresynth.synthesis.tasks.haze.synthesizer import HazeSynthesizer

        return HazeSynthesizer

    def shipped_effects(self, recipe: Recipe) -> list[str]:
        return ["camera"]

    def needs_flares(self, recipe: Recipe) -> bool:
        has_lamps = recipe.haze.lamps.count[1] > 0 or recipe.backgrounds.generate > 0
        return recipe.haze.flare > 0 and has_lamps

    def switched_off(self, recipe: Recipe) -> Iterator[SwitchedOff]:
        haze = recipe.haze
        yield from _switched_off_in_camera(recipe)
        yield from _switched_off_in_lights(recipe)
        if recipe.backgrounds.are_all_scenes:
            yield only_for_photos(*_keys_in("haze", "target near far lamps ambient black"))
        if not (haze.lamps.count[1] or recipe.backgrounds.generate):
            lit = _keys_in("haze", "lamps anisotropy ambient level black flare target")
            lit += ("haze.bloom",) if haze.airlight[1] <= 1 else ()  # nothing is above white
            yield SwitchedOff(
                "haze.lamps.count", (*lit, "camera.headroom", *_FLARE_APPEARANCE_KEYS)
            )
        elif not haze.flare:
            yield SwitchedOff("haze.flare", _FLARE_APPEARANCE_KEYS)
        if not haze.motion:
            yield SwitchedOff("haze.motion", ("haze.motion_length",))
        if not haze.glow[1]:
            yield SwitchedOff("haze.glow", ("haze.glow_radius", "haze.glow_forward"))
        yield from _switched_off_by_depth_kind(recipe)


class LitHazeTask(Task):
    """Fog in a picture that is lit already. `task: haze` and `haze.model: lit` choose it."""

    name, has_own_section = "lit", True
    needs_depth = needs_metres = True
    reads = (
        *("gamma", "camera", "lights.fov", "depth.steps_per_metre", *DEPTH_SOURCE_KEYS),
        *_keys_in("grade", "chance level contrast uneven"),
        *_keys_in("haze", "model near far patchy lit"),
    )

    def synthesizer_type(self) -> type[Synthesizer]:
        from flaresynth.synthesis.tasks.haze.lit.synthesizer import LitHazeSynthesizer

        return LitHazeSynthesizer

    def shipped_effects(self, recipe: Recipe) -> list[str]:
        return ["grade", "camera"] if recipe.grade.chance else ["camera"]

    def switched_off(self, recipe: Recipe) -> Iterator[SwitchedOff]:
        yield from _switched_off_in_camera(recipe)
        yield from _switched_off_by_depth_kind(recipe)
        if recipe.backgrounds.are_all_scenes:
            yield only_for_photos("haze.near", "haze.far")
        if not recipe.grade.chance:
            yield SwitchedOff("grade.chance", ("grade",))


class NhrTask(Task):
    """The simple haze of NHR. A recipe chooses it with `task: haze` and `haze.model: nhr`."""

    name, has_own_section = "nhr", True
    needs_depth = True
    reads = (
        *_keys_in("haze", "model target nhr_falloff nhr_transmission"),
        *("depth.far_ratio", *DEPTH_SOURCE_KEYS),
    )

    def synthesizer_type(self) -> type[Synthesizer]:
        from flaresynth.synthesis.tasks.nhr import NhrSynthesizer

        return NhrSynthesizer

    def shipped_effects(self, recipe: Recipe) -> list[str]:
        return []

    def switched_off(self, recipe: Recipe) -> Iterator[SwitchedOff]:
        if "depth" not in recipe.layers and not recipe.user_effects:
            yield SwitchedOff("storage.layers", ("depth.far_ratio",), "no depth layer is stored")
