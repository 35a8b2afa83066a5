"""The `lit` haze model and `foggy-night`, against the imaging formula and plain integration."""

import math

import numpy as np
import pytest
from scipy.integrate import quad
from world import photo

import flaresynth
from flaresynth.optics.pinhole import Pinhole
from flaresynth.optics.scattering import PointLights, quick_halos
from flaresynth.synthesis.frame import Light
from flaresynth.synthesis.tasks.haze.lit.draw import Variation
from flaresynth.synthesis.tasks.haze.lit.variation import edited, varied

EVEN_FOG = {
    "size": 64,
    "gamma": 2,
    "backgrounds.flip_x": 0,
    "camera": {"headroom": 1, "noise": 0},
    "lights.fov": 1,  # so that the distance along a ray is the depth
    "haze.patchy": 0,
    "haze.lit": {"clear": 0, "thickness": 0.7, "gap": 0, "brightness": 3, "outdoor_gain": 1},
    **{f"haze.lit.{key}": 0 for key in ("halos", "uneven", "blue", "unseen_lamps")},
}


def in_fog(picture, metres, **changes):
    recipe = flaresynth.load_recipe("foggy-night", overrides=EVEN_FOG)
    depth = np.broadcast_to(metres, (64, 64)).astype(np.float32)
    options = {"depth": depth, "depth_kind": "distance", "dtype": "uint8"}
    item = flaresynth.compose(picture, recipe=recipe, overrides=changes, **options)
    hazy, target = (item[name].permute(1, 2, 0).numpy() for name in ("input", "target"))
    return hazy.astype(float), target


def night(level=40):
    return np.full((64, 64, 3), level, np.uint8)


def scenes(**overrides):
    keys = {"size": 64, "splits.train": 24, **overrides}
    options = {"workers": 1, "progress": False, "dtype": "uint8"}
    return flaresynth.stream("foggy-night", scenes=3, overrides=keys, **options)


@pytest.mark.parametrize("seed", range(3))
def test_halos_in_thin_fog_match_adaptive_integration(seed):
    rng, lens = np.random.default_rng(seed), Pinhole((12, 9), 70, (5.0, 4.5))
    far, colour = rng.uniform(2, 30), rng.uniform(0, 5, 3)
    ray = lens.rays(rng.uniform(-5, 15, (1, 2)))
    lamps = PointLights(ray, np.array([far]), np.array([0.2]), colour[None])
    distance = rng.uniform(1, 80, (9, 12)).astype(np.float32)
    halos = quick_halos(lamps, 0, lens.tangents(), distance)
    for x, y in rng.integers(0, 9, (10, 2)):
        along = far * (lens.rays(np.array([[x, y]], float)) @ ray[0])[0]

        def light(s, along=along):
            r = math.sqrt(far**2 - along**2 + 0.2**2 + (s - along) ** 2)
            return (1 + (along - s) / r) / (4 * math.pi * r**2)

        expected = quad(light, 0, distance[y, x], limit=200)[0] * colour
        assert halos[y, x] == pytest.approx(expected, rel=5e-3)


@pytest.mark.parametrize("scale", [1, 10])
def test_even_fog_follows_the_formula_in_a_room_and_in_a_street(scale):
    hazy, target = in_fog(night(), scale * np.repeat([1, 4], 32))  # their geometric mean is 2
    through = np.exp(-0.7 * np.repeat([0.5, 2], 32))
    expected = 40 * np.sqrt(through + 3 * (1 - through))
    assert np.abs(hazy - expected[:, None]).max() < 0.7 and np.array_equal(target, night())


def test_outdoors_the_fog_begins_after_the_gap():
    metres, gap = np.repeat([1, 4], 32), {"haze.lit.gap": 0.6}
    street, room = (in_fog(night(), scale * metres, **gap)[0] for scale in (10, 1))
    assert (street[:, :32] == 40).all() and (street[:, 32:] > 50).all() and (room > 45).all()


def test_a_photos_own_lamp_stays_white_and_gets_a_halo_in_its_colour():
    picture = night(20)
    picture[12:20, 44:52] = 150, 80, 20
    picture[14:18, 46:50] = 255
    hazy, target = in_fog(picture, 20, **{"haze.lit.halos": 0.8, "lights.fov": 60})
    near, far = hazy[16, 38], hazy[56, 8]
    assert np.array_equal(target, picture) and (hazy[15:17, 47:49] == 255).all()
    assert near[0] > 1.5 * far[0] and near[0] > 1.3 * near[2]


def test_a_daytime_photo_is_darkened_in_both_layers():
    day = photo(0, 64, 64) // 3 + 160
    hazy, target = in_fog(day, 20, **{"haze.lit.clear": 1})
    assert np.array_equal(hazy, target) and target.mean() < 0.8 * day.mean()


def test_a_black_photo_stays_black():
    assert not in_fog(night(0), 5, **{"haze.lit.unseen_lamps": 2, "haze.lit.halos": 0.5})[0].any()


def test_the_fog_never_changes_the_target_and_without_it_the_layers_are_equal():
    plain = {"haze.lit.cast": 0, "haze.lit.editing": 0}  # these two depend on there being fog
    foggy, clear = scenes(**plain), scenes(**plain, **{"haze.lit.clear": 1, "camera.noise": 0})
    lifts = []
    for index in range(24):
        ours, without = foggy.arrays(index), clear.arrays(index)
        assert np.array_equal(ours["target"], without["target"])
        assert np.array_equal(without["input"], without["target"])
        if foggy.record(index)["fog_thickness"]:
            lifts.append(ours["input"].mean() - ours["target"].mean())
    assert 12 < len(lifts) < 24 and min(lifts) > 0


@pytest.mark.parametrize("exposure", [0.1, 1, 30])
def test_a_variation_keeps_the_order_of_levels_and_keeps_lamps_white(exposure):
    ramp = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None], (8, 256, 3)).copy()
    variation = Variation(exposure, 1.5, (1, 0.5, 0.1), 0, 1, 0)
    row = varied(ramp, variation, [Light(3, 3, 1, (1, 1, 1))])[0].astype(int)
    assert (np.diff(row, axis=0) >= 0).all() and (row[0] == 0).all() and (row[255] == 255).all()


def test_editing_gives_both_layers_one_curve_that_is_set_by_the_foggy_one():
    hazy = np.broadcast_to(np.repeat([30, 100], [96, 160]).astype(np.uint8)[:, None], (8, 256, 3))
    ramp = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None], hazy.shape)
    new_hazy, new_ramp = edited(hazy.copy(), ramp.copy(), 1)
    curve = new_ramp[0, :, 0].astype(int)
    assert np.array_equal(new_hazy, curve[hazy]) and (np.diff(curve) >= 0).all()
    assert (curve[30], curve[255]) == (0, 255) and curve[110] - curve[90] > 30


def test_homes_replace_some_scenes_and_leave_the_others():
    def pool(homes):
        keys = {"size": 32, "backgrounds.homes": homes, "storage.layers": ["input", "depth"]}
        job = flaresynth.stream("foggy-night", scenes=6, overrides=keys, workers=1, length=1).job
        return [(p.sha256, job.assets.depth(p).raw) for p in job.plan.inputs.backgrounds]

    kept = []
    for (old_hash, old), (new_hash, new) in zip(pool(0), pool(0.5), strict=True):
        kept.append(old_hash == new_hash)
        assert np.array_equal(old, new) if kept[-1] else new.max() < 8
    assert 0 < sum(kept) < 6


@pytest.mark.parametrize("size", [(1, 1), (3, 50), (97, 61)])
def test_the_transform_takes_any_size(size):
    image = np.full((*size, 3), 30, np.uint8)
    hazy = flaresynth.AddHaze(recipe="foggy-night", overrides={"haze.lit.clear": 0})(image, seed=1)
    assert hazy.shape == image.shape and hazy.mean() > 30
