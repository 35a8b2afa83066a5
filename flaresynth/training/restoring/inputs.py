"""Finding the photos that `restore` reads, and choosing a different result name for each."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import count
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from flaresynth.errors import InputError, did_you_mean
from flaresynth.progress import Progress, counted
from flaresynth.sources.files import find_files, folded_name
from flaresynth.sources.folder import LocalFolder
from flaresynth.sources.own_outputs import in_output_folders, read_output_kind


class _Found(NamedTuple):
    root: Path
    """The folder that was named, or the folder of the file that was named."""
    relative: PurePosixPath


def find_photos(
    inputs: Sequence[Path], output_folders: Collection[Path], suffix: str, progress: Progress
) -> dict[Path, str]:
    """Return each photo, with the relative path that its result gets in an output folder."""
    found: dict[Path, _Found] = {}
    for given in inputs:
        for photo in _photos(given, output_folders, progress):
            found.setdefault(photo.root / photo.relative, photo)
    if not found:
        raise InputError("There is nothing to restore. Give at least one image or folder.")
    return dict(zip(found, _distinct_names(list(found.values()), suffix), strict=True))


def _photos(given: Path, output_folders: Collection[Path], progress: Progress) -> list[_Found]:
    if not given.exists():
        hint = did_you_mean(given.name, LocalFolder(str(given.parent)).names())
        raise InputError(f"The input {given} does not exist.{hint}")
    if not given.is_dir():
        return [_Found(given.parent.resolve(), PurePosixPath(given.name))]
    root = given.resolve()
    folder = LocalFolder(root.as_posix())
    files = find_files(folder, "input")
    if others := folder.walk().keys() - files.keys():
        progress.say(
            f"Skipping {counted(len(others), 'file')} of no known image format in {given}, "
            f"such as {min(others)}."
        )
    chosen = _without_our_outputs(folder, files, output_folders)
    if not chosen:
        raise InputError(f"{given} holds only earlier results. Choose an output folder outside it.")
    if ours := files.keys() - chosen:
        progress.say(
            f"Skipping {counted(len(ours), 'picture')} that flaresynth wrote in {given}, such as "
            f"{min(ours)}. To restore such pictures, name them or their own folder."
        )
    return [_Found(root, PurePosixPath(path)) for path in chosen]


def _without_our_outputs(
    folder: LocalFolder, paths: Collection[str], output_folders: Collection[Path]
) -> list[str]:
    """Leave out the pictures that flaresynth wrote, unless the folder holds nothing else.

    Then the user has named it on purpose, perhaps to remove flare after haze.
    """
    root = Path(folder.url)
    kinds = {path: read_output_kind(folder, path) for path in paths}
    # A picture that was copied out of an export is there to be restored.
    marked = {path for path, kind in kinds.items() if kind and not kind.startswith("exported")}
    in_outputs = in_output_folders(folder, paths)
    if photos := [path for path in paths if path not in marked and path not in in_outputs]:
        return photos
    inside = [out for out in map(Path.resolve, output_folders) if out.is_relative_to(root)]
    return [path for path in paths if path not in marked] or [
        path for path in paths if not any(map((root / path).resolve().is_relative_to, inside))
    ]


def _distinct_names(photos: list[_Found], suffix: str) -> Iterator[str]:
    roots = defaultdict(set)
    for photo in photos:
        roots[folded_name(photo.relative.with_suffix(""))].add(photo.root)
    add_root = any(len(sharing) > 1 for sharing in roots.values())
    paths = [each.root.name / each.relative if add_root else each.relative for each in photos]

    stems = Counter(folded_name(path.with_suffix("")) for path in paths)
    taken = set()
    for path in paths:
        stem = path.with_suffix("") if stems[folded_name(path.with_suffix(""))] == 1 else path
        candidates = (
            f"{stem}{suffix}" if number == 1 else f"{stem}-{number}{suffix}" for number in count(1)
        )
        name = next(name for name in candidates if folded_name(name) not in taken)
        taken.add(folded_name(name))
        yield name
