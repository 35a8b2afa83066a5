"""How the shipped models are named, restored with and fine-tuned. The models are stand-ins."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from training_tools import write_pairs
from world import cli, save

import flaresynth
from flaresynth import InputError, load_config
from flaresynth.training import models
from flaresynth.training.checkpoints import load_checkpoint


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tiny_models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(Path("photos/a.png"), np.full((8, 8, 3), 200, np.uint8))


def restored_level(*options):
    result = cli("restore", "photos", "--out", "out", *options)
    assert result.exit_code == 0, result.stderr
    return np.asarray(Image.open("out/a.png")).max()


def own_copy_of_haze(path):
    Path(path).parent.mkdir(exist_ok=True)
    shutil.copy(models.model_file("haze"), path)


def test_restore_uses_the_flare_model_unless_another_is_named():
    assert [restored_level(), restored_level("--checkpoint", "haze")] == [149, 98]
    result = flaresynth.restore("haze", "photos", "out")
    assert (result.reused, result.made_with["checkpoint"]) == (1, "shipped:haze")


@pytest.mark.parametrize("own", ["flare", "flare/model.safetensors"])
def test_a_users_own_checkpoint_keeps_its_name_but_is_never_the_default(own):
    own_copy_of_haze(own)
    arguments = ["restore", "photos", "--out", "out", "--checkpoint"]
    assert cli(*arguments, "flare").stderr.count("Write shipped:flare for the shipped") == 1
    assert restored_level("--checkpoint", "flare") == 98
    assert restored_level() == restored_level("--checkpoint", "shipped:flare") == 149
    assert load_config("lite", overrides=["init=flare"]).init == str(Path("flare").absolute())


def test_a_folder_of_photos_does_not_hide_a_model():
    shutil.copytree("photos", "haze")
    assert restored_level("--checkpoint", "haze") == 98


@pytest.mark.parametrize(
    ("checkpoint", "reason"),
    [
        (Path("flare"), "does not exist"),
        ("./haze", "does not exist"),
        ("flares", "Did you mean 'flare'"),
        ("shipped:rain", "no shipped model 'rain'. Choose flare or haze"),
    ],
)
def test_only_the_exact_names_are_models(checkpoint, reason):
    with pytest.raises(InputError, match=reason):
        load_checkpoint(checkpoint)


@pytest.mark.parametrize("name", models.MODELS)
def test_fine_tuning_takes_the_models_network_weights_and_licences(name):
    pairs, start = write_pairs(Path("pairs"), range(2)), load_checkpoint(name).network
    keys = [f"init={name}", "size=32", "short_side=32", "batch_size=2", "optimizer.rate=1e-9"]
    for steps in (1, 2):  # the second run resumes
        flaresynth.train("lite", pairs, "run", steps=steps, overrides=keys, workers=0, device="cpu")
    tuned, origin = load_checkpoint("run")
    assert tuned.settings == start.settings != load_config("lite").network
    torch.testing.assert_close(tuned.state_dict(), start.state_dict(), atol=1e-5, rtol=0)
    assert origin.licences[f"init: {name} scenes"] == "Apache-2.0"
    assert (
        json.loads(Path("run/run.json").read_text("utf-8"))["config"]["init"] == f"shipped:{name}"
    )


def test_a_config_file_names_a_model_or_a_checkpoint_beside_it():
    own_copy_of_haze("configs/flare")
    for name, init in [("haze", "shipped:haze"), ("flare", str(Path("configs/flare").absolute()))]:
        Path("configs/mine.yaml").write_text(f"extends: lite\ninit: {name}\n")
        loaded = load_config("configs/mine.yaml")
        assert loaded.init == init and load_config(loaded) == loaded


@pytest.mark.parametrize(
    ("config", "key", "reason"),
    [
        ("lite", "network.width=8", "network.width: 2 there, 8 here"),
        ("unet", "network.width=2", "network.name: lite there, unet here"),
    ],
)
def test_a_model_never_silently_replaces_what_the_user_chose(config, key, reason):
    pairs = write_pairs(Path("pairs"), range(2))
    with pytest.raises(InputError, match=reason):
        flaresynth.train(config, pairs, "run", overrides=["init=flare", key], device="cpu")


def test_a_config_that_names_a_model_loads_without_torch():
    code = (
        "import sys, pathlib, flaresynth.training.models as models\n"
        "from flaresynth import load_config\n"
        "models.FOLDER = pathlib.Path(sys.argv[1])\n"
        "print(load_config('lite', overrides=['init=haze']).network.width, 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, models.FOLDER], text=True)
    assert printed.split() == ["3", "False"]
