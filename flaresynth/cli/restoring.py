"""The command that removes flare or haze from photos."""

from dataclasses import asdict
from typing import Any

import click

from flaresynth.cli import completions, options
from flaresynth.errors import InputError, listing
from flaresynth.progress import counted


@click.command(cls=options.ResumableCommand)
@click.argument("images", nargs=-1, required=True, type=completions.PATH, metavar="IMAGE|DIR...")
@click.option(
    "--checkpoint",
    default="shipped:flare",
    type=completions.MODEL_OR_PATH,
    metavar="NAME|PATH",
    help="A shipped model (flare or haze), a .safetensors file, a training run's folder, or a "
    "BasicSR-style .pth file.  [default: the shipped flare model]",
)
@click.option(
    "--out",
    required=True,
    type=completions.PATH,
    metavar="DIR",
    help="The folder for the results: one file per image.",
)
@click.option(
    "--strength",
    type=click.FloatRange(0, 1),
    default=1.0,
    show_default=True,
    help="The share of the network's change that is applied. 0.5 goes half of the way.",
)
@click.option(
    "--jpeg",
    type=click.IntRange(1, 100),
    metavar="QUALITY",
    help="Write JPEG, not PNG, such as --jpeg 95.",
)
@click.option(
    "--flare-out",
    type=completions.PATH,
    metavar="DIR",
    help="Also write the predicted flare layers to this folder.",
)
@click.option(
    "--side-by-side-out",
    type=completions.PATH,
    metavar="DIR",
    help="Also write each input beside its result to this folder.",
)
@click.option(
    "--blend-lights",
    is_flag=True,
    help="Put the light sources back. This is for networks that were trained to remove them.",
)
@click.option(
    "--working-size",
    type=click.IntRange(1),
    metavar="PIXELS",
    help="The network sees a copy with at most this short side. Results keep their full size.  "
    "[default: the checkpoint's, usually 512]",
)
@click.option(
    "--workers",
    type=click.IntRange(1),
    help="The most photos that are in progress at once.  [default: one per core]",
)
@options.device("Where the network runs.")
@options.plugins
@options.as_json
def restore(as_json: bool, **arguments: Any) -> None:
    """Remove flare or night haze from photos of any size.

    Running the command again skips the photos that were already restored in the same way.

    \b
    Examples:
      flaresynth restore photos --out cleaned
      flaresynth restore photos --strength 0.7 --jpeg 95 --out gentler
      flaresynth restore --checkpoint haze fog.jpg --out cleared
      flaresynth restore --checkpoint runs/lite photos --out restored
    """
    from flaresynth.training import restoring

    result = restoring.restore(**arguments)
    reused = f" {result.reused:,} of them had been restored before." if result.reused else ""
    options.report(
        as_json,
        {"count": len(result.results), **asdict(result)},
        f"Restored {counted(len(result.results), 'image')} with {result.network} "
        f"on {result.device}.{reused}",
        result.out,
    )
    if result.unreadable:
        problems = [f"{path}: {reason}" for path, reason in result.unreadable.items()]
        headline = f"{counted(len(problems), 'file')} could not be read:"
        raise InputError(listing(headline, problems, most=20))


COMMANDS = (restore,)
