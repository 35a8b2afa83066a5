"""What `AddFlare` and `AddHaze` render, and how they behave in loaders and threads."""

import gc
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_all_start_methods

import cv2
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from world import photo, save

from flaresynth import AddFlare, AddHaze, InputError
from flaresynth.pipeline.in_memory import transforms

FEW = {"flares.generate": 2}
IMAGE = photo(0, 96, 64) // 2
BLACK = np.zeros((600, 900, 3), np.uint8)
EVEN_FOG = {"haze.fog": 0.02, "haze.patchy": 0, "haze.glow": 0, "haze.airlight": 0, "lights.fov": 1}
INVERTING = """
class Invert(flaresynth.Effect):
    name, where = "invert", "sensor"

    def apply(self, drawn, frame):
        frame.image = 1 - frame.image
"""


def psnr(first, second):
    return 10 * np.log10(255**2 / np.mean((first.astype(float) - second) ** 2))


def few_flares(*arguments, **options):
    return AddFlare(*arguments, overrides=FEW, **options)


both = pytest.mark.parametrize("make", [few_flares, AddHaze])


@both
def test_each_step_of_severity_lowers_the_psnr(make):
    table = [[psnr(make(s)(IMAGE, seed=k), IMAGE) for k in range(6)] for s in range(1, 6)]
    steps = -np.diff(table, axis=0)
    assert (steps > 0).all() and (steps.mean(axis=1) > 1.5).all()


@both
def test_a_range_of_severity_and_a_probability_are_drawn(make):
    def scores(transform):
        return np.array([psnr(transform(IMAGE, seed=seed), IMAGE) for seed in range(6)])

    shares = (scores(make((1, 5))) - scores(make(1))) / (scores(make(5)) - scores(make(1)))
    assert shares.min() > 0 and shares.max() < 1 and np.ptp(shares) > 0.3
    sometimes = make(p=0.25)
    assert 65 <= sum(sometimes(IMAGE, seed=seed) is IMAGE for seed in range(100)) <= 85


@both
def test_a_large_image_gets_what_rendering_it_whole_would_give(make, monkeypatch):
    image = cv2.resize(IMAGE, (960, 640))
    image[np.random.default_rng(0).random(image.shape[:2]) < 0.1] = (
        0  # detail that a smaller copy lacks
    )
    enlarged = [make().sample(image, seed=seed) for seed in range(3)]
    monkeypatch.setattr(transforms, "only_relights", lambda recipe: False)
    for seed, item in enumerate(enlarged):
        whole = make().sample(image, seed=seed)
        assert psnr(item["input"], whole["input"]) > max(35, psnr(image, whole["input"]) + 10)
        np.testing.assert_allclose(item["boxes"], whole["boxes"], atol=3)


@pytest.mark.parametrize("size", [(200, 120), (1300, 700)])
def test_a_sample_adds_up_and_leaves_the_rest_alone(size):
    image = np.random.default_rng(0).integers(0, 200, (*size[::-1], 3), np.uint8)
    transform = AddFlare(overrides=FEW | {"flares.scale": 0.2})
    item = transform.sample(image, seed=3)
    assert (item["input"] == transform(image, seed=3)).all()
    target, flare = ((item[name] / 255) ** 2.2 for name in ("target", "flare"))
    assert psnr(255 * np.minimum(target + flare, 1) ** (1 / 2.2), item["input"]) > 40
    lit = transform(image * 0, seed=3).max(axis=2)
    far = cv2.dilate(lit, np.ones((9, 9), np.uint8)) == 0
    assert 0.2 < far.mean() < 1 and (item["input"][far] == image[far]).all()


def test_boxes_hold_the_added_lights(tmp_path):
    y, x = np.indices((1440, 1440)) - 719.5
    light = np.uint8(255 * ((abs(x) < 40) & (abs(y) < 20)))[..., None].repeat(3, axis=2)
    for folder in ("Compound_Flare", "Light_Source"):
        save(tmp_path / folder / "0.png", light)
    keys = {"flares.path": tmp_path, "lights.count": 1, "flares.shift": 300}
    transform, counts = AddFlare(overrides=keys), set()
    for seed in range(12):
        item = transform.sample(BLACK, seed=seed)
        left, top, width, height = cv2.boundingRect(np.uint8(item["target"].max(axis=2) > 128))
        counts.add(len(item["boxes"]))
        if not width:
            assert item["boxes"].shape == (0, 4)
        elif left and top and left + width < 900 and top + height < 600:
            expected = [[left, top, left + width, top + height]]
            np.testing.assert_allclose(item["boxes"], expected, atol=6)
    assert counts == {0, 1}


def test_added_lamps_in_fog_have_boxes_of_torchvisions_type():
    from torchvision import tv_tensors

    transform = AddHaze(overrides={"haze.lamps.count": 2, "haze.flare": 0})
    item = transform.sample(tv_tensors.Image(IMAGE.transpose(2, 0, 1)), seed=0)
    assert item["boxes"].canvas_size == (64, 96) and len(item["boxes"]) == 2
    for left, top, right, bottom in item["boxes"].tolist():
        assert item["input"][:, int((top + bottom) / 2), int((left + right) / 2)].max() > 240


@pytest.mark.parametrize("size", [(96, 64), (2400, 1600)])
@pytest.mark.parametrize(("scale", "dtype"), [(1, np.float32), (256, np.uint16)])
def test_fog_follows_beer_lamberts_law_in_the_given_unit(size, scale, dtype):
    metres = np.where(np.arange(96) < 48, 10, 50)[None].repeat(64, axis=0)
    transform = AddHaze(overrides=EVEN_FOG | {"depth.steps_per_metre": 256})
    image = np.full((*size[::-1], 3), 200, np.uint8)
    out = transform(image, seed=0, depth=(scale * metres).astype(dtype), depth_kind="distance")
    expected = 200 * np.exp(-0.02 * np.array([10, 50]) / 2.2)
    assert np.abs(out[:, [size[0] // 4, -size[0] // 4], 0] - expected).max() <= 0.6


def test_disparity_spans_near_to_far_and_a_scan_is_completed():
    image, transform = np.full((64, 96, 3), 200, np.uint8), AddHaze(overrides=EVEN_FOG)
    ranged = AddHaze(overrides=EVEN_FOG | {"haze.near": 5, "haze.far": 40})
    disparity = torch.tensor([1.0, 9.0]).repeat_interleave(32)[None, :, None].expand(1, 64, 96)
    out = ranged(image, seed=0, depth=disparity, depth_kind="disparity")
    assert np.abs(out[[5, -5], 48, 0] - 200 * np.exp(-0.02 * np.array([40, 5]) / 2.2)).max() <= 0.6
    scan = np.zeros((64, 96), np.float32)
    scan[::4, ::3] = 30
    out = transform(image, seed=0, depth=scan, depth_kind="distance")
    assert np.abs(out[8:] - 200 * np.exp(-0.02 * 30 / 2.2)).max() <= 1


def test_depth_that_contradicts_its_kind_unit_or_image_is_named():
    falling = np.linspace(1, 0.1, 64)[:, None].repeat(96, axis=1)
    with pytest.raises(InputError, match="scaled to a fixed range"):
        AddHaze()(IMAGE, depth=falling, depth_kind="distance")
    with pytest.raises(InputError, match="The depth map is"):
        AddHaze()(IMAGE, depth=falling.T, depth_kind="disparity")
    with pytest.raises(InputError, match="needs depth_kind"):
        AddHaze()(IMAGE, depth=falling)
    with pytest.warns(UserWarning, match="Check depth_kind"):
        AddHaze()(IMAGE, depth=falling, depth_kind="disparity")


def test_made_up_fog_is_smooth_and_thinnest_at_the_bottom():
    for seed in range(5):
        out = AddHaze(5, overrides=EVEN_FOG)(BLACK + 200, seed=seed)[..., 0].astype(int)
        assert out[-60:].mean() > out[:60].mean() + 30
        assert max(np.abs(np.diff(out, axis=axis)).max() for axis in (0, 1)) <= 1


@pytest.mark.parametrize(
    ("make", "recipe"),
    [(AddFlare, name) for name in ("night", "driving", "convex")]
    + [(AddHaze, name) for name in ("night-haze", "driving-haze", "nhr")],
)
def test_a_datasets_recipe_moves_no_pixel(make, recipe):
    image = np.full((70, 110, 3), 20, np.uint8)
    image[8:20, 10:40] = 120
    keys = {} if recipe in ("driving-haze", "nhr") else FEW
    for seed in range(4):
        target = make(1, recipe=recipe, overrides=keys).sample(image, seed=seed)["target"]
        inside, *mirrored = (
            np.median(target[::y, ::x][8:20, 10:40]) for x in (1, -1) for y in (1, -1)
        )
        assert target.shape == image.shape and inside > np.median(mirrored)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (AddFlare, {"overrides": {"size": 256}}, "size would move pixels"),
        (AddHaze, {"overrides": ["backgrounds.flip_x=0.5"]}, "flip_x would move pixels"),
        (AddFlare, {"overrides": {"splits": {"train": 5}}}, "describes a dataset"),
        (AddFlare, {"overrides": {"seed": 5}}, "Pass seed="),
        (AddHaze, {"overrides": {"depth.model": "Intel/dpt-large"}}, "Pass depth="),
        (AddHaze, {"recipe": "night-haze", "overrides": ["depth.approximate=true"]}, "Pass depth="),
        (AddFlare, {"overrides": {"haze.fog": 0.1}}, "does not read it"),
        (AddHaze, {"overrides": {"haze.level": 0.5}}, "would change nothing"),
        (AddFlare, {"overrides": {"backgrounds.gian": 1}}, "Did you mean"),
        (AddFlare, {"recipe": "nhr"}, "this one makes haze"),
        (AddFlare, {"severity": 0}, "from 1 to 5"),
        (AddFlare, {"severity": (4, 2)}, "from 1 to 5"),
        (AddHaze, {"severity": "night"}, "given as recipe="),
        (AddHaze, {"p": 50}, "probability"),
    ],
)
def test_a_mistake_is_refused_at_once(make, options, message):
    with pytest.raises(InputError, match=message):
        make(**options)


@pytest.mark.parametrize("recipe", ["night-haze", "foggy-night"])
def test_fog_refuses_millimetres_that_are_given_as_metres(recipe):
    millimetres = np.linspace(40_000, 3_000, len(IMAGE))[:, None].repeat(IMAGE.shape[1], 1)
    with pytest.raises(InputError, match="convert them to metres"):
        AddHaze(recipe=recipe)(IMAGE, depth=millimetres, depth_kind="distance", seed=0)


@both
def test_a_users_effect_is_applied_at_full_size_and_pickles(make, plugin):
    plugin(INVERTING)
    plain = make()
    keys = {"effects.invert": "on"} | (FEW if make is few_flares else {})
    transform, image = pickle.loads(pickle.dumps(type(plain)(overrides=keys))), BLACK + 30
    assert psnr(255 - transform(image, seed=0), plain(image, seed=0)) > 35
    assert (255 - transform(IMAGE, seed=0) == plain(IMAGE, seed=0)).all()


@both
def test_threads_get_the_same_pixels(make):
    transform = make()

    def render(seed):
        return transform(IMAGE[: 30 + seed % 3 * 10] + np.uint8(seed), seed=seed).tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(render, range(40))) == list(map(render, range(40)))


@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(get_all_start_methods())))
def test_workers_and_epochs_differ_and_a_manual_seed_repeats_them(method, plugin):
    plugin(INVERTING)
    transform = AddFlare(overrides=FEW | {"effects.invert": "on"})
    transform(IMAGE)  # a transform that has been used must work in a child too

    def epoch(workers):
        options = {"num_workers": workers, "multiprocessing_context": method, "timeout": 120}
        loader = DataLoader([IMAGE] * 4, None, collate_fn=transform, **options)
        return [image.tobytes() for image in loader]

    torch.manual_seed(0)
    first = epoch(1 if method == "spawn" else 2)
    if method == "fork":
        assert len({*first, *epoch(2)}) == 8
    torch.manual_seed(0)
    assert epoch(2) == first if method == "fork" else len(set(first)) == 4


@both
def test_memory_does_not_grow_with_the_number_of_sizes(make):
    transform = make()

    def held_after(widths):
        for width in widths:
            transform(BLACK[: 50 + width % 7, :width], seed=0)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    held_after([60])
    tracemalloc.start()
    try:
        before = held_after(range(50, 55))
        assert held_after(range(55, 100)) - before < 100_000
    finally:
        tracemalloc.stop()


def test_it_needs_no_cache_and_no_torch(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    for name in ("FLARESYNTH_CACHE", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.setenv(name, str(tmp_path / "file/below"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    code = (
        "import sys, numpy, flaresynth\n"
        "image = numpy.full((40, 50, 3), 9, 'uint8')\n"
        "for make in flaresynth.AddFlare, flaresynth.AddHaze:\n"
        "    assert (make(5)(image, seed=0) != image).any()\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
