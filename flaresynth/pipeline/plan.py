"""Planning a dataset from a recipe and its inputs, before any pixel is made."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from flaresynth import __version__
from flaresynth.dataset.store.manifest import MAX_MANIFEST_BYTES, Plan
from flaresynth.dataset.store.shards import with_checksum
from flaresynth.depth.identity import DepthSource, identify_depth
from flaresynth.errors import InputError
from flaresynth.execution.runner import Runner
from flaresynth.pipeline.depth_source import checked_source, with_tree_depth
from flaresynth.pipeline.inputs import survey_inputs
from flaresynth.pipeline.resolving import resolve
from flaresynth.plugins.registry import records_of
from flaresynth.recipe.backgrounds import Lists
from flaresynth.recipe.models import Depth, Recipe, Split
from flaresynth.resources import reuse_freed_memory
from flaresynth.sources.cache import Cache
from flaresynth.sources.folder import Folder
from flaresynth.sources.hashing import hash_of
from flaresynth.sources.inventory import Inventory
from flaresynth.sources.splits.held_out import HeldOut
from flaresynth.synthesis.assets import CachedAssets
from flaresynth.synthesis.flares.generating.generator import GENERATOR_VERSION
from flaresynth.synthesis.interface import Needs
from flaresynth.synthesis.synthesizer import Synthesizer

_SHARD_BYTES = 160 * 10**6
_MAX_DEFAULT_SHARD = 1024
# Shards of large samples may grow to these limits, or a long video would make millions of files.
_FRAMES_PER_SHARD, _FRAME_SHARD_BYTES = 16, 640 * 10**6
_USES_WORTH_CACHING = 4
# Keys that only locate or select the inputs stay out of the id, which hashes their content instead.
_NOT_IN_ID: Any = {
    **dict.fromkeys(["name", "splits", "storage", "skip_unreadable"], True),
    "backgrounds": {"path", "licence", "builtin", "mix", "group", "lists", "whole", "layout"}
    | {"generate", "seed", "homes", "scene_weight"},
    "flares": {"path", "licence", "generate", "add_generated", "seed", "weights"},
    "depth": {"model", "licence", "check"},
}


@dataclass(frozen=True)
class Job:
    """A plan, and where its inputs are on this machine."""

    plan: Plan
    assets: CachedAssets

    def synthesizer(self) -> Synthesizer:
        return _synthesizer(self.plan.inputs, self.assets)

    def needs(self, runs: Mapping[tuple[Split, bool], list[range]]) -> Needs:
        """Return the inputs that these samples need.

        `runs` holds ranges of samples, by their split and by whether a manifest records their
        depths.
        """
        needs, choosers, recipe = Needs(), self.synthesizer().choosers, self.assets.recipe
        for (split, recorded), ranges in runs.items():
            depth = recipe.needs_depth_maps or (recipe.needs_depth and not recorded)
            choosers[split].add_needs(needs, ranges, depth)
        return needs


def open_assets(
    recipe: Recipe, inventory: Inventory, folders: dict[str, Folder], depth: DepthSource | None
) -> CachedAssets:
    uses = sum(recipe.splits.counts().values()) / len(inventory.backgrounds)
    reuses_photos, has_tree_depth = uses >= _USES_WORTH_CACHING, bool(inventory.tree_depth)
    return CachedAssets(recipe, folders, depth, Cache.default(), reuses_photos, has_tree_depth)


def _synthesizer(inventory: Inventory, assets: CachedAssets) -> Synthesizer:
    reuse_freed_memory()
    kind = assets.depth_source.kind if assets.depth_source else None
    return assets.recipe.task_plugin.synthesizer_type()(assets.recipe, inventory, assets, kind)


def plan_job(
    recipe: Recipe, runner: Runner, held_out: HeldOut | None = None, *, any_size: bool = False
) -> Job:
    """Find and hash the recipe's inputs, and work out the dataset's id, arrays and shards.

    With `any_size`, whole frames may differ in size. The plan's arrays then have the commonest.
    """
    # A mistake in the depth keys is named before the survey, unless a tree may bring the depth.
    may_be_in_tree = recipe.backgrounds.layout == "auto" and not recipe.depth.path
    needs_source = recipe.needs_depth and not recipe.backgrounds.are_all_scenes
    depth = identify_depth(recipe.depth) if needs_source and not may_be_in_tree else None
    uses_model = needs_source and recipe.depth.model and not recipe.depth.path
    with runner.expecting_depth() if uses_model else nullcontext():
        inventory, folders = survey_inputs(recipe, runner, held_out)
    recipe = with_tree_depth(resolve(recipe, inventory, any_size), inventory)
    if needs_source:
        depth = depth or identify_depth(recipe.depth)
        depth = checked_source(depth, recipe, inventory, folders, runner.progress)
    assets = open_assets(recipe, inventory, folders, depth)
    synthesizer = _synthesizer(inventory, assets)
    arrays, parts = with_checksum(synthesizer.arrays), synthesizer.part_versions()
    parts |= depth.part_versions() if depth else {}
    public = _without_paths(recipe, depth)
    layers = [name for name, spec in arrays.items() if spec.is_image]
    sample_bytes = sum(arrays[name].size for name in layers)
    room = max(_SHARD_BYTES, min(_FRAMES_PER_SHARD * sample_bytes, _FRAME_SHARD_BYTES))
    fitting = 2 ** max(0, math.floor(math.log2(room / sample_bytes)))
    plan = Plan(
        id=dataset_id(public, inventory, parts),
        samples=recipe.splits.counts(),
        shard_size=recipe.storage.shard_size or min(fitting, _MAX_DEFAULT_SHARD),
        arrays=arrays,
        layers=layers,
        release=__version__,
        renderer_version=recipe.task_plugin.version,
        generator_version=GENERATOR_VERSION
        if recipe.needs_flares and recipe.flares.generated
        else None,
        recipe=public.model_dump(mode="json"),
        depth=depth,
        inputs=inventory,
        plugins=records_of(recipe.user_plugins),
        part_versions=parts,
        layers_add_up=recipe.layers_add_up,
    )
    return Job(plan, assets)


def _without_paths(recipe: Recipe, source: DepthSource | None) -> Recipe:
    """Return the recipe with no local path in it, so that a manifest can be published."""
    depth = Depth(model=None, far_ratio=recipe.depth.far_ratio) if recipe.draws_depth else Depth()
    if source:
        used = source.estimator or source
        model = used.model or "(depth files)"
        resolved = {"model": model, "revision": used.revision, "kind": source.kind}
        depth = recipe.depth.model_copy(update={**resolved, "path": None})
    public = recipe.with_keys(backgrounds={"path": None, "lists": Lists()}, flares={"path": None})
    return public.model_copy(update={"depth": depth})


def dataset_id(recipe: Recipe, inventory: Inventory, part_versions: dict[str, int]) -> str:
    """Return the dataset's id, which is a hash of everything that decides the pixels.

    A built-in key counts only if it differs from its default, so that new keys in a later release
    change no id. All keys of a plug-in count, since its author may edit their defaults.
    """
    named = dict.fromkeys([*recipe.named_plugins(), "effects"], True)
    left_out = _NOT_IN_ID | named | {"lights": set(recipe.lights.named_plugins())}
    settings = recipe.model_dump(mode="json", exclude=left_out, exclude_defaults=True)
    plugins = [
        (p.plugin_kind, p.name, p.version, p.model_dump(mode="json")) for p in recipe.user_plugins
    ]
    settings |= {"drawn depth": recipe.draws_depth or {}, "parts": part_versions}
    changed = {key: value for key, value in settings.items() if value != {}}
    sizes = {(photo.width, photo.height) for photo in inventory.backgrounds}
    changed |= {"own sizes": True} if recipe.backgrounds.whole and len(sizes) > 1 else {}
    changed |= {"plug-ins": plugins} if plugins else {}
    splits = list(recipe.splits.counts())
    return hash_of(recipe.task_plugin.version, changed, splits, inventory.content_hash())[:16]


def require_readable_manifest(plan: Plan) -> None:
    """Refuse to start a dataset whose manifest would be too large to open."""
    shards = sum(map(plan.shard_count, plan.samples))
    estimate = (
        shards * (60 * len(plan.arrays) + 400)
        + sum(plan.samples.values()) * plan.most_lights * 16 / 3
        + sum(300 for photo in plan.inputs.backgrounds if photo.calibration)
        + sum(180 + len(file.path) for _, file in plan.inputs.files())
    )
    if estimate > MAX_MANIFEST_BYTES:
        raise InputError(
            f"{sum(plan.samples.values()):,} samples in {shards:,} shards would pass the limit of "
            f"{MAX_MANIFEST_BYTES >> 20} MiB on a manifest. Build fewer, raise storage.shard_size, "
            "or use flaresynth.stream, which stores nothing."
        )
