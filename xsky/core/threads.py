"""Keeping OpenCV to one thread inside Dask tasks, which already fill every core."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import cv2

_lock = threading.Lock()
_settings: list[int] = []  # OpenCV's thread count as each running task found it


@contextmanager
def one_thread() -> Iterator[None]:
    """Stop OpenCV's own pool, whose idle threads spin, until the last task has left."""
    with _lock:
        _settings.append(cv2.getNumThreads())
        if len(_settings) == 1:
            cv2.setNumThreads(1)
    try:
        yield
    finally:
        with _lock:
            found = _settings.pop()
            if not _settings:
                cv2.setNumThreads(found)
