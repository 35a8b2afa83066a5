"""The stored arrays that every kind of sample has, and filling their rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flaresynth.recipe.models import Recipe
from flaresynth.synthesis.interface import ArraySpec, Sample

NUMBER = ArraySpec(dtype="float32")
SEED = ArraySpec(dtype="uint64")
POINT = ArraySpec(dtype="float32", axes=("xy",), shape=(2,))
BACKGROUND = ArraySpec(dtype="int32", indexes="backgrounds")
AFFINE = ArraySpec(dtype="float32", axes=("xy", "xy1"), shape=(2, 3))
ASSETS = {
    "flare_asset": ArraySpec(dtype="int32", indexes="flares"),
    "reflective_asset": ArraySpec(dtype="int32", indexes="reflective"),
}
CAMERA = {
    **{f"camera_{name}": NUMBER for name in ("headroom", "noise", "quality")},
    "camera_noise_seed": SEED,
}


def layer_specs(recipe: Recipe) -> dict[str, ArraySpec]:
    width, height = recipe.size
    image = ArraySpec(dtype="uint8", axes=("y", "x", "channel"), shape=(height, width, 3))
    depth = ArraySpec(dtype="float32", axes=("y", "x"), shape=(height, width))
    return {name: depth if name == "depth" else image for name in recipe.layers}


def per_light(most: int, **further_axes: int) -> ArraySpec:
    axes = {"light": most, **further_axes}
    return ArraySpec(dtype="float32", axes=tuple(axes), shape=tuple(axes.values()))


def prefixed(prefix: str, record: object) -> dict[str, Any]:
    return {f"{prefix}_{name}": value for name, value in vars(record).items()}


def to_sample(values: Mapping[str, Any], arrays: Mapping[str, ArraySpec]) -> Sample:
    return {name: _row(values[name], spec) for name, spec in arrays.items()}


def _row(value: Any, spec: ArraySpec) -> NDArray[Any]:
    if "light" not in spec.axes:
        return np.asarray(-1 if value is None else value, spec.dtype)
    row = np.full(spec.shape, False if spec.dtype == "bool" else np.nan, spec.dtype)
    if len(value):
        row[: len(value)] = value
    return row
