import math

import cv2
import numpy as np
import pytest
from world import cli, flare_and_light, photo, save

import flaresynth
from flaresynth.recipe.flare import Flares
from flaresynth.synthesis.assets import clean_flare
from flaresynth.synthesis.flares.captured import without_noise
from flaresynth.synthesis.flares.cleaning import clean_alone


def lamp_photo(seed, at, size=(2016, 1512)):
    """A noisy, grey room with the lamp at `at`, or no lamp."""
    room = np.random.default_rng(seed).normal((14, 11, 17), 7, (size[1], size[0], 3))
    if at:
        room += cv2.warpAffine(
            flare_and_light(seed, 1000, 1000)[0],
            np.array([[1, 0, at[0] - 500.0], [0, 1, at[1] - 500]]),
            size,
        )
    return room.clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("at", [(1400, 500), (90, 1400)])
def test_a_lamp_photo_becomes_a_centred_flare_on_black(at):
    flare, light = clean_flare(lamp_photo(0, at), None, Flares(captured=True))
    core = np.argwhere(light[..., 0] > 128)
    assert np.abs(core.mean(axis=0) - 719.5).max() < 2
    assert math.sqrt(len(core) / math.pi) == pytest.approx(50 * 1440 / 2016, rel=0.15)
    radius = np.hypot(*(np.indices((1440, 1440)) - 719.5))
    assert flare[radius > 220].mean() < 0.05
    truth = cv2.resize(flare_and_light(0, 1000, 1000)[0], (714, 714))
    assert (
        np.abs(flare[363:1077, 363:1077] - truth.astype(int))[
            radius[363:1077, 363:1077] < 170
        ].mean()
        < 6
    )


def test_lamp_photos_are_used_shown_and_written_and_a_miss_is_named(tmp_path, cache):
    for name, at in (("a", (700, 700)), ("b", (1500, 400)), ("missed", None)):
        save(tmp_path / f"lamps/{name}.jpg", lamp_photo(len(name), at))
    save(tmp_path / "photos/big.jpg", photo(0, 2400, 1800))
    flags = ["--recipe=my-camera", "--flares", tmp_path / "lamps", "--workers=1"]
    shown = cli("preview", *flags, "--show=flares", "--out", tmp_path / "f.png")
    assert shown.exit_code == 0 and "missed.jpg: no lamp is found" in shown.stderr
    written = cli(
        "flares", "--captured", tmp_path / "lamps", "--out", tmp_path / "lib", "--workers=1"
    )
    assert written.exit_code == 0 and len(list((tmp_path / "lib/Light_Source").iterdir())) == 2

    def first(samples):
        folders = {"backgrounds": tmp_path / "photos", "flares": tmp_path / "lamps"}
        return flaresynth.stream("my-camera", **folders, samples=samples, workers=1)

    once = first(1)
    assert once.record(0)["source_to_sample"][1][1] == pytest.approx(512 / 1800)
    assert not (cache / "photos").exists()
    assert first(100)[0]["input"].equal(once[0]["input"]) and any((cache / "photos").iterdir())


def coloured_lamp(colour, noise=2):
    """A lamp of radius 30 with a glow and a faint streak. Only its centre clips in all channels."""
    y, x = np.indices((400, 400)) - 199.5
    radius = np.hypot(x, y)
    light = np.where(radius < 30, 1.5 + 60 * np.exp(-((radius / 5) ** 2)), 0)
    glow = 0.3 * np.clip(1 - radius / 90, 0, 1) ** 2
    streak = 0.004 * (np.abs(y) < 1) * (radius < 170)
    levels = 255 * ((light + glow + streak)[..., None] * colour) ** (1 / 2.2) + 10
    return np.random.default_rng(0).normal(levels, noise).clip(0, 255).astype(np.uint8)


COLOURS = {"white": (1, 1, 1), "sodium": (1, 0.4, 0.03), "red": (1, 0.03, 0.02)}
COLOURS |= {"green": (0.03, 1, 0.2), "blue": (0.02, 0.08, 1)}


@pytest.mark.parametrize("name", COLOURS)
def test_a_captured_lamp_of_any_colour_gets_its_whole_light(name):
    _, light = clean_alone(without_noise(coloured_lamp(COLOURS[name])), Flares(captured=True))
    assert np.count_nonzero(light.max(axis=2) > 128) == pytest.approx(np.pi * 30**2, rel=0.08)


@pytest.mark.parametrize("name", COLOURS)
def test_a_faint_streak_of_any_colour_survives_the_denoising(name):
    streak = without_noise(coloured_lamp(COLOURS[name], noise=4))[199:201, 310:360].max(axis=2)
    assert streak.mean() > 0.6 * 255 * 0.004 ** (1 / 2.2)


def test_a_librarys_flare_keeps_the_white_core_as_its_light():
    _, light = clean_alone(coloured_lamp(COLOURS["red"]), Flares())
    assert np.count_nonzero(light.max(axis=2) > 128) < 200
