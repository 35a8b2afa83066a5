from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from flaresynth import load_config
from flaresynth.training.checkpoints import load_checkpoint
from flaresynth.training.networks import build_network
from flaresynth.training.networks.backbones.lite import Lite, find_ridges
from flaresynth.training.restoring.inference import restore_pixels

# Release 0.1.0 saved these random weights, and restored the input with them.
RELEASED = Path(__file__).parents[2] / "fixtures/lite-0.1.0"


def shipped_lite(head_biases=()):
    """Return the `lite` config's network, with these constant outputs in place of training."""
    network = build_network(load_config("lite", overrides={"network.width": 2}).network)
    for channels, value in head_biases:
        network.backbone.predict_maps.head.bias.data[channels] = value
    return network


def test_the_changelogs_keys_let_a_run_start_from_a_checkpoint_of_the_first_release():
    old = load_checkpoint(RELEASED).network.settings
    keys = {"ridges": False, "keep_lamps": False, "map_size": 160, "width": old.plugin.width}
    assert load_config("lite", overrides={"network": keys}).network.differences(old) == {}


def test_a_checkpoint_of_the_first_release_gives_the_same_pictures():
    given, *expected = (
        np.array(Image.open(RELEASED / f"{name}.png")) for name in ("input", "clean", "flare")
    )
    restored = restore_pixels(load_checkpoint(RELEASED).network, given, flare=True)
    assert np.abs(expected[0].astype(int) - given).mean() > 5
    for ours, theirs in zip(restored, expected, strict=True):
        assert np.abs(ours.astype(int) - theirs).max() <= 1


@pytest.mark.parametrize("size", [(1, 1), (7, 40), (33, 29)])
def test_ridges_are_what_scipy_s_opening_takes_away(size):
    image = np.random.default_rng(0).random(size)
    kernel = np.outer([1, 2, 1], [1, 2, 1]) / 16
    smooth = ndimage.convolve(image, kernel, mode="nearest")
    found = find_ridges(torch.from_numpy(image)[None, None])
    for ridge, width in zip(found, (5, 13), strict=True):
        floor = ndimage.grey_opening(smooth, width, mode="nearest")
        expected = (image + smooth) / 2 - ndimage.convolve(floor, kernel, mode="nearest")
        assert ridge[0, 0].numpy() == pytest.approx(expected)


@pytest.mark.parametrize("size", [(1, 1), (50, 70), (300, 260)])
def test_the_untrained_network_changes_nothing(size):
    pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    assert (restore_pixels(shipped_lite(), pixels).clean == pixels).all()


def test_a_constant_map_removes_a_streak_in_its_own_colour_and_leaves_a_wall():
    scene = np.full((96, 96, 3), 30, np.uint8)
    scene[:, 60:] = 140
    flared = scene.astype(float)
    flared += np.exp(-(((np.arange(96) - 25) / 3) ** 2))[:, None] * (40, 90, 150)
    clean = restore_pixels(shipped_lite([(-1, 1)]), flared.round().astype(np.uint8)).clean
    assert np.abs(clean.astype(int) - scene)[:, :55].max() <= 8
    assert (clean[:, 65:] == 140).all()


@pytest.mark.parametrize(("lamp_map", "core"), [(3, 255), (-3, 204)])
def test_white_pixels_stay_white_where_the_map_says_lamp(lamp_map, core):
    pixels = np.full((400, 400, 3), 151, np.uint8)
    pixels[200:203, 200:203] = 255  # This is finer than the maps.
    lowering = shipped_lite([(slice(0, 6), 1), (9, lamp_map)])
    expected = np.where(pixels == 255, core, 100)
    assert (restore_pixels(lowering, pixels).clean == expected).all()


def test_maps_are_the_mean_of_those_at_each_size():
    def maps(image, size, scales):
        torch.manual_seed(0)
        module = Lite(2, size, ridges=True, keep_lamps=True, map_scales=scales).eval()
        torch.nn.init.normal_(module.predict_maps.head.weight)
        found = module.predict_maps(module.shrink(image))
        return torch.nn.functional.interpolate(found, image.shape[2:], mode="bilinear")

    image = torch.rand(1, 3, 72, 90, generator=torch.Generator().manual_seed(0))
    singles = [maps(image, size, 1) for size in (72, 48, 32)]
    assert (singles[0] - singles[2]).abs().mean() > 0.01
    torch.testing.assert_close(maps(image, 72, 3), sum(singles) / 3)
