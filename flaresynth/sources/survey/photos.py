"""Finds the background photos of a recipe."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

from flaresynth.errors import FlaresynthError, InputError
from flaresynth.progress import Progress
from flaresynth.recipe.backgrounds import Backgrounds
from flaresynth.recipe.models import Recipe
from flaresynth.sources.files import find_files
from flaresynth.sources.fingerprints import Fingerprint, Source
from flaresynth.sources.folder import Folder, Stamp, open_folder
from flaresynth.sources.inventory import Group, Photo
from flaresynth.sources.own_outputs import (
    CLEAN_PICTURES,
    choose_inputs,
    in_output_folders,
    pass_over,
)

BUILTIN_LICENCE = "public domain or CC0"
_BUILTIN_PHOTOS = ("astronaut.png", "camera.png", "chelsea.png", "coffee.png", "rocket.jpg")
_NIGHT_STREETS = Path(__file__).parent / "night_streets"
"""Scenes from our generator, stored as files so that `demo` has to estimate their depth."""


def find_backgrounds(recipe: Recipe) -> Source:
    """Return the photos in `backgrounds.path`, or else the built-in photos.

    Outputs of flaresynth are still among them, since `reproduce` may need any file.
    """
    if recipe.backgrounds.path:
        folder = open_folder(recipe.backgrounds.path)
        others = [open_folder(path) for path in (recipe.flares.path, recipe.depth.path) if path]
        files = _find_mixed(folder, recipe.backgrounds.mix)
        return Source(folder, _outside(others, folder, files))
    if recipe.backgrounds.builtin == "night":
        folder = open_folder(_NIGHT_STREETS)
        return Source(folder, find_files(folder, "backgrounds"))
    if recipe.backgrounds.builtin:
        return _builtin_photos()
    raise InputError(
        f"The recipe {recipe.name} has no photos. Pass --backgrounds DIR, or set backgrounds.path. "
        "To use generated night scenes instead, pass --scenes N."
    )


def _find_mixed(folder: Folder, weights: dict[str, float]) -> dict[str, Stamp]:
    """Return the photos of the subfolders that have a weight, or all if there are no weights."""
    if not weights:
        return find_files(folder, "backgrounds")
    found = {
        f"{name}/{path}": stamp
        for name, weight in weights.items()
        if weight
        for path, stamp in find_files(folder / name, "backgrounds").items()
        if mixed_subfolder(f"{name}/{path}", weights) == name
    }
    if not found:
        raise InputError(f"backgrounds.mix leaves no photo of {folder}: raise a weight above 0.")
    return found


def mixed_subfolder(path: str, weights: dict[str, float]) -> str:
    """Return the innermost subfolder of `backgrounds.mix` that holds a photo, or ""."""
    return max((name for name in weights if path.startswith(f"{name}/")), key=len, default="")


def outside_output_folders(photos: Source, recipe: Recipe, progress: Progress) -> list[str]:
    """Return the paths of the photos that lie in no export, training run or flare library."""
    kept = []
    for named, prefix, paths in _named_folders(photos.folder, photos.files, recipe):
        outputs = in_output_folders(named, paths)
        kept += [prefix + path for path in pass_over(named, paths, outputs, "photos", progress)]
    return kept


def without_marked_outputs(
    folder: Folder, fingerprints: dict[str, Fingerprint], recipe: Recipe, progress: Progress
) -> list[str]:
    """Return the paths of the photos that flaresynth did not write.

    A named folder that holds only our outputs gives those that are free of flare and haze.
    """
    kept = []
    for named, prefix, paths in _named_folders(folder, fingerprints, recipe):
        kinds = {path: fingerprints[prefix + path].made_as for path in paths}
        chosen = choose_inputs(named, kinds, CLEAN_PICTURES, "photos", progress)
        kept += [prefix + path for path in chosen]
    return kept


def _named_folders(
    folder: Folder, paths: Iterable[str], recipe: Recipe
) -> Iterator[tuple[Folder, str, list[str]]]:
    """Yield each folder that the recipe names, its prefix, and its photos' paths without that."""
    if not recipe.backgrounds.mix or not recipe.backgrounds.path:
        yield folder, "", list(paths)
        return
    members = defaultdict(list)
    for path in paths:
        name = mixed_subfolder(path, recipe.backgrounds.mix)
        members[name].append(path.removeprefix(f"{name}/"))
    for name, inner in members.items():
        yield folder / name, f"{name}/", inner


def in_groups(backgrounds: list[Photo], settings: Backgrounds) -> tuple[list[Photo], list[Group]]:
    """Put together the photos of each subfolder of `backgrounds.mix`, and then the scenes."""
    members, scenes = defaultdict(list), []
    for each in backgrounds:
        if each.generated is None:
            members[mixed_subfolder(each.path, settings.mix)].append(each)
        else:
            scenes.append(each)
    if len(members) + bool(scenes) < 2:
        return backgrounds, []
    groups = [
        Group(count=len(each), weight=settings.mix.get(name, 1)) for name, each in members.items()
    ]
    if scenes:
        weight = settings.scene_weight * sum(group.weight for group in groups)
        groups.append(Group(count=len(scenes), weight=weight))
    return [photo for each in members.values() for photo in each] + scenes, groups


def _builtin_photos() -> Source:
    spec = find_spec("skimage")
    if spec is None or spec.origin is None:
        raise FlaresynthError("The built-in photos come with scikit-image, which is not installed.")
    folder = open_folder(Path(spec.origin).parent / "data")
    files = folder.walk()
    return Source(folder, {name: files[name] for name in _BUILTIN_PHOTOS})


def _outside(others: Iterable[Folder], folder: Folder, files: dict[str, Stamp]) -> dict[str, Stamp]:
    """Leave out the depth maps and flares that the user keeps inside the folder of photos."""
    inside = tuple(
        f"{other.url.removeprefix(f'{folder}/')}/"
        for other in others
        if other.url.startswith(f"{folder}/")
    )
    kept = {path: stamp for path, stamp in files.items() if not path.startswith(inside)}
    if not kept:
        raise InputError(f"The backgrounds folder {folder} has no images outside {inside[0]}.")
    return kept
