"""Generated scenes as backgrounds, through the whole pipeline."""

import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from world import photo, save

import flaresynth
from flaresynth import InputError
from flaresynth.cli import main
from flaresynth.optics.pinhole import Pinhole
from flaresynth.sources.cache import Cache
from flaresynth.synthesis.scenes.generator import generate_scene

QUIET = {"workers": 1, "progress": False}
SMALL = {"size": [96, 64], "flares.generate": 2, "flares.reflective": 0}
SMALL |= {"splits.val": 0, "splits.test": 0}


def streamed(recipe="night", split="train", scenes=3, samples=6, backgrounds=None, **keys):
    overrides = SMALL | {key.replace("__", "."): value for key, value in keys.items()}
    inputs = {"scenes": scenes, "samples": samples, "backgrounds": backgrounds}
    return flaresynth.stream(recipe, split, **inputs, overrides=overrides, **QUIET)


def scene_of(record):
    """Generate a sample's scene apart from the pipeline. Return it and its map to the sample."""
    scene = generate_scene(0, record["background"], Pinhole((96, 64), record["fov"], (47.5, 31.5)))
    return scene, np.array(record["source_to_sample"])


def clear_cache():
    shutil.rmtree((Cache.default().folder / "scenes").url.removeprefix("file://"))


@pytest.fixture
def photos(tmp_path):
    for number in range(4):
        save(tmp_path / f"photos/{number}.png", photo(number, 120, 120))
    return tmp_path / "photos"


def test_scenes_are_offered_but_never_used_unasked(photos):
    with pytest.raises(InputError, match=r"has no photos.*--scenes N"):
        streamed(scenes=None)
    plan = streamed(scenes=None, backgrounds=photos).plan
    assert plan.inputs.scene_count == 0 and "scene generator" not in plan.part_versions
    assert "scene generator" in streamed().plan.part_versions


def test_flares_follow_the_law_at_the_lamps_true_distances():
    samples = streamed(lights__intensity=1, lights__metered=False)
    for record in map(samples.record, range(6)):
        scene, affine = scene_of(record)
        xy = np.array([(lamp.x, lamp.y, 1) for lamp in scene.lamps]) @ affine.T
        focal = 48 / np.tan(np.radians(record["fov"]) / 2)
        cosines = focal / np.hypot(focal, np.hypot(*(xy - (47.5, 31.5)).T))
        gains = cosines * [lamp.power / lamp.distance**2 for lamp in scene.lamps]
        order = [k for k in np.argsort(-gains, kind="stable") if gains[k] >= gains.max() / 200][:32]
        assert record["light_count"] == len(order)
        np.testing.assert_allclose(record["light_xy"], xy[order], atol=1e-3)
        np.testing.assert_allclose(record["light_gain"], gains[order] / gains.max(), rtol=1e-4)
        distances = [scene.lamps[k].distance for k in order]
        np.testing.assert_allclose(record["light_depth"], distances, rtol=1e-6)


def test_a_scene_is_seen_through_the_recipes_camera():
    samples = streamed(camera__fov=50, storage__layers=["input", "depth"])
    record = samples.record(0)
    scene, affine = scene_of(record)
    assert record["fov"] == pytest.approx(50)
    flipped = scene.depth[:: int(affine[1, 1]), :: int(affine[0, 0])]
    np.testing.assert_array_equal(samples.arrays(0)["depth"], flipped)


def test_haze_takes_true_depth_and_the_scenes_own_lamps_with_no_model():
    keys = {"backgrounds__flip_x": 0, "backgrounds__flip_y": 0}
    recipe = flaresynth.load_recipe("night-haze", overrides={"depth.model": "no/such-model"})
    samples = streamed(recipe, storage__layers=["input", "target", "depth"], **keys)
    assert samples.plan.depth is None
    for index in range(3):
        record, arrays = samples.record(index), samples.arrays(index)
        scene, _ = scene_of(record)
        focal = 48 / np.tan(np.radians(record["fov"]) / 2)
        rows, columns = np.indices((64, 96))
        along_rays = scene.depth * np.hypot(focal, np.hypot(columns - 47.5, rows - 31.5)) / focal
        np.testing.assert_allclose(arrays["depth"], along_rays, rtol=1e-4)
        np.testing.assert_array_equal(arrays["target"], scene.picture)
        distances = [lamp.distance for lamp in scene.lamps[:16]]
        np.testing.assert_allclose(record["light_depth"], distances, rtol=1e-6)


def test_scenes_mix_with_photos_by_weight_and_are_held_out(photos):
    used = {}
    for split in ("train", "val", "test"):
        keys = {"backgrounds__scene_weight": 3, "splits__val": 40, "splits__test": 40}
        samples = streamed("night", split, 4, 400, photos, flares__generate=3, **keys)
        chooser, backgrounds = samples.synthesizer.choosers[split], samples.plan.inputs.backgrounds
        used[split] = [backgrounds[chooser.background(i)].path for i in range(len(samples))]
        assert {path.startswith("generated/") for path in used[split]} == {True, False}
    assert np.mean([p.startswith("generated/") for p in used["train"]]) == pytest.approx(
        0.75, abs=0.07
    )
    assert sum(len(set(paths)) for paths in used.values()) == len(set().union(*used.values())) == 8


def test_the_id_follows_the_pool():
    changes = [{}, {"scenes": 4}, {"backgrounds__seed": 1}]
    assert len({streamed(samples=1, **each).plan.id for each in changes}) == 3


@pytest.mark.parametrize("recipe", ["night", "night-haze"])
def test_any_workers_and_a_manifest_alone_give_the_same_bytes(recipe, tmp_path):
    inputs = {"scenes": 3, "samples": 6, "overrides": SMALL | {"storage.shard_size": 2}}
    first = flaresynth.build(recipe, tmp_path / "a.zarr", **inputs, **QUIET)
    clear_cache()
    second = flaresynth.build(recipe, tmp_path / "b.zarr", **inputs, workers=2, progress=False)
    clear_cache()
    assert first.digest == second.digest
    assert flaresynth.reproduce(first.path, tmp_path / "c.zarr", **QUIET).verdict == "identical"
    info = json.loads(CliRunner().invoke(main, ["info", first.path, "--json"]).stdout)
    assert (info["commercial_use"], info["scenes"]) == ("not barred", 3)


def test_a_mixed_dataset_reproduces_from_its_photos(photos, tmp_path):
    inputs = {"backgrounds": photos, "scenes": 2, "samples": 6, "overrides": SMALL}
    built = flaresynth.build("night", tmp_path / "a.zarr", **inputs, **QUIET)
    with pytest.raises(InputError, match="this dataset's 4 photos"):
        flaresynth.reproduce(built.path, tmp_path / "b.zarr", **QUIET)
    again = flaresynth.reproduce(built.path, tmp_path / "b.zarr", backgrounds=photos, **QUIET)
    assert again.verdict == "identical"


def test_a_key_for_photos_is_refused_with_scenes_alone():
    with pytest.raises(InputError, match="all backgrounds are generated scenes"):
        flaresynth.load_recipe("night", scenes=2, overrides=["grade.scenes=0", "grade.level=0.3"])


def test_scenes_are_graded_as_often_as_the_recipe_says():
    def graded(share):
        overrides = SMALL | {"grade.chance": 1, "grade.scenes": share}
        recipe = flaresynth.load_recipe("night", scenes=2, overrides=overrides)
        data = flaresynth.stream(recipe, length=24, **QUIET)
        return sum(data.record(index)["grade_level"] > 0 for index in range(24))

    assert 6 <= graded(0.5) <= 18 and graded(1) == 24


@pytest.mark.parametrize("recipe", ["night", "flare7k-star"])
def test_a_scene_can_get_added_lights_and_still_reproduces(recipe, tmp_path):
    overrides = SMALL | {"lights": {"scenes_as_photos": 1, "count": 3, "on_lamps": 0}}
    inputs = {"scenes": 2, "samples": 3, "overrides": overrides}
    built = flaresynth.build(recipe, tmp_path / "a.zarr", **inputs, **QUIET)
    records = [flaresynth.open_dataset(built.path).record(index) for index in range(3)]
    assert [record["light_count"] for record in records] == [3, 3, 3]
    assert all(np.ptp(record["light_depth"][:3]) > 0 for record in records)
    assert flaresynth.reproduce(built.path, tmp_path / "b.zarr", **QUIET).verdict == "identical"
