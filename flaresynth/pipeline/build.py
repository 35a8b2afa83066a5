"""Building a stored dataset. Starting, resuming, mending and extending are the same steps."""

import functools
import importlib
import math
import threading
import uuid
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import xxhash

from flaresynth.dataset.cards.documents import write_documents
from flaresynth.dataset.cards.summary import describe_inputs, describe_samples
from flaresynth.dataset.store.destination import (
    EarlierBuild,
    find_earlier_build,
    require_continuation,
)
from flaresynth.dataset.store.lock import BuildLock
from flaresynth.dataset.store.manifest import (
    BUILD_FOLDER,
    MANIFEST,
    PLAN,
    STAGING,
    Manifest,
    Plan,
    Shard,
    ShardEntry,
    open_store,
    to_json,
)
from flaresynth.dataset.store.shards import remove_surplus_shards
from flaresynth.dataset.store.verification import dataset_digest, metadata_problems
from flaresynth.execution.devices import Device
from flaresynth.execution.disk_space import Demand, require_space, shortages
from flaresynth.execution.machines import open_runner
from flaresynth.execution.runner import Runner, Task
from flaresynth.paths import Location
from flaresynth.pipeline.missing import find_missing
from flaresynth.pipeline.plan import Job, plan_job, require_readable_manifest
from flaresynth.pipeline.prepare import cache_to_share, fill_cache
from flaresynth.pipeline.workers.shards import (
    BuildRun,
    ShardState,
    check_shard,
    load_renderer,
    render_shard,
)
from flaresynth.progress import counted, format_bytes
from flaresynth.recipe.loading import Overrides, RecipeSource, load_recipe
from flaresynth.recipe.models import Recipe, Split
from flaresynth.sources.folder import Folder
from flaresynth.synthesis.assets import DepthNotCachedError
from flaresynth.synthesis.interface import Needs

if TYPE_CHECKING:
    from distributed import Client

# Noisy photos hardly compress, and the flare layer compresses to about a third.
_COMPRESSED_SHARE = 0.8
_USUAL_SHARD_PIXELS = 64 * 512**2
_ZARR_WRITER = "flaresynth.dataset.store.metadata"

States = dict[Shard, ShardState]


@dataclass(frozen=True)
class BuildResult:
    """The outcome of `build`. It can be passed as a path, as in `open_dataset(build(...))`."""

    path: str
    id: str
    samples: dict[Split, int]
    estimated_bytes: int
    digest: str | None
    """None after a dry run."""
    shards_written: int
    shards_kept: int
    plugins: list[dict[str, Any]] = field(default_factory=list)
    """The kind, name, version and source hash of each plug-in that made the samples."""

    def __fspath__(self) -> str:
        return self.path


def build(
    recipe: RecipeSource,
    out: Location | None = None,
    *,
    backgrounds: Location | None = None,
    scenes: int | None = None,
    flares: Location | None = None,
    samples: int | None = None,
    overrides: Overrides = (),
    workers: int | None = None,
    device: Device = "auto",
    client: "Client | str | None" = None,
    dry_run: bool = False,
    progress: bool = True,
) -> BuildResult:
    """Build a dataset at `out`, by default `datasets/<name>-<id>.zarr`.

    The same call finishes an interrupted build, mends a damaged one, and extends one to a larger
    sample count. `client` is a Dask `Client` or a scheduler's address. If plug-ins are used, the
    default name also holds a hash of their source, so an edited plug-in gets a new folder.
    """
    loaded = load_recipe(
        recipe,
        backgrounds=backgrounds,
        scenes=scenes,
        flares=flares,
        samples=samples,
        overrides=overrides,
    )
    # This comes before the inputs are read, which can take minutes.
    earlier = None if out is None else find_earlier_build(open_store(out))
    with open_runner(workers, device, client, progress) as runner:
        if not dry_run and not (earlier and earlier.manifest):
            runner.start_workers(_expected_shards(loaded), load_renderer)
        job = plan_job(loaded, runner)
        name = "".join(c if c.isalnum() or c in "-_+" else "-" for c in loaded.name)
        store = open_store(f"datasets/{name}-{job.plan.work_id}.zarr" if out is None else out)
        return build_job(job, store, runner, dry_run=dry_run)


def _expected_shards(recipe: Recipe) -> int:
    """Guess the number of shards before the inputs are read. A split of `all` counts as none."""
    samples = 0 if recipe.splits.take_all else sum(recipe.splits.counts().values())
    return samples * math.prod(recipe.size) // _USUAL_SHARD_PIXELS


def build_job(
    job: Job, store: Folder, runner: Runner, *, dry_run: bool = False, like: Manifest | None = None
) -> BuildResult:
    """Build a planned dataset. With `like`, the lights take their depths from that manifest."""
    job, earlier = _continue(job, store)
    plan = job.plan
    runner.progress.say("\n".join([*describe_inputs(plan), describe_samples(plan)]))
    size = _stored_bytes(plan, sum(plan.samples.values()))
    runner.progress.say(f"Output       {store}: about {format_bytes(size)}")
    plugins = [plugin.model_dump() for plugin in plan.plugins]
    result = BuildResult(store.url, plan.id, plan.samples, size, None, 0, 0, plugins)
    if dry_run or earlier.plan is None:
        # The space is checked before anything is written, so a refusal leaves nothing behind.
        todo = {shard: ShardState() for shard in plan.all_shards()}
        if earlier.manifest:
            todo = {
                s: state
                for s, state in todo.items()
                if s.samples.stop > earlier.manifest.samples[s.split]
            }
        missing = find_missing(job.assets, _needs(job, todo, like), None)
        demands = [_demand(plan, store, todo), missing.demand()]
        if dry_run:
            runner.progress.say("\n".join([missing.describe(), *shortages(demands)]))
            return result
        require_space(demands)

    with BuildLock(store, runner.progress) as lock:
        job, earlier = _continue(job, store)  # another build may have run meanwhile
        store.remove(STAGING)
        runner.require_shared({"the output": store, **cache_to_share(job.assets.cache)})
        states = _check_shards(job.plan, store, earlier, runner)
        kept = sum(state.completes(shard) for shard, state in states.items())
        try:
            states = _render_missing(job, store, earlier, states, runner, like)
        except DepthNotCachedError:  # someone cleared the cache during the run
            states = _check_shards(job.plan, store, find_earlier_build(store), runner)
            states = _render_missing(job, store, earlier, states, runner, like)
        lock.require_held()
        manifest = _finish(job.plan, store, earlier.manifest, states)
        if earlier.plan and (surplus := remove_surplus_shards(store, job.plan)):
            runner.progress.say(f"Removed {counted(surplus, 'shard')} of a stopped, larger build.")
    store.remove(STAGING)
    return replace(
        result, digest=manifest.digest, shards_written=len(states) - kept, shards_kept=kept
    )


def _continue(job: Job, store: Folder) -> tuple[Job, EarlierBuild]:
    """Check that the job continues what is in the folder, and adopt that dataset's shard size."""
    earlier = find_earlier_build(store)
    require_continuation(store, earlier, job.plan)
    if earlier.plan:
        job = replace(job, plan=job.plan.model_copy(update={"shard_size": earlier.plan.shard_size}))
    require_readable_manifest(job.plan)
    return job, earlier


def _stored_bytes(plan: Plan, samples: int) -> int:
    return int(_COMPRESSED_SHARE * samples * sum(plan.arrays[n].size for n in plan.layers))


def _demand(plan: Plan, store: Folder, todo: States) -> Demand:
    size = _stored_bytes(plan, sum(len(shard.samples) for shard in todo))
    return Demand(
        "the dataset", store, size, "choose another --out, fewer --samples or fewer storage.layers"
    )


def _manifest_entry(manifest: Manifest | None, shard: Shard) -> ShardEntry | None:
    entries = manifest.shards[shard.split] if manifest else []
    return entries[shard.number] if shard.number < len(entries) else None


def _check_shards(plan: Plan, store: Folder, earlier: EarlierBuild, runner: Runner) -> States:
    states = {shard: ShardState() for shard in plan.all_shards()}
    if earlier.plan is None:
        return states
    receipts = {s: set(store.names(f"{BUILD_FOLDER}/receipts/{s}")) for s in plan.samples}
    known = [
        shard
        for shard in states
        if _manifest_entry(earlier.manifest, shard)
        or f"{shard.number}.json" in receipts[shard.split]
    ]
    check = functools.partial(check_shard, store, plan.layout(), plan.work_id)
    tasks = [
        Task(
            f"the check of {shard}",
            functools.partial(check, shard, _manifest_entry(earlier.manifest, shard)),
        )
        for shard in known
    ]
    return states | dict(zip(known, runner.run("Checking shards", "shards", tasks), strict=True))


def _depths_entry(shard: Shard, state: ShardState, like: Manifest | None) -> ShardEntry | None:
    """Return the entry that records the depths of this shard's lights, if any does."""
    return like.entry(shard) if like else state.entry


def _needs(job: Job, todo: States, like: Manifest | None) -> Needs:
    """List what must be in the cache to render the samples that cannot be copied."""
    runs = defaultdict(list)
    for shard, state in todo.items():
        copied = state.entry.count if state.entry and state.intact else 0
        entry = _depths_entry(shard, state, like)
        recorded = entry.count if entry else 0
        runs[shard.split, True].append(shard.samples[copied:recorded])
        runs[shard.split, False].append(shard.samples[recorded:])
    return job.needs(runs)


def _render_missing(
    job: Job,
    store: Folder,
    earlier: EarlierBuild,
    states: States,
    runner: Runner,
    like: Manifest | None,
) -> States:
    todo = {shard: state for shard, state in states.items() if not state.completes(shard)}
    if not todo:
        return states
    if earlier.plan:
        damaged = sum(state.entry is not None and not state.intact for state in todo.values())
        runner.progress.say(
            f"Keeping {counted(len(states) - len(todo), 'shard')}; {len(todo):,} to write"
            + (f", of which {damaged:,} damaged." if damaged else ".")
        )
    missing = find_missing(job.assets, _needs(job, todo, like), runner)
    runner.progress.say(missing.describe())
    require_space([_demand(job.plan, store, todo), missing.demand()])
    fill_cache(job.assets, missing, runner)

    store.write(PLAN, to_json(job.plan), sync=True)
    run = BuildRun(store, job.assets, uuid.uuid4().hex)
    tasks = []
    for shard, state in todo.items():
        recorded = _depths_entry(shard, state, like)
        work = functools.partial(
            render_shard,
            run,
            shard,
            kept=state.entry if state.intact else None,
            depths=recorded.depths if recorded else "",
            promised=_manifest_entry(earlier.manifest, shard),
        )
        tasks.append(Task(str(shard), work, len(shard.samples)))
    # `_finish` needs zarr, which is slow to import, so the import overlaps the rendering.
    threading.Thread(target=importlib.import_module, args=(_ZARR_WRITER,)).start()
    receipts = runner.run("Rendering", "samples", tasks)
    return states | {
        shard: ShardState(receipt.entry, True, receipt.environment)
        for shard, receipt in zip(todo, receipts, strict=True)
    }


def _finish(plan: Plan, store: Folder, old: Manifest | None, states: States) -> Manifest:
    """Write the Zarr metadata, the cards and finally the manifest."""
    same = old and (old.samples, old.inputs, old.depth) == (plan.samples, plan.inputs, plan.depth)
    if old and same and not metadata_problems(store, old):
        return old  # mending gives the same hashes, so a published manifest stays as it is
    from flaresynth.dataset.store.metadata import zarr_metadata  # zarr is slow to import

    entries = {shard: state.entry for shard, state in states.items() if state.entry}
    made_by = [*(old.environments if old else []), *(s.environment for s in states.values())]
    distinct = {tuple(each.items()): each for each in made_by if each}
    metadata = zarr_metadata(plan)
    manifest = Manifest(
        **dict(plan),
        digest=dataset_digest(store, plan, entries),
        environments=list(distinct.values()),
        metadata={path: xxhash.xxh3_128_hexdigest(data) for path, data in metadata.items()},
        shards={
            split: [e for s, e in entries.items() if s.split == split] for split in plan.samples
        },
    )
    for path, data in metadata.items():
        store.write(path, data)
    write_documents(store, manifest, old)
    store.write(MANIFEST, to_json(manifest), sync=True)
    return manifest
