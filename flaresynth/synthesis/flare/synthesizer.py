"""Flare samples behind the `Synthesizer` interface, and the arrays that they are stored in."""

from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flaresynth.recipe.models import DepthKind, Recipe, Split
from flaresynth.sources.inventory import Inventory
from flaresynth.synthesis.assets import Assets
from flaresynth.synthesis.flare.draw import FlareRecord, SplitDrawer
from flaresynth.synthesis.flare.render import FlareRenderer, Lights
from flaresynth.synthesis.interface import DEPTHS, ArraySpec, Needs, Sample

# With this many samples a flare, nearly every flare is used, and drawing them all is slower.
_SAMPLES_USING_ALL = 4


def _array_specs(recipe: Recipe) -> dict[str, ArraySpec]:
    width, height = recipe.size
    lights = recipe.lights.count[1]
    image = ArraySpec(dtype="uint8", axes=("y", "x", "channel"), shape=(height, width, 3))
    number = ArraySpec(dtype="float32")
    per_light = ArraySpec(dtype="float32", axes=("light",), shape=(lights,))
    light_point = ArraySpec(dtype="float32", axes=("light", "xy"), shape=(lights, 2))
    return {
        **dict.fromkeys(["input", "target", "flare"], image),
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
    }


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
        if depth and self._uses_depth:
            photos = len(drawer.backgrounds)
            whole_lap = count >= 2 * photos or any(r.start == 0 and len(r) >= photos for r in runs)
            used = drawer.backgrounds if whole_lap else map(drawer.background, chain(*runs))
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
        depth = assets.depth(photo) if depths is None and self._uses_depth else depths
        lights = self.renderer.measure(record, flare, depth)
        layers = self.renderer.render(record, lights.gain, assets.photo(photo), flare, ghosts)
        values = dict(zip(("input", "target", "flare"), layers, strict=True))
        values |= _record_values(record, lights)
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
