"""Finding, pairing, fingerprinting and decoding input files; the cache."""
