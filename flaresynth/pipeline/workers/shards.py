"""What a worker does for one shard: it checks what is there, or renders and writes it."""

import functools
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from flaresynth.dataset.store.fingerprint import unpack_floats
from flaresynth.dataset.store.manifest import (
    PLAN,
    Layout,
    Plan,
    Receipt,
    Shard,
    ShardEntry,
    read_document,
    to_json,
)
from flaresynth.dataset.store.shards import ShardReader, write_shard
from flaresynth.errors import DamagedDataError, FlaresynthError
from flaresynth.execution.environment import environment
from flaresynth.optics.gamma import encoding_table
from flaresynth.pipeline.plan import Job
from flaresynth.sources.folder import Folder
from flaresynth.synthesis.assets import CachedAssets
from flaresynth.synthesis.interface import Sample
from flaresynth.synthesis.synthesizer import Synthesizer

_loading = threading.Lock()


@dataclass(frozen=True)
class ShardState:
    """What an earlier run left of a shard."""

    entry: ShardEntry | None = None
    intact: bool = False
    """Whether the files hold the entry's samples, which may be fewer than are now wanted."""
    environment: dict[str, str] | None = None
    oversized: bool = False
    """Whether the files also hold samples of a stopped extension that are no longer wanted."""

    def completes(self, shard: Shard) -> bool:
        has_all = self.entry is not None and self.entry.count == len(shard.samples)
        return self.intact and has_all and not self.oversized


def check_shard(
    store: Folder, layout: Layout, work_id: str, shard: Shard, listed: ShardEntry | None
) -> ShardState:
    """Read a shard's files, and compare them with its receipt or its `listed` manifest entry.

    A receipt is used only if it has more samples than the manifest lists.
    """
    entry, made_by = listed, None
    with suppress(FileNotFoundError, DamagedDataError):
        receipt = read_document(store, shard.receipt_path, Receipt)
        fits = (listed.count if listed else 0) < receipt.entry.count <= len(shard.samples)
        if receipt.id == work_id and fits and receipt.entry.hashes.keys() == layout.arrays.keys():
            entry, made_by = receipt.entry, receipt.environment
    if entry is None:
        return ShardState()
    reader = ShardReader(store, layout, shard, entry)
    intact = not reader.problems()
    return ShardState(entry, intact, made_by, reader.has_surplus_samples())


@dataclass(frozen=True)
class BuildRun:
    """What every task of one build shares. The plan is large, so workers read it from a file."""

    store: Folder
    assets: CachedAssets
    run_id: str

    def __hash__(self) -> int:
        return hash(self.run_id)


def load_renderer() -> None:
    """Do what a worker must do before its first sample: import this module, and load numba."""
    encoding_table(gamma=1)


@functools.lru_cache(maxsize=1)
def _load(run: BuildRun) -> tuple[Layout, str, Synthesizer]:
    plan = read_document(run.store, PLAN, Plan)
    return plan.layout(), plan.work_id, Job(plan, run.assets).synthesizer()


def render_shard(
    run: BuildRun, shard: Shard, kept: ShardEntry | None, depths: str, promised: ShardEntry | None
) -> Receipt:
    """Write a shard, and then its receipt.

    The `kept` samples are copied. The others are rendered, with the recorded `depths` of their
    lights if there are any. The result must match the `promised` entry of the manifest.
    """
    with _loading:
        layout, work_id, synthesizer = _load(run)
    recorded = unpack_floats(depths).reshape(-1, layout.most_lights or 1)

    def samples() -> Iterator[Sample]:
        reader = kept and ShardReader(run.store, layout, shard, kept)
        for row, index in enumerate(shard.samples):
            if reader and kept and row < kept.count:
                yield reader.sample(row, layout.arrays)
            else:
                yield synthesizer.sample(
                    shard.split, index, recorded[row] if row < len(recorded) else None
                )

    def mismatch() -> Exception:
        return FlaresynthError(
            f"{shard} of {run.store} is damaged, and this machine renders it differently "
            "from the manifest, so it was left alone. Mend it with the platform and libraries that "
            "`flaresynth info` lists, or make an equivalent copy with `flaresynth reproduce`."
        )

    entry = write_shard(run.store, layout, shard, samples(), promised, mismatch)
    receipt = Receipt(id=work_id, entry=entry, environment=environment())
    run.store.write(shard.receipt_path, to_json(receipt))
    return receipt
