import json
import shutil

import numpy as np
import pytest
import torch
from world import arrays, cli, flip_bit, photo, save

import flaresynth
from flaresynth import InputError
from flaresynth.depth.estimating.model import DepthModel
from flaresynth.depth.identity import identify_depth
from flaresynth.depth.maps import DepthMap
from flaresynth.execution.local import LocalRunner
from flaresynth.recipe.models import Depth

RAMP = np.tile(np.linspace(0, 20, 64), (64, 1))


@pytest.fixture
def lights(world, tmp_path):
    """Records of three lights on a 64 px photo with the given depth map."""
    save(tmp_path / "photos/a.png", photo(0, 64, 64))

    def records(values, kind="disparity", suffix="npy", **overrides):
        folder = tmp_path / f"depth{len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        np.save(folder / "a", values) if suffix == "npy" else save(folder / f"a.{suffix}", values)
        settings = {"depth": {"path": folder, "kind": kind}, "lights.count": 3, **overrides}
        samples = world.stream(settings, backgrounds=tmp_path / "photos", length=20)
        drawn = [samples.record(index) for index in range(20)]
        return {key: np.array([record[key] for record in drawn]) for key in drawn[0]}

    return records


def test_the_nearer_light_is_brighter_through_flips(lights):
    found = lights(RAMP, **{"lights.fov": 1, "flares.shift": 700})
    towards_near = found["light_xy"][..., 0] * found["source_to_sample"][:, :1, 0]
    for positions, gains in zip(towards_near, found["light_gain"], strict=True):
        assert gains[positions.argmax()] > gains[positions.argmin()]
    assert found["light_depth"].min() >= 1 and 2.5 < found["light_depth"].max() <= 4


@pytest.mark.parametrize(
    ("values", "suffix"),
    [
        (3 * RAMP + 7, "npy"),
        (np.asfortranarray(RAMP, ">f8"), "npy"),
        (RAMP * 1e-12 - 1e-11, "npy"),
        (RAMP.repeat(5, 0).repeat(5, 1)[None], "npy"),
        ((RAMP * 3150).astype(np.uint16), "png"),
        ((RAMP * 12.61).astype(np.uint8), "png"),
        (RAMP.astype(np.float32), "tiff"),
    ],
)
def test_scale_offset_resolution_and_file_type_change_no_gain(lights, values, suffix):
    expected = lights(RAMP)["light_gain"]
    assert lights(values, suffix=suffix)["light_gain"] == pytest.approx(expected, rel=3e-3)


@pytest.mark.parametrize("values", [RAMP * 0, RAMP * 0 + 5, 5 + RAMP * 1e-9])
def test_a_flat_map_leaves_only_the_angle(lights, values):
    found = lights(values)
    assert found["light_gain"] == pytest.approx(np.cos(found["light_angle"]), rel=1e-6)


def test_a_sky_of_zeros_keeps_gains_within_the_far_ratio(lights):
    gains = lights(np.where(RAMP > 12, RAMP, 0))["light_gain"]
    assert gains.min() > 0.1 and 2 < gains.max() <= 9


def test_distances_keep_their_ratios_across_holes_and_under_the_limit(lights):
    sparse = np.zeros((64, 64))
    sparse[::9, 2:30:9], sparse[::9, 34::9], sparse[1] = 2, 50, np.nan
    found = lights(sparse, "distance", **{"depth.max_gain": 20})
    assert {2, 50} <= set(found["light_depth"].ravel()) and found["light_gain"].max() == 20
    assert ((found["light_depth"] >= 2) & (found["light_depth"] <= 50)).all()


@pytest.mark.parametrize("seed", range(10))
def test_a_light_in_a_hole_takes_the_nearest_valid_depth(seed):
    rng = np.random.default_rng(seed)
    values, (rows, columns) = np.zeros((90, 70)), rng.integers(0, 70, (2, 4))
    values[rows, columns] = [1, 2, 3, 4]
    row, column = rng.integers(0, 70, 2)
    x, y = np.array([(column + 0.5) / 70]), np.array([(row + 0.5) / 90])
    nearest = 1 + np.hypot(rows - row, columns - column).argmin()
    assert DepthMap.from_raw(values, "distance").mean_distance(x, y, 4) == nearest


def test_unusable_depth_files_are_named(own_world, tmp_path):
    depth = own_world.root / "depth"
    with pytest.raises(InputError, match=r"needs depth\.kind"):
        own_world.build(tmp_path / "out", ["depth.kind=null"])
    save(depth / "1.png", photo(0))
    save(depth / "7.png", photo(0, 54, 134)[..., 0])
    with pytest.raises(InputError, match=r"1.png: a colour picture.*\n.*7.png: .*turned by 90"):
        own_world.build(tmp_path / "out")
    (depth / "sub/3.png").unlink()
    with pytest.raises(InputError, match=r"sub/3\.jpg: none"):
        own_world.build(tmp_path / "out")


def test_a_model_runs_once_a_photo_and_again_only_for_damage(
    own_world, tiny_model, tmp_path, cache, monkeypatch
):
    settings = ["depth.path=null", f"depth.model={tiny_model}"]
    flags = [f"--set={setting}" for setting in settings]
    result = cli("prepare", "--recipe", own_world.recipe, *flags, "--json")
    assert json.loads(result.stdout)["depth_maps_added"] == 8
    with monkeypatch.context() as patch:
        patch.delattr(LocalRunner, "choose_depth_workers")  # so no model can be loaded
        (own_world.root / "photos/1.jpg").rename(own_world.root / "photos/renamed.jpg")
        first = own_world.build(tmp_path / "first", settings)
        assert len(set(arrays(first)["light_depth"])) == 10
    for kind in ("depth", "flares", "fingerprints"):
        for path in list(cache.glob(f"{kind}/*"))[:3]:
            flip_bit(path)
    assert arrays(own_world.build(tmp_path / "second", settings)) == arrays(first)


def test_the_default_model_is_pinned_and_needs_no_network_to_name():
    assert identify_depth(Depth()).revision == "bc15f29aa3a80d532f2ed650b5e16ac48d8958f9"
    with pytest.raises(InputError, match=r"depth\.model=FOLDER"):
        identify_depth(Depth(model="nobody/nothing"))


def test_the_kind_of_maps_that_are_no_longer_used_never_inverts_a_model(tiny_model):
    assert identify_depth(Depth(kind="distance")).kind == "disparity"
    with pytest.raises(InputError, match=r"gives disparity\. Remove depth\.kind"):
        identify_depth(Depth(model=str(tiny_model), kind="distance"))


@pytest.mark.parametrize("dtype", ["uint16", "float16", "float32"])
def test_zeros_in_sparse_disparity_are_holes_in_any_number_type(dtype):
    raw = np.zeros((40, 40), dtype)
    raw[::4, ::4] = np.arange(10, 101, 10)
    nearness = DepthMap.from_raw(raw, "disparity").values()
    assert np.array_equal(np.isnan(nearness), raw == 0)
    assert nearness[0, ::4] == pytest.approx(np.linspace(0, 1, 10), abs=1e-3)


def test_missing_weights_are_refused_and_never_left_random(tiny_model, tmp_path):
    from safetensors.torch import load_file, save_file

    path = shutil.copytree(tiny_model, tmp_path / "model") / "model.safetensors"
    save_file(
        {k: v for k, v in load_file(tiny_model / path.name).items() if "head." not in k}, path
    )
    with pytest.raises(InputError, match="has no weights for head"):
        DepthModel(str(path.parent), None)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_asking_for_an_absent_gpu_is_a_mistake(world, tiny_model, cache):
    settings = {"depth.path": None, "depth.model": tiny_model}
    with pytest.raises(InputError, match="--device cuda"):
        flaresynth.prepare(world.recipe, overrides=settings, device="cuda")
