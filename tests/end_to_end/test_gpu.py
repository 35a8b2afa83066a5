"""Each feature that can use a GPU, compared with the CPU where the two should agree."""

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from training_tools import TINY, interrupt_before, tiny_vgg, train, write_pairs
from world import photo, save

import flaresynth

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return write_pairs(tmp_path_factory.mktemp("pairs"), range(20, 24))


def is_finite(result):
    return all(weights.isfinite().all() for weights in load_file(result.checkpoint).values())


def test_a_build_finds_the_depths_that_the_cpu_finds(gpu, world, tiny_model, tmp_path, monkeypatch):
    settings, depths = {"depth.path": None, "depth.model": tiny_model}, []
    for number, device in enumerate((gpu, "cpu")):
        monkeypatch.setenv("FLARESYNTH_CACHE", str(tmp_path / f"cache{number}"))
        out = tmp_path / f"{number}.zarr"
        flaresynth.build(world.recipe, out, overrides=settings, device=device, workers=2)
        data = flaresynth.open_dataset(out)
        depths.append(np.concatenate([data.record(n)["light_depth"] for n in range(len(data))]))
    assert np.nanmax(depths[1]) > np.nanmin(depths[1])
    assert depths[0] == pytest.approx(depths[1], rel=0.05, nan_ok=True)


@pytest.mark.parametrize("name", ["uformer-afm", "restormer", "mprnet", "hinet", "unet", "lite"])
def test_each_network_trains_and_restores_as_on_the_cpu(gpu, built, pairs, tmp_path, name):
    tiny_vgg(tmp_path / "vgg.pth")
    perceptual = {"loss.perceptual": 1, "loss.vgg": str(tmp_path / "vgg.pth")}
    settings = TINY | perceptual | {"network.width": 8, "batch_size": 2, "steps": 2}
    result = flaresynth.train(
        name, built, tmp_path / "run", overrides=settings, device=gpu, workers=0
    )
    assert is_finite(result)
    restored = []
    for number, device in enumerate((gpu, "cpu")):
        flaresynth.restore(result, pairs / "input", out := tmp_path / str(number), device=device)
        restored.append(np.array([Image.open(path) for path in sorted(out.glob("*.png"))], float))
    assert len(restored[0]) == 4 and np.abs(restored[0] - restored[1]).mean() < 1


@pytest.mark.parametrize(
    "machine",
    [{"precision": "auto"}, {"precision": "float16"}, {"compile": True}],
    ids=["default", "float16", "compiled"],
)
def test_a_stopped_run_resumes_and_learns(gpu, pairs, tmp_path, monkeypatch, machine):
    others = write_pairs(tmp_path / "others", range(4))
    settings = {"steps": 60, "machine": {"validate_every": 20, **machine}}
    options = {"val": others, "device": gpu, "workers": 1}
    interrupt_before(monkeypatch, 25)
    with pytest.raises(KeyboardInterrupt):
        train(pairs, tmp_path / "run", settings, **options)
    untouched = 20 * np.log10(255 / 40)
    assert train(pairs, tmp_path / "run", settings, **options).validation["psnr"] > untouched + 3


def test_the_dehazer_trains_through_its_three_stages(gpu, pairs, tmp_path):
    for number in range(2):
        save(tmp_path / f"real/{number}.png", photo(40 + number))
    result = flaresynth.train(
        "nighthazeformer",
        pairs,
        tmp_path / "run",
        real=tmp_path / "real",
        overrides={"network.width": 8, "size": 32, "batch_size": 2, "loss.perceptual": 0},
        steps=6,
        device=gpu,
        workers=0,
    )
    assert len(result.stages) == 3 and is_finite(result)


def test_realism_gives_the_cpus_distance(gpu, tiny_inception, pairs):
    ours, expected = (
        flaresynth.realism(pairs / "input", pairs / "gt", device=device) for device in (gpu, "cpu")
    )
    assert ours.fid == pytest.approx(expected.fid, rel=1e-3) and ours.fid > 0


@pytest.mark.parametrize("name", ["AddFlare", "AddHaze"])
def test_a_transform_returns_a_tensor_on_the_same_device(gpu, name):
    transform, image = getattr(flaresynth, name)(), torch.from_numpy(photo(0)).permute(2, 0, 1)
    result = transform(image.to(gpu), seed=0)
    assert result.device.type == gpu and torch.equal(result.cpu(), transform(image, seed=0))
