import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from flaresynth import Network
from flaresynth.errors import FlaresynthError, InputError
from flaresynth.plugins.registry import forget_modules
from flaresynth.training.networks import AdaptiveFocus, NetworkSettings, Restorer, build_network
from flaresynth.training.restoring import restore_pixels
from flaresynth.training.restoring.enlarging import bilinear_rows
from flaresynth.training.restoring.tiling import in_tiles


class Formula(nn.Module):
    """A network whose right answer is known."""

    def __init__(self, clean):
        super().__init__()
        self.clean, self.sizes = clean, []
        self.flare = nn.Parameter(torch.tensor(0.2))

    def forward(self, image):
        self.sizes.append(tuple(image.shape[-2:]))
        return torch.cat([self.clean(image), self.flare.expand_as(image)], 1)


@pytest.fixture(autouse=True, scope="module")
def _formula_network():
    class FormulaNetwork(Network):
        name = "formula"
        outputs = 6

    yield
    forget_modules([__name__])


def restorer(body):
    return Restorer(NetworkSettings(name="formula", afm=isinstance(body, AdaptiveFocus)), body)


def shaken(name, afm="off"):
    torch.manual_seed(0)
    network = build_network(NetworkSettings(name=name, width=4, afm=afm))
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    return network


def noise(height, width, low=0, high=256):
    return np.random.default_rng(0).integers(low, high, (height, width, 3), np.uint8)


def in_one_pass(network, pixels):
    with torch.no_grad():
        output = network.eval()(torch.tensor(pixels).permute(2, 0, 1)[None] / 255)
    return np.split(output[0].clamp(0, 1).permute(1, 2, 0).numpy() * 255, 2, axis=2)


@pytest.mark.parametrize(("name", "afm"), [("lite", "off"), ("lite", "learned"), ("hinet", "ones")])
@pytest.mark.parametrize("size", [(1, 1), (33, 17), (321, 481)])
def test_a_small_image_gets_the_networks_own_output_rounded(name, afm, size):
    network, pixels = shaken(name, afm), noise(*size)
    layers = restore_pixels(network, pixels, flare=True)
    for actual, expected in zip(layers, in_one_pass(network, pixels), strict=True):
        assert actual.dtype == np.uint8
        np.testing.assert_allclose(actual, expected, atol=0.501)


def test_lite_in_strips_equals_lite_in_one_pass():
    network = shaken("lite")
    network.body.predict_maps.head.bias.data += 0.2  # a clear change, whatever torch draws
    scene = np.asarray(Image.fromarray(noise(4, 6, 40, 200)).resize((1500, 1000)))
    pixels = scene + noise(1000, 1500, high=40)
    expected, _ = in_one_pass(network, pixels)
    assert np.abs(expected - pixels).mean() > 5
    np.testing.assert_allclose(restore_pixels(network, pixels).clean, expected, atol=1)


@pytest.mark.parametrize("size", [(700, 2500), (2500, 700), (3, 3000), (513, 513)])
def test_a_large_image_keeps_its_detail_and_the_network_sees_only_tiles(size):
    body = Formula(lambda image: image + torch.tensor([-40, 0, 30])[:, None, None] / 255)
    pixels = noise(*size, 80, 180)
    clean, flare = restore_pixels(restorer(body), pixels, flare=True)
    np.testing.assert_array_equal(clean, pixels + np.array([-40, 0, 30]))  # brightening too
    assert (flare == 51).all()
    assert max(map(max, body.sizes)) == 512


@pytest.mark.parametrize("small", [(1, 1), (5, 9), (40, 7)])
@pytest.mark.parametrize("step", [1, 7, 100])
def test_maps_enlarged_in_strips_equal_torchs_interpolation(small, step):
    maps = torch.rand(1, 2, *small, generator=torch.manual_seed(0))
    rows_of = bilinear_rows(maps, (41, 23))
    joined = torch.cat([rows_of(slice(top, top + step)) for top in range(0, 41, step)], 2)
    torch.testing.assert_close(joined, nn.functional.interpolate(maps, (41, 23), mode="bilinear"))


def test_a_working_size_above_the_images_own_runs_at_full_resolution():
    pixels = noise(600, 900)
    network = restorer(Formula(lambda image: 1 - image))
    np.testing.assert_array_equal(
        restore_pixels(network, pixels, working_size=999).clean, 255 - pixels
    )


@pytest.mark.parametrize("size", [(900, 1300), (513, 769), (512, 683)])
def test_tiles_that_disagree_leave_no_seam(size):
    levels = iter([0.0, 1.0] * 10)
    joined = in_tiles(lambda tile: torch.full_like(tile, next(levels)), torch.zeros(1, 1, *size))
    assert joined.max() - joined.min() > 0.9
    assert max(joined.diff(dim=axis).abs().max() for axis in (2, 3)) < 1.5 / 255


def test_the_threshold_is_the_whole_images_in_every_tile():
    focus = AdaptiveFocus(Formula(lambda image: 0.5 - image / 4))
    nn.init.constant_(focus.to_threshold.weight, 0.15)  # so it rises with the mean luma
    ramp = np.linspace(0, 200, 1400).astype(np.uint8)[:, None]
    pixels = ramp + noise(40, 1400, high=50)
    expected, _ = in_one_pass(restorer(focus), pixels)
    assert 0.2 < focus.last_masked_fraction < 0.8
    np.testing.assert_allclose(restore_pixels(restorer(focus), pixels).clean, expected, atol=0.501)


def test_validating_during_training_changes_neither_the_network_nor_the_result():
    network, pixels = shaken("unet"), noise(40, 40)
    before = {key: value.clone() for key, value in network.state_dict().items()}
    with torch.autocast("cpu", torch.bfloat16):
        during = restore_pixels(network, pixels).clean
    assert network.training
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    np.testing.assert_array_equal(during, restore_pixels(network.eval(), pixels).clean)


@pytest.mark.parametrize("scale", [1, 3])
def test_blending_puts_back_the_lights_and_not_the_specks(scale):
    rows, columns = np.mgrid[: 400 * scale, : 500 * scale] / scale
    distance = np.hypot(rows - 150, columns - 200)
    pixels = np.full((*distance.shape, 3), 100, np.uint8)
    pixels[(distance < 20) | (np.hypot(rows - 300, columns - 400) < 1.5)] = 255
    network = restorer(Formula(lambda image: image - 1))
    plain = restore_pixels(network, pixels).clean
    blended = restore_pixels(network, pixels, blend_lights=True).clean
    # The blur's radius is 30, and the light fills over a third of it within 17 of the centre.
    np.testing.assert_array_equal(blended[distance < 15], 255)
    np.testing.assert_array_equal(blended[distance > 52], plain[distance > 52])
    assert 10 < blended[np.abs(distance - 35) < 1].mean() < 90


def test_blending_with_no_light_changes_nothing_and_with_only_light_returns_it():
    network = restorer(Formula(torch.zeros_like))
    assert not restore_pixels(network, noise(30, 40, high=200), blend_lights=True).clean.any()
    white = np.full((30, 40, 3), 255, np.uint8)
    np.testing.assert_array_equal(restore_pixels(network, white, blend_lights=True).clean, white)


def test_bad_pixels_and_a_diverged_network_are_refused():
    network = restorer(Formula(lambda image: image * torch.nan))
    with pytest.raises(InputError, match="float64"):
        restore_pixels(network, np.zeros((4, 4, 3)))
    with pytest.raises(FlaresynthError, match="NaN"):
        restore_pixels(network, noise(4, 4))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("name", ["lite", "unet"])
def test_memory_grows_little_beyond_the_8_bit_result(name):
    code = f"""
import re, numpy as np
from flaresynth.training.networks import NetworkSettings, build_network
from flaresynth.training.restoring.inference import restore_pixels
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
network = build_network(NetworkSettings(name="{name}", width=2))
pixels = np.full((5000, 6000, 3), 90, np.uint8)
restore_pixels(network, pixels[:600, :720])
before = peak()
restore_pixels(network, pixels)
print((peak() - before) / (5000 * 6000))
"""
    bytes_a_pixel = float(subprocess.check_output([sys.executable, "-c", code]))
    assert bytes_a_pixel < 12  # less than one float32 copy of the image


@pytest.mark.parametrize("size", [(40, 60), (600, 900)])
def test_16_bit_pixels_keep_their_fine_levels(size):
    pixels = np.random.default_rng(0).integers(20000, 40000, (*size, 3), np.uint16)
    pixels[10:30, 10:30] = 65535
    network = restorer(Formula(lambda image: image - 1001 / 65535))
    clean, flare = restore_pixels(network, pixels, flare=True, blend_lights=True)
    assert clean.dtype == flare.dtype == np.uint16
    np.testing.assert_array_equal(clean[:, 55:], pixels[:, 55:] - 1001)
    assert (clean[20, 20] == 65535).all() and (flare == 13107).all()
