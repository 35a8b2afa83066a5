"""The first phase: caching the depth maps, flares, scenes and photos that samples need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from flaresynth.dataset.cards.summary import describe_inputs
from flaresynth.execution.depth_worker import estimate_depth
from flaresynth.execution.devices import Device
from flaresynth.execution.disk_space import require_space
from flaresynth.execution.machines import open_runner
from flaresynth.execution.runner import Runner, Task, in_batches
from flaresynth.paths import Location
from flaresynth.pipeline.missing import FLARES, Entry, Missing, find_missing
from flaresynth.pipeline.plan import Job, plan_job
from flaresynth.recipe.loading import Overrides, RecipeSource, load_recipe
from flaresynth.recipe.models import Split
from flaresynth.sources.cache import Cache
from flaresynth.sources.folder import Folder
from flaresynth.sources.inventory import Photo
from flaresynth.synthesis.assets import CachedAssets

if TYPE_CHECKING:
    from distributed import Client

_FILES_PER_TASK = 8
_GPU_PHOTOS_PER_TASK = 256
_Item = TypeVar("_Item", Photo, Entry)


def _tasks(
    noun: str, work: Callable[[Sequence[_Item]], None], items: Sequence[_Item], size: int
) -> list[Task[None]]:
    return [
        Task(f"the {noun} of {batch[0].path}", partial(work, batch), len(batch))
        for batch in in_batches(items, size)
    ]


def _make_entries(entries: Sequence[Entry]) -> None:
    for entry in entries:
        entry.make()


def fill_cache(assets: CachedAssets, missing: Missing, runner: Runner) -> None:
    # Depth first: a model that cannot be loaded should stop the run early.
    if missing.depth and assets.depth_source and (model := assets.depth_source.estimator):
        if assets.cache.read_only:  # a worker cannot make depth again for itself
            runner.require_shared({"the cache": assets.cache.folder})
        config = Path(str(assets.recipe.depth.model), "config.json")
        if config.is_absolute():
            runner.require_visible({f"the depth model in {config.parent}": config.stat})
        workers = runner.choose_depth_workers()
        devices = ", ".join(worker.device for worker in workers)
        runner.progress.say(f"Loading {model.model} on {devices}.")
        size = workers[0].threads if workers[0].device == "cpu" else _GPU_PHOTOS_PER_TASK
        tasks = _tasks("depth", partial(estimate_depth, assets), missing.depth, size)
        runner.run("Depth", "photos", tasks, depth=True)
    for kind, entries in missing.entries.items():
        tasks = _tasks(kind.noun, _make_entries, entries, _FILES_PER_TASK)
        runner.run(kind.title, f"{kind.noun}s", tasks)


def cache_to_share(cache: Cache) -> dict[str, Folder]:
    """Return the cache for `require_shared`. With a read-only cache, workers may have their own."""
    return {} if cache.read_only else {"the cache": cache.folder}


def prepare_samples(job: Job, runs: dict[Split, range], runner: Runner) -> Missing:
    """Fill the cache for these samples, and return what was added."""
    runner.require_shared(cache_to_share(job.assets.cache))
    missing = find_missing(
        job.assets, job.needs({(split, False): [run] for split, run in runs.items()}), runner
    )
    if missing:
        runner.progress.say(missing.describe())
        require_space([missing.demand()])
        fill_cache(job.assets, missing, runner)
    return missing


@dataclass(frozen=True)
class PrepareResult:
    id: str
    cache: str
    flares_added: int
    depth_maps_added: int


def prepare(
    recipe: RecipeSource,
    *,
    backgrounds: Location | None = None,
    scenes: int | None = None,
    flares: Location | None = None,
    samples: int | None = None,
    overrides: Overrides = (),
    workers: int | None = None,
    device: Device = "auto",
    client: "Client | str | None" = None,
    progress: bool = True,
) -> PrepareResult:
    """Download the depth model and fill the cache. The same build then needs no network or GPU."""
    loaded = load_recipe(
        recipe,
        backgrounds=backgrounds,
        scenes=scenes,
        flares=flares,
        samples=samples,
        overrides=overrides,
    )
    with open_runner(workers, device, client, progress) as runner:
        job = plan_job(loaded, runner, any_size=True)
        runner.progress.say("\n".join(describe_inputs(job.plan)))
        added = prepare_samples(job, {s: range(n) for s, n in job.plan.samples.items()}, runner)
    return PrepareResult(
        job.plan.id, job.assets.cache.folder.url, len(added.entries[FLARES]), len(added.depth)
    )
