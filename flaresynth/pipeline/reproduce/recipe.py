"""Rebuilds the recipe of a manifest, with the folders that the user names."""

import re

from pydantic import ValidationError

from flaresynth.dataset.store.manifest import Manifest
from flaresynth.depth.identity import DepthSource, identify_depth
from flaresynth.errors import InputError
from flaresynth.paths import Location
from flaresynth.progress import counted
from flaresynth.recipe.loading import recorded_recipe
from flaresynth.recipe.models import Depth, Recipe
from flaresynth.sources.folder import open_folder
from flaresynth.sources.survey.photos import BUILTIN_LICENCE


def manifest_recipe(
    manifest: Manifest, backgrounds: Location | None, flares: Location | None
) -> Recipe:
    values = dict(manifest.recipe)
    if isinstance(effects := values.get("effects"), dict):  # JSON tools may reorder keys
        values["effects"] = {
            p.name: effects.get(p.name) for p in manifest.plugins if p.kind == "effect"
        }
    try:
        recorded = recorded_recipe(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise InputError(
            f"The manifest's recipe is not valid in this release ({key}: "
            f"{first['msg']}). It was made by flaresynth {manifest.release:.20}."
        ) from None
    if not manifest.inputs.photos:
        backgrounds = None
    elif backgrounds is None and manifest.inputs.backgrounds_licence != BUILTIN_LICENCE:
        photos = counted(len(manifest.inputs.photos), "photo")
        raise InputError(f"Pass --backgrounds with the folder of this dataset's {photos}.")
    if flares is None and recorded.needs_flares and not recorded.flares.generate:
        wanted = "; ".join(collection.summary() for collection in manifest.inputs.collections)
        raise InputError(f"Pass --flares with the folder of this dataset's flares ({wanted}).")
    # Only the user says where files are. A manifest's own paths are never opened.
    flares = flares if recorded.needs_flares and not recorded.flares.generate else None
    return recorded.with_keys(
        backgrounds={"path": backgrounds and open_folder(backgrounds).url, "mix": {}},
        flares={"path": flares and open_folder(flares).url},
        depth={"path": None},
    )


def with_depth(
    recipe: Recipe, manifest: Manifest, folder: Location | None, model_folder: Location | None
) -> Recipe:
    source = manifest.depth
    if not recipe.needs_depth_maps or source is None:
        return recipe
    if source.model:
        return _with_model(recipe, source, folder or model_folder, "--depth")
    folder = folder or (recipe.backgrounds.path if manifest.inputs.tree_depth else None)
    if folder is None:
        raise InputError(
            "This dataset takes whole depth maps. Pass --depth with the folder of its depth maps."
        )
    if source.completing_model:
        recipe = _with_model(recipe, source.completing_model, model_folder, "--depth-model")
    return recipe.with_keys(depth={"path": open_folder(folder).url})


def _with_model(recipe: Recipe, model: DepthSource, folder: Location | None, flag: str) -> Recipe:
    if folder is None:
        if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", model.model or ""):
            raise InputError(
                f"This dataset takes whole depth maps. Pass {flag} with the folder of the model "
                f"{model.model}."
            )
        return recipe.with_keys(depth={"model": model.model})
    local = Depth(model=open_folder(folder).url, kind=model.kind)
    if identify_depth(local).revision != model.revision:
        raise InputError(f"{folder} does not hold the files of the model {model.model}.")
    return recipe.with_keys(depth={"model": local.model, "revision": None})
