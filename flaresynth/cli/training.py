"""The command that trains a network."""

from dataclasses import asdict
from typing import Any

import click

import flaresynth
from flaresynth.cli import completions, options
from flaresynth.cli.options import report


@click.command(cls=options.ResumableCommand)
@click.option(
    "--config",
    required=True,
    type=completions.CONFIG_OR_PATH,
    metavar="NAME|FILE",
    help="A shipped config (see `flaresynth configs`), or a YAML file.",
)
@click.option(
    "--data",
    required=True,
    type=completions.RECIPE_OR_PATH,
    metavar="DATASET|RECIPE|PAIRS",
    help="A stored dataset, a recipe to stream, or a folder of pairs or a published haze set.",
)
@click.option(
    "--out",
    required=True,
    type=completions.PATH,
    metavar="DIR",
    help="The folder for checkpoints and logs.",
)
@click.option(
    "--val",
    type=completions.PATH,
    metavar="DATASET|PAIRS",
    help="A dataset or a folder of pairs to validate on.  [default: the data's val split]",
)
@click.option(
    "--gt",
    type=completions.PATH,
    metavar="DIR",
    help="The ground truth, if --data holds only the inputs.",
)
@click.option(
    "--val-gt",
    type=completions.PATH,
    metavar="DIR",
    help="The ground truth, if --val holds only the inputs.",
)
@click.option(
    "--real",
    type=completions.PATH,
    metavar="DIR",
    help="Real hazy photos, for a config's later stages.",
)
@click.option(
    "--steps",
    type=click.IntRange(1),
    help="The number of steps, in all stages together.  [default: the config's]",
)
@options.input_folders
@options.scenes
@click.option(
    "--samples",
    type=click.IntRange(1),
    help="Use only this many of a recipe's samples, again and again.",
)
@options.overrides(
    "a config key, such as batch_size=8, or the recipe's: data.lights.fov=60",
    completions.CONFIG_KEY,
)
@click.option(
    "--workers", type=click.IntRange(0), help="The number of processes that load the data."
)
@options.device("Where to train.")
@click.option("--dry-run", is_flag=True, help="Download and prepare everything, but do not train.")
@options.plugins
@options.as_json
def train(config: str, steps: int | None, as_json: bool, **arguments: Any) -> None:
    """Train a network, or resume a stopped run.

    \b
    Examples:
      flaresynth train --config lite --data night --backgrounds photos --out runs/lite
      flaresynth train --config lite-haze --data foggy-night --scenes 2000 --out runs/haze
    """
    from flaresynth.recipe.schema import flag_overlay
    from flaresynth.training.config.loading import CONFIGS, config_overlays, validate_config

    # torch is slow to import, so a mistake in the config is reported first.
    overlays = config_overlays(config, arguments["overrides"])
    validate_config(overlays, steps)
    CONFIGS.name_replaced_overrides(overlays[-1], flag_overlay({"steps": steps}))
    result = flaresynth.train(config, steps=steps, **arguments)
    if result.is_main_process:
        from flaresynth.training.evaluation.metrics import json_score

        def plain(scores: dict[str, float]) -> dict[str, Any]:
            return {"validation": {name: json_score(value) for name, value in scores.items()}}

        summary = {
            "checkpoint": result.checkpoint,
            "data_id": result.data_id,
            "steps": result.steps,
            "stages": [asdict(stage) | plain(stage.validation) for stage in result.stages],
        }
        line = (
            result.checkpoint if result.steps else "Dry run: all is ready, and nothing was trained."
        )
        report(as_json, summary | plain(result.validation), line)


COMMANDS = (train,)
