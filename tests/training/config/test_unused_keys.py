"""A key of a training config changes the run, or is refused."""

import json

import pytest
from safetensors.torch import load_file
from training_tools import TINY, tiny_vgg, train, write_pairs

import flaresynth
from flaresynth import InputError, TrainConfig, load_config
from flaresynth.recipe.unread import flat_values
from flaresynth.training.config.loading import CONFIGS, config_overlays
from flaresynth.training.config.unused import DataFacts, refuse_unused_keys

STAGED = {"stages": [1, 1, 1]}
VGG = {"loss.perceptual": 1, "loss.vgg": "vgg.pth"}
# Another value for each key, and the settings without which it must be refused.
CHANGES = {
    "seed": (1, {}),
    "steps": (4, {}),
    "batch_size": (2, {}),
    "size": (16, {}),
    "short_side": (40, {}),
    "flip": (False, {}),
    "turn": (True, {}),
    "ema": (0, {}),
    "network.name": ("unet", {}),
    "network.width": (2, {}),
    "network.afm": (True, {}),
    "network.ridges": (False, {}),
    "network.keep_lamps": (False, {}),
    "loss.slopes": (0, {}),
    "loss.highlights": (100, {}),
    "loss.l1": (1, {}),
    "loss.rmse": (0.01, {}),
    "loss.psnr": (1, {}),
    "loss.reconstruction": (1, {}),
    "loss.perceptual_form": ("squared", VGG),
    "loss.vgg": ("other.pth", VGG),
    "optimizer.kind": ("adam", {}),
    "optimizer.rate": (0.1, {}),
    "optimizer.betas": ([0.5, 0.5], {}),
    "optimizer.warmup": (2, {}),
    "optimizer.halve_at": (1, {}),
    "optimizer.cooldown": (0, {}),
    "optimizer.cycle": (1, {}),
    "optimizer.cycle_peak": (3, {"optimizer.cycle": 1}),
    "optimizer.clip": (1e-6, {}),
    "machine.precision": ("bfloat16", {}),
    **{
        f"unsupervised.{key}": (0.5, {"stages": [0, 1, 0]})
        for key in ("rate", "dark_channel", "bright_channel", "spatial", "exposure", "colour")
    },
    "fine_tuning.rate": (0.1, STAGED),
    "fine_tuning.real_share": (1, STAGED),
    "fine_tuning.start": ("unsupervised", STAGED),
    "fine_tuning.bccr": (False, STAGED),
}
# These decide labels, logs, speed or restoring, or are what other tests are about.
NOT_BY_WEIGHTS = {
    "name",
    "stages",
    "init",
    "data",
    "loss.perceptual",
    "network.working_size",
    "network.map_size",
    "network.map_scales",
} | {
    f"machine.{key}"
    for key in ("compile", "log_every", "validate_every", "save_seconds", "trackers")
}


def test_every_key_changes_the_weights_or_is_refused(built, tmp_path, monkeypatch):
    assert CHANGES.keys() | NOT_BY_WEIGHTS == flat_values(TrainConfig().model_dump()).keys()
    monkeypatch.chdir(tmp_path)
    tiny_vgg(tmp_path / "vgg.pth")
    tiny_vgg(tmp_path / "other.pth", "D")
    real, known = write_pairs(tmp_path / "real", [50]) / "input", {}

    def weights(settings):
        if (key := json.dumps(settings)) not in known:
            photos = real if "stages" in settings else None
            result = train(built, f"run{len(known)}", {"steps": 3} | settings, real=photos)
            known[key] = [values.tolist() for values in load_file(result.checkpoint).values()]
        return known[key]

    for key, (value, needed) in CHANGES.items():
        # Muon needs wide layers.
        base = needed | ({"network.width": 16} if key == "optimizer.kind" else {})
        assert weights(base | {key: value}) != weights(base), key
        if needed:
            with pytest.raises(InputError, match=f"{key} does nothing"):
                load_config("lite", overrides={key: value})


@pytest.mark.parametrize(
    ("config", "overrides", "reason"),
    [
        ("nighthazeformer", ["stages=[0,1,1]", "optimizer.rate=1"], "no supervised stage"),
        ("nighthazeformer", ["stages=[0,1,0]", "loss.psnr=2"], "only the unsupervised"),
        ("nighthazeformer", ["stages=[1,0,1]", "fine_tuning.start=unsupervised"], "no unsuper"),
        ("nighthazeformer", ["loss.reconstruction=1"], "predicts no flare"),
        ("uformer", ["loss.perceptual=0", "loss.vgg=timm/vgg16.tv_in1k"], "perceptual is 0"),
    ],
)
def test_a_key_that_another_switches_off_is_refused(config, overrides, reason):
    with pytest.raises(InputError, match=reason):
        load_config(config, overrides=overrides)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"flip": False}, "flips its own samples"),
        ({"data.splits.train": 5}, "--samples N"),
        ({"data.storage.shard_size": 5}, "not stored"),
        ({"data.composite.mode": "convex", "loss.reconstruction": 1}, "adds up"),
    ],
)
def test_a_key_that_a_stream_leaves_unused_is_refused(world, tmp_path, settings, reason):
    with pytest.raises(InputError, match=reason):
        train(world.recipe, tmp_path / "run", settings)
    assert not (tmp_path / "run").exists()


def test_a_files_recipe_keys_are_refused_for_stored_data(built, tmp_path):
    (tmp_path / "c.yaml").write_text("extends: lite\ndata:\n  lights: {fov: 60}\n")
    with pytest.raises(InputError, match=r"c.yaml, line 3: data.lights.fov does nothing"):
        flaresynth.train(tmp_path / "c.yaml", built, tmp_path / "run")


@pytest.mark.parametrize("name", CONFIGS.shipped())
def test_a_shipped_config_and_its_copy_suit_any_data(name, tmp_path):
    (tmp_path / "copy.yaml").write_bytes(CONFIGS.shipped()[name].read_bytes())
    overrides = ["stages=[1,0,0]", "loss.perceptual=0"]
    for source in (name, tmp_path / "copy.yaml"):
        config = load_config(source, overrides=overrides)
        for facts in (DataFacts(False, False, False), DataFacts(True, True, False)):
            refuse_unused_keys(config_overlays(source, overrides), config, facts)
        assert config.loss.perceptual == 0


def test_a_stage_may_be_switched_off_with_its_keys_left_in_the_file(tmp_path):
    (tmp_path / "c.yaml").write_text("extends: nighthazeformer\nunsupervised: {colour: 3}\n")
    assert not load_config(tmp_path / "c.yaml", overrides=["stages=[1,0,0]"]).staged


def test_a_stored_run_resumes_with_keys_that_do_nothing(world, tmp_path):
    idle = {"optimizer.cycle_peak": 3, "data.size": 32}
    config = load_config("lite", overrides=TINY | {"data.size": 32})
    stored = config.model_dump() | {"optimizer": config.optimizer.model_dump() | {"cycle_peak": 3}}
    flaresynth.train(TrainConfig(**stored), world.recipe, tmp_path, device="cpu", workers=0)
    assert train(world.recipe, tmp_path, idle, steps=7).steps == 7
