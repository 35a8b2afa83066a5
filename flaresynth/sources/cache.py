"""Prepared inputs, keyed by content. Entries are checksummed, and safe to delete."""

import os
import re
from dataclasses import dataclass

import platformdirs
import xxhash

from flaresynth.sources.folder import Folder, open_folder

KINDS = ("depth", "flares", "photos", "fingerprints")
_STAGING = "partial"
# Only such names are ever deleted, in case the cache was pointed at a folder in use.
_OWN_NAME = re.compile(r"[0-9a-f]{64}\.entry|[0-9a-f]{32}\.partial")
_CHECKSUM_BYTES = 8


@dataclass(frozen=True)
class Cache:
    folder: Folder

    @classmethod
    def default(cls) -> "Cache":
        location = os.environ.get("FLARESYNTH_CACHE")
        return cls(open_folder(location or platformdirs.user_cache_dir("flaresynth"), _STAGING))

    def get(self, kind: str, key: str) -> memoryview | None:
        """None if the entry is missing or damaged."""
        try:
            data = memoryview(self.folder.read(f"{kind}/{key}.entry"))
        except FileNotFoundError:
            return None
        payload = data[:-_CHECKSUM_BYTES]
        return payload if data[-_CHECKSUM_BYTES:] == _checksum(key, payload) else None

    def put(self, kind: str, key: str, payload: bytes) -> None:
        with self.folder.writer(f"{kind}/{key}.entry") as file:
            file.write(payload)
            file.write(_checksum(key, payload))

    def remove(self, kind: str, key: str) -> None:
        self.folder.remove(f"{kind}/{key}.entry")

    def keys(self, kind: str) -> set[str]:
        return {name.removesuffix(".entry") for name in self.folder.names(kind)}

    def sizes(self, kind: str) -> dict[str, int]:
        """Bytes by file name."""
        files = (self.folder / kind).walk() if self.folder.names(kind) else {}
        return {name: stamp.size for name, stamp in files.items() if _OWN_NAME.fullmatch(name)}

    def clear(self) -> int:
        """Delete every entry, and return the bytes freed."""
        freed = 0
        for kind in (*KINDS, _STAGING):
            for name, size in self.sizes(kind).items():
                self.folder.remove(f"{kind}/{name}")
                freed += size
        return freed


def _checksum(key: str, payload: bytes | memoryview) -> bytes:
    """Seeded by the key, so that an entry under another's name counts as damaged."""
    return xxhash.xxh3_64_digest(payload, seed=int(key[:16], 16))
