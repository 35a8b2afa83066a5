"""A recipe and its inputs as a plan, with the dataset's id, before any pixel is made."""

import math
from dataclasses import dataclass
from typing import Any

from flaresynth import __version__
from flaresynth.dataset.manifest import MAX_MANIFEST_BYTES, Plan
from flaresynth.dataset.shards import with_checksum
from flaresynth.depth.identity import DepthSource, identify_depth
from flaresynth.errors import InputError
from flaresynth.pipeline.runner import Runner
from flaresynth.pipeline.surveying import survey
from flaresynth.recipe.models import Depth, Recipe
from flaresynth.sources.cache import Cache
from flaresynth.sources.hashing import hash_of
from flaresynth.sources.inventory import Inventory
from flaresynth.synthesis.assets import CachedAssets
from flaresynth.synthesis.flare.generator import GENERATOR_VERSION
from flaresynth.synthesis.flare.synthesizer import FlareSynthesizer
from flaresynth.synthesis.interface import RENDERER_VERSION, Synthesizer

_SHARD_BYTES = 160 * 10**6
_MAX_DEFAULT_SHARD = 1024
# The inputs' content stands in for whatever only says where they are or which to take.
_NOT_IN_ID: Any = {
    **dict.fromkeys(["name", "splits", "storage", "skip_unreadable"], True),
    "backgrounds": {"path", "builtin", "mix"},
    "flares": {"path", "generate", "add_generated", "seed", "weights"},
    "depth": {"model"},
}


@dataclass(frozen=True)
class Job:
    """A plan, and where its inputs are on this machine."""

    plan: Plan
    assets: CachedAssets

    def synthesizer(self) -> Synthesizer:
        return _synthesizer(self.plan.inputs, self.assets)


def _synthesizer(inventory: Inventory, assets: CachedAssets) -> Synthesizer:
    kind = assets.depth_source.kind if assets.depth_source else None
    return FlareSynthesizer(assets.recipe, inventory, assets, kind)


def plan_job(recipe: Recipe, runner: Runner) -> Job:
    cache = Cache.default()
    depth = identify_depth(recipe.depth) if recipe.needs_depth else None
    inventory, folders = survey(recipe, cache, runner)
    assets = CachedAssets(recipe, folders, depth, cache)
    arrays = with_checksum(_synthesizer(inventory, assets).arrays)
    public = _without_places(recipe, depth)
    layers = [name for name, spec in arrays.items() if spec.is_image]
    sample_bytes = sum(arrays[name].size for name in layers)
    fitting = 2 ** max(0, math.floor(math.log2(_SHARD_BYTES / sample_bytes)))
    plan = Plan(
        id=dataset_id(public, inventory),
        samples=recipe.splits.counts(),
        shard_size=recipe.storage.shard_size or min(fitting, _MAX_DEFAULT_SHARD),
        arrays=arrays,
        layers=layers,
        release=__version__,
        renderer_version=RENDERER_VERSION,
        generator_version=GENERATOR_VERSION if recipe.flares.generated else None,
        recipe=public.model_dump(mode="json"),
        depth=depth,
        inputs=inventory,
    )
    return Job(plan, assets)


def _without_places(recipe: Recipe, source: DepthSource | None) -> Recipe:
    """The recipe as a manifest may publish it."""
    depth = Depth(model=None, far_ratio=recipe.depth.far_ratio) if recipe.draws_depth else Depth()
    if source:
        model = source.model or "(depth files)"
        resolved = {"model": model, "revision": source.revision, "kind": source.kind}
        depth = recipe.depth.model_copy(update={**resolved, "path": None})
    sections = {
        name: getattr(recipe, name).model_copy(update={"path": None})
        for name in ("backgrounds", "flares")
    }
    return recipe.model_copy(update={**sections, "depth": depth})


def dataset_id(recipe: Recipe, inventory: Inventory) -> str:
    """Only values off their defaults count, so that a later release's new keys move no id."""
    settings = recipe.model_dump(mode="json", exclude=_NOT_IN_ID, exclude_defaults=True)
    changed = {key: value for key, value in settings.items() if value != {}}
    changed |= {"drawn depth": True} if recipe.draws_depth else {}
    splits = list(recipe.splits.counts())
    return hash_of(RENDERER_VERSION, changed, splits, inventory.content_hash())[:16]


def require_readable_manifest(plan: Plan, lights: int) -> None:
    """Never start a dataset whose manifest would be refused."""
    shards = sum(map(plan.shard_count, plan.samples))
    estimate = (
        shards * (60 * len(plan.arrays) + 400)
        + sum(plan.samples.values()) * lights * 16 / 3
        + sum(180 + len(file.path) for _, file in plan.inputs.files())
    )
    if estimate > MAX_MANIFEST_BYTES:
        raise InputError(
            f"{sum(plan.samples.values()):,} samples in {shards:,} shards would pass the limit of "
            f"{MAX_MANIFEST_BYTES >> 20} MiB on a manifest. Build fewer, raise storage.shard_size, "
            "or use flaresynth.stream, which stores nothing."
        )
