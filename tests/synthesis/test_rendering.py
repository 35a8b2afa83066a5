import numpy as np
import pytest
import reference
from scipy import ndimage, stats
from world import LAYERS, flare_and_light, ghosts, photo, pixels, save

import flaresynth
from flaresynth.optics.blur import gaussian_blur
from flaresynth.optics.composite import composite
from flaresynth.optics.illumination import incidence_angles
from flaresynth.optics.warp import add_warped
from flaresynth.recipe.flare import Flares, Lights
from flaresynth.synthesis.flares.cleaning import clean_alone, clean_pair

BLACK = np.zeros((64, 64, 3), np.uint8)
CENTRED = {"lights.count": 1, "lights.law": "off", "flares.shift": 0, "backgrounds.noise": 0}


@pytest.mark.parametrize(
    ("size", "mode"), [((512, 512), "clipped"), ((641, 410), "clipped"), ((410, 641), "convex")]
)
def test_renderer_is_within_two_levels_of_float64(tmp_path, size, mode):
    picture, disparity = photo(1, 700, 300), photo(2, 700, 300)[..., 0].astype(float)
    (flare, light), ghost = flare_and_light(3, 1440, 1440), ghosts(4, 1440)
    save(tmp_path / "photos/a.png", picture)
    np.save(tmp_path / "photos/a.npy", disparity)
    for name, image in (("Compound_Flare", flare), ("Light_Source", light)):
        save(tmp_path / f"flares/Scattering_Flare/{name}/1.png", image)
    save(tmp_path / "flares/Reflective_Flare/1.png", ghost)
    samples = flaresynth.stream(
        "flare7k-star",
        length=4,
        backgrounds=tmp_path / "photos",
        flares=tmp_path / "flares",
        overrides={
            "seed": size[0],
            "size": size,
            "composite.mode": mode,
            "backgrounds.noise": 0,
            "depth": {"path": tmp_path / "photos", "kind": "disparity"},
        },
        dtype="uint8",
        workers=1,
    )
    for index, item in enumerate(samples):
        record = samples.record(index)
        gains = reference.gains(record, size, light, disparity)
        assert record["light_gain"] == pytest.approx(gains, rel=0.02)
        expected = reference.render(record, size, picture, flare, light, ghost)
        for layer, exact in zip(LAYERS, expected, strict=True):
            error = np.abs(pixels(item, layer) - exact)
            if layer == "flare":
                # Where F nearly equals L, encoding blows up the rounding of their difference.
                linear = (np.array([pixels(item, layer), exact]) / 255) ** record["gamma"]
                error[(expected[1] > 0) & (np.abs(linear[0] - linear[1]) < 1 / 255)] = 0
            assert error.max() <= 2 and error.mean() < 0.3, (index, layer)


def light_gains(distances, angles, law):
    return Lights(law=law).law_plugin.gains(distances, angles)


def test_worked_values_of_the_illumination_law():
    angles, distances = incidence_angles(np.array([0.0, 256.0]), 512, 60), np.array([1.0, 2.0])
    assert np.degrees(angles) == pytest.approx([0, 30])
    assert light_gains(distances, angles, "mean_depth") == pytest.approx([2.25, 0.48714], abs=1e-5)
    second_form = light_gains(distances, angles, "mean_illuminance")
    assert second_form == pytest.approx([1.64405, 0.35595], abs=1e-5)
    assert light_gains(distances, angles, "off").tolist() == [1, 1]
    assert light_gains(distances[1:], angles[1:], "mean_depth") == pytest.approx([0.75**0.5])


@pytest.mark.parametrize("seed", range(12))
def test_blur_equals_scipy_at_any_size(seed):
    rng = np.random.default_rng(seed)
    image, sigma = rng.random((*rng.integers(16, 40, 2), 3), np.float32), rng.uniform(0.1, 9)
    most = int(rng.integers(1, 50))
    radius = min(most, int(5 * sigma))
    expected = ndimage.gaussian_filter(image, sigma, mode="mirror", radius=radius, axes=(0, 1))
    gaussian_blur(image.reshape(len(image), -1), sigma, most)
    assert np.abs(image - expected).max() < 1e-5


@pytest.mark.parametrize("steepness", [None, 3.0, 7.0])
@pytest.mark.parametrize("gamma", [1.0, 1.8, 2.2, 3.0])
def test_no_flare_leaves_every_level_as_it_was(gamma, steepness):
    levels = np.arange(256).repeat(3)[None]
    background, dark = ((levels / 255) ** gamma).astype(np.float32), np.zeros((1, 768), np.float32)
    flared, target, flare = composite(background, dark, dark, gamma, steepness)
    assert flared.ravel().tolist() == target.ravel().tolist() == levels.ravel().tolist()
    assert not flare.any()


def test_clipped_layers_add_up_to_the_input(world):
    for item in world.stream({"flares.blur": 0}, dtype="float32"):
        gamma = item["gamma"]
        total = (item["target"] ** gamma + item["flare"] ** gamma).clamp(0, 1) ** (1 / gamma)
        assert (total - item["input"]).abs().max() < 2.5 / 255


def test_noise_is_gaussian_in_linear_light(tmp_path, world):
    save(tmp_path / "grey/a.png", np.full((200, 200, 3), 180, np.uint8))
    settings = {"size": 200, "lights.count": 1, "backgrounds.gain": 1, "flares.scale": 0.1}
    samples = world.stream(settings, backgrounds=tmp_path / "grey", length=12, dtype="float32")
    index = max(range(12), key=lambda i: samples.record(i)["noise_sigma"])
    record, item = samples.record(index), samples[index]
    noise = (item["target"] ** record["gamma"] - (180 / 255) ** record["gamma"]).numpy()
    values = noise[np.abs(noise) < 5 * record["noise_sigma"]]
    assert values.std() == pytest.approx(record["noise_sigma"], rel=0.05)
    assert abs(stats.skew(values)) < 0.1 and abs(stats.kurtosis(values)) < 0.2
    assert abs(np.corrcoef(noise[0].ravel(), noise[1].ravel())[0, 1]) < 0.2


@pytest.mark.parametrize("size", [64, [200, 37], [16, 300]])
def test_stale_tiles_of_an_earlier_sample_are_never_read(world, size):
    samples = world.stream({"size": size, "flares.scale": [0.5, 6]}, length=40)
    for index in range(len(samples)):
        results = []
        for poison in (0, 0x7FEFFFFF):
            samples.synthesizer.renderer.painter.canvas.fill(poison)
            results.append(samples[index])
        assert all(results[0][layer].equal(results[1][layer]) for layer in LAYERS)


def test_pixels_beyond_the_canvas_read_no_stale_corner():
    canvas, out = np.zeros((50, 50), np.uint32), np.zeros((20, 60), np.float32)
    canvas[:5, :5] = 0x7FEFFFFF
    # Turned by 45°, with only its far corner in the frame.
    affine = np.array([[0.7, -0.7, 10], [0.7, 0.7, -55]])
    add_warped(canvas, (0, 0, 49, 49), affine, np.linspace(0, 1, 4096, dtype=np.float32), out)
    assert not out.any()


def test_light_xy_is_where_the_target_keeps_the_light(tmp_path, world):
    save(tmp_path / "black/a.png", BLACK)
    settings = {**CENTRED, "size": [200, 120], "flares.shift": 100}
    samples = world.stream(settings, backgrounds=tmp_path / "black")
    for index, item in enumerate(samples):
        y, x = ndimage.center_of_mass(item["target"][0].numpy())
        assert item["target"].max() == 255
        assert samples.record(index)["light_xy"] == [pytest.approx([x, y], abs=0.1)]


@pytest.mark.parametrize("fit", ["crop", "resize"])
def test_source_to_sample_carries_a_mark_of_the_photo(tmp_path, fit):
    marked = np.zeros((300, 340, 3), np.uint8)
    marked[140:150, 160:170] = 255
    save(tmp_path / "photos/a.png", marked)
    save(tmp_path / "flares/a.png", BLACK)
    samples = flaresynth.stream(
        "flare7kpp",
        length=8,
        backgrounds=tmp_path / "photos",
        flares=tmp_path / "flares",
        overrides={"size": [220, 200], "backgrounds": {"fit": fit, "noise": 0}},
    )
    for index, item in enumerate(samples):
        y, x = ndimage.center_of_mass(item["target"][0].numpy())
        moved = np.array(samples.record(index)["source_to_sample"]) @ [164.5, 144.5, 1]
        assert moved == pytest.approx([x, y], abs=0.1)


def test_black_level_goes_by_channel_and_the_peak_stays():
    flare, light = flare_and_light(0)
    lifted = np.maximum(flare, np.array([20, 0, 9], np.uint8))
    cleaned, _ = clean_pair(lifted, light, Flares())
    assert not cleaned[720, 720 - 140].any() and cleaned[720, 720].tolist() == [255] * 3
    assert (cleaned[480:960, 480:960, 1] == flare[..., 1]).all()


@pytest.mark.parametrize("with_light", [True, False])
def test_a_flare_that_fills_its_file_shows_no_straight_edge(with_light):
    x, y = np.meshgrid(np.arange(400) - 130, np.arange(300) - 150)
    light = np.where(np.hypot(x, y) < 10, 255, 0).astype(np.uint8)
    flare = np.maximum((200 - np.hypot(x, y) / 2).astype(np.uint8), light)
    item = flaresynth.compose(
        BLACK, flare, light=light if with_light else None, overrides=CENTRED, dtype="uint8"
    )
    glare = item["input"][0].numpy().astype(int)
    away = ndimage.distance_transform_edt(item["target"][0].numpy() == 0) > 25
    assert glare.max() == 255 and np.hypot(*np.gradient(glare))[away].max() < 8


@pytest.mark.parametrize("tint", [(1, 1, 1), (1, 0.3, 0.1)])
def test_a_flare_with_no_light_file_is_centred_on_its_core(tint):
    off_centre = (flare_and_light(0)[0][100:, :400] * np.array(tint)).astype(np.uint8)
    flare, light = clean_alone(off_centre, Flares())
    assert ndimage.center_of_mass(light[..., 0]) == pytest.approx((719.5, 719.5), abs=1.5)
    assert light[720, 720, 0] == 255 and (light <= flare).all()
    assert 15**2 < (light[..., 0] > 127).sum() / np.pi < 35**2


@pytest.mark.parametrize("place", [(20, 30), (760, 60), (400, 595), (400, 300)])
def test_a_round_glare_stays_round_wherever_its_frame_cut_it(place):
    radius = np.hypot(*np.meshgrid(np.arange(800) - place[0], np.arange(600) - place[1]))
    glare = np.where(radius < 12, 255, 200 * np.exp(-radius / 150)).astype(np.uint8)
    flare, _ = clean_alone(np.dstack([glare] * 3), Flares(black_percentile=0))
    turns = np.linspace(0, 2 * np.pi, 90)
    for distance in (100, 250):
        ring = flare[..., 0][
            (720 + distance * np.sin(turns)).astype(int),
            (720 + distance * np.cos(turns)).astype(int),
        ]
        assert ring == pytest.approx(200 * np.exp(-distance / 150), abs=5)


def test_a_large_flare_is_filtered_as_it_is_shrunk():
    stripes = np.zeros((2880, 2880, 3), np.uint8)
    stripes[800:2000:2, 800:2000] = 200
    cleaned, _ = clean_pair(stripes, np.zeros_like(stripes), Flares())
    assert cleaned.shape == (1440, 1440, 3) and np.unique(cleaned[500:900, 500:900]) == [100]
