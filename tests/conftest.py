import os
import shutil
import textwrap
from pathlib import Path

import pytest
from drives import write_drive
from world import World

import flaresynth

# Before torch loads. Its threads spin while they wait, which is very slow on a busy machine.
os.environ["OMP_NUM_THREADS"] = "1"
# No test uses the network. Hugging Face's libraries read this once, when they are imported.
os.environ["HF_HUB_OFFLINE"] = "1"


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU, and skips without one")


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """No test touches the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLARESYNTH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache of the test's own."""
    monkeypatch.setenv("FLARESYNTH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    return World.create(tmp_path_factory.mktemp("world"))


@pytest.fixture
def own_world(world, tmp_path):
    """A copy that the test may change."""
    return World(shutil.copytree(world.root, tmp_path / "world"))


@pytest.fixture(scope="session")
def drive(tmp_path_factory):
    return write_drive(tmp_path_factory.mktemp("drive"))


@pytest.fixture
def own_drive(drive, tmp_path):
    """A copy that the test may change."""
    return shutil.copytree(drive, tmp_path / "drive")


@pytest.fixture(scope="session")
def built(world, tmp_path_factory, shared_cache):
    return world.build(tmp_path_factory.mktemp("built") / "small.zarr")


@pytest.fixture
def dataset(built, tmp_path):
    """A copy of `built` that the test may change."""
    return shutil.copytree(built.path, tmp_path / "small.zarr")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("FLARESYNTH_TEST_DATA"):
        pytest.skip("FLARESYNTH_TEST_DATA is not set")
    return Path(os.environ["FLARESYNTH_TEST_DATA"])


@pytest.fixture
def gpu():
    """The name of this machine's GPU device. Mark a test that uses it with `gpu`."""
    from accelerate.state import AcceleratorState

    from flaresynth.execution.devices import choose_device

    forced = os.environ.get("FLARESYNTH_TEST_DEVICE")
    if (chosen := choose_device(forced or "auto")) == "cpu" and not forced:
        pytest.skip("there is no GPU")
    # Accelerate keeps one device per process, and the other tests train on the CPU.
    AcceleratorState._reset_state(reset_partial_state=True)
    yield chosen
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    """Run a test twice: on the CPU, and on the GPU if there is one."""
    return "cpu" if request.param == "cpu" else request.getfixturevalue("gpu")


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a DPT with random weights, whose depth varies across a photo."""
    import torch
    from transformers import DPTConfig, DPTForDepthEstimation, DPTImageProcessor

    torch.manual_seed(0)
    config = DPTConfig(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=2,
        intermediate_size=32,
        image_size=64,
        backbone_out_indices=[0, 1, 2, 3],
        neck_hidden_sizes=[8, 8, 8, 8],
        fusion_hidden_size=8,
        initializer_range=0.15,
    )
    network = DPTForDepthEstimation(config)
    network.head.head[4].weight.data.abs_()  # or the last ReLU may leave nothing
    folder = tmp_path_factory.mktemp("model") / "tiny-dpt"
    network.save_pretrained(folder)
    DPTImageProcessor(size={"height": 64, "width": 64}).save_pretrained(folder)
    return folder


@pytest.fixture
def tiny_models(tmp_path_factory, monkeypatch):
    """Replace the shipped models by narrow ones. `flare` subtracts 51 levels, and `haze` 102."""
    from flaresynth.training import models
    from flaresynth.training.checkpoints import Provenance, save_checkpoint
    from flaresynth.training.networks import NetworkSettings, build_network

    monkeypatch.setattr(models, "FOLDER", tmp_path_factory.mktemp("models"))
    for number, name in enumerate(models.MODELS, 1):
        network = build_network(NetworkSettings(width=1 + number, map_size=32))
        network.backbone.predict_maps.head.bias.data[:] = number
        origin = Provenance(licences={f"{name} scenes": "Apache-2.0"})
        file = models.FOLDER / f"{name}.safetensors"
        save_checkpoint(file, network.state_dict(), network.settings, origin)


@pytest.fixture
def tiny_inception(monkeypatch):
    """Replace Inception, which is a download, by a network whose features are mean colours."""
    import torch

    class MeanColours(torch.nn.Module):
        def forward(self, pictures):
            return [pictures.float().mean((2, 3))]

    monkeypatch.setattr(
        "torch_fidelity.FeatureExtractorInceptionV3", lambda *_, **__: MeanColours()
    )


@pytest.fixture
def plugin(tmp_path):
    """Write and load a plug-in file. Whatever the test registers is forgotten afterwards."""
    from flaresynth.plugins import registry

    def write(text, name="idea.py", load=True):
        path = tmp_path / name
        path.write_text(f"import flaresynth\nimport numpy as np\n{textwrap.dedent(text)}", "utf-8")
        if load:
            flaresynth.load_plugins(path)
        return path

    yield write
    plugins = [cls for kind in registry._REGISTERED.values() for cls in kind.values()]
    registry.forget_modules({cls.__module__ for cls in plugins if not cls.is_shipped()})
