"""Geometry, clocks, metadata and errors that every other layer builds on."""
