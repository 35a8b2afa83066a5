import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import linalg
from world import cli, photo, save

import flaresynth
from flaresynth import InputError
from flaresynth.training.evaluation.realism.fid import frechet_distance
from flaresynth.training.evaluation.realism.measure import realism


def features(seed, count):
    return np.random.default_rng(seed).normal(seed / 4, 1 + seed / 4, (count, 12))


@pytest.mark.parametrize("counts", [(50, 40), (30, 5)])
def test_the_frechet_distance_is_the_textbooks(counts):
    ours, theirs = features(0, counts[0]), features(1, counts[1])
    a, b = np.cov(ours.T), np.cov(theirs.T)
    roots = np.sqrt(np.abs(linalg.eigvals(a @ b))).sum()
    expected = np.square(ours.mean(0) - theirs.mean(0)).sum() + np.trace(a + b) - 2 * roots
    assert frechet_distance(ours, theirs) == pytest.approx(expected, 1e-5)


def test_the_command_gives_the_distance_and_the_counts(tiny_inception, tmp_path):
    for folder, levels in {"ours": (10, 20, 30), "real": (50, 50)}.items():
        for number, level in enumerate(levels):
            save(tmp_path / f"{folder}/{number}.png", np.full((9, 9, 3), level, np.uint8))
    printed = cli("realism", tmp_path / "ours", "--real", tmp_path / "real", "--json").stdout
    expected = 3 * (30**2 + 10**2)  # In each channel, the means are 30 apart and the deviations 10.
    assert json.loads(printed) == pytest.approx(
        {"fid": expected, "dataset_count": 3, "real_count": 2}
    )


def test_an_export_is_as_far_as_its_dataset(world, tiny_inception, tmp_path):
    stored = world.build(tmp_path / "data", {"splits.val": 3})
    exported = flaresynth.export(stored, tmp_path / "pairs", workers=1, progress=False)
    options = {"real": world.root / "photos"}
    for split in ("train", "val"):
        ours, theirs = (flaresynth.realism(x, split=split, **options) for x in (stored, exported))
        assert ours == theirs
    with pytest.raises(InputError, match="no 'test' split"):
        flaresynth.realism(exported, split="test", **options)


def test_fid_takes_local_weights_and_refuses_others(tmp_path, monkeypatch):
    from torch_fidelity import FeatureExtractorInceptionV3

    with monkeypatch.context() as patch:
        patch.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        torch.save({}, tmp_path / "empty.pth")
        network = FeatureExtractorInceptionV3("a", ["2048"], str(tmp_path / "empty.pth"))
    torch.save(network.state_dict(), tmp_path / "inception.pth")
    for number in range(2):
        save(tmp_path / f"real/{number}.png", photo(number))
    same = realism(tmp_path / "real", tmp_path / "real", fid_weights=tmp_path / "inception.pth")
    assert same.fid == pytest.approx(0, abs=1e-6)
    with pytest.raises(InputError, match="Inception's weights"):
        realism(tmp_path / "real", tmp_path / "real", fid_weights=tmp_path / "empty.pth")


def test_measuring_does_not_load_the_renderer():
    module = "flaresynth.training.evaluation.realism.measure"
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert module in loaded and not {"numba", "flaresynth.synthesis.assets"} & set(loaded)


def test_an_export_among_the_real_photos_does_not_count_as_real(built, tiny_inception, tmp_path):
    for number in range(3):
        save(tmp_path / f"real/{number}.png", photo(number))
    flaresynth.export(built, tmp_path / "real/pairs", workers=1, progress=False)
    assert realism(built, tmp_path / "real").real_count == 3


def test_a_sets_own_lists_decide_its_splits(tiny_inception, tmp_path):
    for number in range(5):
        for side in ("input", "gt"):
            save(tmp_path / f"{side}/{number}.png", photo(number))
    (tmp_path / "train.json").write_text('["0.png", "1.png", "2.png"]')
    (tmp_path / "test.json").write_text('["3.png", "4.png"]')
    assert realism(tmp_path, tmp_path, split="test").dataset_count == 2
    with pytest.raises(InputError, match="no 'val' split"):
        realism(tmp_path, tmp_path, split="val")
