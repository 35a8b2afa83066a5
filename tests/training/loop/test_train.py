import json
import math
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from training_tools import (
    TINY,
    assert_same_weights,
    flags,
    on_batches,
    tiny_vgg,
    train,
    write_pairs,
)
from world import cli, files, photo, pixels, save, start, wait_until

import flaresynth
from flaresynth import FlaresynthError, InputError
from flaresynth.progress import Progress
from flaresynth.training.checkpoints import load_checkpoint
from flaresynth.training.config.settings import Optimizer
from flaresynth.training.data.batches import Batches
from flaresynth.training.data.datasets import open_stored
from flaresynth.training.loop.muon import Muon, orthogonalised
from flaresynth.training.loop.trainer import Trainer

# Uformer has stochastic depth and U-Net batch norm, so they have state beside their weights.
STATEFUL = [{"network.name": "uformer", "network.afm": True}, {"network.name": "unet"}]


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """A veil over photos of several sizes, with no flare layer."""
    folder = tmp_path_factory.mktemp("pairs")
    for number in range(5):
        clean = photo(number, 20 + 30 * number, 50) // 2
        mask = np.zeros_like(clean)
        mask[:20, :, :2], mask[30:, :, 0] = 255, 255
        for name, image in (("input", clean + 40), ("gt", clean), ("mask", mask)):
            save(folder / f"{name}/{name}_{number:06d}.png", image)
    return folder


def test_validation_equals_restore_then_evaluate(pairs, tmp_path):
    others = write_pairs(tmp_path / "others", range(20, 25))
    result = train(others, tmp_path / "run", steps=60, val=pairs)
    flaresynth.restore(result, pairs / "input", tmp_path / "restored", progress=False)
    scores = flaresynth.evaluate(tmp_path / "restored", pairs / "gt", pairs / "mask", lpips=False)
    assert result.validation == {
        n: scores.summary()[n] for n in ("psnr", "ssim", "g_psnr", "s_psnr")
    }
    assert result.validation["psnr"] > 20 * math.log10(255 / 40) + 3


@pytest.mark.parametrize("network", STATEFUL, ids=["uformer", "unet"])
def test_a_resumed_run_equals_an_unbroken_one(built, tmp_path, monkeypatch, network):
    settings = {**network, "machine.save_seconds": 0, "batch_size": 2, "steps": 4}
    train(built, tmp_path / "unbroken", settings)
    seen = []

    def interrupt_once(step, batch):
        seen.append(step)
        if seen == [0, 1, 2]:
            raise KeyboardInterrupt

    on_batches(monkeypatch, interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        train(built, tmp_path / "run", settings)
    assert not (tmp_path / "run/model.safetensors").exists()
    train(built, tmp_path / "run", settings, workers=1)
    assert seen == [0, 1, 2, 2, 3]
    assert_same_weights(tmp_path / "run", tmp_path / "unbroken")


def test_a_kill_while_saving_costs_no_checkpoint(world, tmp_path):
    settings = {"machine.save_seconds": 0, "steps": 100, "data.size": 32}
    process = start(*flags(world.recipe, tmp_path / "run", settings))
    wait_until(lambda: (tmp_path / "run/state.pt").exists() or process.poll() is not None)
    with pytest.raises(InputError, match="Another run"):
        process.suspend()
        train(world.recipe, tmp_path / "run", settings)
    process.resume()
    time.sleep(random.Random(0).uniform(0, 0.1))
    wait_until(lambda: any(tmp_path.glob("run/.flaresynth/partial/*")))
    process.kill()
    process.communicate()
    assert 0 < load_checkpoint(tmp_path / "run/latest.safetensors").provenance.steps < 100
    for name in ("run", "unbroken"):
        train(world.recipe, tmp_path / name, settings | {"machine.save_seconds": 99})
    assert_same_weights(tmp_path / "run", tmp_path / "unbroken")


def test_a_stream_gives_each_sample_once_and_the_checkpoint_its_origin(
    world, tmp_path, monkeypatch
):
    seen = []
    on_batches(monkeypatch, lambda _, batch: seen.append(batch))
    recipe = {"size": 32, "backgrounds.fit": "resize", "lights.fov": 60, "splits.val": 2}
    result = train(world.recipe, tmp_path, {"data": recipe})
    expected = world.stream(recipe, length=24, dtype="float32")
    assert torch.cat([b["input"] for b in seen]).equal(torch.stack([i["input"] for i in expected]))
    origin = load_checkpoint(tmp_path).provenance
    assert (origin.data_id, origin.steps) == (expected.plan.id, 6) and "psnr" in result.validation
    assert "non-commercial" in origin.licences["Flare7K flares"]


def test_a_limited_stream_trains_as_its_stored_dataset_does(world, built, tmp_path):
    train(
        world.recipe, tmp_path / "a", {"data": {"size": 64, "backgrounds.fit": "crop"}}, samples=10
    )
    train(built, tmp_path / "b")
    assert_same_weights(tmp_path / "a", tmp_path / "b")


def test_stored_samples_come_once_a_lap_with_their_layers_aligned(built):
    config = flaresynth.load_config(
        "lite", overrides={"batch_size": 5, "size": 64, "short_side": None}
    )
    batches = Batches(open_stored(built, Progress(False)), config, 0, 1)
    stored, flips = flaresynth.open_dataset(built, dtype="uint8"), set()
    assert sorted([*batches[0]["index"].tolist(), *batches[1]["index"].tolist()]) == list(range(10))
    for batch in map(batches.__getitem__, range(6)):
        for row, index in enumerate(batch["index"].tolist()):
            [axes] = [
                axes
                for axes in ((), (0,), (1,), (0, 1))
                if all(
                    (np.flip(pixels(stored[index], n), axes) == batch[n][row].numpy()).all()
                    for n in ("input", "target", "flare")
                )
            ]
            flips.add(axes)
    assert len(flips) == 4


@pytest.mark.parametrize(("mode", "has_term"), [("clipped", True), ("convex", False)])
def test_tensorboard_has_the_terms_that_apply(world, pairs, tmp_path, mode, has_term):
    settings = {"data.composite.mode": mode, "network.afm": True, "machine.validate_every": 3}
    config = flaresynth.load_config("lite", overrides=TINY | settings | {"loss.reconstruction": 1})
    flaresynth.train(config, world.recipe, tmp_path, val=pairs, device="cpu", workers=0)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert ("loss/reconstruction" in events.Tags()["scalars"]) == has_term
    assert [event.step for event in events.Scalars("val/psnr")] == [3, 6]
    assert events.Scalars("afm/threshold")[-1].value == pytest.approx(0.1, abs=0.01)
    assert len(events.Tags()["images"]) == 5


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_nan_never_reaches_a_checkpoint(built, tmp_path, monkeypatch, precision):
    on_batches(monkeypatch, lambda step, b: step in (1, 5) and b["input"].fill_(math.nan))
    train(built, tmp_path, {"network.name": "unet", "machine.precision": precision})
    state = torch.load(tmp_path / "state.pt")
    assert all(value.isfinite().all() for value in state["network"].values())
    assert state["adam"]["state"][0]["step"] in (1, 2, 3, 4)


def test_a_diverged_run_stops_and_keeps_its_checkpoint(built, tmp_path, monkeypatch):
    on_batches(monkeypatch, lambda step, b: step > 3 and b["input"].fill_(math.nan))
    with pytest.raises(FlaresynthError, match="diverged"):
        train(built, tmp_path, {"machine.validate_every": 3}, steps=999)
    assert load_checkpoint(tmp_path / "latest.safetensors").provenance.steps > 0


def test_the_checkpoint_is_the_moving_average(built, tmp_path, monkeypatch):
    history, original = [], Trainer.step

    def step(trainer, batch):
        history[:] = history or [next(trainer.network.parameters()).detach().double()]
        result = original(trainer, batch)
        history.append(next(trainer.network.parameters()).detach().double())
        return result

    monkeypatch.setattr(Trainer, "step", step)
    train(built, tmp_path, {"ema": 0.3})
    expected = history[0]
    for decay, weights in zip([1 / 10, 2 / 11, 3 / 12, 0.3, 0.3, 0.3], history[1:], strict=True):
        expected = decay * expected + (1 - decay) * weights
    saved = next(load_checkpoint(tmp_path).network.parameters())
    assert (saved - expected).abs().max() < 1e-6 < (saved - history[-1]).abs().max()


@pytest.mark.parametrize("shape", [(16, 144), (96, 32)])
def test_muon_steps_along_the_gradients_singular_vectors(shape):
    gradients = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))
    gradients[1] *= 1000  # one matrix's size must not affect another's step
    for gradient, step in zip(gradients, orthogonalised(gradients), strict=True):
        left, _, right = torch.linalg.svd(gradient, full_matrices=False)
        gains = left.T @ step @ right.T
        assert gains.diag().min() > 0.6 and gains.diag().max() < 1.3
        assert (gains - gains.diag().diag()).abs().max() < 1e-3


def test_muon_updates_weights_together_as_it_would_alone():
    def trained(groups):
        generator = torch.Generator().manual_seed(0)
        weights = [torch.zeros(16, side, 3, 3, requires_grad=True) for side in (16, 32, 16)]
        optimizers = [Muon([weights[k] for k in group]) for group in groups]
        for _ in range(3):
            for each in weights:
                each.grad = torch.randn(each.shape, generator=generator)
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = 0.01
                optimizer.step()
        return torch.cat([each.flatten() for each in weights])

    together = trained([[0, 1, 2]])
    assert together.abs().mean() > 1e-3
    torch.testing.assert_close(together, trained([[0], [1], [2]]))


def test_worked_learning_rates():
    paper = flaresynth.load_config("uformer").optimizer
    assert [paper.rate_at(n, 600_000) for n in (0, 199_999, 200_000)] == [1e-4, 1e-4, 5e-5]
    shaped = Optimizer(rate=1, warmup=4, cooldown=0.5)
    assert [shaped.rate_at(n, 100) for n in (0, 3, 50, 75)] == pytest.approx([0.25, 1, 1, 0.5])


def test_only_the_same_run_may_continue_in_a_folder(world, built, pairs, tmp_path):
    out = tmp_path / "run"
    train(built, out)
    before = files(out)
    for data, settings, message in (
        (built, {"optimizer.rate": 1}, r"optimizer.rate: 0.003 there, 1.0 now"),
        (pairs, {}, "the data's id"),
        (world.build(tmp_path / "longer", samples=11), {}, "samples: 10 there, 11 now"),
        (built, {"steps": 5}, "has taken 6 steps already"),
    ):
        with pytest.raises(InputError, match=message):
            train(data, out, settings)
    with pytest.raises(InputError, match="holds something else"):
        train(built, tmp_path)
    assert files(out) == before
    assert train(built, out).steps == 6 and train(built, out, steps=8).steps == 8
    (out / "state.pt").unlink()
    with pytest.raises(InputError, match=r"no state\.pt"):
        train(built, out)


def test_fine_tuning_starts_from_a_checkpoint_and_keeps_its_licences(built, pairs, tmp_path):
    first = train(built, tmp_path / "first")
    train(pairs, tmp_path / "tuned", {"init": first.checkpoint, "optimizer.rate": 1e-9})
    assert_same_weights(tmp_path / "first", tmp_path / "tuned", 1e-6)
    (tmp_path / "first/model.safetensors").rename(tmp_path / "moved")
    train(pairs, tmp_path / "tuned", {"init": first.checkpoint, "optimizer.rate": 1e-9}, steps=7)
    assert "init: Flare7K flares" in load_checkpoint(tmp_path / "tuned").provenance.licences
    with pytest.raises(InputError, match="Set the network's keys to match"):
        train(pairs, tmp_path / "other", {"init": tmp_path / "moved", "network.width": 8})
    with pytest.raises(InputError, match=r"init: .* there, .*other now"):
        train(pairs, tmp_path / "tuned", {"init": tmp_path / "other", "optimizer.rate": 1e-9})


def test_init_compares_settings_that_leave_the_shapes_alone(pairs, tmp_path):
    network = {"network.name": "nighthazeformer", "network.width": 2, "network.latent_blocks": 0}
    dark = train(pairs, tmp_path / "dark", network | {"network.priors": "dark"}, steps=1)
    with pytest.raises(InputError, match="priors: dark there, bright here"):
        train(
            pairs, tmp_path / "b", network | {"network.priors": "bright", "init": dark.checkpoint}
        )
    same = {"network.priors": "dark", "network.working_size": 64, "init": dark.checkpoint}
    assert train(pairs, tmp_path / "c", network | same, steps=1).steps == 1


def test_perceptual_weights_may_move_but_not_change(built, tmp_path):
    def run(name):
        return train(built, tmp_path / "run", {"loss.perceptual": 1, "loss.vgg": tmp_path / name})

    tiny_vgg(tmp_path / "first.pth")
    tiny_vgg(tmp_path / "other.pth", "D")
    run("first.pth")
    (tmp_path / "first.pth").rename(tmp_path / "moved.pth")
    assert run("moved.pth").steps == 6
    with pytest.raises(InputError, match=r"loss\.vgg's weights"):
        run("other.pth")


def test_large_pairs_are_trained_on_at_the_scale_at_which_they_are_restored(tmp_path, monkeypatch):
    ramp = np.arange(256, dtype=np.uint8)[:, None, None].repeat(256, 1).repeat(3, 2)
    for name in ("input", "gt"):
        save(tmp_path / f"pairs/{name}/a.png", ramp)
    spans = []
    on_batches(monkeypatch, lambda _, batch: spans.append(255 * np.ptp(batch["input"][0].numpy())))
    train(tmp_path / "pairs", tmp_path / "run", {"short_side": None, "network.working_size": 64})
    assert spans == pytest.approx([31 * 4] * 6)


def test_an_unfinished_run_is_named_when_its_folder_is_loaded(built, tmp_path, capsys):
    train(built, tmp_path / "run")
    shutil.copy(tmp_path / "run/model.safetensors", tmp_path)
    train(built, tmp_path / "run", steps=8)
    assert load_checkpoint(tmp_path / "run").provenance.steps == 8
    assert "has not finished" not in capsys.readouterr().err
    shutil.copy(tmp_path / "model.safetensors", tmp_path / "run")
    load_checkpoint(tmp_path / "run")
    assert "is from step 6. The run has not finished" in capsys.readouterr().err


def test_val_takes_a_datasets_val_split(world, pairs, tmp_path):
    stored = world.build(tmp_path / "data", {"splits.val": 2})
    exported = flaresynth.export(stored, tmp_path / "export", workers=1, progress=False)
    runs = [train(pairs, tmp_path / "run", val=val) for val in (stored, exported)]
    assert runs[0].validation["psnr"] == pytest.approx(runs[1].validation["psnr"])
    with pytest.raises(InputError, match="one split of a dataset"):
        train(tmp_path / "data/train", tmp_path / "other")


def test_a_full_gpu_is_a_message(built, tmp_path, monkeypatch):
    def fill(*_):
        raise torch.OutOfMemoryError

    on_batches(monkeypatch, fill)
    with pytest.raises(FlaresynthError, match="Lower batch_size"):
        train(built, tmp_path)


def test_a_loading_workers_error_is_one_message(dataset, tmp_path):
    (dataset / "train/input/c/1/0/0/0").unlink()
    result = cli(*flags(dataset, tmp_path / "run"), "--workers=1")
    assert result.exit_code == 1 and "is missing" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_dry_run_fills_the_cache_and_writes_no_run(world, tmp_path, cache):
    result = cli(*flags(world.recipe, tmp_path / "run"), "--dry-run", "--json")
    assert json.loads(result.stdout)["steps"] == 0 and not (tmp_path / "run").exists()
    assert len(list(cache.glob("flares/*"))) == 8


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ("photos", {}, "Photos alone go to --backgrounds"),
        ("flare7kstar", {}, "Did you mean 'flare7k-star'"),
        ("photos", {"data.seed": 1}, "are for a recipe"),
        ("small.yaml", {"data.lights.fvo": 1}, "Did you mean 'fov'"),
        ("small.yaml", {"size": 64}, "Raise short_side too"),
        ("small.yaml", {"data.haze.near": 100}, "beyond far's 60"),
        ("small.yaml", {"rate": 1}, "Did you mean 'optimizer.rate'"),
        ("small.yaml", {"loss.perceptual": 1}, "--set loss.vgg=FILE"),
    ],
)
def test_mistakes_are_named(world, tmp_path, monkeypatch, data, settings, message):
    monkeypatch.chdir(world.root)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: open("/absent"))  # noqa
    result = cli(*flags(data, tmp_path / "run", settings))
    assert result.exit_code == 2 and message in result.stderr and not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["uformer", "restormer", "mprnet", "hinet", "unet"])
def test_the_papers_configs(name):
    plain, focused = (flaresynth.load_config(n) for n in (name, f"{name}-afm"))
    assert (plain.network.name, plain.network.afm, focused.network.afm) == (name, "off", "learned")
    assert (focused.steps, focused.batch_size, focused.size, focused.ema) == (600_000, 4, 512, 0.9)
    assert focused.network.name == name and f"{name}-afm" in cli("configs").stdout


def test_a_configs_recipe_paths_start_at_its_file(tmp_path):
    (tmp_path / "c.yaml").write_text("extends: lite\ndata:\n  flares: {path: mine}\n  seed: -1\n")
    with pytest.raises(InputError, match=r"c.yaml, line 4: seed = -1"):
        flaresynth.load_config(tmp_path / "c.yaml")
    config = flaresynth.load_config(tmp_path / "c.yaml", overrides=["data.seed=1"])
    assert config.data["flares.path"] == str(tmp_path / "mine") and config.data["size"] == 160
    assert flaresynth.load_config(config) == config


SPY = """
import os, sys, torch
from flaresynth.cli import main
from flaresynth.training.loop.trainer import Trainer

seen, step = [], Trainer.step

def spying(trainer, batch):
    result = step(trainer, batch)
    seen.extend(batch["index"].tolist())
    torch.save((seen, trainer.network.state_dict()), f"rank{os.environ['RANK']}.pt")
    return result

Trainer.step = spying
main(sys.argv[1:])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_with_plugins_under_the_launcher(world, tmp_path, plugin):
    example = plugin((Path(__file__).parents[3] / "examples/my_network.py").read_text("utf-8"))
    settings = {"data.size": 32, "network.name": "my_network", "loss.edges": 0.5}
    (tmp_path / "spy.py").write_text(SPY)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
    launcher += ["--num_processes=2", "--main_process_ip=127.0.0.1", f"--main_process_port={port}"]
    result = subprocess.run(
        [
            *launcher,
            "spy.py",
            *flags(world.recipe, "two", settings),
            f"--plugin={example}",
            "--json",
        ],
        cwd=tmp_path,
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["steps"] == 6
    (first, ours), (second, theirs) = (torch.load(tmp_path / f"rank{n}.pt") for n in (0, 1))
    assert len(first) == len(second) and sorted(first + second) == list(range(24))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    train(world.recipe, tmp_path / "one", settings)
    assert_same_weights(tmp_path / "one", tmp_path / "two", 1e-4)
