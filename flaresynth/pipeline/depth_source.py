"""Decides where a dataset's depth comes from: a model, the user's files, or both."""

from flaresynth.depth.identity import DepthSource, identify_depth
from flaresynth.depth.plausibility import check_depth_maps, has_sparse_maps
from flaresynth.progress import Progress
from flaresynth.recipe.models import Recipe
from flaresynth.sources.cache import Cache
from flaresynth.sources.folder import Folder
from flaresynth.sources.inventory import Inventory
from flaresynth.sources.survey.depth_maps import describe_stretching


def with_tree_depth(recipe: Recipe, inventory: Inventory) -> Recipe:
    """Return the recipe with the depth keys that a KITTI or Cityscapes tree implies."""
    if not inventory.tree_depth:
        return recipe
    keys = {
        "path": recipe.backgrounds.path,
        "kind": "distance" if inventory.backgrounds[0].calibration else "disparity",
        "licence": recipe.depth.licence or recipe.backgrounds.licence,
    }
    return recipe.with_keys(depth=keys)


def needs_completing(
    recipe: Recipe, inventory: Inventory, folders: dict[str, Folder], cache: Cache
) -> bool:
    """Tell whether the recipe needs the depth of every pixel, and its files are sparse."""
    maps = [photo.depth for photo in inventory.backgrounds if photo.depth]
    if not (maps and recipe.renders_from_depth):
        return False
    if inventory.tree_depth:
        return inventory.tree_depth == "scans"
    return has_sparse_maps(maps, folders["depth"], cache)


def checked_source(
    source: DepthSource,
    recipe: Recipe,
    inventory: Inventory,
    folders: dict[str, Folder],
    progress: Progress,
) -> DepthSource:
    """Check the user's depth files. If they are sparse, add the model that completes them."""
    cache, maps = Cache.default(), [photo.depth for photo in inventory.backgrounds if photo.depth]
    if maps and recipe.depth.check and not inventory.tree_depth:
        pairs = ((photo, photo.depth) for photo in inventory.backgrounds if photo.depth)
        if stretching := describe_stretching(pairs):
            progress.warn(stretching)
        needs_metres = recipe.task_plugin.needs_metres
        check_depth_maps(
            maps,
            folders["depth"],
            recipe.depth,
            needs_metres=needs_metres,
            cache=cache,
            warn=progress.warn,
        )
    if not needs_completing(recipe, inventory, folders, cache):
        return source
    of_model = recipe.depth.model_copy(update=dict.fromkeys(["path", "kind", "licence"]))
    model = identify_depth(of_model) if of_model.model else None
    return source.model_copy(update={"is_completed": True, "completing_model": model})
