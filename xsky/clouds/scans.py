"""Running a NumPy function on each scan of a scene, lazily if the scene is lazy."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from operator import getitem
from typing import Any

import dask
import numpy as np
import xarray as xr

from xsky.clouds.channels import wavelengths
from xsky.clouds.inputs import space_dims
from xsky.clouds.scan import Arrays, Scan
from xsky.parallel.cluster import compute
from xsky.parallel.threads import one_thread

_PIXELS_PER_READ = 4_000_000  # about 220 MB, in 14 channels
_PLACES = "latitude", "longitude"
_SATELLITE = "satellite_longitude"

Variables = dict[str, xr.Variable]


def map_scans(
    func: Callable[[Scan], Arrays],
    scene: xr.Dataset,
    results: Mapping[str, str],
    *,
    era5: xr.Dataset | None = None,
    sizes: Mapping[str, int] | None = None,
    shared: object = None,
    layers: int | None = None,
) -> Variables:
    """Call `func` on each scan, and stack what it returns along time.

    Parameters
    ----------
    func
        Takes a `Scan`, and returns arrays by name.
    scene, era5
        The inputs, at the same times. Every variable of each is read.
    results
        The names and data types of the arrays to keep.
    sizes
        The sizes of the results' dimensions, if they differ from the scene's.
    shared
        Each scan's `Scan.shared`, such as a model. It is one node of the task graph.
    layers
        The length of the results' ``layer`` dimension, if they have one.
    """
    dims = ("time", *space_dims(scene))
    fields = _scan_variables(scene)
    era5_fields = {} if era5 is None else _era5_variables(era5)
    sizes_by_dim = sizes or scene.sizes
    shape = tuple(sizes_by_dim[dim] for dim in dims[1:])
    result_dims = dims
    if layers:
        result_dims, shape = ("time", "layer", *dims[1:]), (layers, *shape)
    run = partial(_run_scan, func, list(fields), wavelengths(scene), dict(results), shape)

    if any(variable.chunks for variable in chain(fields.values(), era5_fields.values())):
        arrays = _map_lazily(run, shared, fields, era5_fields, results, result_dims, shape)
        return {name: xr.Variable(result_dims, array) for name, array in arrays.items()}

    scans = [
        run(shared, _arrays_at(era5_fields, index), *_blocks_at(fields, index))
        for index in range(scene.sizes["time"])
    ]
    return {
        name: xr.Variable(result_dims, np.concatenate([scan[name] for scan in scans]))
        for name in results
    }


def _map_lazily(
    run: Callable[..., Arrays],
    shared: object,
    fields: Variables,
    era5: Variables,
    results: Mapping[str, str],
    dims: tuple[str, ...],
    shape: tuple[int, ...],
) -> dict[str, Any]:
    """Give Dask arrays of the results, with one call of `run` for each scan.

    Dask fuses `run` with the reading before it only if `run` contracts no axis. A scan's channels
    then never pass between workers. So ERA5, which has axes of its own, is first gathered into one
    dictionary for each time.
    """
    import dask.array as da

    def blockwise(task: Any, out_dims: tuple[str, ...], *arguments: Any, **options: Any) -> Any:
        meta = np.empty((0,) * len(out_dims), object)  # each block is a dictionary of arrays
        return da.blockwise(task, out_dims, *arguments, meta=meta, align_arrays=False, **options)

    node = None if shared is None else dask.delayed(shared, traverse=False, pure=True)
    reanalysis: tuple[Any, Any] = {}, None
    if era5:
        gather = partial(_name_blocks, list(era5))
        gathered = blockwise(gather, ("time",), *_blockwise_arguments(era5), concatenate=True)
        reanalysis = gathered, ("time",)
    arguments = node, None, *reanalysis, *_blockwise_arguments(fields)
    scans = blockwise(run, dims, *arguments, new_axes={"layer": 1} if "layer" in dims else None)

    chunks = (scans.chunks[0], *shape)
    return {
        name: scans.map_blocks(getitem, name, chunks=chunks, meta=np.empty((0,) * len(dims), dtype))
        for name, dtype in results.items()
    }


def _scan_variables(scene: xr.Dataset) -> Variables:
    """Give all that a `Scan` holds, along time and place. An added dimension has length one."""
    if _SATELLITE not in scene.variables:
        scene = scene.assign_coords({_SATELLITE: np.nan})
    dims = ("time", *space_dims(scene))
    names = [*scene.data_vars, *_PLACES, "time", _SATELLITE]
    return {str(name): scene.variables[name].to_base_variable().set_dims(dims) for name in names}


def _era5_variables(era5: xr.Dataset) -> Variables:
    """Give ERA5's fields and axes, each with time as its first dimension."""
    variables = {}
    for name in (*era5.data_vars, *_PLACES):
        variable = era5.variables[name].to_base_variable()
        other_dims = [dim for dim in ("level", *_PLACES) if dim in variable.dims]
        variables[str(name)] = variable.set_dims(["time", *other_dims])
    return variables


def _blocks_at(variables: Variables, index: int) -> list[Any]:
    """Give each variable at one time, keeping that axis as a Dask block would."""
    blocks = []
    for variable in variables.values():
        position = 0 if variable.shape[0] == 1 else index
        blocks.append(variable.values[position : position + 1])
    return blocks


def _arrays_at(variables: Variables, index: int) -> Arrays:
    """Give each variable at one time, by name."""
    return _name_blocks(list(variables), *_blocks_at(variables, index))


def _blockwise_arguments(variables: Variables) -> list[Any]:
    """List each variable as an array with one block for each time, followed by its dimensions."""
    arguments = []
    for variable in variables.values():
        chunks = {dim: 1 if dim == "time" else -1 for dim in variable.dims}
        arguments += [variable.chunk(chunks).data, variable.dims]
    return arguments


def _name_blocks(names: list[str], *blocks: Any) -> Arrays:
    """Name some blocks of one time each, and drop their time axis."""
    return {name: np.atleast_1d(block[0]) for name, block in zip(names, blocks, strict=True)}


def _make_scan(
    fields: Arrays, channels: dict[str, float], era5: Arrays, shared: object = None
) -> Scan:
    time = fields.pop("time").flat[0]
    satellite = float(fields.pop(_SATELLITE).flat[0])
    return Scan(fields, channels, time, satellite, era5, shared)


@one_thread()
def _run_scan(
    func: Callable[[Scan], Arrays],
    names: list[str],
    channels: dict[str, float],
    results: dict[str, str],
    shape: tuple[int, ...],
    shared: object,
    era5: Arrays,
    *blocks: Any,
) -> Arrays:
    """Call `func` on one scan's blocks, and give its results as blocks."""
    arrays = func(_make_scan(_name_blocks(names, *blocks), channels, era5, shared))
    return {
        name: arrays[name].astype(dtype, copy=False).reshape(1, *shape)
        for name, dtype in results.items()
    }


def scans_of(scene: xr.Dataset, labels: xr.Dataset) -> Iterator[tuple[Scan, Arrays]]:
    """Yield each scan with its labels, in order. A few are read at a time."""
    channels = wavelengths(scene)
    pixel_count = math.prod(scene.sizes[dim] for dim in space_dims(scene))
    batch_size = max(_PIXELS_PER_READ // pixel_count, 1)
    for start in range(0, scene.sizes["time"], batch_size):
        times = slice(start, start + batch_size)
        batch, batch_labels = compute(scene.isel(time=times), labels.isel(time=times))
        fields = _scan_variables(batch)
        truth = {name: batch_labels.variables[name].transpose("time", ...) for name in batch_labels}
        for index in range(batch.sizes["time"]):
            yield _make_scan(_arrays_at(fields, index), channels, {}), _arrays_at(truth, index)
