"""Each option of the night recipe, switched on alone."""

import io
import json
import shutil

import numpy as np
import pytest
import zarr
from PIL import Image
from scipy import ndimage
from world import LAYERS, arrays, cli, photo, pixels, save

import flaresynth
from flaresynth import InputError
from flaresynth.optics import fields
from flaresynth.optics.composite import composite
from flaresynth.synthesis.tasks.flare.regions import region_mask

PLAIN = {
    "size": 256,
    "gamma": 2,
    "backgrounds": {"noise": 0, "gain": 1, "flip_x": 0, "flip_y": 0},
    "flares": {"reflective": 0, "blur": 0, "scale": 1, "shear": 0},
    "lights": {"count": 1, "law": "off"},
}


@pytest.fixture
def samples(world, tmp_path):
    def stream(picture, **settings):
        if np.isscalar(picture):
            picture = np.full((256, 256, 3), picture, np.uint8)
        save(tmp_path / "photos/a.png", picture)
        settings = {key.replace("__", "."): value for key, value in settings.items()}
        return world.stream(PLAIN | settings, backgrounds=tmp_path / "photos")

    return stream


def linear(item, layer):
    return (pixels(item, layer) / 255) ** 2


def test_a_dim_light_shrinks_and_stays_white_only_with_a_peak(samples):
    grey, white = (samples(0, lights__intensity=0.3, lights__peak=p)[0] for p in (1, 6))
    assert grey["target"].max() == round(255 * 0.3**0.5) and white["target"].max() == 255
    assert (white["target"] == 255).sum() < (samples(0, lights__peak=6)[0]["target"] == 255).sum()


def test_aligned_copies_share_their_streaks_directions(samples):
    data = samples(0, lights__count=3, lights__aligned=1, flares__shear=[-9, 9])
    records = [data.record(index) for index in range(10)]
    assert all(np.ptp(r["light_rotation"]) <= 20 and np.ptp(r["light_shear"]) == 0 for r in records)
    assert all(r["light_flip"] == r["light_flip"][:1] * 3 for r in records)
    assert np.ptp([r["light_rotation"][0] for r in records]) > 180


def test_bare_lights_are_in_the_target_and_make_no_flare(samples):
    alone, among_bare = samples(30)[0], samples(30, lights__count=4, lights__bare=1)[0]
    assert (among_bare["target"] == 255).sum() > 2 * (alone["target"] == 255).sum()
    away = among_bare["target"] == 30
    assert (among_bare["input"].int() - alone["input"])[away].abs().max() <= 1


def test_a_clean_lens_gives_equal_input_and_target(world):
    settings = {
        "size": 96,
        "flares": {"clean": 1, "generate": 2},
        "camera.jpeg": 80,
        "splits.val": 4,
    }
    for item in flaresynth.stream(
        "night", length=6, backgrounds=world.root / "photos", overrides=settings
    ):
        assert item["input"].equal(item["target"]) and not item["flare"].any()
    held_out = flaresynth.stream(
        "night", "val", 4, backgrounds=world.root / "photos", overrides=settings
    )
    assert all(item["flare"].any() for item in held_out)


def test_a_ghost_is_the_light_mirrored_through_the_centre(samples):
    plain, haunted = (
        samples(0, flares__shift=600)[1],
        samples(0, flares__shift=600, lights__mirror=0.1)[1],
    )
    expected = (linear(plain, "input") + 0.1 * linear(plain, "target")[::-1, ::-1]).clip(0, 1)
    assert np.abs(linear(haunted, "input") - expected).max() < 0.012
    assert haunted["target"].equal(plain["target"]) and not haunted["input"].equal(plain["input"])


def test_the_veil_of_a_flat_scene_is_its_share_of_the_light(samples):
    item = samples(100, flares__veil=0.44)[0]
    assert (item["input"].median(), item["target"].median()) == (120, 100)


@pytest.mark.parametrize("shape", [(16, 16), (50, 333)])
def test_fields_are_enlarged_as_opencv_does(shape):
    import cv2

    rng = np.random.default_rng(0)
    frame, field = rng.random((*shape, 3), np.float32), 2 * rng.random((32, 32, 3), np.float32)
    large, added, scaled = cv2.resize(field, shape[::-1]), frame.copy(), frame.copy()
    fields.add(added.reshape(shape[0], -1), field)
    fields.multiply(scaled.reshape(shape[0], -1), field)
    np.testing.assert_allclose(added, frame + large, atol=1e-4)
    np.testing.assert_allclose(scaled, (frame * large).clip(0, 1), atol=1e-4)


def test_grading_reaches_its_level_in_the_flares_colour(samples):
    grade = {"chance": 1, "level": 0.2, "tint": 1, "uneven": 0, "contrast": 1}
    item = samples(200, grade=grade, flares__shift=0)[0]
    scene, glow = linear(item, "target")[0, 0], linear(item, "flare")[118:138, 145:150].sum((0, 1))
    assert scene.mean() == pytest.approx(0.2**2, rel=0.05)
    assert scene / scene.max() == pytest.approx(glow / glow.max(), abs=0.08)
    uneven = samples(200, grade=grade | {"uneven": 0.8, "tint": 0})[0]
    lit = linear(uneven, "target")[pixels(uneven, "target").min(axis=2) < 200]
    assert lit.mean() == pytest.approx(0.2**2, rel=0.1) and lit.std() > 0.3 * lit.mean()


FLAT_GRADE = {"chance": 1, "level": 0.2, "tint": 0, "uneven": 0, "contrast": 1}


def test_the_grade_brightens_a_dark_photo_by_its_largest_gain_at_most(samples):
    grades = (FLAT_GRADE | {"level": 0.9, "max_gain": gain} for gain in (4, 9))
    assert [samples(20, grade=grade)[0]["target"].median() for grade in grades] == [40, 60]


def test_lamplight_falls_on_the_scene_as_on_a_wall_behind_the_lamp(samples):
    data = samples(200, grade=FLAT_GRADE | {"lamplight": 3}, flares__shift=0)
    x = (np.array([170, 210, 245]) - 127.5) / 256
    expected = 1 + 3 / (1 + (x / data.record(0)["grade_lamplight_radius"]) ** 2) ** 1.5
    lit = linear(data[0], "target")[128, [170, 210, 245], 0]
    assert lit / lit[-1] == pytest.approx(expected / expected[-1], rel=0.08)


def test_a_room_is_bright_and_flat_whatever_the_night_s_level(samples):
    picture = np.repeat(np.uint8([60, 200]), 128 * 256 * 3).reshape(256, 256, 3)
    for item in map(samples(picture, grade=FLAT_GRADE | {"rooms": 1}).__getitem__, range(4)):
        dark, pale = (np.median(half) for half in np.split(pixels(item, "target"), 2))
        assert pale > 100 and pale / dark < 0.9 * 200 / 60


def test_glow_follows_the_scene_s_level_and_is_not_flare(samples):
    plain, glowing = (
        samples(200, grade=FLAT_GRADE | {"glow": glow}, flares__shift=0) for glow in (0, 0.3)
    )
    record, columns = glowing.record(0), [165, 190, 220]
    radius, x = record["grade_glow_radius"], (np.array(columns) - 127.5) / 256
    expected = 0.3 * record["grade_level"] * (0.1 / radius) ** 0.5 / (1 + (x / radius) ** 2) ** 1.5
    added = linear(glowing[0], "target") - linear(plain[0], "target")
    assert added[128, columns].max(axis=1) == pytest.approx(expected, rel=0.1, abs=0.002)
    assert glowing[0]["flare"].equal(plain[0]["flare"])


def test_an_overexposed_photo_has_white_areas_whatever_the_largest_gain(samples):
    picture = np.repeat(np.uint8([90, 40]), 128 * 256 * 3).reshape(256, 256, 3)
    grade = FLAT_GRADE | {"max_gain": 1}
    plain, overexposed = (samples(picture, grade=grade | {"overexposed": p}) for p in (0, 1))
    assert np.median(pixels(plain[0], "target")[:128]) <= 90
    assert max(np.median(pixels(overexposed[i], "target")[:128]) for i in range(8)) == 255


def test_metering_holds_the_flaring_lights_to_one_total_and_keeps_their_ratios(samples):
    lights = {"count": 4, "law": "mean_depth", "bare": 0.5, "intensity": 2}
    free, metered = (
        samples(0, lights=lights | {"metered": on}, depth={"path": None, "model": None})
        for on in (False, True)
    )
    for index in range(5):
        record = metered.record(index)
        gains, bare = np.array(record["light_gain"]), np.array(record["light_bare"])
        assert np.linalg.norm(gains[~bare]) == pytest.approx(2)
        assert np.ptp(gains / free.record(index)["light_gain"]) < 1e-5


def test_mixed_lights_are_warmer_or_cooler_than_the_first_and_stay_white(samples):
    data = samples(0, lights={"count": 2, "law": "off", "mixed": 1})
    first, second = np.array([data.record(i)["light_tint"] for i in range(10)]).swapaxes(0, 1)
    assert (first == 1).all() and set(second.argmax(1)) == {0, 2}
    assert second[:, 1] ** 2 == pytest.approx(second[:, 0] * second[:, 2], rel=1e-5)
    plain = samples(0, lights={"count": 2, "law": "off"})[0]
    cores = pixels(plain, "target").min(axis=2) == 255
    assert pixels(data[0], "target")[cores].min() > 240


def test_blue_lights_have_deep_blue_glare_and_stay_white(samples):
    plain, blue = (samples(0, lights={"count": 1, "blue": chance}) for chance in (0, 1))
    for index in range(6):
        red, green, blueness = linear(blue[index], "flare").sum((0, 1))
        assert red < 0.3 * blueness and green < 0.7 * blueness
        cores = pixels(plain[index], "target").min(axis=2) == 255
        assert (pixels(blue[index], "target")[cores] > 240).all()


def test_tinted_ghosts_take_their_lamp_s_colour(samples):
    def ghosts(**keys):
        flares = PLAIN["flares"] | {"shift": 0}
        without, added = (
            samples(0, flares=flares | more, camera__fov=60, lights={"count": 1})[0]
            for more in ({}, {"reflective": 1, **keys})
        )
        glow = linear(without, "flare").sum((0, 1))
        return (linear(added, "input") - linear(without, "input")).sum((0, 1)), glow / glow.max()

    (plain, colour), (tinted, _) = ghosts(), ghosts(tint_ghosts=True)
    assert colour.min() < 0.8 and tinted / plain == pytest.approx(colour, abs=0.1)


def test_flares_go_on_a_night_photos_own_lamps_in_their_colour(samples):
    x, y = np.meshgrid(np.arange(256), np.arange(256))
    night = np.full((256, 256, 3), 10, np.uint8)
    for (across, down), radius, colour in (
        ((60, 80), 9, (200, 40, 0)),
        ((200, 150), 5, (0, 40, 200)),
    ):
        distance = np.hypot(x - across, y - down)
        night[distance < radius + 4], night[distance < radius] = colour, 255
    settings = {"lights__count": 3, "lights__on_lamps": 1, "flares__scale": [0.3, 2]}
    data = samples(night, **settings, grade__chance=1)
    record, flare = data.record(0), linear(data[0], "flare")
    np.testing.assert_allclose(record["light_xy"], [[60, 80], [200, 150]], atol=1)
    assert record["light_scale"][0] / record["light_scale"][1] == pytest.approx(9 / 5, rel=0.25)
    assert flare[:, :128].sum((0, 1)).argmax() == 0 and flare[:, 128:].sum((0, 1)).argmax() == 2
    assert data[0]["target"].median() == 10
    assert samples(np.maximum(night, 150), **settings).record(0)["light_count"] == 3


@pytest.mark.parametrize("headroom", [1.5, 8])
def test_the_tone_curve_against_float64(headroom):
    background, light, more = np.random.default_rng(0).random((3, 20, 60), np.float32)
    flare, k = 2 * light + 6 * more**4, 1 - 1 / headroom
    scene = background.astype(float) / (1 - k * background)
    sums = [scene + flare, scene + light, np.minimum(flare, headroom) - light]
    for found, total in zip(
        composite(background, flare, light, 2, None, headroom), sums, strict=True
    ):
        assert (
            np.abs(found.reshape(20, 60) - 255 * (total / (1 + k * total)).clip(0, 1) ** 0.5).max()
            < 0.7
        )


def test_input_and_target_share_the_sensors_noise(samples):
    item = samples(100, camera__noise=8)[0]
    away = item["flare"] == 0
    assert item["target"][away].float().sub(100).abs().median() == 3  # 0.674 σ, at half the size
    assert item["input"][away].equal(item["target"][away])


def test_jpeg_is_what_another_encoder_gives(samples):
    picture, file = photo(0, 256, 256), io.BytesIO()
    plain = pixels(samples(picture)[0], "input")
    Image.fromarray(plain).save(file, "JPEG", quality=30)
    packed = pixels(samples(picture, camera__jpeg=30)[0], "input").astype(int)
    assert (
        np.abs(packed - np.asarray(Image.open(file))).mean() < 0.3 < np.abs(packed - plain).mean()
    )


def test_drawn_distances_follow_the_law_with_no_model(world):
    data = world.stream({"depth": {"path": None, "model": None}, "lights.count": 3}, length=20)
    depths, gains, angles = (
        np.array([data.record(i)[f"light_{n}"] for i in range(20)])
        for n in ("depth", "gain", "angle")
    )
    assert 1 <= depths.min() < 1.2 and 3.5 < depths.max() <= 4
    assert gains == pytest.approx(
        (depths.mean(1, keepdims=True) / depths) ** 2 * np.cos(angles), rel=1e-5
    )


def test_folders_mix_by_weight_and_splits_hold_out_of_each(own_world, tmp_path):
    photos = own_world.root / "photos"
    (photos / "v1.2").mkdir()
    for name in ("1.jpg", "2.jpg", "4.jpg"):
        (photos / name).rename(photos / "v1.2" / name)
    settings = {"backgrounds.mix": {"sub": 1, "v1.2": 3}, "lights.count": 1, "splits.val": 20}
    result = own_world.build(tmp_path / "out", settings, samples=200)
    train, val = (
        [data.record(i)["background_path"] for i in range(len(data))]
        for data in (flaresynth.open_dataset(result, split) for split in ("train", "val"))
    )
    assert np.mean([path.startswith("sub/") for path in train]) == pytest.approx(0.25, abs=0.08)
    assert (len(set(train)), len(set(val)), len({*train, *val})) == (4, 2, 6)
    other = own_world.build(tmp_path / "b", settings | {"backgrounds.mix.sub": 2}, dry_run=True)
    assert other.id != result.id
    (photos / "sub").rename(photos / "moved")
    assert (
        flaresynth.reproduce(result, tmp_path / "copy", **own_world.folders).verdict == "identical"
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [("../depth", "not a folder within"), ("/tmp", "not a folder within"), ("subs", "mean 'sub'")],
)
def test_a_mixed_folder_must_be_inside_the_photos(world, name, message):
    with pytest.raises(InputError, match=message):
        world.stream({"backgrounds.mix": {name: 1}})


def test_generated_flares_mix_with_a_library(world):
    data = world.stream({"flares": {"add_generated": 1, "weights.generated": 3}}, length=100)
    generated = [data.record(i)["flare_path"].startswith("generated/") for i in range(100)]
    assert np.mean(generated) == pytest.approx(0.75, abs=0.12)
    with pytest.raises(InputError, match="mixes generated flares with a library"):
        world.stream({"flares": {"add_generated": 1, "generate": 1}})


def test_the_mask_tells_light_streak_and_glare_apart():
    x, y = np.meshgrid(np.arange(512) - 256, np.arange(512) - 256)
    radius = np.hypot(x, y)
    level = 120 * np.exp(-radius / 120) + 80 * (np.abs(y - x / 3) < 5)
    flare = np.where(radius < 15, 0, level).astype(np.uint8)[..., None].repeat(3, axis=2)
    mask = region_mask(flare, (radius < 15).astype(np.float32).repeat(3, axis=1))
    colours = [mask[y, x].tolist() for x, y in ((256, 256), (436, 316), (256, 160), (20, 490))]
    assert colours == [[0, 0, 255], [255, 0, 0], [255, 255, 0], [0, 0, 0]]


def test_further_layers_are_stored_and_change_no_other(world, built, tmp_path, cache):
    result = world.build(tmp_path / "out", {"storage.layers": ["mask", "depth", *LAYERS]})
    assert all(arrays(result)[name] == arrays(built)[name] for name in ("input", "target", "flare"))
    data, stored = flaresynth.open_dataset(result), zarr.open_group(result.path, mode="r")["train"]
    assert (
        data[2]["mask"].shape == (3, 64, 64)
        and (data[2]["depth"][0].numpy() == stored["depth"][2]).all()
    )
    for index, record in enumerate(map(data.record, range(10))):
        for (x, y), depth in zip(record["light_xy"], record["light_depth"], strict=True):
            assert stored["depth"][index, round(y), round(x)] == pytest.approx(depth, rel=0.15)
            assert stored["mask"][index, round(y), round(x)].tolist() == [0, 0, 255]
    shutil.rmtree(cache)
    with pytest.raises(InputError, match="Pass --depth"):
        flaresynth.reproduce(result, tmp_path / "copy", **world.folders)
    copy = flaresynth.reproduce(
        result, tmp_path / "copy", **world.folders, depth=world.root / "depth"
    )
    assert copy.verdict == "identical"
    assert (
        cli(
            "preview",
            "--recipe",
            world.recipe,
            "--set=storage.layers=[input,depth,mask]",
            "--out",
            tmp_path / "p.png",
        ).exit_code
        == 0
    )


def test_night_builds_the_same_with_any_workers_and_reproduces(world, tmp_path):
    def build(name, **options):
        settings = {"size": [80, 48], "flares.generate": 3, "storage.shard_size": 8}
        photos = world.root / "photos"
        return flaresynth.build(
            "night", tmp_path / name, backgrounds=photos, samples=24, overrides=settings, **options
        )

    first = build("one", workers=1)
    assert arrays(first) == arrays(build("two", workers=2))
    result = cli(
        "reproduce",
        first.path,
        "--out",
        tmp_path / "copy",
        "--backgrounds",
        world.root / "photos",
        "--json",
    )
    assert json.loads(result.stdout)["verdict"] == "identical"


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_large_photo_is_decoded_small_and_still_lands_in_place(samples, tmp_path, world, suffix):
    large = photo(3, 2501, 1703)
    save(tmp_path / f"large/a.{suffix}", large, quality=95)
    settings = PLAIN | {"size": 64, "backgrounds.fit": "resize", "flares.scale": 0.1}
    data = world.stream(settings, backgrounds=tmp_path / "large")
    affine = np.array(data.record(0)["source_to_sample"])
    x, y = ((np.arange(64) - affine[axis, 2]) / affine[axis, axis] for axis in (0, 1))
    expected = ndimage.map_coordinates(large[..., 0], np.meshgrid(y, x, indexing="ij"), order=1)
    assert np.abs(pixels(data[0], "target")[..., 0].astype(int) - expected).mean() < 1.2
