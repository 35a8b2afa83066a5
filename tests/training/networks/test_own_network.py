"""A user's network, from a file of its own."""

import json
import pickle

import jsonschema
import numpy as np
import pytest
import safetensors
import torch
from pydantic import ValidationError
from torch.nn import functional

from flaresynth import Network, load_config, train
from flaresynth.errors import InputError
from flaresynth.plugins.loading import load_plugins
from flaresynth.plugins.registry import PluginError, forget_modules
from flaresynth.recipe.json_schema import json_schema
from flaresynth.training.checkpoints import Provenance, load_checkpoint, save_checkpoint
from flaresynth.training.config.loading import CONFIGS
from flaresynth.training.networks import NetworkSettings, build_network
from flaresynth.training.networks.settings import drop_replaced_networks_keys
from flaresynth.training.restoring import restore_pixels

SOURCE = '''
import torch
from pydantic import Field
from torch import nn

import flaresynth

class Module(nn.Module):
    def __init__(self, outputs, shift):
        super().__init__()
        self.shift = nn.Parameter(torch.full((outputs, 1, 1), shift / 255))
        self.seen = []

    def forward(self, image):
        self.seen.append(image)
        image.view(len(image), -1)  # fails in the channels-last format
        same = torch.cat([image, 0 * image], 1)[:, : len(self.shift)]
        return {result}

class Shifter(flaresynth.Network):
    name = "shifter"
    size_multiple = 8
    adds_input = True
    {declarations}

    shift: int = Field(10, ge=0, le=255)
    """Levels to add."""

    def build(self):
        return Module(self.outputs, self.shift)
'''


@pytest.fixture
def load(tmp_path):
    def load(declarations="", result="same + self.shift", **keys):
        path = tmp_path / "shifter.py"
        path.write_text(SOURCE.format(declarations=declarations, result=result))
        load_plugins(path)
        return build_network(NetworkSettings(name="shifter", **keys))

    yield load
    forget_modules(["shifter"])


def saved(path, network):
    save_checkpoint(path, network.state_dict(), network.settings, Provenance())
    return path


def noise(*size):
    return np.random.default_rng(0).integers(40, 200, (*size, 3), np.uint8)


def test_its_keys_are_checked_and_described_in_the_network_section(load):
    load()
    chosen = ["network.name=shifter"]
    settings = load_config("lite", overrides=[*chosen, "network.shift=3"]).network
    assert settings.model_dump() == {
        "name": "shifter",
        "afm": "off",
        "working_size": 512,
        "shift": 3,
    }
    assert pickle.loads(pickle.dumps(settings)).plugin.shift == 3
    for overrides, reason in [
        ([*chosen, "network.shift=300"], "network.shift = 300: must be less than or equal to 255"),
        ([*chosen, "network.shif=3"], "Did you mean 'shift'"),
        ([*chosen, "network.width=3"], "width is for uformer, .*, not shifter"),
        (["network.shift=3"], "shift is for shifter, not lite"),
        (["network.name=shiftr"], "Did you mean 'shifter'.*--plugin"),
    ]:
        with pytest.raises(InputError, match=reason):
            load_config("lite", overrides=overrides)
    schema = json_schema(CONFIGS)
    described = schema["properties"]["network"]["properties"]["shift"]
    assert (described["default"], described["description"]) == (
        10,
        "For shifter only. Levels to add.",
    )
    is_valid = jsonschema.Draft7Validator(schema).is_valid
    assert is_valid({"network": {"name": "shifter", "shift": 3}})
    assert is_valid({"network": {"name": "unet", "width": None}})
    for keys in ({"shift": 300}, {"width": 0}, {"name": "other"}, {"priors": "grey"}):
        assert not is_valid({"network": keys})


def test_the_input_is_padded_with_its_edge_and_the_output_is_cropped(load):
    network = load("min_size = 20").to_training_device(torch.device("cpu"))
    image = torch.rand(2, 3, 5, 27).contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(network(image), image + 10 / 255)
    assert network.backbone.seen[0].equal(functional.pad(image, (0, 5, 0, 19), mode="replicate"))


@pytest.mark.parametrize("outputs", [3, 6])
@pytest.mark.parametrize("afm", ["off", "learned"])
@pytest.mark.parametrize("tiles", [True, False])
def test_it_is_saved_and_restores_a_large_photo(load, tmp_path, outputs, afm, tiles):
    network = load(f"outputs = {outputs}; tiles = {tiles}", afm=afm, shift=20)
    network = load_checkpoint(saved(tmp_path / "a.safetensors", network)).network
    pixels = noise(600, 1000)
    clean, flare = restore_pixels(network, pixels, flare=outputs == 6)
    np.testing.assert_array_equal(clean, pixels + 20)
    assert outputs == 3 or (flare == 20).all()
    sizes = [tuple(image.shape[2:]) for image in network.backbone.seen]
    assert sizes == ([(512, 512)] * 3 if tiles else [(512, 856)])


@pytest.mark.parametrize("outputs", [3, 6])
def test_it_trains_with_afm_and_resumes(load, built, tmp_path, outputs):
    first = load(f"outputs = {outputs}", "0.9 * same + self.shift", afm=True).state_dict()
    keys = {"network": {"name": "shifter", "afm": True}, "size": 20, "short_side": 20}
    keys |= {"batch_size": 2, "optimizer": {"warmup": 0, "cooldown": 0}}
    options = {"overrides": keys, "workers": 0, "device": "cpu", "progress": False}
    for folder, steps in [("unbroken", 4), ("resumed", 2), ("resumed", 4)]:
        train("lite", built, tmp_path / folder, steps=steps, **options)
    unbroken, resumed = (
        load_checkpoint(tmp_path / folder).network.state_dict()
        for folder in ("unbroken", "resumed")
    )
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)
    assert not any(resumed[key].equal(first[key]) for key in first)


def test_choosing_another_network_drops_the_keys_of_the_old_one(load, tmp_path):
    load()
    config = tmp_path / "mine.yaml"
    config.write_text("extends: nighthazeformer-small\nnetwork: {working_size: 80}\n")
    for name, expected in [("shifter", {"shift": 10}), ("nighthazeformer", {"latent_blocks": 2})]:
        overlays = CONFIGS.overlays(config, [f"network.name={name}"])
        drop_replaced_networks_keys(overlays)
        merged = {
            key[1]: v for key, (v, _) in CONFIGS.merge(overlays).items() if key[0] == "network"
        }
        settings = NetworkSettings(**merged).model_dump()
        assert (expected | {"working_size": 80}).items() <= settings.items()


@pytest.mark.parametrize(("device", "is_channels_last"), [("cpu", True), ("mps", False)])
def test_channels_last_is_not_used_on_apples_gpus(monkeypatch, device, is_channels_last):
    network, moves = build_network(NetworkSettings(name="unet", width=2)), []
    monkeypatch.setattr(network, "to", lambda *_, **options: moves.extend(options.values()))
    network.to_training_device(torch.device(device))
    assert (torch.channels_last in moves) == is_channels_last


def test_a_checkpoint_names_its_plugin_and_holds_it_to_its_version(load, tmp_path, capsys):
    path = saved(tmp_path / "a.safetensors", network := load("version = 2"))
    with safetensors.safe_open(path, "pt") as opened:
        metadata = json.loads(opened.metadata()["flaresynth"])
    assert metadata["network"]["shift"] == 10
    assert metadata["plugin"] == {
        "kind": "network",
        "name": "shifter",
        "version": 2,
        "source_sha256": network.plugin.record().source_sha256,
    }
    assert tmp_path.name.encode() not in path.read_bytes()
    load_checkpoint(path)
    assert not capsys.readouterr().err
    load("version = 2  # edited")
    load_checkpoint(path)
    assert "source of the network shifter has changed" in capsys.readouterr().err
    load("version = 3")
    with pytest.raises(InputError, match="version 2 of the network shifter, but version 3"):
        load_checkpoint(path)
    forget_modules(["shifter"])
    with pytest.raises(InputError, match=r"needs the network shifter.*pass --plugin"):
        load_checkpoint(path)


@pytest.mark.parametrize("afm", ["off", "learned"])
@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ("1 / 0", r"failed on an input .*ZeroDivisionError.*shifter.py, line 18"),
        ("same[..., 1:]", r"returned \(1, 3, 8, 7\) .* of shape \(1, 3, 8, 8\)"),
        ("torch.cat([same, same], 1)", r"returned \(1, 6, 8, 8\) .*`outputs`"),
        ("same, same", "returned tuple"),
        ("same * torch.nan", "returned NaN or infinity"),
        ("same / 0", "returned NaN or infinity"),
    ],
)
def test_a_faulty_network_is_named(load, afm, result, reason):
    with pytest.raises(PluginError, match=f"The network shifter {reason}"):
        restore_pixels(load(result=result, afm=afm), noise(5, 5))


def test_a_full_gpu_is_not_blamed_on_the_network(load):
    network = load(result="(_ for _ in ()).throw(torch.OutOfMemoryError('CUDA out of memory'))")
    with pytest.raises(torch.OutOfMemoryError):
        network(torch.rand(1, 3, 8, 8))


@pytest.mark.parametrize(
    ("declarations", "reason"),
    [
        ("outputs = 4", "declares outputs = 4"),
        ("size_multiple = 0", "declares size_multiple = 0"),
        ("outputs: int = 6", "`outputs` cannot be a key"),
        ("afm: bool = True", "already has the key `afm`"),
    ],
)
def test_a_wrong_declaration_is_named(load, declarations, reason):
    with pytest.raises((PluginError, InputError), match=reason):
        load(declarations)


def test_build_must_exist_and_return_a_module():
    class Forgetful(Network):
        name = "forgetful"

        def build(self):
            pass

    class Unfinished(Network):
        name = "unfinished"

    with pytest.raises(PluginError, match="forgetful returned NoneType from build"):
        build_network(NetworkSettings(name="forgetful"))
    with pytest.raises(PluginError, match="unfinished has no build"):
        build_network(NetworkSettings(name="unfinished"))
    forget_modules([__name__])


def test_settings_are_compared_with_their_defaults_filled_in():
    stored = {"width": None, "refinement_blocks": 1, "priors": "both", "block": "naf"}
    assert NetworkSettings(**stored, latent_blocks=8) == NetworkSettings(width=16)
    dark = NetworkSettings(name="nighthazeformer", priors="dark")
    for keys, expected in [
        ({"priors": "dark", "width": 32, "working_size": 80}, {}),
        ({"priors": "bright"}, {"priors": ("dark", "bright")}),
    ]:
        assert dark.differences(NetworkSettings(name="nighthazeformer", **keys)) == expected
    assert dark.differences(NetworkSettings()) == {"name": ("nighthazeformer", "lite")}
    assert NetworkSettings().differences(NetworkSettings(afm=True)) == {"afm": ("off", "learned")}
    with pytest.raises(ValidationError, match="Extra inputs"):
        NetworkSettings(depth=3)
