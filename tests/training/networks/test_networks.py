import hashlib
import json
import math
import subprocess
import sys
import zlib

import numpy as np
import pytest
import torch
from pydantic import ValidationError
from torch import nn
from torch.nn import functional

from flaresynth.errors import InputError
from flaresynth.training.networks import AdaptiveFocus, NetworkSettings, build_network
from flaresynth.training.networks.backbones.window_attention import WindowAttention

FLARE_NETWORKS = ["uformer", "restormer", "mprnet", "hinet", "unet", "lite"]
every_network = pytest.mark.parametrize("name", FLARE_NETWORKS)
with_and_without_afm = pytest.mark.parametrize("afm", ["off", "learned"])


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def small(name, afm="off"):
    return build_network(NetworkSettings(name=name, width=4, afm=afm))


def parameter_count(network):
    return sum(parameter.numel() for parameter in network.parameters())


def all_learn_finitely(network):
    """DistributedDataParallel stops at a parameter that gets no gradient."""
    return all(p.grad is not None and p.grad.isfinite().all() for p in network.parameters())


def shaken(network, amount):
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.add_(amount * torch.randn_like(parameter))
    return network.eval()


# The counts and the hashes of the ordered key and shape lists are the reference networks'.
@pytest.mark.parametrize(
    ("name", "parameters", "keys"),
    [
        ("unet", 34_527_366, "8f147f6ede45cff8"),
        ("uformer", 20_473_888, "ea18411f23e261f2"),
        ("hinet", 88_678_348, "41da5a570aaf62e6"),
        ("mprnet", 1_935_953, "7dd9b231c87388d1"),
        ("restormer", 2_990_491, "2ad5fa835f7869dc"),
    ],
)
def test_backbones_have_the_published_parameters_and_keys(name, parameters, keys):
    with torch.device("meta"):
        network = build_network(NetworkSettings(name=name))
    shapes = [[key, list(value.shape)] for key, value in network.backbone.state_dict().items()]
    assert parameter_count(network) == parameters
    assert hashlib.sha256(json.dumps(shapes).encode()).hexdigest()[:16] == keys


@pytest.mark.parametrize(
    ("settings", "parameters"),
    [
        ({"name": "mprnet", "width": 40}, 3_642_001),
        ({"name": "restormer", "width": 48, "refinement_blocks": 4}, 26_129_236),
        ({"name": "mprnet", "afm": True}, 1_935_953 + 1_046),
        ({"name": "mprnet", "afm": "ones"}, 1_935_953 + 21),
    ],
)
def test_variants_have_their_parameter_counts(settings, parameters):
    assert parameter_count(build_network(NetworkSettings(**settings))) == parameters


def fixed_noise(key, shape):
    """NumPy's legacy generator never changes its stream."""
    values = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape)
    return torch.from_numpy(values).float()


# What the reference networks give at one pixel, with these weights and this image.
@pytest.mark.parametrize(
    ("name", "width", "expected"),
    [
        ("unet", None, [0.71066, 0.55788, 0.53757, 0.49604, 0.59057, 0.66977]),
        ("hinet", 8, [0.83626, 0.68295, 0.55425, 0.74944, 0.3656, 0.87964]),
        ("mprnet", None, [0.19201, 0.65822, 0.53662, 0.68908, 0.81183, 0.39125]),
        ("restormer", None, [0.50063, 0.5029, 0.34383, 0.44976, 0.48974, 0.48171]),
    ],
)
def test_backbones_give_the_reference_outputs(name, width, expected):
    network = build_network(NetworkSettings(name=name, width=width))
    with torch.no_grad():
        for key, parameter in network.backbone.named_parameters():
            noise, fan_in = fixed_noise(key, parameter.shape), parameter[0].numel()
            parameter.copy_(0.7 * noise / fan_in**0.5 if parameter.ndim == 4 else 0.5 + 0.2 * noise)
        output = network(fixed_noise("image", (1, 3, 48, 64)).sigmoid())
    assert output[0, :, 21, 37].tolist() == pytest.approx(expected, abs=5e-5)


@pytest.mark.filterwarnings("ignore:torch.meshgrid")
def test_uformer_equals_an_independent_implementation():
    from spandrel.architectures.Uformer import Uformer

    ours = shaken(build_network(NetworkSettings(name="uformer", width=8)), 0.1)
    theirs = Uformer(img_size=512, in_chans=6, dd_in=3, embed_dim=8, token_mlp="ffn").eval()
    theirs.dd_in = 0  # turns its input skip off
    theirs.load_state_dict(theirs.state_dict() | dict(ours.backbone.named_parameters()))
    image = torch.rand(2, 3, 128, 128)
    with torch.no_grad():
        expected = theirs(image).sigmoid()
        assert expected.std() > 0.1
        torch.testing.assert_close(ours(image), expected, atol=1e-4, rtol=0)


def test_shifted_windows_on_a_wide_map_equal_global_attention_within_a_moved_grid():
    attention = shaken(WindowAttention(8, heads=2, shifted=True), 0.3)
    x = torch.randn(2, 16, 24, 8)
    y, across = (
        axis.flatten() for axis in torch.meshgrid(*map(torch.arange, (16, 24)), indexing="ij")
    )
    window = (y + 4) // 8 * 10 + (across + 4) // 8
    row = (15 * (y[:, None] - y + 7) + across[:, None] - across + 7).clamp(0, 224)
    bias = attention.relative_position_bias_table[row].permute(2, 0, 1)
    parts = attention.qkv.to_q(x), *attention.qkv.to_kv(x).chunk(2, -1)
    query, key, value = (part.reshape(2, -1, 2, 4).transpose(1, 2) for part in parts)
    scores = (query @ key.mT / 2 + bias).masked_fill(window[:, None] != window, -math.inf)
    expected = attention.proj((scores.softmax(-1) @ value).transpose(1, 2).reshape(x.shape))
    torch.testing.assert_close(attention(x), expected)


@pytest.mark.parametrize("shifted", [False, True])
def test_attention_meets_the_fused_kernels_conditions(monkeypatch, shifted):
    calls, fused = [], functional.scaled_dot_product_attention
    monkeypatch.setattr(
        functional, "scaled_dot_product_attention", lambda *a: calls.append(a) or fused(*a)
    )
    # On a CPU, the fused kernel is called only if the mask needs no gradient.
    with torch.autocast("cpu", torch.bfloat16), torch.no_grad():
        WindowAttention(64, heads=2, shifted=shifted)(torch.randn(3, 16, 24, 64))
    ((query, key, value, mask),) = calls
    assert query.shape == key.shape == value.shape == (3, 12, 64, 32)
    assert mask.shape == (1, 12, 64, 64)
    for tensor in (query, key, value, mask):
        assert tensor.dtype == torch.bfloat16
        assert tensor.stride(-1) == 1
        assert all(stride % 16 == 0 for stride in tensor.stride()[:-1])


@every_network
@with_and_without_afm
def test_any_size_runs_forward_and_backward(name, afm):
    network = build_network(NetworkSettings(name=name, width=2, afm=afm))
    for size in [(321, 481), (33, 17), (1, 1)]:
        network.zero_grad()
        output = network(torch.rand(1, 3, *size))
        output.square().mean().backward()
        assert output.shape == (1, 6, *size)
        assert output.isfinite().all()
        assert all_learn_finitely(network)


@every_network
@with_and_without_afm
@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_black_and_white_stay_finite_under_autocast(name, afm, precision):
    network = small(name, afm).to(memory_format=torch.channels_last)
    for level in (0.0, 1.0):
        network.zero_grad()
        with torch.autocast("cpu", precision):
            output = network(torch.full((1, 3, 16, 16), level))
        (output - 0.3).abs().mean().backward()
        assert output.dtype == torch.float32
        assert output.isfinite().all()
        assert all_learn_finitely(network)


def veiled_pairs(count, side):
    """Smooth dark scenes, each under a glow."""
    clean = functional.interpolate(0.3 * torch.rand(count, 3, 2, 2), side, mode="bilinear")
    axis = torch.linspace(-1, 1, side)
    glow = 0.2 + 0.3 * torch.exp(-2 * (axis[:, None] ** 2 + axis**2))
    flare = glow.expand_as(clean)
    return clean + flare, torch.cat([clean, flare], 1)


@every_network
@with_and_without_afm
def test_overfits_a_few_pairs_to_beat_its_input(name, afm):
    image, target = veiled_pairs(2, 16)
    network = small(name, afm)
    rate = 2e-3 if name == "mprnet" else 1e-2  # it is deep, and has no norms
    optimiser = torch.optim.Adam(network.parameters(), rate, foreach=True)
    goal = functional.mse_loss(image, target[:, :3]) / 4  # 6 dB better
    for _ in range(100):
        output = network(image)
        if functional.mse_loss(output[:, :3], target[:, :3]) < goal:
            return
        optimiser.zero_grad()
        functional.l1_loss(output, target).backward()
        optimiser.step()
    pytest.fail("It never beat its input by 6 dB.")


@every_network
def test_samples_of_a_batch_do_not_mix(name):
    network, images = shaken(small(name, "learned"), 0.05), torch.rand(2, 3, 24, 40)
    with torch.no_grad():
        torch.testing.assert_close(network(images)[1:], network(images[1:]), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["uformer", "lite"])
def test_torch_compile_captures_one_graph(name):
    network, image = shaken(small(name, "learned"), 0.05), torch.rand(1, 3, 24, 40)
    compiled = torch.compile(network, fullgraph=True, backend="eager")(image)
    logged = network.focus.last_threshold
    torch.testing.assert_close(compiled, network(image))
    assert logged == network.focus.last_threshold


@pytest.mark.parametrize("afm", ["off", "learned", "ones"])
def test_lite_starts_as_the_identity(afm):
    image = torch.rand(1, 3, 150, 200)
    torch.testing.assert_close(small("lite", afm)(image)[:, :3], image)


def test_lite_corrects_an_enlarged_image_as_it_does_the_small_one():
    network = shaken(small("lite"), 0.1)
    image = functional.interpolate(torch.rand(1, 3, 4, 6), (160, 240), mode="bilinear")
    large = functional.interpolate(image, scale_factor=3, mode="bilinear")
    with torch.no_grad():
        expected, shrunk = network(image), functional.avg_pool2d(network(large), 3)
    assert (shrunk - expected).abs().mean() < 0.05 * (expected[:, :3] - image).abs().mean()


def test_afm_hides_the_pixels_whose_luma_is_under_the_threshold():
    # Lumas 0.0897, 0.1174, 0.0912 and 0.1026, against a first threshold of 0.1.
    colours = torch.tensor([[0.3, 0, 0], [0, 0.2, 0], [0, 0, 0.8], [0, 0, 0.9]])
    image = colours.T.reshape(1, 3, 2, 2)
    focus = AdaptiveFocus(nn.Identity())
    seen = image * torch.tensor([0, 1])
    torch.testing.assert_close(focus(image), image + 2 * seen - 1)
    assert focus.last_threshold.item() == pytest.approx(0.1)
    assert focus.last_masked_fraction.item() == 0.5
    torch.testing.assert_close(AdaptiveFocus(nn.Identity(), "ones")(image), 3 * image - 1)


@pytest.mark.parametrize("size", [(321, 481), (5, 64)])
def test_afm_threshold_is_a_linear_map_of_the_pooled_luma(size):
    focus, image = shaken(AdaptiveFocus(nn.Identity()), 1), torch.rand(2, 3, *size)
    luma = torch.einsum("nchw,c->nhw", image, torch.tensor([0.299, 0.587, 0.114]))
    pooled = functional.adaptive_avg_pool2d(luma, 32).flatten(1)
    expected = focus.to_threshold(pooled / 32).sigmoid()
    torch.testing.assert_close(focus.threshold(image).flatten(), expected.flatten())


@pytest.mark.parametrize("wanted", [0.03, 0.4])
def test_afm_threshold_learns(wanted):
    image = torch.rand(4, 1, 32, 32).expand(-1, 3, -1, -1)
    target = image + 2 * image * (image >= wanted) - 1
    focus = AdaptiveFocus(nn.Identity())
    optimiser = torch.optim.Adam(focus.to_threshold.parameters(), 0.003)
    for _ in range(300):
        optimiser.zero_grad()
        functional.mse_loss(focus(image), target).backward()
        optimiser.step()
    assert focus.last_threshold.item() == pytest.approx(wanted, abs=0.01)


@every_network
def test_afm_threshold_gets_a_gradient_through_every_backbone(name):
    network = shaken(small(name, "learned"), 0.05)
    network(0.3 * torch.rand(1, 3, 16, 16)).mean().backward()
    assert network.focus.to_threshold.bias.grad != 0


def test_afm_passes_the_flare_through_and_keeps_the_photo_exact_under_autocast():
    module = nn.Conv2d(3, 6, 1)
    module.load_state_dict({"weight": torch.zeros(6, 3, 1, 1), "bias": torch.full((6,), 0.5)})
    image = torch.rand(1, 3, 9, 7)
    with torch.autocast("cpu", torch.bfloat16):
        output = AdaptiveFocus(module)(image)
    torch.testing.assert_close(output, torch.cat([image, torch.full_like(image, 0.5)], 1))


def test_afm_names_an_output_that_does_not_fit():
    with pytest.raises(InputError, match=r"3 or 6 channels.*\(1, 4, 8, 8\)"):
        AdaptiveFocus(nn.Conv2d(3, 4, 1))(torch.rand(1, 3, 8, 8))


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"name": "swinir"}, "uformer"),
        ({"width": 0}, "greater than"),
        ({"name": "hinet", "width": 5}, "even"),
        ({"name": "unet", "refinement_blocks": 4}, "for restormer"),
        ({"afm": "sometimes"}, "learned"),
    ],
)
def test_bad_settings_are_refused(settings, reason):
    with pytest.raises(ValidationError, match=reason):
        NetworkSettings(**settings)


def test_settings_import_without_torch():
    code = (
        "import sys; from flaresynth.training.networks import NetworkSettings as S;"
        "print(S(afm=True).afm, S(afm=False).afm, 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == ["learned", "off", "False"]
