"""The stored format: Zarr shards, the manifest, reading and verifying."""
