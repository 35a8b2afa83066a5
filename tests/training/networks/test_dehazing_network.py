import math

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from torch.nn import functional
from world import cli, photo, save

from flaresynth import InputError, load_config
from flaresynth.training.checkpoints import Provenance, save_checkpoint
from flaresynth.training.networks import NetworkSettings, build_network
from flaresynth.training.networks.backbones.lite_haze import find_floors
from flaresynth.training.networks.backbones.naf import NafBlock
from flaresynth.training.networks.priors import bright_channel, dark_channel
from flaresynth.training.restoring.inference import restore_pixels


def small(**settings):
    torch.manual_seed(0)
    settings = {"width": 2, "latent_blocks": 1, **settings}
    return build_network(NetworkSettings(name="nighthazeformer", **settings))


def test_the_papers_size():
    with torch.device("meta"):
        body = build_network(load_config("nighthazeformer").network).body
    counts = [sum(p.numel() for p in part.parameters()) for part in (body, body.prior_decoder)]
    assert counts == [20_875_875, 3_415_040]


@pytest.mark.parametrize("window", [1, 3, 15, 35])
def test_the_channels_equal_scipys_filters(window):
    image = torch.rand(2, 3, 20, 41)
    size, values = (1, window, window), image.numpy()
    dark = ndimage.minimum_filter(values.min(1), size, mode="constant", cval=np.inf)
    bright = ndimage.maximum_filter(values.max(1), size, mode="constant", cval=-np.inf)
    assert np.array_equal(dark_channel(image, window)[:, 0], dark)
    assert np.array_equal(bright_channel(image, window)[:, 0], bright)


def test_the_block_is_nafnets():
    """Written as published: convolutions to twice the width, whose halves are multiplied."""
    block, x = NafBlock(4).double(), torch.randn(2, 4, 5, 6).double()
    assert block(x).equal(x)
    for weights in block.parameters():
        weights.data.normal_()

    def conv(x, *layers, groups=1):
        weight, bias = (torch.cat([getattr(c, n) for c in layers]) for n in ("weight", "bias"))
        weight = weight if weight.ndim == 4 else weight[..., None, None]
        return functional.conv2d(x, weight, bias, padding="same", groups=groups)

    def norm(x, layer):
        unit = (x - x.mean(1, True)) / (x.var(1, correction=0, keepdim=True) + 1e-6).sqrt()
        return unit * layer.weight[:, None, None] + layer.bias[:, None, None]

    a, b = block.spatial.first, block.spatial.second
    g = conv(conv(norm(x, block.spatial.norm), a.mix, b.mix), a.depthwise, b.depthwise, groups=8)
    g = g[:, :4] * g[:, 4:]
    g = conv(g * conv(g.mean((2, 3), True), block.attention), block.spatial_out)
    y = x + block.spatial_out.scale[:, None, None] * g
    g = conv(norm(y, block.feed.norm), block.feed.first, block.feed.second)
    g = conv(g[:, :4] * g[:, 4:], block.feed_out)
    torch.testing.assert_close(block(x), y + block.feed_out.scale[:, None, None] * g)


def test_each_cell_asks_with_its_own_patch_of_the_priors():
    decoder = small().body.prior_decoder.double()
    latent, image = torch.randn(1, 32, 2, 3).double(), torch.rand(1, 3, 32, 48).double()
    priors = torch.cat([dark_channel(image, 15), bright_channel(image, 15)], 1)[0]
    cells = latent[0].flatten(1).T
    keys, values = (f(decoder.norm(cells)).split(4, 1) for f in (decoder.key, decoder.value))
    query = decoder.query(priors[:, 16:, 16:32].flatten()).split(4)
    heads = [(k @ q / 2).softmax(0) @ v for q, k, v in zip(query, keys, values, strict=True)]
    y = latent[0, :, 1, 1] + decoder.out(torch.cat(heads))
    torch.testing.assert_close(decoder(latent, image)[0, :, 1, 1], y + decoder.feed(y))


@pytest.mark.parametrize(
    "ablation",
    [
        *({"priors": priors} for priors in ("none", "dark", "bright")),
        *({"block": block} for block in ("residual", "vit")),
        {"latent_blocks": 0},
    ],
    ids=str,
)
def test_each_ablation_is_another_network_that_learns_at_any_size(ablation):
    network, image = small(**ablation), torch.rand(1, 3, 33, 17)
    assert not network(image).equal(small()(image))
    with torch.autocast("cpu", torch.bfloat16):
        output = network(image)
    output.square().mean().backward()
    assert (output.shape, output.dtype) == (image.shape, torch.float32)
    assert all(p.grad is not None and p.grad.isfinite().all() for p in network.parameters())


def test_keys_of_other_networks_are_refused():
    with pytest.raises(InputError, match="afm hides the dark pixels"):
        load_config("nighthazeformer", overrides=["network.afm=true"])
    with pytest.raises(InputError, match="priors is for nighthazeformer, not lite"):
        load_config("lite", overrides=["network.priors=dark"])


def acting_as(function, **settings):
    network, seen = small(**settings), []
    network.body.forward = lambda image: seen.append(tuple(image.shape[2:])) or function(image)
    return network, seen


def test_a_large_photos_fine_detail_gets_the_contrast_that_the_network_restores():
    checks = np.indices((300, 450)).sum(0)[..., None] % 2 * 8  # lost when the photo is shrunk
    hazy = (photo(0, 450, 300) // 5 + 60 + checks).astype(np.uint8)
    network, seen = acting_as(lambda image: 4 * (image - 58 / 255), working_size=100)
    restored = restore_pixels(network, hazy).clean
    assert seen == [(112, 160)]  # 100×150, padded
    # Adding the enlarged change would be out by 12 levels everywhere.
    assert np.abs(restored - 4 * (hazy - 58.0)).mean() < 0.5


@pytest.mark.parametrize(("shape", "view"), [((40, 700), (48, 704)), ((128, 8192), (32, 2048))])
def test_a_dehazer_sees_the_whole_photo_once_and_a_panorama_smaller(shape, view):
    noise = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    network, seen = acting_as(lambda image: image)
    assert np.array_equal(restore_pixels(network, noise, working_size=128).clean, noise)
    assert seen == [view] and math.prod(view) <= 4 * 128**2


def test_restore_writes_the_networks_output_and_refuses_a_flare_layer(tmp_path):
    network, pixels = small().eval(), photo(1, 37, 21)
    save_checkpoint(
        tmp_path / "m.safetensors", network.state_dict(), network.settings, Provenance()
    )
    command = ["restore", save(tmp_path / "a.png", pixels), "--out", tmp_path / "out"]
    command += ["--checkpoint", tmp_path / "m.safetensors"]
    refused = cli(*command, "--flare-out", tmp_path / "flares")
    assert refused.exit_code == 2 and "no flare layer" in refused.stderr
    assert not (tmp_path / "out").exists() and cli(*command).exit_code == 0
    output = network(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255)[0].detach()
    expected = 255 * output.clamp(0, 1).permute(1, 2, 0).numpy()
    assert np.abs(np.asarray(Image.open(tmp_path / "out/a.png")) - expected).max() < 0.501


SHARP = {
    "lite-haze": {"network.width": 4},
    "nighthazeformer-small": {"network.width": 2, "network.latent_blocks": 0},
}


@pytest.mark.parametrize("config", SHARP)
@pytest.mark.parametrize("size", [(1, 1), (37, 21), (300, 450)])
def test_a_small_dehazer_starts_as_the_identity(config, size):
    network = build_network(load_config(config, overrides=SHARP[config]).network)
    pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    assert np.array_equal(restore_pixels(network, pixels).clean, pixels)


@pytest.mark.parametrize("config", SHARP)
def test_a_small_dehazer_gives_single_pixels_their_contrast_and_keeps_lamps(config):
    network = build_network(load_config(config, overrides=SHARP[config]).network)
    maps = torch.tensor([0.4] * 3 + [-0.6] * 3)[None, :, None, None]  # 2·image − 0.4
    network.body.predict_maps.forward = lambda small: maps.expand(-1, -1, *small.shape[2:])
    hazy = np.random.default_rng(0).integers(60, 127, (300, 450, 3), np.uint8)
    expected = 2 * hazy.astype(int) - 102
    hazy[7, 9] = expected[7, 9] = 255, 250, 235
    assert np.array_equal(restore_pixels(network, hazy).clean, expected)


def test_an_orange_halo_keeps_its_hue_and_a_glow_that_falls_with_the_distance():
    halo = torch.tensor([[1, 0.9, 0.6], [1, 0.7, 0.4], [0.9, 0.5, 0.1]]).T[None, :, None]
    too_much_red = torch.tensor([1, 0.6, 0.2] * 2)[None, :, None, None]
    network = build_network(load_config("lite-haze").network).body
    red, green, blue = network.apply_maps(halo, too_much_red)[0, :, 0]
    assert (red > green).all() and (green > blue).all() and (red.diff() < 0).all()
    assert red[2].item() == pytest.approx((0.9 * 0.5) ** 2)


def test_the_floors_are_the_darkest_levels_near_and_far():
    image = torch.full((1, 3, 96, 96), 0.5)
    image[:, 2, 16:18, 16:18] = 0.1
    near, wide, whole = (floor[0] for floor in find_floors(image))
    assert near[:, 8, 8].tolist() == pytest.approx([0.5, 0.5, 0.1]) and near[2, 8, 14] == 0.5
    assert wide[2, 8, 14] < 0.4 and wide[2, 40, 40] == 0.5 and (whole[2] == 0.1).all()


def test_only_the_papers_config_pulls_a_night_towards_grey_daylight():
    paper, night = (
        {loss.name for loss in load_config(name).unsupervised.losses()}
        for name in ("nighthazeformer", "nighthazeformer-small")
    )
    assert paper - night == {"bright_channel", "exposure", "colour"}
