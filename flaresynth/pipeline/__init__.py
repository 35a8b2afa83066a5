"""Prepare, build, reproduce and stream, on Dask."""
