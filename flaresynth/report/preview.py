"""A first look at a recipe: its samples or its flares, with what was drawn."""

import io
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from PIL import Image

from flaresynth.dataset.cards.summary import describe_inputs
from flaresynth.errors import InputError
from flaresynth.execution.devices import Device
from flaresynth.execution.machines import open_runner
from flaresynth.execution.processes import Pool, Process
from flaresynth.paths import Location
from flaresynth.pipeline.plan import plan_job
from flaresynth.pipeline.stream import stream
from flaresynth.progress import Progress
from flaresynth.recipe.loading import load_recipe
from flaresynth.recipe.models import Recipe
from flaresynth.report.contact_sheet import contact_sheet
from flaresynth.report.flare_sheet import flare_sheet
from flaresynth.resources import usable_cores
from flaresynth.sources.cache import Cache
from flaresynth.sources.ownership.files import OutputFile
from flaresynth.sources.ownership.marks import Mark

_Sheet = tuple[Image.Image, dict[str, Any]]
"""The picture, and the facts about it that `--json` prints."""


def write_preview(
    recipe: Recipe,
    out: Location,
    *,
    show: str = "samples",
    count: int | None = None,
    split: str = "train",
    workers: int | None = None,
    device: Device = "auto",
) -> dict[str, Any]:
    """Write a PNG sheet of a recipe's first samples or flares. Return its path and some facts."""
    if not str(out).lower().endswith(".png"):
        raise InputError(f"--out {out}: the sheet is a PNG file, so name one that ends in .png.")
    if show == "flares" and split != "train":
        raise InputError("--show flares draws the flares of all splits, so leave out --split.")
    file = OutputFile.claim(out, Mark("preview sheet"))
    if show == "flares":
        sheet, facts = _flares(recipe, count or 40, workers)
    else:
        sheet, facts = _samples(recipe, count or 4, split, workers, device)
    data = io.BytesIO()
    sheet.save(data, "PNG", compress_level=1)
    file.write(data.getvalue())
    return {"path": str(file), **facts}


def _samples(recipe: Recipe, count: int, split: str, workers: int | None, device: Device) -> _Sheet:
    with _compiling_meanwhile(recipe, workers):
        dataset = stream(recipe, split, count, workers=workers, device=device)
    plan = dataset.plan
    Progress().say("\n".join(describe_inputs(plan)))
    count = min(count, plan.samples[dataset.split])
    plugins = [plugin.model_dump() for plugin in plan.plugins]
    return contact_sheet(dataset, count), {"id": plan.id, "count": count, "plugins": plugins}


@contextmanager
def _compiling_meanwhile(recipe: Recipe, workers: int | None) -> Iterator[None]:
    """While the very first scenes are made, let a spare core compile the flare renderer.

    Each of the two takes numba several seconds, once. The kernels come back through its cache.
    """
    has_work = recipe.backgrounds.generate and recipe.needs_flares
    if not has_work or (workers or usable_cores()) < 2 or Cache.default().keys("scenes"):
        yield
        return
    with closing(Process(Progress())) as process:
        pool = Pool([process])
        pool.submit(_render_tiny_sample)  # if this fails, the kernels are compiled when needed
        pool.shutdown(wait=False)
        yield


def _render_tiny_sample() -> None:
    from flaresynth.pipeline.in_memory.compose import compose

    lamp = Image.new("RGB", (32, 32))
    lamp.paste("white", (12, 12, 20, 20))
    every_step = {"size": 32, "flares.blur": 10, "flares.clean": 0}
    compose(lamp, lamp, light=lamp, recipe="night", overrides=every_step, dtype="uint8")


def _flares(recipe: Recipe, count: int, workers: int | None) -> _Sheet:
    """Draw the flares alone, which needs none of the user's photos and no depth."""
    if not recipe.needs_flares:
        raise InputError(f"The recipe {recipe.name} uses no flares.")
    alone = Recipe(name=recipe.name, flares=recipe.flares, skip_unreadable=recipe.skip_unreadable)
    recipe = load_recipe(alone, overrides={"backgrounds.builtin": True, "depth.model": None})
    with open_runner(workers, "cpu", None, True) as runner:
        job = plan_job(recipe, runner)
    inputs = job.plan.inputs
    flares = sorted(inputs.flares, key=lambda flare: flare.path)[:count]
    runner.progress.say(f"Showing {len(flares):,} of {len(inputs.flares):,} flares.")
    skipped = [file.model_dump() for file in inputs.skipped]
    return flare_sheet(job.assets, flares), {"count": len(flares), "skipped": skipped}
