"""The models in the package improve pictures of scenes that they have never seen."""

import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio as psnr
from world import cli, save

import flaresynth


@pytest.mark.parametrize(
    ("options", "recipe"), [([], "night"), (["--checkpoint", "haze"], "foggy-night")]
)
def test_restore_brings_samples_closer_to_their_targets(options, recipe, tmp_path):
    unseen = {"backgrounds.seed": 1011, "seed": 1011, "size": 256}
    samples = flaresynth.stream(recipe, length=6, scenes=6, overrides=unseen, workers=1)
    pairs = [samples.arrays(index) for index in range(6)]
    for index, pair in enumerate(pairs):
        save(tmp_path / f"in/{index}.png", pair["input"])
    result = cli("restore", tmp_path / "in", "--out", tmp_path / "out", *options)
    assert result.exit_code == 0, result.stderr
    restored = np.stack([Image.open(tmp_path / f"out/{index}.png") for index in range(6)])
    inputs, targets = (np.stack([pair[name] for pair in pairs]) for name in ("input", "target"))
    assert psnr(targets, restored) > psnr(targets, inputs) + 2
