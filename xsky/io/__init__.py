"""One reader per format, and the cube."""
