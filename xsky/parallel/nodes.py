"""Sharing one object between many Dask tasks."""

from typing import Any

import dask
from dask.base import tokenize


def shared_node(item: object) -> Any:
    """Put an object in the graph once, as a Delayed, so that it is not copied into every task."""
    return dask.delayed(item, name=f"{type(item).__name__}-{tokenize(item)}", traverse=False)


def shared_array(array: Any) -> Any:
    """Make a Dask array fit to be an argument of a Delayed. Any other array is left as it is.

    Given the array itself, Dask copies all of its tasks for each call. Slices of one array would
    then compute the blocks that they share again and again.
    """
    if not dask.is_dask_collection(array):
        return array
    return array.rechunk(-1).to_delayed(optimize_graph=False).item()
