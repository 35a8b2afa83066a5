"""Hash and check input files, and remember the answers while the files do not change."""

import hashlib
import json
from collections.abc import Callable, Iterable
from typing import NamedTuple

from flaresynth.errors import InputError
from flaresynth.sources import marks
from flaresynth.sources.cache import Cache
from flaresynth.sources.folder import Folder, Stamp
from flaresynth.sources.hashing import hash_of
from flaresynth.sources.images import UnreadableError
from flaresynth.sources.inventory import File

MAX_FILE_BYTES = 2 * 1024**3
OWN_SHEET = "a sheet of flaresynth preview"
"""The problem of one that lies among the inputs, which must not become one."""

Check = Callable[[bytes], tuple[int, int]]
"""Gives a file's width and height, or raises `UnreadableError`."""


class Fingerprint(NamedTuple):
    sha256: str = ""
    width: int = 0
    height: int = 0
    problem: str = ""


def examine(folder: Folder, sizes: dict[str, int], check: Check) -> dict[str, Fingerprint]:
    found = {}
    for path, size in sizes.items():
        try:
            if size > MAX_FILE_BYTES:
                raise UnreadableError(f"larger than the limit of {MAX_FILE_BYTES >> 30} GiB")
            data = folder.read(path)
            if marks.has_mark(data, marks.SHEET):
                raise UnreadableError(OWN_SHEET)
            found[path] = Fingerprint(hashlib.sha256(data).hexdigest(), *check(data))
        except UnreadableError as error:
            found[path] = Fingerprint(problem=str(error))
        except (FileNotFoundError, PermissionError) as error:
            found[path] = Fingerprint(problem=error.strerror or type(error).__name__)
    return found


def read_unchanged(folder: Folder, file: File) -> bytes:
    """The bytes that were fingerprinted, so that no sample comes from any others."""
    try:
        data = folder.read(file.path)
    except FileNotFoundError:
        raise InputError(f"{folder / file.path} has gone since the run began.") from None
    if hashlib.sha256(data).hexdigest() != file.sha256:
        raise InputError(f"{folder / file.path} has changed since the run began.")
    return data


class FingerprintIndex:
    """One folder's remembered fingerprints. Problems are not kept: they may be passing ones."""

    def __init__(self, cache: Cache, folder: Folder, check: Check) -> None:
        self._cache = cache
        self._key = hash_of("fingerprints", 1, folder.url, check.__name__)
        stored = cache.get("fingerprints", self._key)
        self._rows: dict[str, list[str | int]] = json.loads(bytes(stored)) if stored else {}

    def recall(self, stamps: dict[str, Stamp]) -> dict[str, Fingerprint]:
        return {
            path: Fingerprint(str(row[2]), int(row[3]), int(row[4]))
            for path, stamp in stamps.items()
            if (row := self._rows.get(path)) and Stamp(int(row[0]), str(row[1])) == stamp
        }

    def remember(self, rows: Iterable[tuple[str, Stamp, Fingerprint]]) -> None:
        fresh: dict[str, list[str | int]] = {
            path: [*stamp, found.sha256, found.width, found.height]
            for path, stamp, found in rows
            if stamp.version and not found.problem
        }
        if fresh:
            self._rows.update(fresh)
            self._cache.put("fingerprints", self._key, json.dumps(self._rows).encode())
