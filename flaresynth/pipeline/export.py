"""Writing a stored dataset, or a recipe's samples, as picture files, tars or Parquet files."""

import functools
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from flaresynth.dataset.cards.summary import describe_inputs
from flaresynth.dataset.export.files import (
    ExportSettings,
    Format,
    Naming,
    encode_samples,
    file_path,
    shard_path,
)
from flaresynth.dataset.export.folder import (
    EarlierExport,
    Marker,
    begin_export,
    claim_export_folder,
    continued_settings,
    find_earlier_export,
    finish_export,
    foreign_file_error,
    write_source_plan,
)
from flaresynth.dataset.export.names import source_names
from flaresynth.dataset.items import check_split
from flaresynth.dataset.store.lock import BuildLock
from flaresynth.dataset.store.manifest import MANIFEST, Manifest, Plan, open_store, read_manifest
from flaresynth.dataset.store.reader import read_column
from flaresynth.errors import InputError
from flaresynth.execution.devices import Device
from flaresynth.execution.disk_space import Demand, require_space
from flaresynth.execution.machines import open_runner
from flaresynth.execution.runner import Runner, Task, in_batches
from flaresynth.paths import Location
from flaresynth.pipeline.workers.export_batches import Batch, ExportRun, export_batch, open_samples
from flaresynth.progress import counted, format_bytes
from flaresynth.recipe.loading import Overrides, RecipeSource, load_recipe
from flaresynth.recipe.models import Recipe, Split
from flaresynth.sources.folder import Folder, open_folder
from flaresynth.sources.ownership.folders import EXPORT_WORK_FOLDER

if TYPE_CHECKING:
    from distributed import Client

_SAMPLES_PER_TASK = 16
_SHARD_PIXEL_BYTES, _MAX_SHARD_SAMPLES = 10**9, 1024
_TRIAL_SAMPLES = 4


@dataclass(frozen=True)
class ExportResult:
    """The outcome of `export`. It can be passed wherever a path is expected."""

    path: str
    id: str
    samples: dict[Split, int]
    samples_written: int
    """The number that this call wrote. The other samples were there already."""
    plugins: list[dict[str, Any]] = field(default_factory=list)
    """The kind, name, version and source hash of each plug-in that made the samples."""

    def __fspath__(self) -> str:
        return self.path


class _Stored:
    """Samples that are read from a stored dataset."""

    def __init__(self, dataset: Location, runner: Runner) -> None:
        self.place, self._runner = open_store(dataset), runner
        self.plan: Manifest = read_manifest(self.place)

    def photos(self, split: Split) -> list[int]:
        return list(read_column(self.place, self.plan, split, "background").tolist())

    def prepare(self, runs: dict[Split, range]) -> None:
        """Check that the workers can read the dataset. It needs nothing from the cache."""
        probe = functools.partial(self.place.size, MANIFEST)
        self._runner.require_visible({f"the dataset at {self.place}": probe})


class _Rendered:
    """Samples that are rendered from a recipe, with no stored dataset."""

    def __init__(self, recipe: Recipe, runner: Runner) -> None:
        from flaresynth.pipeline.plan import plan_job  # the renderer is slow to import

        self._job, self._runner = plan_job(recipe, runner, any_size=True), runner
        self.place, self.plan = self._job.assets, self._job.plan
        runner.progress.say("\n".join(describe_inputs(self.plan)))

    def photos(self, split: Split) -> list[int]:
        chooser = self._job.synthesizer().choosers[split]
        return [chooser.background(index) for index in range(self.plan.samples[split])]

    def prepare(self, runs: dict[Split, range]) -> None:
        from flaresynth.pipeline.prepare import prepare_samples

        prepare_samples(self._job, runs, self._runner)


def export(
    dataset: Location | None = None,
    out: Location | None = None,
    *,
    format: Format = "folders",
    names: Naming = "index",
    splits: Sequence[str] = (),
    layers: Sequence[str] = (),
    jpeg: int | None = None,
    shard_size: int | None = None,
    recipe: RecipeSource | None = None,
    backgrounds: Location | None = None,
    scenes: int | None = None,
    flares: Location | None = None,
    samples: int | None = None,
    overrides: Overrides = (),
    workers: int | None = None,
    device: Device = "auto",
    client: "Client | str | None" = None,
    progress: bool = True,
) -> ExportResult:
    """Write a stored `dataset`, or a `recipe`'s samples with nothing stored, to the folder `out`.

    `splits` and `layers` default to all. `names="source"` names each sample after its photo's
    relative path. `jpeg` is the JPEG quality, and `shard_size` is the number of samples per tar or
    Parquet file. `client` is a Dask `Client` or a scheduler's address. The same call finishes an
    interrupted export, and extends one to more samples or splits.
    """
    if (dataset is None) == (recipe is None):
        raise InputError("Give either a dataset or --recipe, as the source of the samples.")
    if recipe is None and (backgrounds or scenes or flares or samples or overrides):
        raise InputError(
            "--backgrounds, --scenes, --flares, --samples and --set go with --recipe only."
        )
    if out is None:
        raise InputError("Give out, the folder to write to.")
    if recipe is not None:
        recipe = load_recipe(
            recipe,
            backgrounds=backgrounds,
            scenes=scenes,
            flares=flares,
            samples=samples,
            overrides=overrides,
        )
    folder = claim_export_folder(out)
    with open_runner(workers, device, client, progress) as runner:
        source: _Stored | _Rendered
        if isinstance(recipe, Recipe):
            _require_outside_inputs(folder, recipe)
            source = _Rendered(recipe, runner)
        else:
            source = _Stored(dataset or "", runner)
        plan = source.plan
        chosen = [check_split(split, plan.samples, "The source") for split in _as_list(splits)]
        counts = {split: n for split, n in plan.samples.items() if split in chosen or not chosen}
        settings = _settings(plan, format, names, _as_list(layers), jpeg, shard_size)
        written = _export(source, folder, continued_settings(folder, settings), counts, runner)
    plugins = [plugin.model_dump() for plugin in plan.plugins]
    return ExportResult(folder.url, plan.id, counts, written, plugins)


def _require_outside_inputs(out: Folder, recipe: Recipe) -> None:
    for path in filter(None, (recipe.backgrounds.path, recipe.flares.path, recipe.depth.path)):
        if out.lies_within(open_folder(path)):
            raise InputError(
                f"--out {out} lies within {path}, which holds this recipe's inputs. "
                "Choose an --out outside it."
            )


def _as_list(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _settings(
    plan: Plan, format: Format, names: Naming, layers: list[str], jpeg: int | None, size: int | None
) -> ExportSettings:
    layers = ["target" if layer == "gt" else layer for layer in layers]
    if unknown := [layer for layer in layers if layer not in plan.layers]:
        raise InputError(f"There is no '{unknown[0]}' layer, only: {', '.join(plan.layers)}.")
    layers = [layer for layer in plan.layers if layer in layers or not layers]
    if format != "folders" and size is None:
        fitting = _SHARD_PIXEL_BYTES // sum(plan.arrays[layer].size for layer in layers)
        size = min(_MAX_SHARD_SAMPLES, 1 << max(0, fitting.bit_length() - 1))
    elif format == "folders" and size is not None:
        raise InputError(
            "--shard-size counts the samples per file, so it needs --format webdataset or parquet."
        )
    try:
        settings = ExportSettings(
            format=format,
            names=names,
            layers=layers,
            jpeg=jpeg,
            shard_size=size,
            seeds_as_text=format != "folders",
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{first['loc'][0]}={first['input']!r}: {first['msg']}.") from None
    if jpeg and "jpg" not in settings.suffixes(plan).values():
        raise InputError(
            f"--jpeg does not apply to {', '.join(layers)}: masks and maps stay exact."
        )
    return settings


def _export(
    source: _Stored | _Rendered,
    out: Folder,
    settings: ExportSettings,
    counts: dict[Split, int],
    runner: Runner,
) -> int:
    """Write the samples that are not there yet, and return their number."""
    plan = source.plan
    wanted = Marker.of(plan, settings, counts)
    names = {split: _names(source, split, settings) for split in counts}
    photos, named = len(plan.inputs.backgrounds), sum(plan.samples.values())
    if settings.names == "source" and named < photos:
        runner.progress.warn(f"Only {named:,} of the {photos:,} photos have a sample.")
    with BuildLock(out / EXPORT_WORK_FOLDER, runner.progress, "export"):
        earlier = find_earlier_export(out, wanted)
        run = ExportRun(source.place, out, settings, uuid.uuid4().hex)
        find_missing = _missing_shards if settings.shard_size else _missing_files
        batches = [b for s in counts for b in find_missing(run, plan, s, names[s], earlier)]
        total = sum(len(batch.samples) for batch in batches)
        if kept := sum(counts.values()) - total:
            runner.progress.say(f"Keeping {counted(kept, 'sample')}; {total:,} to write.")
        write_source_plan(out, plan)
        try:
            if batches:
                runner.require_shared({"the output": out})
                starts = {batch.split: batch.samples[0][0] for batch in reversed(batches)}
                source.prepare({s: range(start, counts[s]) for s, start in starts.items()})
                _require_room(run, batches, total, runner)
            begin_export(out, wanted, earlier, {batch.split for batch in batches})
            tasks = [_task(run, batch, runner.cores / total) for batch in batches]
            runner.run("Exporting", "samples", tasks)
        finally:
            open_samples.cache_clear()
        finish_export(out, plan, names)
    return total


def _names(source: _Stored | _Rendered, split: Split, settings: ExportSettings) -> list[str]:
    if settings.names == "index":
        return [f"{index:06d}" for index in range(source.plan.samples[split])]
    photos = source.plan.inputs.backgrounds
    return source_names(split, [photos[n].path for n in source.photos(split)], settings.format)


def _missing_shards(
    run: ExportRun, plan: Plan, split: Split, names: list[str], earlier: EarlierExport
) -> Iterator[Batch]:
    batches = in_batches(list(enumerate(names)), run.settings.shard_size or len(names))
    for number, members in enumerate(batches):
        if (path := shard_path(split, number, run.settings.format)) not in earlier.files:
            yield Batch(split, list(members), path)
        elif members[0][0] >= earlier.samples.get(split, 0):
            raise foreign_file_error(run.out / path)


def _missing_files(
    run: ExportRun, plan: Plan, split: Split, names: list[str], earlier: EarlierExport
) -> Iterator[Batch]:
    suffixes = run.settings.suffixes(plan).items()

    def present(name: str) -> set[str]:
        return {file_path(split, part, name, suffix) for part, suffix in suffixes} & earlier.files

    incomplete = []
    for index, name in enumerate(names):
        found = present(name)
        if found and index >= earlier.samples.get(split, 0):
            raise foreign_file_error(run.out / min(found))
        if len(found) < len(suffixes):
            incomplete.append((index, name))
    for members in in_batches(incomplete, _SAMPLES_PER_TASK):
        kept = frozenset(path for _, name in members for path in present(name))
        yield Batch(split, list(members), present=kept)


def _require_room(run: ExportRun, batches: list[Batch], total: int, runner: Runner) -> None:
    """Check the disk space by encoding a few samples, since compression varies fiftyfold."""
    if total <= 10 * _TRIAL_SAMPLES:
        return
    split = batches[0].split
    samples = open_samples(run, split)
    tried = range(batches[0].samples[0][0], len(samples))[:_TRIAL_SAMPLES]
    files = (d for parts in encode_samples(samples, tried, run.settings) for d in parts.values())
    size = sum(map(len, files)) * total // len(tried)
    open_samples.cache_clear()
    runner.progress.say(f"Output       {run.out}: about {format_bytes(size)}")
    remedy = "choose another --out, fewer --layer or --jpeg"
    require_space([Demand("the export", run.out, size, remedy)])


def _task(run: ExportRun, batch: Batch, cores_per_sample: float) -> Task[None]:
    """Make the task for a batch. With fewer shards than cores, each uses several threads."""
    label = batch.shard or f"{batch.split} samples from {batch.samples[0][0]}"
    threads = max(1, round(cores_per_sample * len(batch.samples)))
    return Task(label, functools.partial(export_batch, run, batch, threads), len(batch.samples))
