"""Recognises flare libraries by their folders, and pairs each flare with its light."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from flaresynth.errors import InputError, listing
from flaresynth.progress import Progress
from flaresynth.recipe.flare import CollectionKind
from flaresynth.recipe.models import Recipe
from flaresynth.sources.files import find_files
from flaresynth.sources.folder import Folder, Stamp, open_folder
from flaresynth.sources.matching import find_offset, match_names, without_suffix
from flaresynth.sources.own_outputs import pass_over
from flaresynth.sources.ownership.folders import LIBRARY_MARKER, OutputFolder, outputs_among

_FLARE, _LIGHT = "compound_flare", "light_source"
_SCATTERING, _REFLECTIVE = "scattering_flare", "reflective_flare"
_LAYERS = {_FLARE, _LIGHT, "glare_with_shimmer", "streak", "core"}
_INSIDE_TEST_DATA = re.compile("/test_data/(real|synthetic)(/[^/]+)?$")
_KIND_BY_FOLDER: dict[str, CollectionKind] = {
    _SCATTERING: "flare7k",
    "flare_r": "flare_r",
    "flare2d": "flarex",
}


@dataclass
class Members:
    """The files of one collection, by their paths relative to the library's root."""

    lights: dict[str, str | None] = field(default_factory=dict)
    """The light file of each flare."""
    reflective: list[str] = field(default_factory=list)

    def paths(self) -> list[str]:
        return [*self.lights, *filter(None, self.lights.values()), *self.reflective]


@dataclass
class Library:
    """A folder of flares, with all its images and the collections that they form."""

    root: Folder
    files: dict[str, Stamp]
    collections: dict[CollectionKind, Members]
    passed_over: list[str]
    """Images that lie beside a known layout, and are no part of it."""
    is_plain_folder: bool = False
    """Whether it holds only loose images, with no light files and no known layout."""


def _plain(name: str) -> str:
    """Spell a folder's name in lower case and with underscores, as releases differ in both."""
    return re.sub("[- ]", "_", name.lower())


def find_flares(recipe: Recipe, progress: Progress | None = None) -> Library | None:
    """Return the recipe's flare library, or None if its flares are generated or not needed.

    With `progress`, folders that flaresynth wrote inside the library are passed over and named.
    """
    if not recipe.needs_flares:
        return None
    if recipe.flares.path:
        return find_library(open_folder(recipe.flares.path), progress)
    if recipe.flares.add_generated:
        raise InputError(
            "flares.add_generated mixes generated flares with a library. Pass --flares DIR, or set "
            "flares.generate alone."
        )
    if recipe.flares.captured and not recipe.flares.generate:
        raise InputError(
            f"The recipe {recipe.name} needs your photos of a lamp: pass --flares DIR."
        )
    if not recipe.flares.generate:
        raise InputError(
            f"The recipe {recipe.name} has no flares. Pass --flares DIR, or generate some with "
            "--set flares.generate=500."
        )
    return None


def find_library(named: Folder, progress: Progress | None = None) -> Library:
    """Sort the images of a folder into collections. `progress` is as for `find_flares`."""
    named.require("flares")
    real = named.resolved()  # a link would hide the folder names that show the layout
    is_in_library = _plain(real.name) in {*_LAYERS, *_KIND_BY_FOLDER, _REFLECTIVE}
    root, files = _library_files(real if is_in_library else named)
    if progress:
        kept = pass_over(root, files, _stray_outputs(root, files), "flares", progress)
        files = {path: files[path] for path in kept}
    flares, lights, reflective = (defaultdict[Folder, list[str]](list) for _ in range(3))
    wu, loose = [], []
    for path in files:
        # The root's own name tells the layout too, when the user points inside a library.
        folders = [root.parent.name, root.name, *path.split("/")[:-1]]
        names = [_plain(name) for name in folders]
        if "test_data" in names[1:] or _INSIDE_TEST_DATA.search(root.url):
            continue
        at = next((i for i, n in enumerate(names) if i and n in {_FLARE, _LIGHT, _REFLECTIVE}), 0)
        if at:
            holder = root.parent if at == 1 else root
            for name in folders[2:at]:
                holder /= name
            {_FLARE: flares, _LIGHT: lights, _REFLECTIVE: reflective}[names[at]][holder].append(
                path
            )
        elif names[-2] == "lens_flare" and names[-1] in ("captured", "simulated"):
            wu.append(path)
        else:
            loose.append(path)

    collections = defaultdict[CollectionKind, Members](Members)
    for holder, paths in flares.items():
        members = collections[_kind(holder)]
        members.lights |= _pair_lights(paths, lights[holder], root)
        members.reflective += reflective.pop(holder, [])
        if _plain(holder.name) == _SCATTERING:
            members.reflective += reflective.pop(holder.parent, [])
    if wu:
        collections["wu"].lights |= dict.fromkeys(wu)
    if collections:
        loose = [path for path in loose if not _LAYERS & set(map(_plain, path.split("/")))]
        return Library(root, files, dict(collections), loose)
    if not loose or any(_plain(holder.name) in _KIND_BY_FOLDER for holder in lights):
        raise InputError(
            f"The flares folder {named} has no flares: they belong in Compound_Flare, or in a "
            "folder of their own. Light sources, reflective flares and test_data are not flares."
        )
    own_lights = [path for paths in lights.values() for path in paths]
    own_ghosts = [path for paths in reflective.values() for path in paths]
    own = Members(_pair_lights(loose, own_lights, root), own_ghosts)
    return Library(root, files, {"other": own}, [], is_plain_folder=not own_lights)


def _stray_outputs(root: Folder, files: dict[str, Stamp]) -> dict[str, str]:
    """Find the files of exports, runs and libraries of ours that merely lie among other flares."""
    owners = outputs_among(root, files)
    others = [path for path in files if path not in owners]
    has_layout = any(_FLARE in map(_plain, path.split("/")) for path in others)

    def is_meant(path: str, owner: OutputFolder) -> bool:
        if owner.kind != "flare library":
            return False
        # Placing them side by side is the only way to mix captured flares with a published set.
        is_captured = not (root / path).url.startswith(f"{owner.folder}/Flare7K/")
        return owner.folder == root or not others or (is_captured and has_layout)

    return {path: f"{o.kind} file" for path, o in owners.items() if not is_meant(path, o)}


def _library_files(named: Folder) -> tuple[Folder, dict[str, Stamp]]:
    """Return the library's root and images. From inside a collection, climb to its other layers."""
    root, parts = named, set[str]()
    for inner, sibling in ((_LAYERS, _FLARE), ({_SCATTERING, _REFLECTIVE}, _SCATTERING)):
        if _plain(root.name) in inner and sibling in map(_plain, root.parent.names()):
            root, parts = root.parent, {_FLARE, _LIGHT, _SCATTERING, _REFLECTIVE}
    if not parts:
        return root, find_files(root, "flares")
    return root, {
        f"{name}/{path}": stamp
        for name in root.names()
        if _plain(name) in parts and (root / name == named or root.names(name))
        for path, stamp in find_files(root / name, "flares").items()
    }


def _kind(holder: Folder) -> CollectionKind:
    """A library that we generate has the layout of Flare7K, and a marker to tell them apart."""
    kind = _KIND_BY_FOLDER.get(_plain(holder.name), "other")
    return "generated" if kind == "flare7k" and LIBRARY_MARKER in holder.parent.names() else kind


def _below_layer(path: str) -> str:
    """Return a file's path below Compound_Flare or Light_Source, without its suffix."""
    parts = without_suffix(path).split("/")
    layers = [i for i, part in enumerate(parts[:-1]) if _plain(part) in (_FLARE, _LIGHT)]
    return "/".join(parts[layers[0] + 1 :] if layers else parts)


def _trailing_number(path: str) -> tuple[str, int] | None:
    subfolder, _, stem = _below_layer(path).rpartition("/")
    number = re.search(r"\d+$", stem)
    return (subfolder, int(number[0])) if number else None


def _pair_lights(flares: list[str], lights: list[str], root: Folder) -> dict[str, str | None]:
    if not lights:
        return dict.fromkeys(flares)
    pairs = match_names(flares, lights, (_below_layer, _trailing_number)).partners
    if unpaired := [flare for flare in flares if flare not in pairs]:
        offset = find_offset(
            *([f"{_below_layer(p)}.png" for p in side] for side in (flares, lights))
        )
        remedy = (
            f"{offset.describe('the flares', 'Light_Source')} Rename the light files."
            if offset
            else "Add their files to Light_Source, or remove these flares."
        )
        raise InputError(
            listing(
                f"These flares in {root} have no single light file with the same stem or trailing "
                "number:",
                unpaired,
                remedy,
                most=20,
            )
        )
    return {flare: pairs[flare] for flare in flares}
