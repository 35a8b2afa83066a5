"""Rebuilds a dataset from its manifest, its photos and its flares."""

from typing import TYPE_CHECKING

import numpy as np

from flaresynth import __version__
from flaresynth.dataset.store.fingerprint import unpack_floats
from flaresynth.dataset.store.manifest import (
    Manifest,
    Plan,
    load_manifest,
    open_store,
    read_manifest,
)
from flaresynth.dataset.store.shards import with_checksum
from flaresynth.errors import InputError
from flaresynth.execution.devices import Device
from flaresynth.execution.machines import open_runner
from flaresynth.paths import Location
from flaresynth.pipeline.build import build_job
from flaresynth.pipeline.depth_source import needs_completing
from flaresynth.pipeline.plan import Job, open_assets
from flaresynth.pipeline.reproduce.inputs import match_inputs
from flaresynth.pipeline.reproduce.recipe import manifest_recipe, with_depth
from flaresynth.pipeline.reproduce.verdict import ReproduceResult, code_changes, judge
from flaresynth.plugins.registry import HOW_TO_LOAD, records_of, registered
from flaresynth.recipe.models import Recipe
from flaresynth.sources.cache import Cache
from flaresynth.synthesis.flares.generating.generator import GENERATOR_VERSION
from flaresynth.synthesis.scenes.generator import SCENE_GENERATOR_VERSION

if TYPE_CHECKING:
    from distributed import Client


def reproduce(
    manifest: Location,
    out: Location,
    *,
    backgrounds: Location | None = None,
    flares: Location | None = None,
    depth: Location | None = None,
    depth_model: Location | None = None,
    workers: int | None = None,
    device: Device = "auto",
    client: "Client | str | None" = None,
    progress: bool = True,
) -> ReproduceResult:
    """Rebuild the dataset that a manifest describes, and compare the result with the manifest.

    A flare dataset needs no depth model and no depth files. Haze and a stored depth layer do need
    them: `depth` is then the folder of the depth maps, or of a local model. The depth of a KITTI or
    Cityscapes tree is found in `backgrounds`. `depth_model` is the folder of a local model that
    completed sparse maps.
    """
    original = load_manifest(manifest)
    _require_plugins(original)
    recipe = with_depth(
        manifest_recipe(original, backgrounds, flares), original, depth, depth_model
    )
    _require_same_renderer(original, recipe)
    store, cache = open_store(out), Cache.default()
    with open_runner(workers, device, client, progress) as runner:
        inventory, folders = match_inputs(original.inputs, recipe, cache, runner)
        fields = {name: getattr(original, name) for name in Plan.model_fields}
        plan = Plan.model_validate(fields | {"inputs": inventory, "release": __version__})
        source = original.depth
        # Release 0.1.0 did not record that its maps were sparse.
        if (
            source
            and not source.is_completed
            and needs_completing(recipe, inventory, folders, cache)
        ):
            source = source.model_copy(update={"is_completed": True})
        job = Job(plan, open_assets(recipe, inventory, folders, source))
        _require_consistent(original, job)
        code = {
            "plugins": records_of(recipe.user_plugins),
            "part_versions": original.part_versions
            | job.synthesizer().part_versions()
            | (source.part_versions() if source else {}),
        }
        job = Job(plan.model_copy(update=code), job.assets)
        for change in code_changes(original, job.plan):
            runner.progress.warn(f"The samples may differ: {change}")
        build_job(job, store, runner, like=original)
    return judge(original, read_manifest(store), store)


def _require_plugins(manifest: Manifest) -> None:
    for used in manifest.plugins:
        loaded = registered(used.kind).get(used.name)
        if loaded is None:
            raise InputError(
                f"This dataset was made with {used!s:.60}, version {used.version}, which is a "
                f"plug-in. Get it from the dataset's author, and {HOW_TO_LOAD}."
            )
        if loaded.version != used.version:
            raise InputError(
                f"This dataset was made with version {used.version} of {used}, and the loaded one "
                f"has version {loaded.version}. Load the version that made it."
            )


def _require_same_renderer(manifest: Manifest, recipe: Recipe) -> None:
    for part, theirs, ours in (
        ("renderer", manifest.renderer_version, recipe.task_plugin.version),
        ("flare generator", manifest.generator_version or GENERATOR_VERSION, GENERATOR_VERSION),
        (
            "scene generator",
            manifest.part_versions.get("scene generator", SCENE_GENERATOR_VERSION),
            SCENE_GENERATOR_VERSION,
        ),
    ):
        if theirs != ours:
            raise InputError(
                f"This dataset was made by version {theirs} of the {part}, and flaresynth "
                f"{__version__} has version {ours}. Install flaresynth {manifest.release:.20} to "
                "reproduce it."
            )


def _require_consistent(manifest: Manifest, job: Job) -> None:
    arrays = with_checksum(job.synthesizer().arrays)
    if arrays != manifest.arrays and records_of(job.assets.recipe.user_plugins) != manifest.plugins:
        raise InputError(
            "A plug-in has been edited, and now draws other arrays than the manifest lists. Load "
            "it as it was when the dataset was built, or use `build` to make a new dataset."
        )
    if arrays != manifest.arrays or job.assets.recipe.splits.counts() != manifest.samples:
        raise InputError("The manifest is damaged: its arrays and splits are not its recipe's.")
    for shard in manifest.all_shards():
        depths = unpack_floats(manifest.entry(shard).depths)
        usable = np.isnan(depths) | (np.isfinite(depths) & (depths > 0))
        if len(depths) != len(shard.samples) * manifest.most_lights or not usable.all():
            raise InputError(f"The manifest is damaged: the depths of {shard} are not valid.")
