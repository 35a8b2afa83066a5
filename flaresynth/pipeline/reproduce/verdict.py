"""Compares a rebuilt dataset with its original, and names what may explain a difference."""

from dataclasses import dataclass
from typing import Literal

from flaresynth.dataset.store.fingerprint import fingerprints_agree
from flaresynth.dataset.store.manifest import Manifest, Plan
from flaresynth.execution.environment import environment_changes
from flaresynth.sources.folder import Folder
from flaresynth.synthesis.interface import DEPTH_HASH

_Verdict = Literal["identical", "equivalent", "different"]


@dataclass(frozen=True)
class ReproduceResult:
    verdict: _Verdict
    path: str
    id: str
    digest: str
    expected_digest: str
    environment_changes: list[str]
    different_shards: list[str]

    def __fspath__(self) -> str:
        return self.path


def code_changes(original: Plan, copy: Plan) -> list[str]:
    """Describe the code that has changed since the original build, and may change these samples."""
    edited = [
        f"{used} has been edited since." for used in original.plugins if used not in copy.plugins
    ]
    return edited + [
        f"the {part} had version {old} and now has {new}. flaresynth {original.release:.20} has "
        "the old one."
        for part, new in copy.part_versions.items()
        if (old := original.part_versions.get(part, 1)) != new
    ]


def _hashes_of(name: str, manifest: Manifest) -> list[str]:
    return [manifest.entry(shard).hashes[name] for shard in manifest.all_shards()]


def judge(original: Manifest, copy: Manifest, store: Folder) -> ReproduceResult:
    changes = environment_changes(original.environments, copy.environments)
    # A new flaresynth release rounds like the old one, so it cannot explain a difference by itself.
    may_round_differently = any(not change.startswith("flaresynth:") for change in changes)
    depth_arrays = original.arrays.keys() & {DEPTH_HASH, "depth"}
    estimated = original.depth and original.depth.estimator
    if estimated and any(_hashes_of(n, copy) != _hashes_of(n, original) for n in depth_arrays):
        changes.append("depth: it was estimated again, which differs between devices")
        may_round_differently = True
    if copy.shard_size != original.shard_size:  # `out` held an earlier build; compare digests only
        inexact = different = [] if copy.digest == original.digest else list(copy.all_shards())
    else:
        inexact = [s for s in copy.all_shards() if copy.entry(s).hashes != original.entry(s).hashes]
        different = [
            shard
            for shard in inexact
            if not may_round_differently
            or not fingerprints_agree(
                copy.entry(shard).fingerprint, original.entry(shard).fingerprint, len(shard.samples)
            )
        ]
    exact = not inexact and copy.digest == original.digest
    verdict: _Verdict = "equivalent" if inexact and not different else "different"
    return ReproduceResult(
        verdict="identical" if exact else verdict,
        path=store.url,
        id=copy.id,
        digest=copy.digest,
        expected_digest=original.digest,
        environment_changes=changes + (code_changes(original, copy) if inexact else []),
        different_shards=[str(shard) for shard in different],
    )
