"""The command that compares a dataset with real photos."""

from dataclasses import asdict
from typing import Any

import click

from flaresynth.cli import completions, options


@click.command()
@click.argument("dataset", type=completions.PATH)
@click.option(
    "--real",
    required=True,
    type=completions.PATH,
    metavar="DIR|URL",
    help="A folder of real photos.",
)
@click.option(
    "--split", default="train", show_default=True, help="The split to take pictures from."
)
@click.option(
    "--samples", default=500, show_default=True, help="The most pictures to take from each set."
)
@click.option(
    "--fid-weights",
    type=completions.PATH,
    metavar="FILE",
    help="A local copy of Inception's weights.",
)
@options.device("Where Inception runs.")
@options.as_json
def realism(as_json: bool, **arguments: Any) -> None:
    """Compute the FID between a dataset's inputs and real photos. Lower is closer.

    DATASET may also be a folder of pairs or of images. This needs the extra flaresynth[fid]. To
    choose between recipes, use `score`: a low FID does not show that data trains a good network.

    \b
    Example:
      flaresynth realism datasets/night-haze-*.zarr --real REAL-NH
    """
    from flaresynth.training.evaluation.realism.measure import realism as measure

    result = measure(**arguments)
    counts = f"{result.dataset_count:,} pictures and {result.real_count:,} real photos"
    options.report(as_json, asdict(result), f"FID {result.fid:.2f}, between {counts}")


COMMANDS = (realism,)
