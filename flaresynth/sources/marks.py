"""PNG text chunks by which flaresynth's own pictures are told from a user's."""

RESULT = b"Software\0flaresynth restore"
SHEET = b"Title\0a sheet of flaresynth preview"
HEADER_BYTES = 128


def has_mark(data: bytes, mark: bytes) -> bool:
    return mark in data[:HEADER_BYTES]
