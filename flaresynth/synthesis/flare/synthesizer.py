"""Flare samples behind the `Synthesizer` interface, and the arrays that they are stored in."""

from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flaresynth.recipe.models import Camera, DepthKind, Recipe, Split
from flaresynth.sources.inventory import Inventory
from flaresynth.synthesis.assets import Assets
from flaresynth.synthesis.flare.draw import FlareRecord, SplitDrawer
from flaresynth.synthesis.flare.regions import region_mask
from flaresynth.synthesis.flare.render import FlareRenderer, Lights
from flaresynth.synthesis.grading import Grading
from flaresynth.synthesis.interface import DEPTHS, ArraySpec, Needs, Sample

# With this many samples a flare, nearly every flare is used, and drawing them all is slower.
_SAMPLES_USING_ALL = 4
_UNGRADED = Grading(level=0, contrast=1, uneven=0, tint=0, seed=0)


def _array_specs(recipe: Recipe) -> dict[str, ArraySpec]:
    width, height = recipe.size
    lights = recipe.lights.count[1]
    image = ArraySpec(dtype="uint8", axes=("y", "x", "channel"), shape=(height, width, 3))
    further = {
        "mask": image,
        "depth": ArraySpec(dtype="float32", axes=("y", "x"), shape=(height, width)),
    }
    number = ArraySpec(dtype="float32")
    per_light = ArraySpec(dtype="float32", axes=("light",), shape=(lights,))
    light_point = ArraySpec(dtype="float32", axes=("light", "xy"), shape=(lights, 2))
    return {
        **dict.fromkeys(["input", "target", "flare"], image),
        **{name: further[name] for name in recipe.layers},
        "background": ArraySpec(dtype="int32", indexes="backgrounds"),
        "flare_asset": ArraySpec(dtype="int32", indexes="flares"),
        "reflective_asset": ArraySpec(dtype="int32", indexes="reflective"),
        "source_to_sample": ArraySpec(dtype="float32", axes=("xy", "xy1"), shape=(2, 3)),
        **dict.fromkeys(["gamma", "background_gain", "noise_sigma", "blur_sigma", "fov"], number),
        **({"steepness": number} if recipe.composite.mode == "convex" else {}),
        "noise_seed": ArraySpec(dtype="uint64"),
        "light_count": ArraySpec(dtype="int32"),
        **dict.fromkeys(["light_gain", DEPTHS, "light_angle"], per_light),
        **dict.fromkeys(["light_rotation", "light_scale", "light_shear"], per_light),
        **dict.fromkeys(["light_xy", "light_shift"], light_point),
        "light_flip": light_point.model_copy(update={"dtype": "bool"}),
        **_option_specs(recipe, number, per_light),
    }


def _option_specs(recipe: Recipe, number: ArraySpec, per_light: ArraySpec) -> dict[str, ArraySpec]:
    """What only some recipes draw."""
    seed, lights = ArraySpec(dtype="uint64"), recipe.lights
    tint = ArraySpec(dtype="float32", axes=("light", "channel"), shape=(*per_light.shape, 3))
    grade = {f"grade_{name}": number for name in ("level", "contrast", "uneven", "tint")}
    camera = {f"camera_{name}": number for name in ("headroom", "noise", "quality")}
    groups: list[tuple[object, dict[str, ArraySpec]]] = [
        (recipe.grade.chance, {**grade, "grade_seed": seed}),
        (recipe.camera != Camera(), {**camera, "camera_noise_seed": seed}),
        (recipe.flares.veil[1], {"veil": number}),
        (lights.intensity != (1, 1), {"intensity": number}),
        (lights.mirror[1], {"mirror": number}),
        (lights.on_lamps, {"light_tint": tint}),
        (
            lights.bare or recipe.flares.clean,
            {"light_bare": per_light.model_copy(update={"dtype": "bool"})},
        ),
    ]
    return {name: spec for used, specs in groups if used for name, spec in specs.items()}


def _record_values(record: FlareRecord, lights: Lights) -> dict[str, Any]:
    choice, copies = record.choice, record.copies
    return {
        "background": choice.background,
        "flare_asset": choice.flare,
        "reflective_asset": -1 if choice.reflective is None else choice.reflective,
        "source_to_sample": record.framing.source_to_sample(),
        "gamma": record.gamma,
        "background_gain": record.background_gain,
        "noise_sigma": record.noise_sigma,
        "noise_seed": record.noise_seed,
        "blur_sigma": record.blur_sigma,
        "fov": record.fov,
        "steepness": record.steepness,
        "light_count": len(copies),
        "light_gain": lights.gain,
        DEPTHS: lights.depth,
        "light_angle": lights.angle,
        "light_xy": lights.xy,
        "light_rotation": [copy.rotation for copy in copies],
        "light_scale": [copy.scale for copy in copies],
        "light_shear": [copy.shear for copy in copies],
        "light_shift": [copy.shift for copy in copies],
        "light_flip": [copy.flips for copy in copies],
        "light_bare": [copy.bare for copy in copies],
        "light_tint": [copy.tint for copy in copies],
        "veil": record.veil,
        "intensity": record.intensity,
        "mirror": record.mirror,
        **{f"grade_{name}": value for name, value in vars(record.grading or _UNGRADED).items()},
        **{f"camera_{name}": value for name, value in vars(record.capture).items()},
    }


def _row(value: Any, spec: ArraySpec) -> NDArray[Any]:
    if "light" not in spec.axes:
        return np.asarray(value, spec.dtype)
    row = np.full(spec.shape, False if spec.dtype == "bool" else np.nan, spec.dtype)
    row[: len(value)] = value
    return row


class FlareSynthesizer:
    def __init__(
        self, recipe: Recipe, inventory: Inventory, assets: Assets, depth_kind: DepthKind | None
    ) -> None:
        self.arrays = _array_specs(recipe)
        self.drawers = {s: SplitDrawer(recipe, inventory, s) for s in recipe.splits.counts()}
        self.renderer = FlareRenderer(recipe, depth_kind)
        self._recipe, self._assets, self._uses_depth = recipe, assets, depth_kind is not None
        self._photos = inventory.backgrounds
        self._flares, self._reflective = inventory.flares, inventory.reflective

    def add_needs(self, needs: Needs, split: Split, runs: list[range], depth: bool) -> None:
        drawer, count = self.drawers[split], _total(runs)
        if (depth and self._uses_depth) or "depth" in self.arrays:
            photos = _total(drawer.backgrounds)
            whole_lap = count >= 2 * photos or any(r.start == 0 and len(r) >= photos for r in runs)
            used = chain(*drawer.backgrounds) if whole_lap else map(drawer.background, chain(*runs))
            needs.depth.update(self._photos[index] for index in used)
        if count >= _SAMPLES_USING_ALL * _total(drawer.flares):
            needs.flares.update(self._flares[index] for index in chain(*drawer.flares))
            needs.reflective.update(self._reflective[index] for index in chain(*drawer.reflective))
            return
        for choice in map(drawer.choose, chain(*runs)):
            needs.flares.add(self._flares[choice.flare])
            if choice.reflective is not None:
                needs.reflective.add(self._reflective[choice.reflective])

    def sample(self, split: Split, index: int, depths: NDArray[Any] | None = None) -> Sample:
        record = self.drawers[split].draw(index)
        choice, assets = record.choice, self._assets
        photo = self._photos[choice.background]
        flare = assets.flare(self._flares[choice.flare])
        ghosts = None
        if choice.reflective is not None:
            ghosts = assets.flare(self._reflective[choice.reflective], reflective=True)
        view = record.framing.view(assets.photo(photo, record.framing.reduction))
        record = self.renderer.onto_lamps(record, view, flare)
        depth = assets.depth(photo) if depths is None and self._uses_depth else depths
        lights = self.renderer.measure(record, flare, depth)
        layers = self.renderer.render(record, lights, view, flare, ghosts)
        values: dict[str, Any] = dict(zip(("input", "target", "flare"), layers, strict=True))
        values |= _record_values(record, lights)
        if "mask" in self.arrays:
            values["mask"] = region_mask(layers[2], self.renderer.light)
        if "depth" in self.arrays:
            values["depth"] = self.distances(split, index)
        return {name: _row(values[name], spec) for name, spec in self.arrays.items()}

    def distances(self, split: Split, index: int) -> NDArray[Any] | None:
        if not self._uses_depth:
            return None
        record = self.drawers[split].draw(index)
        width, height = self._recipe.size
        x, y = record.framing.in_photo(np.arange(float(width)), np.arange(float(height)))
        depth = self._assets.depth(self._photos[record.choice.background])
        return depth.distances(x[None], y[:, None], self._recipe.depth.far_ratio)


def _total(groups: list[range]) -> int:
    return sum(map(len, groups))
