"""Running a NumPy function on each scan of a scene, lazily if the scene is lazy."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask import delayed
from dask.base import tokenize

from xsky.clouds.channels import wavelengths
from xsky.clouds.inputs import places, space_dims
from xsky.clouds.retrieval import Arrays, Scan

_READ_AT_ONCE = 4_000_000  # pixels


def map_scans(
    func: Callable[[Scan, Any], Arrays],
    scene: xr.Dataset,
    results: Mapping[str, str],
    *,
    era5: xr.Dataset | None = None,
    shared: Any = None,
    sizes: Mapping[str, int] | None = None,
) -> dict[str, xr.Variable]:
    """Give ``func(scan, shared)``'s `results` (names and types), each along time and place.

    Every variable of `scene` is read. `shared`, such as a model, is a single key of the graph.
    `sizes` are those of the results' places, if they differ from the scene's.
    """
    dims = space_dims(scene)
    fields = {str(name): scene.variables[name] for name in scene.data_vars}
    fields |= dict(zip(("latitude", "longitude"), places(scene), strict=True))
    # Dimensions of length one that only broadcast must not be taken for the scene's own.
    cores: list[list[str]] = [list(dims)] * (len(fields) - 2)
    for name in "latitude", "longitude":
        fields[name] = xr.Variable([f"{name}_{dim}" for dim in dims], fields[name].data)
        cores.append([str(dim) for dim in fields[name].dims])
    inputs = list(fields.values())

    reanalysis = [] if era5 is None else [*map(str, era5.data_vars), "latitude", "longitude"]
    for name in reanalysis:
        assert era5 is not None
        own = [dim for dim in ("level", "latitude", "longitude") if dim in era5[name].dims]
        variable = era5.variables[name].to_base_variable().transpose(..., *own)
        cores.append([f"era5_{dim}" for dim in own])
        inputs.append(xr.Variable([*variable.dims[: -len(own)], *cores[-1]], variable.data))

    satellite = scene.get("satellite_longitude", xr.DataArray(np.nan)).variable
    inputs += [scene.variables["time"].to_base_variable(), satellite]
    box: Any = _boxed(shared)
    if any(variable.chunks for variable in inputs):
        inputs = [
            variable.chunk({dim: 1 if dim == "time" else -1 for dim in variable.dims})
            for variable in inputs
        ]
        box = da.from_delayed(delayed(box, name=f"shared-{tokenize(shared)}"), (), object)

    new = [f"new_{dim}" for dim in dims]
    sizes = {f"new_{dim}": (sizes or scene.sizes)[dim] for dim in dims}
    outputs = xr.apply_ufunc(
        _each_scan,
        *inputs,
        xr.Variable((), box),
        input_core_dims=[*cores, [], [], []],
        output_core_dims=[new] * len(results),
        dask="parallelized",
        output_dtypes=list(results.values()),
        dask_gufunc_kwargs={"output_sizes": sizes},
        kwargs={
            "func": func,
            "names": (list(fields), reanalysis, list(results)),
            "ranks": [len(core) for core in cores],
            "channels": wavelengths(scene),
        },
    )
    return {
        name: xr.Variable(("time", *dims), output.data)
        for name, output in zip(results, outputs, strict=True)
    }


def _boxed(item: Any) -> Any:
    box = np.empty((), object)
    box[()] = item
    return box


def _each_scan(
    *arrays: Any,
    func: Callable[[Scan, Any], Arrays],
    names: tuple[list[str], list[str], list[str]],
    ranks: list[int],
    channels: dict[str, float],
) -> tuple[Any, ...]:
    *data, times, satellites, box = arrays
    own, reanalysis, wanted = names
    found = []
    for step, (time, satellite) in enumerate(np.broadcast(times, satellites)):
        now = [
            array if array.ndim == rank else array[step % len(array)]
            for array, rank in zip(data, ranks, strict=True)
        ]
        fields = {name: np.atleast_1d(array) for name, array in zip(own, now, strict=False)}
        era5 = dict(zip(reanalysis, now[len(own) :], strict=True))
        found.append(func(Scan(fields, channels, time, float(satellite), era5), np.ravel(box)[0]))
    stacks = (np.stack([scan[name] for scan in found]) for name in wanted)
    return tuple(stack if ranks[0] else stack[:, 0] for stack in stacks)


def scans_of(scene: xr.Dataset, labels: xr.Dataset) -> Iterator[tuple[Scan, Arrays]]:
    """Read each scan with its labels, in order, a few at a time."""
    dims, channels = space_dims(scene), wavelengths(scene)
    north, east = (np.atleast_1d(each.to_numpy()) for each in places(scene))
    step = max(_READ_AT_ONCE // np.broadcast(north, east).size, 1)
    for start in range(0, scene.sizes["time"], step):
        when = {"time": slice(start, start + step)}
        some, known = dask.compute(
            scene.isel(when).transpose("time", *dims, ...), labels.isel(when)
        )
        fields, truth = (
            {str(name): (data.to_numpy(), "time" in data.dims) for name, data in each.items()}
            for each in (some, known)
        )
        satellites = some.get("satellite_longitude", xr.DataArray(np.nan))
        for number, (time, satellite) in enumerate(np.broadcast(some["time"], satellites)):
            own, now = (
                {
                    name: np.atleast_1d(x[number] if timed else x)
                    for name, (x, timed) in each.items()
                }
                for each in (fields, truth)
            )
            own |= {"latitude": north, "longitude": east}
            yield Scan(own, channels, time, float(satellite)), now
