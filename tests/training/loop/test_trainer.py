"""One optimiser step, on each device."""

import copy
import math
from pathlib import Path

import pytest
import torch
from waits import recording_waits

from flaresynth import FlaresynthError, load_config
from flaresynth.training.loop.machine import start_accelerator
from flaresynth.training.loop.trainer import Trainer
from flaresynth.training.losses.total import TotalLoss
from flaresynth.training.networks import build_network


def make_trainer(device, name="lite", **machine):
    settings = {"network.width": 8, "machine": {"compile": False, **machine}}
    config = load_config(name, overrides=settings | {"loss.perceptual": 0})
    accelerator = start_accelerator(config, device, [], Path())
    torch.manual_seed(0)
    return Trainer(config, build_network(config.network), TotalLoss(config.loss), accelerator)


def batch(device, has_nan=False):
    target = torch.rand(2, 3, 32, 32, generator=torch.Generator().manual_seed(0)) / 2
    return {
        "input": (target + (math.nan if has_nan else 0.2)).to(device),
        "target": target.to(device),
    }


@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_a_step_of_lite_never_waits_for_the_device(device, precision):
    if device == "mps":
        pytest.skip("a step waits on Apple's GPUs")
    trainer, data = make_trainer(device, precision=precision), batch(device)
    trainer.step(data)  # The first step chooses kernels and makes the optimisers' state.
    with recording_waits(device) as waits:
        trainer.step(data)
    assert not waits


def test_the_check_for_waits_finds_them():
    values = torch.ones(3)
    for wait in (values.sum().item, lambda: values[values > 0], lambda: values.new_tensor(2)):
        with recording_waits("cpu") as waits:
            wait()
        assert waits


# `lite` has Muon and Adam, and U-Net has batch norm.
@pytest.mark.parametrize("name", ["lite", "unet"])
def test_a_step_with_nan_changes_no_weight_average_or_optimiser(device, name):
    trainer = make_trainer(device, name, precision="float32")

    def state():
        parts = copy.deepcopy(trainer.state_dict())
        optimizers = [parts[key]["state"] for key in ("adam", "muon") if key in parts]
        return [parts["network"], parts["average"], *optimizers]

    for _ in range(3):
        trainer.step(batch(device))
    before = state()
    trainer.step(batch(device, has_nan=True))
    torch.testing.assert_close(state(), before, rtol=0, atol=0)
    trainer.step(batch(device))
    for after, earlier in zip(state(), before, strict=True):
        with pytest.raises(AssertionError, match="not equal"):
            torch.testing.assert_close(after, earlier, rtol=0, atol=0)


def test_a_run_stops_at_exactly_the_limit_of_skips_in_a_row(device, monkeypatch):
    monkeypatch.setattr("flaresynth.training.loop.trainer._MOST_SKIPS", 4)
    trainer = make_trainer(device, precision="float32")
    with pytest.raises(FlaresynthError, match="4 gradients in a row, up to step 10,"):
        for step in range(1, 20):
            trainer.step(batch(device, has_nan=step not in (1, 2, 6)))
