"""The first phase: caching the depth maps, flares, scenes and photos that samples need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from flaresynth.dataset.cards.summary import describe_inputs
from flaresynth.execution.depth_worker import estimate_depth, load_model
from flaresynth.execution.devices import Device
from flaresynth.execution.disk_space import require_space
from flaresynth.execution.machines import open_runner
from flaresynth.execution.runner import Runner, Task, in_batches
from flaresynth.paths import Location
from flaresynth.pipeline.missing import COMPLETED_SCANS, FLARES, Entry, Kind, Missing, find_missing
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
    """Make the missing entries. Those that need no depth are made while the model loads.

    If the runner cannot do both at once, depth is first, so that a bad model stops the run early.
    """
    kinds = dict(missing.entries)
    if missing.depth and assets.depth_source and (model := assets.depth_source.estimator):
        _require_depth_access(assets, runner)
        runner.progress.say(f"Loading {model.model}.")
        meanwhile = [kind for kind in kinds if kinds[kind] and kind is not COMPLETED_SCANS]
        if meanwhile and runner.start_depth_worker(partial(load_model, assets)):
            for kind in meanwhile:
                _add_entries(kind, kinds.pop(kind), runner)
        _add_depth(assets, missing.depth, runner)
    for kind, entries in kinds.items():
        _add_entries(kind, entries, runner)


def _require_depth_access(assets: CachedAssets, runner: Runner) -> None:
    if assets.cache.read_only:  # a worker cannot make depth again for itself
        runner.require_shared({"the cache": assets.cache.folder})
    config = Path(str(assets.recipe.depth.model), "config.json")
    if config.is_absolute():
        runner.require_visible({f"the depth model in {config.parent}": config.stat})


def _add_depth(assets: CachedAssets, photos: list[Photo], runner: Runner) -> None:
    workers = runner.choose_depth_workers()
    runner.progress.say(f"Estimating depth on {', '.join(worker.device for worker in workers)}.")
    size = workers[0].threads if workers[0].device == "cpu" else _GPU_PHOTOS_PER_TASK
    # Some models keep a photo's proportions, and only photos of one shape share a batch.
    by_shape = sorted(photos, key=lambda photo: (photo.width / photo.height, photo.width))
    tasks = _tasks("depth", partial(estimate_depth, assets), by_shape, size)
    runner.run("Depth", "photos", tasks, depth=True)


def _add_entries(kind: Kind, entries: list[Entry], runner: Runner) -> None:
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
