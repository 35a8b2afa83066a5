import importlib
import json
import statistics

import numpy as np
import pytest
from skimage import data
from world import cli, photo, save

import flaresynth
from flaresynth.training.checkpoints import load_checkpoint
from flaresynth.training.config import load_config
from flaresynth.training.loop.trainer import Trainer


def test_score_equals_train_and_keeps_its_runs(world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(3):
        save(tmp_path / f"pairs/gt/gt_{number}.png", photo(number) // 2)
        save(tmp_path / f"pairs/input/input_{number}.png", photo(number) // 2 + 10)
    command = ["score", "--recipe", world.recipe, "--pairs=pairs", "--samples=160", "--no-lpips"]
    first = json.loads(cli(*command, "--json").stdout)
    assert first["input"]["psnr"] == pytest.approx(28.1308, abs=1e-4)  # 20·log10(255 / 10)
    assert first["count"] == 3 and first["spread"]["psnr"] is None
    alone = flaresynth.train("lite", world.recipe, "alone", val="pairs", steps=20)
    assert first["psnr"] == alone.validation["psnr"] != first["input"]["psnr"]

    assert "cannot judge" in cli(*command, "--set=backgrounds.fit=crop").stderr
    steps, step = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda *given: steps.append(1) or step(*given))
    both = json.loads(cli(*command, "--seeds=2", "--json").stdout)
    scores = both["seeds"]["psnr"]
    assert len(steps) == 20 and scores[0] == first["psnr"] != scores[1]
    assert (both["psnr"], both["spread"]["psnr"]) == (
        statistics.fmean(scores),
        statistics.stdev(scores),
    )
    assert f"{both['psnr']:.3f}" in cli(*command, "--seeds=2").stdout and len(steps) == 20


def write_pairs(root, error=10, first=100):
    for number in range(2):
        save(root / f"gt/{number}.png", photo(first + number) // 2)
        save(root / f"input/{number}.png", photo(first + number) // 2 + error)
    return root


def quick_score(recipe, pairs, runs, **options):
    return flaresynth.score(recipe, pairs, samples=8, runs=runs, lpips=False, **options)


def test_each_folder_of_pairs_is_reported_with_its_own_masks(world, tmp_path):
    plain, covered = write_pairs(tmp_path / "plain"), write_pairs(tmp_path / "covered", 20)
    mask = np.zeros((80, 96), np.uint8)
    mask[:20] = 255
    for number in range(2):
        save(covered / f"mask/{number}.png", mask)
    alone = quick_score(world.recipe, plain, tmp_path / "runs").summary()
    command = ["score", "--recipe", world.recipe, "--samples=8", "--no-lpips"]
    command += [f"--pairs={plain}", f"--pairs={covered}", f"--runs={tmp_path / 'runs'}"]
    both = json.loads(cli(*command, "--json").stdout)
    first, second = both.pop("results")
    assert alone.pop("results") == [first] and alone == both
    assert (first["masked_psnr"], second["g_psnr"]) == (None, None)
    assert second["input"]["masked_psnr"] == pytest.approx(22.1102, abs=1e-4)  # 20·log10(255 / 20)
    table = cli(*command).stdout
    assert covered.as_posix() in table and f"{second['masked_psnr']:.3f}" in table


DIM = """
from dataclasses import dataclass

@dataclass
class Amount:
    gain: float

class Dim(flaresynth.Effect):
    name, version, where = "dim", 1, "lens"

    def draw(self, draws):
        return Amount({gain})

    def apply(self, amount, frame):
        frame.image *= amount.gain
"""


def test_a_run_is_reused_only_for_the_same_source_config_and_generator(
    plugin, tmp_path, monkeypatch
):
    pairs, photos, runs = write_pairs(tmp_path / "pairs"), tmp_path / "photos", []
    save(photos / "a.png", data.coffee())

    def stop_at_training(config, recipe, out, **options):
        runs.append(out)
        raise InterruptedError

    def start():
        with pytest.raises(InterruptedError):
            quick_score("night", pairs, tmp_path, overrides={"effects.dim": {}}, backgrounds=photos)
        return len(set(runs))

    module = importlib.import_module("flaresynth.training.evaluation.score")
    monkeypatch.setattr(module, "train", stop_at_training)
    plugin(DIM.format(gain=0.5))
    assert start() == start() == 1
    plugin(DIM.format(gain=0.25))
    assert start() == 2
    monkeypatch.setattr("flaresynth.pipeline.inputs.GENERATOR_VERSION", 999)
    assert start() == 3
    lite = load_config("lite", overrides={"loss.l1": 7})
    monkeypatch.setattr(module, "load_config", lambda _, **keys: load_config(lite, **keys))
    assert start() == 4


def test_pairs_that_show_a_training_photo_are_refused(tmp_path):
    pairs = write_pairs(tmp_path / "pairs")
    save(pairs / "gt/7.png", data.astronaut())
    save(pairs / "input/7.png", data.astronaut() // 2 + 100)
    save(tmp_path / "photos/other.png", data.coffee())
    save(tmp_path / "photos/copy.jpg", data.astronaut())
    with pytest.raises(flaresynth.InputError, match=r"(?s)same pictures as the pairs.*copy\.jpg"):
        quick_score("night", pairs, tmp_path / "runs", backgrounds=tmp_path / "photos")
    assert not (tmp_path / "runs").exists()


def test_a_haze_recipe_is_judged_by_the_small_dehazer(tmp_path):
    result = quick_score("foggy-night", write_pairs(tmp_path / "pairs"), tmp_path, scenes=1)
    assert load_checkpoint(result.checkpoints[0]).network.settings.name == "lite_haze"
    assert result.summary()["psnr"] == pytest.approx(28.13, abs=0.1)  # one step changes little
