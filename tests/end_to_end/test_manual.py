"""The manual's commands and programs, run as printed, but on tiny data and offline.

Each page starts in a new folder that holds only the inputs that a reader would bring.
"""

import json
import re
import runpy
import shlex
import shutil
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from distributed import LocalCluster
from drives import write_drive, write_kitti
from ruamel.yaml import YAML
from world import cli, flare_and_light, photo, save

import flaresynth
from flaresynth.plugins import registry
from flaresynth.recipe.schema import Overlay, Schema
from flaresynth.training.checkpoints import Provenance, save_checkpoint
from flaresynth.training.models import model_file
from flaresynth.training.networks import build_network

ROOT = Path(__file__).parents[2]
SIDE = 32
OFFLINE = {
    "evaluate": ["--no-lpips", "--json"],
    "score": ["--no-lpips", "--samples", 16, "--json"],
    "realism": ["--json"],
    "train": ["--workers", 0],
}


def blocks(page):
    """Return the language and the text of each block of code."""
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", (ROOT / page).read_text("utf-8"))


def follow(page, replacements=()):
    """Do what the page says. Return what each command printed, and the programs' variables."""
    printed, variables = {}, {}
    for language, text in blocks(page):
        for old, new in replacements:
            text = text.replace(old, new)
        if named := re.match(r"# File: (\S+)", text):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(text, "utf-8")
        elif language == "python":
            exec(text, variables)
        elif language == "sh":
            lines = text.replace("\\\n", " ").splitlines()
            for words in filter(None, (shlex.split(line, comments=True) for line in lines)):
                printed[words[1]] = run(words)
        else:
            assert language == "text" and "flaresynth " not in text, f"nothing checks:\n{text}"
    return printed, variables


def run(words):
    assert words[0] == "flaresynth"
    words, file = (words[:-2], words[-1]) if words[-2] == ">" else (words, None)
    result = cli(*words[1:], *OFFLINE.get(words[1], []))
    assert result.exit_code == 0, (words, result.stderr)
    if file:
        Path(file).write_text(result.stdout, "utf-8")
    return result.stdout


@pytest.fixture(scope="module")
def inputs(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for name in ("Flickr24K", "my-photos"):
        shutil.copytree(world.root / "photos", folder / name)
    shutil.copytree(world.root / "flares", folder / "Flare7Kpp")
    save(folder / "night-street.jpg", photo(20))
    for number in range(3):
        save(folder / f"foggy-nights/{number}.jpg", photo(30 + number) // 2)
    return folder


@pytest.fixture(autouse=True)
def new_user(inputs, world, tiny_models, tmp_path, monkeypatch):
    """Work in a copy of the inputs, with every recipe, config and model made tiny."""
    validate = Schema.validate_merged

    def validate_tiny(self, merged, overlays):
        full = validate(self, merged, overlays)
        if isinstance(full, flaresynth.Recipe):
            tiny = tiny_recipe(full, world)
        else:
            tiny = {"size": SIDE, "short_side": SIDE, "batch_size": 2, "loss.perceptual": 0}
            tiny["steps"] = 3 if full.staged else 2
        values = {tuple(key.split(".")): value for key, value in tiny.items()}
        overlays = [*overlays, Overlay(values, "the test")]
        return validate(self, self.merge(overlays), overlays)

    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "home"))
    monkeypatch.setattr(Schema, "validate_merged", validate_tiny)
    monkeypatch.setattr("flaresynth.execution.local.usable_cores", lambda: 1)
    yield
    plugins = [cls for kind in registry._REGISTERED.values() for cls in kind.values()]
    registry.forget_modules({cls.__module__ for cls in plugins if not cls.is_shipped()})


def tiny_recipe(recipe, world):
    tiny = {} if recipe.backgrounds.whole else {"size": SIDE}
    tiny |= {f"splits.{name}": 4 for name, count in recipe.splits if count not in (0, "all")}
    if recipe.flares.generate:
        tiny["flares.generate"] = 3
    has_depth = recipe.depth.path or recipe.depth.kind
    if recipe.needs_depth_maps and not has_depth and recipe.backgrounds.layout == "plain":
        tiny |= {"depth.path": str(world.root / "depth"), "depth.kind": "disparity"}
    return tiny | {"depth.model": None}


def test_every_guide_has_a_test():
    guides = [page.stem.replace("-", "_") for page in ROOT.glob("docs/guides/**/*.md")]
    assert guides and [name for name in guides if f"test_the_{name}_guide" not in globals()] == []


def test_the_readme_leads_from_nothing_to_cleaned_pictures():
    _, variables = follow("README.md")
    assert len(list(Path("compared").iterdir())) == 4 and Path("fog.png").exists()
    assert Path("report.html").exists() and Path("cleaned/night-street.png").exists()
    assert variables["flared"].shape == (4, 3, SIDE, SIDE)


def test_the_build_guide():
    follow("docs/guides/build.md", [("--count 500", "--count 1")])
    assert len(flaresynth.open_dataset("night.zarr")) == 4
    assert "lights" in json.loads(Path("recipe.schema.json").read_text("utf-8"))["properties"]


def test_the_recipes_guide():
    for number in range(2):
        save(Path(f"lamps/{number}.png"), flare_and_light(number)[0])
    follow("docs/guides/recipes.md")
    assert not flaresynth.verify("star.zarr") and not flaresynth.verify("haze.zarr")
    assert len(list(Path("library/Light_Source").iterdir())) == 2
    assert Path("mine/night-street.png").exists()


def test_the_augment_guide(monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")  # or importing it goes online
    _, variables = follow("docs/guides/augment.md")
    image, result = variables["image"], variables["result"]
    assert all((variables[name] != image).any() for name in ("flared", "hazy", "foggy"))
    assert variables["tensor"].shape == (3, *image.shape[:2])
    assert variables["target"]["boxes"] is variables["boxes"]
    np.testing.assert_allclose(result["bboxes"], [[10, 20, 50, 60, 1]], atol=1e-4)


def test_the_driving_guide():
    write_drive(Path.cwd()), write_kitti(Path("kitti"))
    calibration = ("1100, principal_point: [950, 545]", "92, principal_point: [79, 45]")
    _, variables = follow("docs/guides/driving.md", [calibration, ("[1280, 720]", "[80, 45]")])
    assert len(list(Path("flared").glob("*/input/seq*/cam/*.png"))) == 12
    assert len(list(Path("foggy").glob("*/input/image_2/*.png"))) == 3
    scale = SIDE / 90  # the frames are 90 px high
    assert variables["right"] - variables["left"] == pytest.approx(200 * scale, rel=0.02)


def test_the_train_guide(monkeypatch):
    _, variables = follow("docs/guides/train.md")
    assert Path("runs/night/log.csv").exists() and Path(variables["result"]).exists()
    assert Path("runs/stages/stage3.safetensors").exists() and Path("cleared/0.png").exists()

    datasets = []
    stand_in = SimpleNamespace(DATASET_REGISTRY=SimpleNamespace(register=datasets.append))
    monkeypatch.setitem(sys.modules, "basicsr.utils.registry", stand_in)
    runpy.run_path("basicsr/data/flaresynth_dataset.py")
    [dataset] = datasets
    for phase, options in YAML(typ="safe").load(Path("options.yml"))["datasets"].items():
        assert options["type"] == dataset.__name__
        assert dataset({**options, "phase": phase})[0]["lq"].shape == (3, SIDE, SIDE)


def test_the_restore_guide():
    torch.manual_seed(0)
    network = build_network(flaresynth.load_config("lite", overrides={"network.width": 2}).network)
    torch.nn.init.normal_(network.backbone.predict_maps.head.weight)  # it starts as the identity
    save_checkpoint(model_file("flare"), network.state_dict(), network.settings, Provenance())
    _, variables = follow("docs/guides/restore.md")
    assert variables["result"].reused == 9
    written = variables["Image"].open("my-results/night-street.png")
    assert np.array_equal(written, variables["clean"]) and Path("cleared/0.jpg").exists()

    module = variables["program"].module()
    for size in [(1000, 1500), (900, 200), (100, 900), (288, 288), (33, 35), (9, 20), (1, 1)]:
        image = torch.rand(1, 3, *size)
        with torch.no_grad():
            expected = variables["network"](image)
            exported = module(image)
        [from_onnx] = variables["session"].run(None, {"image": image.numpy()})
        assert (expected[:, :3] - image).abs().max() > 0.01
        np.testing.assert_allclose(exported, expected, atol=1e-5)
        np.testing.assert_allclose(from_onnx, expected, atol=1e-3)


def test_the_evaluate_guide(tiny_inception):
    mask = np.zeros((80, 96, 3), np.uint8)
    mask[:20], mask[20:30] = (255, 255, 0), (255, 0, 0)
    for number in range(2):
        clean = photo(40 + number) // 2
        pictures = {"real/gt": clean, "real/input": clean + 20, "real-restored": clean + 2}
        for folder, picture in (pictures | {"real/mask": mask}).items():
            save(Path(folder, f"{number}.png"), picture)
            save(Path(folder.replace("real", "flarex"), f"{number}.png"), picture)
    printed, _ = follow("docs/guides/evaluate.md")
    assert "| Ours | **42.11** | **42.11** |" in Path("psnr.md").read_text("utf-8")
    assert Path("results.tex").exists() and Path("comparison.png").exists()
    scores = [result["g_psnr"] for result in json.loads(printed["evaluate"])["results"]]
    assert scores == pytest.approx(20 * np.log10([255 / 20, 255 / 2]))
    assert len(json.loads(printed["score"])["checkpoints"]) == 3
    assert json.loads(printed["realism"])["real_count"] == 3


def test_the_share_guide(monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", Path("hf-cache").resolve())
    printed, variables = follow("docs/guides/share.md")
    assert np.array_equal(variables["sample"]["target"], variables["pair"]["train/target"])
    assert len(list(Path("direct/train/gt").glob("*.jpg"))) == 4
    assert variables["clean"].equal(flaresynth.open_dataset("demo.zarr")[0]["target"])
    assert "Identical" in printed["reproduce"]


def test_the_machines_guide():
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(processes=False, host="127.0.0.1", protocol="tcp", **options) as cluster:
        places = {"tcp://head:8786": cluster.scheduler_address, "s3://bucket": Path.cwd().as_uri()}
        follow("docs/guides/machines.md", places.items())
    first, second = (flaresynth.open_dataset(name) for name in ("on-cluster.zarr", "on-s3.zarr"))
    assert first[3]["input"].equal(second[3]["input"])


def test_the_extend_guide(tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    follow("docs/guides/extend.md")
    assert flaresynth.open_dataset("smudge.zarr").record(0)["smudge_radius"] == 80
    dark = flaresynth.open_dataset("low-light.zarr")[0]
    assert dark["input"].mean() < 0.6 * dark["target"].mean()
    assert "edges" in Path("runs/my-network/log.csv").read_text("utf-8")
    assert len(list(Path("unsmudged").iterdir())) == 4
    project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
    [module] = project["entry-points"][registry.ENTRY_POINTS].values()
    assert registry.find_plugin("effect", "smudge").__module__ == module


def test_the_python_reference():
    save(Path("photo.jpg"), photo(0))
    save(Path("flare.png"), flare_and_light(0)[0])
    _, variables = follow("docs/reference/python.md")
    assert len(variables["fresh"]) == 2_400_000
    assert variables["item"]["input"].shape == (3, SIDE, SIDE)
    assert variables["provenance"].steps == 1000
