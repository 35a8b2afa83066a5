"""Manifests that hold the recipes' pixels still.

Release 0.1.0 made those in `paper/`. Papers cite such datasets, so never make them again. Those in
`others/` guard against accidents: after a change that is meant, make them again with
`python tests/end_to_end/test_pinned.py`, and add a line to the changelog.
"""

import shutil
import tempfile
from pathlib import Path

import pytest

import flaresynth
from flaresynth.dataset.store.manifest import load_manifest
from flaresynth.execution.environment import environment

PINNED = Path(__file__).parents[1] / "fixtures/pinned"
PHOTOS, LARGE, DEPTH = PINNED / "photos", PINNED / "large-photos", PINNED / "depth"
LIBRARY, NO_LIGHTS = PINNED / "library", PINNED / "no-lights"
SPLITS = {"splits.train": 5, "splits.val": 2, "splits.test": 0}
MAPS = {"depth.path": DEPTH, "depth.kind": "disparity"}
SMALL = {**SPLITS, **MAPS, "size": [112, 96]}
ONE_LIGHT = {**SPLITS, "size": [112, 96]}

PAPER = {
    "flare7kpp": ("flare7kpp", PHOTOS, LIBRARY, SPLITS),
    "flare7k-star": ("flare7k-star", PHOTOS, LIBRARY, SPLITS | MAPS),
    "flare7kpp-star": ("flare7kpp-star", PHOTOS, LIBRARY, SPLITS | MAPS),
    "convex": ("convex", PHOTOS, LIBRARY, SPLITS | MAPS),
    "flare7kpp-no-lights": ("flare7kpp", PHOTOS, NO_LIGHTS, ONE_LIGHT),
    "flare7k-star-no-lights": ("flare7k-star", PHOTOS, NO_LIGHTS, SMALL),
    "flare7kpp-star-no-lights": ("flare7kpp-star", PHOTOS, NO_LIGHTS, SMALL | {"seed": 1}),
    "convex-no-lights": ("convex", PHOTOS, NO_LIGHTS, SMALL),
    "flare7kpp-large-crop": ("flare7kpp", LARGE, LIBRARY, SPLITS | {"backgrounds.fit": "crop"}),
    "flare7kpp-large-resize": ("flare7kpp", LARGE, LIBRARY, SPLITS | {"backgrounds.fit": "resize"}),
}
OTHERS = {
    "night": ("night", PHOTOS, LIBRARY, ONE_LIGHT | {"splits.train": 12}),
    "night-haze": ("night-haze", PHOTOS, LIBRARY, SMALL | {"splits.train": 12}),
    "foggy-night": ("foggy-night", PHOTOS, None, SMALL | {"splits.train": 12}),
    "nhr": ("nhr", PHOTOS, None, SMALL),
    "driving": ("driving", PHOTOS, LIBRARY, MAPS | {"size": [112, 96]}),
    "driving-haze": ("driving-haze", PHOTOS, None, MAPS | {"size": [112, 96]}),
}
CASES = {"paper": PAPER, "others": OTHERS}
EVERY_CASE = [(group, name) for group, cases in CASES.items() for name in cases]


def build(group, name, out):
    recipe, photos, flares, overrides = CASES[group][name]
    options = {"backgrounds": photos, "flares": flares, "overrides": overrides}
    return flaresynth.build(recipe, out, **options, workers=1, progress=False)


def rounds_as_recorded(group, manifest):
    """Other releases of the image libraries, or other processors, may round differently.

    NumPy's powers and logarithms depend on AVX-512. The papers' recipes must not.
    """
    [recorded] = manifest.environments
    keys = ("opencv", "pillow", "machine", *(() if group == "paper" else ("cpu",)))
    return all(recorded[key] == environment()[key] for key in keys)


@pytest.mark.parametrize(("group", "name"), EVERY_CASE)
def test_a_pinned_manifest_reproduces(group, name, tmp_path):
    path, (_, photos, flares, _) = PINNED / group / f"{name}.json", CASES[group][name]
    folders = {"backgrounds": photos, "flares": flares}
    if load_manifest(path).recipe["task"] == "haze":
        folders["depth"] = DEPTH
    result = flaresynth.reproduce(path, tmp_path / "copy", **folders, workers=1, progress=False)
    exact = rounds_as_recorded(group, load_manifest(path))
    assert result.verdict in (("identical",) if exact else ("identical", "equivalent"))


@pytest.mark.parametrize(("group", "name"), EVERY_CASE)
def test_a_recipe_still_builds_its_pinned_dataset(group, name, tmp_path):
    pinned = load_manifest(PINNED / group / f"{name}.json")
    built = load_manifest(build(group, name, tmp_path / "new"))
    assert built.arrays == pinned.arrays
    assert built.id == pinned.id or built.part_versions != pinned.part_versions
    assert group != "paper" or not built.part_versions
    assert built.shards == pinned.shards or not rounds_as_recorded(group, pinned)


def pin(group):
    with tempfile.TemporaryDirectory() as work:
        for name in CASES[group]:
            built = build(group, name, Path(work, name))
            shutil.copy(Path(built, "manifest.json"), PINNED / group / f"{name}.json")


if __name__ == "__main__":
    pin("others")
