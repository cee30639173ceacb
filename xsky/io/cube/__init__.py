"""Zarr cubes of frames. docs/cubes.md describes the format."""
