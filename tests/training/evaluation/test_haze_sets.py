"""The published haze sets' layouts, and scores without ground truth."""

import csv
import json
import math
import sys
from types import SimpleNamespace

import pytest
import torch
from world import cli, photo, save, write_flat_images

from flaresynth import InputError, evaluate
from flaresynth.progress import Progress
from flaresynth.training.data.datasets import open_stored, open_validation
from flaresynth.training.evaluation.quality.niqe import niqe

QUIET = Progress(False)


def names(examples):
    return [(pair.input.path, pair.target.path) for pair in examples.pairs]


@pytest.mark.parametrize("folders", [("hazy", "clear"), (".", "."), ("fog", "sharp")])
@pytest.mark.parametrize(
    ("hazy", "clear", "beside"),
    [
        ("1_NighttimeHazy_1.png 2_NighttimeHazy_1.png", "1.jpg 2.jpg", "1_lowLight_1.png"),
        (
            "a_1_NighttimeHazy_1.png a_1_NighttimeHazy_2.png",
            "a_1.png a_1.png",
            "a_1_lowLight_2.png",
        ),
        ("ulm_07_left_nightHazy.png", "ulm_07_left.png", "ulm_07_left_lowLight.png"),
    ],
    ids=["NHR", "NHM", "NHC"],
)
def test_suffixes_pair_for_training_and_scoring(tmp_path, capsys, folders, hazy, clear, beside):
    inputs, truth = (tmp_path / folder for folder in folders)
    write_flat_images(inputs, hazy, value=110)
    write_flat_images(inputs, beside, value=5)
    write_flat_images(truth, clear, value=100)
    given = (inputs, QUIET, truth) if folders[0] == "fog" else (tmp_path, QUIET)
    assert names(open_stored(*given).train) == list(zip(hazy.split(), clear.split(), strict=True))
    scores = evaluate(inputs, truth, lpips=False).summary()
    assert scores["psnr"] == pytest.approx(20 * math.log10(25.5))
    assert (scores["count"], scores["notes"], capsys.readouterr().err) == (
        len(hazy.split()),
        [],
        "",
    )


def test_densities_in_subfolders_share_one_clear_image_and_strays_are_named(tmp_path, capsys):
    write_flat_images(
        tmp_path / "hazy", "0.01/a_nightHazy.png 0.02/a_nightHazy.png 0.01/b_nightHazy.png"
    )
    write_flat_images(tmp_path / "clear", "a.png c.png")
    assert [clear for _, clear in names(open_stored(tmp_path, QUIET).train)] == ["a.png"] * 2
    warning = capsys.readouterr().err
    assert "b_nightHazy.png has no match" in warning and "c.png has no match" in warning
    write_flat_images(tmp_path / "clear", "a.jpg")
    with pytest.raises(InputError, match=r"a\.jpg, a\.png with 0\.01/a_nightHazy"):
        open_stored(tmp_path, QUIET)


def test_hazy_images_alone_are_not_their_own_truth(tmp_path):
    write_flat_images(tmp_path, "1_NighttimeHazy_1.png 1_lowLight_1.png")
    with pytest.raises(InputError, match="its own ground truth"):
        open_stored(tmp_path, QUIET)


def test_nhms_clear_images_are_resized_only_if_their_proportions_agree(tmp_path):
    write_flat_images(tmp_path, "hazy/a_NighttimeHazy_1.png", size=(51, 34), value=110)
    write_flat_images(tmp_path, "clear/a.png", size=(150, 101), value=100)
    assert open_stored(tmp_path, QUIET).train.arrays(0)["target"].shape == (34, 51, 3)
    scores = evaluate(tmp_path / "hazy", tmp_path / "clear", lpips=False).summary()
    assert (
        scores["psnr"] == pytest.approx(20 * math.log10(25.5)) and "resized" in scores["notes"][0]
    )
    write_flat_images(tmp_path, "clear/a.png", size=(101, 150))
    with pytest.raises(InputError, match="must be of one size"):
        open_stored(tmp_path, QUIET)


def test_unreal_nh_trains_on_train_and_validates_on_val(tmp_path):
    crops = {"train": "00001_1_001.png", "val": "00002_4_008.png", "test": "00003_1_001.png"}
    for split, name in crops.items():
        write_flat_images(tmp_path / split, f"hazy/{name} clear/{name}")
    data = open_stored(tmp_path, QUIET)
    found = data.train, data.val, open_validation(tmp_path / "test", QUIET)
    assert list(map(names, found)) == [[(name, name)] for name in crops.values()]
    assert open_validation(tmp_path, QUIET) == data.val


@pytest.fixture
def pyiqa(tmp_path, monkeypatch):
    """A stand-in with pyiqa's interface. Its MUSIQ is the mean of the blue channel."""

    def create_metric(metric_name, as_loss=False, device=None):
        print("Downloading")
        assert metric_name == "musiq-ava"
        if module.offline:
            raise OSError("no route")

        def metric(batch):
            assert (batch.shape, batch.dtype) == ((1, 3, 400, 600), torch.float32)
            return batch[:, 2].mean().view(1, 1)

        return metric

    module = SimpleNamespace(create_metric=create_metric, offline=False, __version__="0.1.16")
    monkeypatch.setitem(sys.modules, "pyiqa", module)
    monkeypatch.chdir(tmp_path)
    write_flat_images(tmp_path, "real/real_002.jpg real/real_010.jpg real/real_095.jpg", value=51)
    save(tmp_path / "out/real_002.png", photo(0, 600, 400))
    write_flat_images(tmp_path, "out/real_010.png", size=(30, 70), value=0)
    return module


def test_without_ground_truth_the_scores_are_niqe_and_musiq(pyiqa, tmp_path):
    flags = ["evaluate", "--pred=real", "--pred=out"]
    result = json.loads(cli(*flags, "--json", "--csv=scores.csv").stdout)
    flat, textured = result["results"]
    expected = niqe(photo(0, 600, 400))
    assert (flat["niqe"], textured["niqe"], textured["counts"]["niqe"]) == (None, expected, 1)
    blue = photo(0, 600, 400)[..., 2].mean() / 255
    assert [flat["musiq_ava"], textured["musiq_ava"]] == pytest.approx([0.2, blue / 2], abs=1e-5)
    assert result["count"] == 2 and "flat" in result["not_computed"]["niqe"]
    assert "real_095.jpg has no match" in result["unmatched"][0]
    rows = list(csv.DictReader((tmp_path / "scores.csv").read_text("utf-8-sig").splitlines()))
    assert [row["niqe"] and float(row["niqe"]) for row in rows] == ["", "", expected, ""]
    assert cli(*flags).stdout.splitlines()[2].split()[:3] == ["MUSIQ-AVA", "2", "0.2000"]
    with pytest.raises(InputError, match=r"needs? the ground truth"):
        evaluate("real", mask="out")


def test_niqe_needs_no_pyiqa_and_a_missing_musiq_is_explained(pyiqa, monkeypatch):
    pyiqa.offline = True
    scores = evaluate("out").summary()
    assert scores["niqe"] and scores["musiq_ava"] is None
    assert "no route" in scores["not_computed"]["musiq_ava"]
    monkeypatch.setitem(sys.modules, "pyiqa", None)
    without = evaluate("out").summary()
    assert without["niqe"] == scores["niqe"]
    assert "flaresynth[quality]" in without["not_computed"]["musiq_ava"]
