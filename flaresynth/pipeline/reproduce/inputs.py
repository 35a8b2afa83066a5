"""Finds a manifest's input files in the user's folders, by their content."""

from typing import Any

from flaresynth.errors import InputError, listing
from flaresynth.execution.runner import Runner
from flaresynth.pipeline.inputs import TREE_DEPTH_CHECKS, depth_check
from flaresynth.progress import counted
from flaresynth.recipe.models import Recipe
from flaresynth.sources.cache import Cache
from flaresynth.sources.files import find_files
from flaresynth.sources.fingerprints import Fingerprint, Source, fingerprint
from flaresynth.sources.folder import Folder, open_folder
from flaresynth.sources.inventory import Inventory
from flaresynth.sources.survey.depth_maps import find_depth
from flaresynth.sources.survey.driving_trees import DEPTH_SUFFIXES
from flaresynth.sources.survey.flare_layouts import find_flares
from flaresynth.sources.survey.photos import find_backgrounds


def match_inputs(
    wanted: Inventory, recipe: Recipe, cache: Cache, runner: Runner
) -> tuple[Inventory, dict[str, Folder]]:
    """Find each input by its hash, wherever it is in the user's folder and whatever its name."""
    sources = {"backgrounds": find_backgrounds(recipe)} if wanted.photos else {}
    if library := find_flares(recipe):
        sources["flares"] = Source(library.root, library.files)
    if recipe.depth.path and (kind := wanted.tree_depth):
        tree = open_folder(recipe.depth.path)
        files = find_files(tree, "depth", (DEPTH_SUFFIXES[kind],))
        sources["depth"] = Source(tree, files, TREE_DEPTH_CHECKS[kind])
    elif recipe.depth.path:
        sources["depth"] = find_depth(recipe, sources["backgrounds"], depth_check(recipe))
    found = fingerprint(sources, cache, runner)
    by_hash = {name: {f.sha256: path for path, f in files.items()} for name, files in found.items()}
    problems = []

    def locate(source: str, file: dict[str, Any] | None) -> None:
        if file is None or file.get("generated") is not None:
            return
        here = found.get(source, {})
        if file["sha256"] not in by_hash.get(source, {}):
            state = "has changed" if file["path"] in here else "is missing"
            problems.append(f"{source}: {file['path']} {state}")
            return
        if here.get(file["path"], Fingerprint()).sha256 != file["sha256"]:
            file["path"] = by_hash[source][file["sha256"]]
        # The pixel loops trust these sizes, so they come from the files themselves.
        file["width"], file["height"] = here[file["path"]].width, here[file["path"]].height

    inventory = wanted.model_dump()
    for photo in inventory["backgrounds"]:
        if photo["generated"] is not None:  # the pixel loops trust a scene's size too
            photo["width"], photo["height"] = recipe.size
        locate("backgrounds", photo)
        locate("depth", photo["depth"] if recipe.depth.path else None)
    for collection in inventory["collections"]:
        for flare in collection["flares"] + collection["reflective"]:
            locate("flares", flare)
            locate("flares", flare["light"])
    if problems:
        folders = " and ".join(str(source.folder) for source in sources.values())
        headline = (
            f"{counted(len(problems), 'input')} of the manifest cannot be found in {folders}:"
        )
        raise InputError(listing(headline, problems))
    return Inventory.model_validate(inventory), {n: s.folder for n, s in sources.items()}
