"""The command that scores predictions."""

from typing import Any

import click

from flaresynth.cli import options
from flaresynth.cli.options import report


@click.command()
@click.option(
    "--pred",
    required=True,
    multiple=True,
    metavar="DIR|URL",
    help="A folder of predictions. Repeat it to compare several.",
)
@click.option("--gt", metavar="DIR|URL", help="The ground truth. Without it: NIQE and MUSIQ-AVA.")
@click.option("--mask", metavar="DIR|URL", help="Flare7K's region masks, for G-PSNR and S-PSNR.")
@click.option("--csv", metavar="FILE", help="Also write each image's scores to this file.")
@click.option(
    "--lpips/--no-lpips",
    default=True,
    show_default=True,
    help="Compute LPIPS, which downloads AlexNet once.",
)
@click.option("--lpips-weights", metavar="FILE", help="A local copy of torchvision's AlexNet.")
@click.option(
    "--workers", type=click.IntRange(1), help="Images to score at once.  [default: one a core]"
)
@options.as_json
def evaluate(csv: str | None, as_json: bool, **arguments: Any) -> None:
    """Score predictions: PSNR, SSIM, LPIPS, G-PSNR and S-PSNR.

    Files match by stem, or else by number: input_000002.png with gt_000002.png. Those of NHR, NHM
    and NHC match by their own rules. Without --gt, the scores are NIQE and MUSIQ-AVA, which need
    the extra flaresynth[quality].

    \b
    Examples:
      flaresynth evaluate --pred real/input --pred restored --gt real/gt --mask real/mask
      flaresynth evaluate --pred REAL-NH_50 --pred cleared
    """
    from flaresynth.training import evaluating
    from flaresynth.training.score_tables import csv_destination, format_table, write_csv

    if csv:
        csv_destination(csv)  # refused now, not after the scoring
    evaluation = evaluating.evaluate(**arguments, progress=True)
    report(as_json, evaluation.summary(), format_table(evaluation))
    if csv:
        write_csv(evaluation, csv)


COMMANDS = (evaluate,)
