"""Each shipped checkpoint agrees with its card, and may be shared under our licence."""

import hashlib
import re
import shlex

import pytest

from flaresynth import load_config
from flaresynth.cli.training import train
from flaresynth.training.checkpoints import load_checkpoint
from flaresynth.training.models import FOLDER, MODELS

pytestmark = pytest.mark.parametrize(
    "file", sorted(FOLDER.glob("*.safetensors")), ids=lambda file: file.stem
)


def card_of(file):
    return file.with_suffix(".md").read_text("utf-8")


def test_the_card_states_what_the_checkpoint_records(file):
    network, origin = load_checkpoint(file)
    parameters = sum(weights.numel() for weights in network.parameters())
    rows = {
        "Network": f"`{network.settings.name}`, {parameters:,} parameters",
        "Steps": f"{origin.steps:,}",
        "Data id": f"`{origin.data_id}`",
        "Sources": "; ".join(f"{name} ({licence})" for name, licence in origin.licences.items()),
        "Release": origin.release,
        "SHA-256": f"`{hashlib.sha256(file.read_bytes()).hexdigest()}`",
        "Licence": "Apache-2.0",
    }
    table = "\n".join(f"| {label} | {value} |" for label, value in rows.items())
    assert table in card_of(file), f"the card needs these rows:\n{table}"


def test_the_cards_command_trains_this_network_for_these_steps(file):
    [command] = re.findall(r"(?ms)^```sh\nflaresynth train (.*?)^```", card_of(file))
    given = train.make_context("train", shlex.split(command.replace("\\\n", " "))).params
    config = load_config(given["config"], steps=given["steps"], overrides=given["overrides"])
    network, origin = load_checkpoint(file)
    assert (config.network, config.steps) == (network.settings, origin.steps)
    assert [given[name] for name in ("backgrounds", "flares", "real")] == [None] * 3


def test_the_card_is_filled_in(file):
    card = card_of(file)
    assert {"Training", "Scores", "Where it fails"} <= set(re.findall(r"(?m)^## (.*)", card))
    assert "fitted to real" in " ".join(card.split()) and "FILL" not in card


def test_the_model_is_small_and_made_only_from_generated_data(file):
    assert file.stem in MODELS and file.stat().st_size < 5_000_000
    licences = load_checkpoint(file).provenance.licences
    assert "generated scenes" in licences and set(licences.values()) == {"no restriction"}
