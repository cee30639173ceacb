"""Compressed frames: finding them in a file, and decoding exactly the ones asked for.

Files and cubes both hand over `Group`s of packets, so one decoder serves both.
"""
