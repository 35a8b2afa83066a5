"""Commands that start from a recipe."""

import io
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

import flaresynth
from flaresynth.cli import options
from flaresynth.cli.options import report
from flaresynth.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from flaresynth.recipe.layers import Schema


def _load(arguments: dict[str, Any]) -> "flaresynth.Recipe":
    """Before the heavy imports, so that a mistake is reported at once."""
    keys = ("recipe", "backgrounds", "flares", "samples", "overrides")
    return flaresynth.load_recipe(**{key: arguments.pop(key) for key in keys})


@click.command()
@options.recipe
@click.option("--out", metavar="DIR|URL", help="[default: datasets/<name>-<id>.zarr]")
@options.workers
@options.depth_device
@options.scheduler
@click.option(
    "--dry-run", is_flag=True, help="Check the inputs and give the sizes, but do not build."
)
@options.as_json
def build(as_json: bool, **arguments: Any) -> None:
    """Build a dataset, or finish, mend or extend one.

    \b
    Example:
      flaresynth build --recipe flare7k-star --backgrounds Flickr24K --flares Flare7Kpp
    """
    recipe = _load(arguments)
    result = flaresynth.build(recipe, **arguments)
    if result.digest:
        click.echo(f"Digest       {result.digest}", err=True)
    else:
        click.echo("Dry run: nothing was built.", err=True)
    report(as_json, asdict(result), result.path)


@click.command()
@options.recipe
@options.workers
@options.depth_device
@options.scheduler
@options.as_json
def prepare(as_json: bool, **arguments: Any) -> None:
    """Download the depth model and fill the cache.

    The same build then needs no network and no GPU.

    \b
    Example:
      flaresynth prepare --recipe flare7k-star --backgrounds Flickr24K --flares Flare7Kpp
    """
    recipe = _load(arguments)
    result = flaresynth.prepare(recipe, **arguments)
    added = f"{result.flares_added:,} flares and {result.depth_maps_added:,} depth maps"
    report(as_json, asdict(result), f"Added {added} to {result.cache}")


@click.command()
@options.recipe
@click.option("--out", default="preview.png", show_default=True, metavar="FILE.png")
@click.option("--count", type=click.IntRange(1, 100), default=4, show_default=True, help="Rows.")
@click.option("--split", default="train", show_default=True)
@options.workers
@options.depth_device
@options.as_json
def preview(out: str, count: int, split: str, as_json: bool, **arguments: Any) -> None:
    """Draw a recipe's first samples as a contact sheet.

    \b
    Example:
      flaresynth preview --recipe demo --set lights.fov=60 --out preview.png
    """
    recipe = _load(arguments)
    if not out.lower().endswith(".png"):
        raise InputError(f"--out {out}: the sheet is a PNG file, so name one that ends in .png.")
    from flaresynth.dataset.summary import describe_inputs
    from flaresynth.report.contact_sheet import contact_sheet
    from flaresynth.sources.folder import open_folder

    size = dict(recipe.splits).get(split)
    count = min(count, size) if size and size != "all" else count
    dataset = flaresynth.stream(recipe, split, count, **arguments)
    click.echo("\n".join(describe_inputs(dataset.plan)), err=True)
    data, file = io.BytesIO(), open_folder(out)
    contact_sheet(dataset).save(data, "PNG", compress_level=1)
    file.parent.write(file.name, data.getvalue())
    report(as_json, {"path": file.url, "id": dataset.plan.id, "count": count}, file.url)


@click.command()
@click.argument("name", required=False)
@options.as_json
def recipes(name: str | None, as_json: bool) -> None:
    """List the shipped recipes, or print one to edit.

    \b
    Example:
      flaresynth recipes flare7k-star > mine.yaml
    """
    from flaresynth.recipe.loading import RECIPES

    show_shipped(RECIPES, flaresynth.load_recipe, name, as_json)


def show_shipped(
    schema: "Schema[Any]", load: Callable[[str], Any], name: str | None, as_json: bool
) -> None:
    texts = {key: path.read_text("utf-8") for key, path in schema.shipped().items()}
    if name is None:
        summaries = {key: text.splitlines()[0].lstrip("# ") for key, text in texts.items()}
        report(as_json, summaries, *(f"{key:16}{line}" for key, line in summaries.items()))
    elif name in texts:
        report(as_json, load(name).model_dump(mode="json"), texts[name].rstrip())
    else:
        known = f"a shipped {schema.noun} ({', '.join(texts)})"
        raise InputError(f"'{name}' is not {known}.{did_you_mean(name, texts)}")


@click.command()
@click.option("--count", type=click.IntRange(1, 100_000), required=True, help="Flares to write.")
@click.option("--out", required=True, metavar="DIR")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@options.workers
@options.as_json
def flares(count: int, out: str, seed: int, workers: int | None, as_json: bool) -> None:
    """Write generated flares, laid out like Flare7K++.

    \b
    Example:
      flaresynth flares --count 500 --out my-flares
    """
    from flaresynth.pipeline.flare_library import write_flare_library

    folder = write_flare_library(out, count, seed, workers)
    report(as_json, {"path": folder.url, "count": count, "seed": seed}, folder.url)


COMMANDS = (build, prepare, preview, recipes, flares)
