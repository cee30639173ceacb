"""Bringing a large lazy result back from a cluster in order, a few blocks at a time."""

from collections import defaultdict
from collections.abc import Generator, Hashable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import dask
import numpy as np
import xarray as xr
from dask.delayed import Delayed

from xsky.parallel.cluster import current_scheduler, parallelism
from xsky.parallel.prefetch import prefetch, prefetch_keys

if TYPE_CHECKING:
    from distributed import Client

#: Saving a part has a fixed cost, so small chunks are gathered: up to this size, and this count.
_MIN_PART_BYTES = 2**25
_MAX_SMALL_CHUNKS = 32


class Block(NamedTuple):
    """One Dask chunk of a variable."""

    #: The variable's name.
    name: Hashable
    #: The part of the variable that the block covers.
    region: tuple[slice, ...]
    values: Delayed


def group_blocks(variables: Mapping[Hashable, xr.Variable], *, along: str) -> list[list[Block]]:
    """Group the blocks of lazy variables by where they start on a dimension, in ascending order.

    Blocks that start at the same place usually come from the same tasks, so they are best computed
    together. A variable that lacks the dimension `along` is grouped by its first dimension.
    """
    # Optimising the arrays together keeps the tasks that they share as single tasks.
    arrays = dask.optimize(*[variable.data for variable in variables.values()])
    groups = defaultdict(list)
    for (name, variable), array in zip(variables.items(), arrays, strict=True):
        axis = variable.dims.index(along) if along in variable.dims else 0
        slices_by_axis = [_chunk_slices(lengths) for lengths in array.chunks]
        for index, values in np.ndenumerate(array.to_delayed(optimize_graph=False)):
            region = tuple(slices[i] for slices, i in zip(slices_by_axis, index, strict=True))
            start = region[axis].start if region else 0  # a scalar has no axes
            groups[start].append(Block(name, region, values))
    return [groups[start] for start in sorted(groups)]


def _chunk_slices(lengths: Sequence[int]) -> list[slice]:
    """Turn the lengths of the chunks along one axis into slices."""
    slices = []
    start = 0
    for length in lengths:
        slices.append(slice(start, start + length))
        start += length
    return slices


def compute_in_order(client: "Client", groups: Sequence[list[Block]]) -> Generator[list[Any]]:
    """Yield the values of each group's blocks, while the cluster computes the next few groups.

    Submitting every group at once would fill the workers with results that wait for the client.
    """
    keys_by_group = [_keys(group) for group in groups]
    return prefetch_keys(client, _merged_graph(groups), keys_by_group)


def computed_parts(ds: xr.Dataset, dim: str) -> Generator[tuple[slice, xr.Dataset]]:
    """Compute a dataset in order along a dimension, and yield each part with its slice.

    A part has at least one chunk for each worker. The next part is computed while the caller saves
    this one.
    """
    chunks = [v.chunksizes[dim] for v in ds.variables.values() if v.chunks and dim in v.dims]
    if not chunks or not ds.sizes[dim]:
        yield slice(0, ds.sizes[dim]), ds.compute()
        return
    small_chunks = min(_MIN_PART_BYTES * len(chunks[0]) // ds.nbytes, _MAX_SMALL_CHUNKS)
    starts = np.cumsum([0, *chunks[0][:-1]])[:: max(parallelism(), small_chunks)].tolist()
    parts = [slice(*edges) for edges in pairwise([*starts, ds.sizes[dim]])]
    # The scheduler is chosen now, because the caller may set another one while it saves.
    scheduler = current_scheduler()

    def compute(part: slice) -> tuple[slice, xr.Dataset]:
        return part, ds.isel({dim: part}).compute(scheduler=scheduler)

    yield from prefetch(compute, parts, threads=1, tasks_per_thread=1)


def _keys(group: list[Block]) -> list[Any]:
    return [block.values.key for block in group]


def _merged_graph(groups: Sequence[list[Block]]) -> dict[Any, Any]:
    """Return the tasks of all blocks. Every block carries the whole graph of its variable."""
    graph: dict[Any, Any] = {}
    merged_names = set()
    for group in groups:
        for block in group:
            if block.name not in merged_names:
                graph.update(block.values.__dask_graph__())
                merged_names.add(block.name)
    return graph
