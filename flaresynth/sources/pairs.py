"""Matching the files of several folders by name, and finding a user's folder of pairs."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from flaresynth.errors import InputError, listing
from flaresynth.progress import Progress, counted
from flaresynth.sources.folder import Folder, open_folder
from flaresynth.sources.images import UnreadableError, check_image, decode_image
from flaresynth.sources.photos import find_files, without_suffix

_Decoded = TypeVar("_Decoded")
_SUBFOLDERS = {
    "input": ("input", "inputs", "lq", "source", "degraded", "hazy"),
    "target": ("gt", "target", "targets", "ground_truth", "groundtruth", "hq", "clean", "clear"),
    "mask": ("mask", "masks"),
    "flare": ("flare", "flares"),
}
_RULE = (
    "Files match if they lie in the same subfolder and have the same stem, or else the same "
    "numbers, as input_000002.png and gt_000002.png do."
)
_SIZES_DIFFER = "Images that belong together must be of one size:"


@dataclass(frozen=True)
class ImageFile:
    folder: Folder
    path: str

    def __str__(self) -> str:
        return str(self.folder / self.path)

    def size(self) -> tuple[int, int]:
        """The upright width and height. Unlike `read`, this notices every cut-off file."""
        return self._decoded(check_image)

    def read(self) -> NDArray[np.uint8]:
        return self._decoded(decode_image)

    def _decoded(self, decode: Callable[[bytes], _Decoded]) -> _Decoded:
        try:
            return decode(self.folder.read(self.path))
        except UnreadableError as error:
            raise InputError(f"{self} is {error}.") from None
        except FileNotFoundError:
            raise InputError(f"{self} is missing, or a broken link.") from None


@dataclass(frozen=True)
class Pair:
    input: ImageFile
    target: ImageFile
    mask: ImageFile | None = None
    flare: ImageFile | None = None

    def files(self) -> list[ImageFile]:
        return [file for file in (self.input, self.target, self.mask, self.flare) if file]


@dataclass(frozen=True)
class ImageFolder:
    folder: Folder
    paths: tuple[str, ...]


@dataclass(frozen=True)
class Matching:
    partners: dict[str, ImageFile]
    """By the reference file's path, in the reference's order."""
    unmatched: list[str]
    """A line for each file, of either folder, that has no partner."""


def list_images(folder: Folder, what: str) -> ImageFolder:
    return ImageFolder(folder, tuple(find_files(folder, what)))


def match_files(reference: ImageFolder, other: ImageFolder) -> Matching:
    """Match by relative stem, else by number. Ambiguity, or no match at all, is an error."""
    found = _match_by(without_suffix, reference, other, {})
    found |= _match_by(_numbers, reference, other, found)
    if not found:
        raise InputError(
            f"No image in {other.folder} (such as {other.paths[0]}) matches one in "
            f"{reference.folder} (such as {reference.paths[0]}). {_RULE}"
        )
    return Matching(
        {path: ImageFile(other.folder, found[path]) for path in reference.paths if path in found},
        [
            f"{own.folder / path} has no match in {opposite.folder}"
            for own, opposite, matched in (
                (reference, other, set(found)),
                (other, reference, set(found.values())),
            )
            for path in own.paths
            if path not in matched
        ],
    )


def _numbers(path: str) -> Hashable:
    subfolder, _, stem = without_suffix(path).rpartition("/")
    numbers = tuple(map(int, re.findall(r"\d+", stem)))
    return (subfolder, numbers) if numbers else None


def _match_by(
    key: Callable[[str], Hashable],
    reference: ImageFolder,
    other: ImageFolder,
    settled: dict[str, str],
) -> dict[str, str]:
    groups = defaultdict[Hashable, tuple[list[str], list[str]]](lambda: ([], []))
    for side, images in enumerate((reference, other)):
        for path in images.paths:
            groups[key(path)][side].append(path)
    # Once day_1 has matched day_1, the number 1 is no reason to match dusk_1 with night_1.
    spent = {None, *map(key, settled)}
    candidates = [group for name, group in groups.items() if name not in spent and all(group)]
    ambiguous = [
        f"{', '.join(ours)} with {', '.join(theirs)}"
        for ours, theirs in candidates
        if len(ours) > 1 or len(theirs) > 1
    ]
    if ambiguous:
        raise InputError(
            listing(
                f"Files in {reference.folder} match those in {other.folder} in more than one way:",
                ambiguous,
                f"{_RULE} Rename the extra files, or move them out.",
                most=10,
            )
        )
    return {ours[0]: theirs[0] for ours, theirs in candidates}


def describe_unmatched(lines: list[str]) -> str:
    return listing(f"{counted(len(lines), 'unmatched file')}:", lines, most=20)


def holds_pairs(location: str | os.PathLike[str]) -> bool:
    """Whether it has the subfolders of pairs. Their files are not looked at."""
    return {"input", "target"} <= _subfolders(open_folder(location)).keys()


def _subfolders(root: Folder) -> dict[str, list[str]]:
    names = root.names()
    by_role = {
        role: [name for name in names if re.sub("[- ]", "_", name.lower()) in known]
        for role, known in _SUBFOLDERS.items()
    }
    return {role: found for role, found in by_role.items() if found}


def find_pairs(location: str | os.PathLike[str]) -> list[Pair]:
    """The pairs in the subfolders input and gt, with mask and flare where those exist.

    Unmatched files are named on standard error and left out. Either every pair has a flare
    layer or none has. No file is opened: `check_images` does that.
    """
    root = open_folder(location)
    root.require("pairs")
    subfolders = _subfolders(root)
    for role in ("input", "target"):
        if role not in subfolders:
            raise InputError(
                f"The pairs folder {root} has no subfolder of {role} images. Name it one of: "
                f"{', '.join(_SUBFOLDERS[role])}."
            )
    for role, names in subfolders.items():
        if len(names) > 1:
            raise InputError(
                f"The pairs folder {root} has several subfolders of {role} images: "
                f"{', '.join(names)}. Keep one, and rename the rest."
            )
    images = {role: list_images(root / names[0], role) for role, names in subfolders.items()}
    targets = images.pop("target")
    matchings = {role: match_files(targets, found) for role, found in images.items()}
    partners = {role: matching.partners for role, matching in matchings.items()}
    pairs = [
        Pair(
            flared,
            ImageFile(targets.folder, path),
            partners.get("mask", {}).get(path),
            partners.get("flare", {}).get(path),
        )
        for path, flared in partners["input"].items()
    ]
    if "flare" in images and (bare := [str(pair.input) for pair in pairs if not pair.flare]):
        raise InputError(
            listing(
                f"These pairs have no flare layer in {images['flare'].folder}:",
                bare,
                "Add their layers, or rename that folder to do without flare layers.",
                most=20,
            )
        )
    if unmatched := [line for matching in matchings.values() for line in matching.unmatched]:
        Progress().warn(describe_unmatched(unmatched))
    return pairs


def check_images(
    groups: Sequence[Iterable[ImageFile]], progress: Progress, unit: str = "pairs"
) -> None:
    """Name every unreadable file, and every group whose sizes differ, before slow work starts."""
    unreadable, mismatched = [], []
    with progress.bar("Checking", len(groups), unit) as bar:
        for group in groups:
            sizes = {}
            for file in group:
                try:
                    sizes[file] = file.size()
                except InputError as error:
                    unreadable.append(str(error))
            if len(set(sizes.values())) > 1:
                mismatched.append(", ".join(f"{file} is {w}×{h}" for file, (w, h) in sizes.items()))
            bar.update()
    problems = [
        listing(headline, lines, most=10)
        for headline, lines in (
            ("These files cannot be used:", unreadable),
            (_SIZES_DIFFER, mismatched),
        )
        if lines
    ]
    if problems:
        raise InputError("\n".join(problems))
