"""The cache of prepared inputs, keyed by content. Entries have checksums and are safe to delete."""

import errno
import os
import re
import uuid
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

import platformdirs
import xxhash

from flaresynth.errors import InputError
from flaresynth.resources import private_temporary_folder
from flaresynth.sources.folder import Folder, open_folder

KINDS = ("depth", "flares", "photos", "scenes", "fingerprints")
_STAGING = "partial"
# Only files with such names are ever deleted, in case the cache's folder holds other files too.
_OWN_NAME = re.compile(r"[0-9a-f]{64}\.entry|[0-9a-f]{32}\.partial")
_CHECKSUM_BYTES = 8
_NOT_ALLOWED = (errno.EACCES, errno.EPERM, errno.EROFS)
_NOT_THERE = (FileNotFoundError, NotADirectoryError, PermissionError)


@dataclass(frozen=True)
class Cache:
    folder: Folder
    """Where new entries are written."""
    read_only: Folder | None = None
    """The cache that was asked for, if it cannot be written to. Its entries are still used."""

    @classmethod
    def default(cls) -> "Cache":
        """Open FLARESYNTH_CACHE, or else the user's cache.

        If that is read-only, new entries go to the user's cache or else to a temporary folder.
        """
        places = _places()
        wanted = next(places, None)
        if wanted is None or wanted.is_file():
            problem = f"The cache {wanted} is a file" if wanted else "There is no place for a cache"
            raise InputError(f"{problem}. Set FLARESYNTH_CACHE to a folder.")
        writable = wanted if _is_writable(wanted) else next(filter(_is_writable, places), wanted)
        return cls(writable, None if writable is wanted else wanted)

    def get(self, kind: str, key: str) -> memoryview | None:
        """Return an entry's bytes, or None if it is missing or damaged."""
        for folder in filter(None, (self.read_only, self.folder)):
            with suppress(*_NOT_THERE):
                data = memoryview(folder.read(f"{kind}/{key}.entry"))
                payload = data[:-_CHECKSUM_BYTES]
                if data[-_CHECKSUM_BYTES:] == _checksum(key, payload):
                    return payload
        return None

    def put(self, kind: str, key: str, payload: bytes) -> None:
        """Store an entry. Only depth maps must be stored: all else is made again when needed."""
        try:
            with self.folder.writer(f"{kind}/{key}.entry") as file:
                file.write(payload)
                file.write(_checksum(key, payload))
        except OSError as error:
            if error.errno not in _NOT_ALLOWED:
                raise
            if kind == "depth":
                raise InputError(
                    f"Depth maps cannot be stored in the cache {self.folder}: {error.strerror}. "
                    "Set FLARESYNTH_CACHE to a folder that you can write to."
                ) from None

    def remove(self, kind: str, key: str) -> None:
        self.folder.remove(f"{kind}/{key}.entry")

    def keys(self, kind: str) -> set[str]:
        names = []
        for folder in filter(None, (self.read_only, self.folder)):
            with suppress(*_NOT_THERE):
                names += folder.names(kind)
        return {name.removesuffix(".entry") for name in names}

    def lacking(self, kind: str, keys: Collection[str]) -> set[str]:
        """Return those of the keys that have no entry."""
        return set(keys) - self.keys(kind) if keys else set()

    def sizes(self, kind: str) -> dict[str, int]:
        """Return the bytes of each file of a kind, by name, in the writable folder."""
        files = (self.folder / kind).walk() if self.folder.names(kind) else {}
        return {name: stamp.size for name, stamp in files.items() if _OWN_NAME.fullmatch(name)}

    def clear(self) -> int:
        """Delete every entry of the writable folder, and return the bytes freed."""
        freed = 0
        for kind in (*KINDS, _STAGING):
            for name, size in self.sizes(kind).items():
                self.folder.remove(f"{kind}/{name}")
                freed += size
        return freed


def _places() -> Iterator[Folder]:
    """Yield the places for a cache, the preferred one first."""
    if chosen := os.environ.get("FLARESYNTH_CACHE"):
        yield open_folder(chosen, _STAGING)
    if not (own := platformdirs.user_cache_dir("flaresynth")).startswith("~"):  # no home at all
        yield open_folder(own, _STAGING)
    if temporary := private_temporary_folder():
        yield open_folder(temporary / "cache", _STAGING)


def _is_writable(folder: Folder) -> bool:
    """Try a write, since permissions do not tell on a read-only mount or an object store."""
    probe = f"{_STAGING}/{uuid.uuid4().hex}.partial"
    try:
        folder.write(probe, b"")
        folder.remove(probe)
    except OSError:
        return False
    return True


def _checksum(key: str, payload: bytes | memoryview) -> bytes:
    """Hash an entry with its key as the seed, so that one under a wrong name counts as damaged."""
    return xxhash.xxh3_64_digest(payload, seed=int(key[:16], 16))
