"""The files that `restore` writes, and which of them it may replace or keep."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from flaresynth.errors import InputError, listing
from flaresynth.sources.files import folded_name
from flaresynth.sources.folder import LocalFolder
from flaresynth.sources.ownership.files import Occupant, OutputFile
from flaresynth.sources.ownership.marks import HEADER_BYTES, FileKind, Mark, add_mark, read_mark
from flaresynth.training.restoring.encoding import encode_png

_RESULT = Mark("restored picture")


def write_result(path: Path, pixels: NDArray[Any], mark: Mark = _RESULT) -> None:
    """Write a marked PNG, replacing any file. The caller must own the folder."""
    LocalFolder(str(path.parent)).write(path.name, add_mark(encode_png(pixels), mark))


@dataclass(frozen=True)
class ResultFolders:
    """The output folder for each kind of picture, and the record of how this run makes them."""

    folders: dict[FileKind, Path]
    made_with: dict[str, Any]

    def files(self, name: str, photo: bytes) -> dict[FileKind, OutputFile]:
        """Return the files that belong to the photo with this content."""
        # The path would not do: every memory card is mounted at the same one.
        source = hashlib.sha256(photo).hexdigest()
        return {
            kind: OutputFile(
                LocalFolder(folder.as_posix()), name, Mark(kind, source, self.made_with)
            )
            for kind, folder in self.folders.items()
        }

    def require_writable(self, names: Mapping[Path, str]) -> None:
        """Stop before anything is written if a result would replace a file that it must not."""
        self._require_separate_folders(names)
        inputs = {_identity(photo) for photo in names if photo.exists()}
        clashes = []
        for photo, name in names.items():
            existing = [f / name for f in self.folders.values() if (f / name).exists()]
            if among_inputs := [path for path in existing if _identity(path) in inputs]:
                clashes += [f"{path} is an input" for path in among_inputs]
            elif existing:
                try:
                    files = self.files(name, photo.read_bytes())
                except OSError:  # it gets no result, and is named when its turn comes
                    continue
                found = {str(file): file.occupant() for file in files.values()}
                clashes += [f"{f} {o.value}" for f, o in found.items() if not o.is_replaceable]
        if clashes:
            remedy = "Nothing was written. Choose another output folder, or move these files away."
            raise InputError(listing("These files would be overwritten:", clashes, remedy, most=10))

    def _require_separate_folders(self, names: Mapping[Path, str]) -> None:
        for folder in self.folders.values():
            if folder.exists() and not folder.is_dir():
                raise InputError(f"The output must be a folder, but {folder} is a file.")
        targets = [
            {folded_name((folder / name).as_posix()) for name in names.values()}
            for folder in map(Path.resolve, self.folders.values())
        ]
        if any(one & other for one, other in combinations(targets, 2)):
            raise InputError(
                "Results, flare layers and side-by-side pictures each need their own folder."
            )


def is_up_to_date(file: OutputFile) -> bool:
    """Tell whether the file was made from the same photo in the same way, and is unchanged."""
    if not file.folder.has_file(file.path):
        return False
    found = read_mark(file.folder.read(file.path, 0, HEADER_BYTES))
    return bool(found and found.details == file.mark.details) and file.occupant() is Occupant.OURS


def _identity(path: Path) -> tuple[int, int]:
    """Return a key that is equal for one file under any spelling, and through any link."""
    stat = path.stat()
    return stat.st_dev, stat.st_ino
