"""Frames of one clip share their lens and their fog, and equal lamps flare alike."""

import cv2
import numpy as np
import pytest
from world import photo, save

import flaresynth
from flaresynth.synthesis.tasks.flare.own_lamps import MOST_LAMPS, weighed_lamps

WIDTH, HEIGHT, STEP, FRAMES = 320, 180, 6, 12


def night(lamps, width=WIDTH):
    """Return a dark picture with a white disc at each (x, y, radius)."""
    picture = np.full((HEIGHT, width, 3), 15, np.uint8)
    for x, y, radius in lamps:
        cv2.circle(picture, (x, y), radius, (255, 255, 255), -1)
    return picture


def write_pan(root, panorama, clip="a"):
    """Pan across a picture, in front of a scene whose distance varies from column to column."""
    columns = np.arange(panorama.shape[1])
    metres = np.linspace(60, 5, HEIGHT)[:, None] * (1.5 + np.sin(columns / 9))
    (root / "depth" / clip).mkdir(parents=True)
    for frame in range(FRAMES):
        view = np.s_[:, STEP * frame : STEP * frame + WIDTH]
        save(root / f"frames/{clip}/{frame:02d}.png", panorama[view])
        np.save(root / f"depth/{clip}/{frame:02d}.npy", metres[view].astype(np.float32))


def in_order(root, recipe, world=None, length=None, **keys):
    """Return each frame's record and layers, in the order of the frames' names."""
    keys |= {"depth": {"path": root / "depth", "kind": "distance"}, "splits.val": 0}
    folders = {"backgrounds": root / "frames", "flares": world and world / "flares"}
    data = flaresynth.stream(
        recipe, length=length, **folders, overrides=keys, workers=1, progress=False
    )
    samples = [data.arrays(index) | data.record(index) for index in range(len(data))]
    return sorted(samples, key=lambda each: (each["background_path"], each["index"]))


def changes(samples, layer):
    """Return the mean change of the scene's pixels from each frame to the next, in levels."""
    pictures = np.array([each[layer] for each in samples], float)
    return np.abs(pictures[1:, :, :-STEP] - pictures[:-1, :, STEP:]).mean(axis=(1, 2, 3))


def test_fog_does_not_flicker_in_a_pan(tmp_path):
    write_pan(tmp_path, photo(0, WIDTH + STEP * FRAMES, HEIGHT))
    steady = in_order(tmp_path, "driving-haze", **{"camera.noise": 0})
    separate = in_order(tmp_path, "driving-haze", **{"backgrounds.clips": False})
    assert changes(steady, "input").max() < 1.5 and changes(separate, "input").mean() > 6


def test_each_clip_and_each_pass_has_its_own_fog_and_each_frame_its_own_noise(tmp_path):
    for seed, clip in enumerate("ab"):
        write_pan(tmp_path, photo(seed, WIDTH + STEP * FRAMES, HEIGHT), clip)
    samples = in_order(tmp_path, "driving-haze", length=4 * FRAMES, **{"camera.noise": 2})
    fogs = {
        (s["background_path"][0], s["index"] // (2 * FRAMES), s["fog_density"]) for s in samples
    }
    assert len(fogs) == len({density for *_, density in fogs}) == 4
    assert len({each["camera_noise_seed"] for each in samples}) == len(samples)


def test_flares_follow_their_lamps_through_a_pan(tmp_path, drive):
    lamps = [(110, 50, 4), (170, 120, 4), (230, 60, 4), (290, 110, 2)]
    write_pan(tmp_path, night(lamps, WIDTH + STEP * FRAMES))
    plain = {"flares.reflective": 0, "lights.mirror": 0}  # ghosts move against the scene
    steady = in_order(tmp_path, "driving", drive, **plain)
    assert steady[0]["flare"].mean() > 2 and changes(steady, "input").max() < 0.1
    for frame, sample in enumerate(steady):
        expected = [(x - STEP * frame, y) for x, y, _ in lamps]
        assert np.abs(np.subtract(sorted(sample["light_xy"]), expected)).max() < 0.5
        *equal, dim = sample["light_gain"]
        assert len(set(equal)) == len(set(sample["light_rotation"])) == 1 and dim < equal[0]
    off = {"backgrounds.clips": False, "lights.by_brightness": False}
    assert changes(in_order(tmp_path, "driving", drive, **plain, **off), "input").mean() > 2


@pytest.mark.parametrize("x", [5, 22, 52])  # The lamp is in view for one frame, or for most.
def test_no_flare_appears_when_the_last_lamp_leaves_a_clip(tmp_path, drive, x):
    write_pan(tmp_path, night([(x, 90, 5)], WIDTH + STEP * FRAMES))
    gains = [sum(each["light_gain"]) for each in in_order(tmp_path, "driving", drive)]
    assert gains == sorted(gains, reverse=True) and gains[0] > gains[-1] == 0


def test_an_added_light_stays_the_same_while_the_scene_goes_by(tmp_path, drive):
    write_pan(tmp_path, photo(0, WIDTH + STEP * FRAMES, HEIGHT) // 2 + 120)
    first, *others = in_order(tmp_path, "driving", drive, **{"lights.count": 3})
    assert first["flare"].any() and all((each["flare"] == first["flare"]).all() for each in others)


def test_a_lamp_fades_before_it_drops_out_of_the_brightest():
    bright = [(20 + 35 * (n % 8), 30 + 50 * (n // 8), 5) for n in range(MOST_LAMPS - 1)]
    found = weighed_lamps(night([*bright, (100, 150, 3), (200, 150, 3)]))
    assert len(found) == MOST_LAMPS - 1 and len({gain for _, gain in found}) == 1
    assert found[0][0].radius == pytest.approx(5, abs=0.2)
