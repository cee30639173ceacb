"""Finding the current Dask cluster, and how many tasks it runs at once."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import dask
import dask.threaded
from dask.base import get_scheduler
from dask.system import CPU_COUNT

if TYPE_CHECKING:
    from distributed import Client


def current_scheduler() -> Callable[..., Any]:
    """Give the function that Dask would compute with.

    To look for a client, Dask imports distributed, which takes a quarter of a small first call.
    No client can exist before that import, so Dask is not asked then.
    """
    if "distributed" not in sys.modules and not dask.config.get("scheduler", None):
        return dask.threaded.get
    scheduler: Callable[..., Any] = get_scheduler() or dask.threaded.get
    return scheduler


def compute(*collections: Any) -> tuple[Any, ...]:
    """Do what `dask.compute` does, on `current_scheduler`."""
    results: tuple[Any, ...] = dask.compute(*collections, scheduler=current_scheduler())
    return results


def current_client() -> "Client | None":
    """Give the client that Dask would compute on, or None if it would compute locally."""
    try:
        scheduler = current_scheduler()
    except RuntimeError:  # an asynchronous client, which cannot be waited for
        return None
    # On a cluster, Dask's scheduler function is the `get` method of the client.
    client: Any = getattr(scheduler, "__self__", None)
    return client if hasattr(client, "scheduler_info") else None


def cluster_threads(client: "Client") -> int:
    """Count the threads of a cluster's workers. A cluster with no worker yet counts as one."""
    return max(int(sum(client.nthreads().values())), 1)


def parallelism() -> int:
    """Count the tasks that Dask, as it is set now, would run at once."""
    client = current_client()
    if client is not None:
        return cluster_threads(client)
    if current_scheduler() is dask.local.get_sync:
        return 1
    return int(dask.config.get("num_workers", None) or CPU_COUNT)


def on_worker() -> bool:
    """Say whether this thread is running a task of a cluster."""
    if "distributed" not in sys.modules:
        return False
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return False
    return True
