"""Finding the background photos and pairing them with depth files."""

from collections import defaultdict
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from flaresynth.errors import FlaresynthError, InputError, listing
from flaresynth.progress import counted
from flaresynth.sources.folder import Folder, Stamp, open_folder
from flaresynth.sources.images import IMAGE_SUFFIXES
from flaresynth.sources.inventory import Group, Photo

DEPTH_SUFFIXES = (".npy", ".png", ".tif", ".tiff")
BUILTIN_LICENCE = "public domain or CC0"
_BUILTIN_PHOTOS = ("astronaut.png", "camera.png", "chelsea.png", "coffee.png", "rocket.jpg")


def find_files(
    folder: Folder, what: str, suffixes: tuple[str, ...] = IMAGE_SUFFIXES
) -> dict[str, Stamp]:
    folder.require(what)
    files = folder.walk()
    found = {path: files[path] for path in sorted(files) if path.lower().endswith(suffixes)}
    if not found:
        others = f" It holds {counted(len(files), 'other file')}, such as {min(files, default='')}."
        raise InputError(f"The {what} folder {folder} has no images.{others if files else ''}")
    return found


def find_mixed(folder: Folder, weights: dict[str, float]) -> dict[str, Stamp]:
    """The photos of the subfolders that have a weight, or else of the whole folder."""
    if not weights:
        return find_files(folder, "backgrounds")
    found = {
        f"{name}/{path}": stamp
        for name, weight in weights.items()
        if weight
        for path, stamp in find_files(folder / name, "backgrounds").items()
        if _subfolder(f"{name}/{path}", weights) == name
    }
    if not found:
        raise InputError(f"backgrounds.mix leaves no photo of {folder}: raise a weight above 0.")
    return found


def _subfolder(path: str, weights: dict[str, float]) -> str:
    return max((name for name in weights if path.startswith(f"{name}/")), key=len, default="")


def grouped(photos: list[Photo], weights: dict[str, float]) -> tuple[list[Photo], list[Group]]:
    """Each subfolder's photos together, in the order of each one's first photo."""
    members = defaultdict(list)
    for photo in photos:
        members[_subfolder(photo.path, weights)].append(photo)
    if len(members) < 2:
        return photos, []
    groups = [Group(count=len(each), weight=weights[name]) for name, each in members.items()]
    return [photo for each in members.values() for photo in each], groups


def builtin_photos() -> tuple[Folder, dict[str, Stamp]]:
    spec = find_spec("skimage")
    if spec is None or spec.origin is None:
        raise FlaresynthError("The built-in photos come with scikit-image, which is not installed.")
    folder = open_folder(Path(spec.origin).parent / "data")
    files = folder.walk()
    return folder, {name: files[name] for name in _BUILTIN_PHOTOS}


def without_subfolders(
    folder: Folder, files: dict[str, Stamp], others: Iterable[Folder | None]
) -> dict[str, Stamp]:
    """Depth maps or flares that are kept inside the photos' folder are not photos."""
    inside = tuple(
        f"{other.url.removeprefix(f'{folder}/')}/"
        for other in others
        if other and other.url.startswith(f"{folder}/")
    )
    kept = {path: stamp for path, stamp in files.items() if not path.startswith(inside)}
    if not kept:
        raise InputError(f"The backgrounds folder {folder} has no images outside {inside[0]}.")
    return kept


def without_suffix(path: str) -> str:
    return path.rpartition(".")[0]


def pair_depth(
    photos: Iterable[str], depth_files: Iterable[str], folder: Folder, may_lack: bool
) -> dict[str, str]:
    """Each photo's depth file, by relative path and stem."""
    by_stem = defaultdict(list)
    for path in depth_files:
        by_stem[without_suffix(path)].append(path)
    matches = {photo: by_stem[without_suffix(photo)] for photo in photos}
    if may_lack and any(matches.values()):
        matches = {photo: found for photo, found in matches.items() if found}
    problems = [
        f"{photo}: {'several: ' + ', '.join(found) if found else 'none'}"
        for photo, found in matches.items()
        if len(found) != 1
    ]
    if problems:
        raise InputError(
            listing(
                f"Each photo needs one depth file of the same relative path and stem in {folder}. "
                f"{len(problems):,} of {len(matches):,} do not have one:",
                problems,
                "--set skip_unreadable=true leaves out those that have none.",
                most=20,
            )
        )
    return {photo: found[0] for photo, found in matches.items()}
