import os
import platform
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cv2
import pytest
from threadpoolctl import threadpool_info

from xsky.parallel import allocator, threads
from xsky.parallel.threads import one_thread

PAGE_FAULTS = """
import resource, numpy as np
from xsky.parallel.threads import one_thread
def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(100):
        np.ones(2**20, "u1")
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
with one_thread():
    print(faults())
print(faults())
"""


@pytest.fixture(autouse=True)
def no_other_task():
    """After an earlier test's task has failed, Dask lets the others run to their end."""
    deadline = time.monotonic() + 30
    while threads._running_tasks:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_opencv_gets_its_threads_back_after_the_last_task():
    found = cv2.getNumThreads()
    cv2.setNumThreads(3)
    first, second = one_thread(), one_thread()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert cv2.getNumThreads() == 1
    second.__exit__(KeyError, KeyError(), None)
    assert cv2.getNumThreads() == 3
    cv2.setNumThreads(found)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_a_worker_reuses_memory_only_within_a_task():
    worker = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}
    counts = subprocess.check_output([sys.executable, "-c", PAGE_FAULTS], env=worker)
    within, after = map(int, counts.split())
    assert within < after / 20


def test_a_c_library_without_mallopt_costs_only_speed(monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    monkeypatch.setattr(allocator, "ctypes", SimpleNamespace(CDLL=lambda name: object()))
    assert one_thread()(sum)([1, 2]) == 3


def test_blas_gets_its_threads_back_whichever_thread_leaves_last():
    def counts():
        return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]

    before, first, second = counts(), one_thread(), one_thread()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(first.__enter__).result()
        second.__enter__()
        pool.submit(first.__exit__, None, None, None).result()
        assert 1 in counts()
        second.__exit__(None, None, None)
        assert sorted(counts()) == sorted(before)


def test_computing_locally_does_not_import_distributed():
    program = """
import sys, dask
from xsky.parallel.cluster import compute, parallelism
parallelism()
print(compute(dask.delayed(abs)(-1)), "distributed" in sys.modules)
with dask.config.set(scheduler="synchronous"):
    print(parallelism())
"""
    assert (
        subprocess.check_output([sys.executable, "-c", program]).split() == b"(1,) False 1".split()
    )
