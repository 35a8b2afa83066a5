"""Stable hashes of plain data."""

import hashlib
import json


def hash_of(*parts: object) -> str:
    """SHA-256 of JSON-like values, whatever the order of their keys."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()
