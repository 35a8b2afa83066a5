"""The commands that score predictions and recipes."""

from typing import Any

import click

import flaresynth
from flaresynth.cli import completions, options
from flaresynth.cli.grouping import OrderedCommand, take_test_sets
from flaresynth.cli.options import report
from flaresynth.errors import InputError


@click.command(cls=OrderedCommand)
@click.option(
    "--pred",
    multiple=True,
    type=completions.PATH,
    metavar="DIR|URL",
    help="A folder of predictions. Repeat it to compare several.",
)
@click.option(
    "--method",
    multiple=True,
    nargs=2,
    type=completions.PATH,
    metavar="NAME DIR|URL",
    help="Like --pred, with a name for tables and figures. May be repeated.",
)
@click.option(
    "--gt",
    multiple=True,
    type=completions.PATH,
    metavar="DIR|URL",
    help="The folder of ground truth. Without it, the scores are NIQE and MUSIQ-AVA.",
)
@click.option(
    "--mask",
    multiple=True,
    type=completions.PATH,
    metavar="DIR|URL",
    help="A folder of masks. Flare7K's give G-PSNR and S-PSNR, and FlareX's the masked PSNR.",
)
@click.option(
    "--test-set",
    multiple=True,
    metavar="NAME",
    help="Begin a test set. The --method, --gt and --mask that follow belong to it.",
)
@click.option(
    "--luma", is_flag=True, help="Compute PSNR and SSIM on the Y channel, as BasicSR does."
)
@click.option(
    "--table",
    "tables",
    multiple=True,
    type=completions.PATH,
    metavar="FILE.md|FILE.tex",
    help="Also write a table with a row per method and the best in bold. May be repeated.",
)
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="KEY",
    help="A column of --table, such as psnr or lpips. May be repeated.  [default: all]",
)
@click.option(
    "--figure",
    type=completions.PATH,
    metavar="FILE.png",
    help="Also draw the methods side by side, with a zoomed crop and the PSNR under each.",
)
@click.option(
    "--show",
    multiple=True,
    metavar="[SET:]PICTURE[@X,Y]",
    help="A row of --figure: a file's name or number, or best or worst for the last method. "
    "X,Y is the crop's centre. May be repeated.  [default: best and worst]",
)
@click.option(
    "--csv",
    type=completions.PATH,
    metavar="FILE",
    help="Also write each image's scores to this file.",
)
@click.option(
    "--lpips/--no-lpips",
    default=True,
    show_default=True,
    help="Compute LPIPS, which downloads AlexNet once.",
)
@click.option(
    "--lpips-weights",
    type=completions.PATH,
    metavar="FILE",
    help="A local copy of torchvision's AlexNet.",
)
@click.option(
    "--workers",
    type=click.IntRange(1),
    help="How many images to score at once.  [default: one per core]",
)
@options.as_json
def evaluate(
    csv: str | None,
    tables: tuple[str, ...],
    metrics: tuple[str, ...],
    figure: str | None,
    show: tuple[str, ...],
    as_json: bool,
    **arguments: Any,
) -> None:
    """Score predictions by PSNR, SSIM, LPIPS and more.

    Files match by stem, or else by number: input_000002.png with gt_000002.png. The files of NHR,
    NHM, NHC and RESIDE match by their own rules. Without --gt, the scores are NIQE and MUSIQ-AVA.
    MUSIQ-AVA needs the extra flaresynth[quality].

    \b
    Examples:
      flaresynth evaluate --pred real/input --pred restored --gt real/gt --mask real/mask
      flaresynth evaluate --pred REAL-NH_50 --pred cleared
      flaresynth evaluate --table results.tex --figure comparison.png \\
        --test-set Real --gt real/gt --method Input real/input --method Ours out/real \\
        --test-set FlareX --gt fx/gt --method Input fx/input --method Ours out/fx
    """
    sets = take_test_sets(arguments)
    if metrics and not tables:
        raise InputError("--metric chooses the columns of a table, so it needs --table FILE.")
    if show and not figure:
        raise InputError("--show chooses the rows of a figure, so it needs --figure FILE.png.")
    from flaresynth.training.evaluation.evaluate import Scorer
    from flaresynth.training.evaluation.outputs import csv_file, paper_table
    from flaresynth.training.evaluation.outputs.figure import claim_figure, write_figure
    from flaresynth.training.evaluation.outputs.pictures import choose_pictures
    from flaresynth.training.evaluation.tables import format_tables

    # Every name and folder is checked before the scoring, which may take minutes.
    paper_table.check_metrics(metrics)
    table_files = [paper_table.claim_table(table) for table in tables]
    if csv and csv_file.claim_csv(csv) in table_files:
        raise InputError(f"--csv and --table both name {csv}. Give each its own file.")
    if figure:
        claim_figure(figure)
    scorer = Scorer(**arguments, progress=True)
    scorer.check_settings(has_truth=any(each.gt is not None for each in sets.values()))
    found = {name: scorer.find(each.methods, each.gt, each.mask) for name, each in sets.items()}
    if figure:
        choose_pictures({name: each.cases for name, each in found.items()}, show)
    evaluations = {name: scorer.score(each) for name, each in found.items()}

    summary = next(iter(evaluations.values())).summary()
    if any(sets):
        summary["test_sets"] = [{"name": n, **each.summary()} for n, each in evaluations.items()]
    report(as_json, summary, format_tables(evaluations))
    if csv:
        csv_file.write_csv(evaluations, csv_file.claim_csv(csv))
    for table in tables:
        click.echo(f"Wrote {paper_table.write_table(evaluations, table, metrics)}", err=True)
    if figure:
        click.echo(f"Wrote {write_figure(evaluations, figure, show)}", err=True)


@click.command(cls=options.ResumableCommand)
@click.option(
    "--recipe",
    required=True,
    type=completions.RECIPE_OR_PATH,
    metavar="NAME|FILE",
    help="The recipe to judge.",
)
@click.option(
    "--pairs",
    required=True,
    multiple=True,
    type=completions.PATH,
    metavar="DIR",
    help="A folder of real pairs, with the subfolders input and gt. Repeat it to score on several.",
)
@options.input_folders
@options.scenes
@options.overrides("a recipe key, such as lights.fov=60")
@click.option(
    "--seeds",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    help="How many networks to train, each with another seed.",
)
@click.option(
    "--samples", type=click.IntRange(1), help="Training samples per seed.  [default: 24000]"
)
@click.option(
    "--runs",
    type=completions.PATH,
    metavar="DIR",
    default="runs/score",
    show_default=True,
    help="The folder that keeps the training runs, so that they are reused.",
)
@click.option("--lpips/--no-lpips", default=True, help="Compute LPIPS, which downloads AlexNet.")
@options.device("Where to train.")
@options.plugins
@options.as_json
def score(as_json: bool, **arguments: Any) -> None:
    """Train a small network on a flare or haze recipe, and score it on real pairs.

    \b
    Example:
      flaresynth score --recipe night --backgrounds photos --pairs my-pairs --seeds 3
    """
    from flaresynth.training.evaluation.tables import format_score

    result = flaresynth.score(**arguments)
    report(as_json, result.summary(), format_score(result))


COMMANDS = (evaluate, score)
