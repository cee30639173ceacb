"""Meshes and VTK files, for PyVista and ParaView. Nothing here needs OpenGL."""

import os
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import dask
import numpy as np
import pyvista as pv
import xarray as xr
from numpy.typing import NDArray

from xsky.core import clock
from xsky.core.atomic import replacing
from xsky.core.errors import FileError
from xsky.core.grid import grid_dims
from xsky.io.results import check_result_path
from xsky.render.plane import Plane, grades

SUFFIXES = (".vti", ".vts", ".vtp", ".pvd")


def to_vtk(ds: xr.Dataset, path: str | os.PathLike[str]) -> Path:
    """Write maps or reports for ParaView. A failure leaves any earlier export as it was.

    x and y are degrees east and north, or the grid's projected coordinates. Visibility comes with
    its ``fog_grade``. Units, time and projection are field data.

    Parameters
    ----------
    ds
        Maps from `cressman`, or reports.
    path
        For one map, ``.vti`` (evenly spaced grids) or ``.vts`` (any). For several, ``.pvd``, whose
        time is in hours from the first, and whose steps go to a folder beside it: ``fog.pvd`` has
        ``fog_steps``. They are written in parallel, through Dask. For reports, ``.vtp``.

    Returns
    -------
    pathlib.Path
        `path`.
    """
    path = Path(path).expanduser()
    check_result_path(path, SUFFIXES)
    suffix = path.suffix.lower()
    if "report" in ds.dims:
        if suffix != ".vtp":
            raise FileError(path, "reports are scattered points", "End the name with .vtp.")
        mesh = report_mesh(ds)
    elif suffix == ".pvd":
        _write_series(ds if "time" in ds.dims else ds.expand_dims("time"), path)
        return path
    elif ds.sizes.get("time", 1) > 1:
        cause = f"a {suffix} file cannot hold {ds.sizes['time']} times"
        raise FileError(path, cause, "End the name with .pvd, or select one with .isel(time=0).")
    else:
        mesh = map_mesh(ds.isel(time=0, missing_dims="ignore"))
        if suffix == ".vts":
            mesh = _structured(mesh)
        elif suffix != _suffix(mesh):
            raise FileError(
                path, f"a {suffix} file cannot hold this grid", "End the name with .vts."
            )
    with replacing(path) as scratch:
        mesh.save(scratch)
    return path


def map_mesh(one: xr.Dataset) -> Any:
    """Return one time's maps as `pyvista.ImageData`, or a `pyvista.StructuredGrid` if uneven.

    Examples
    --------
    >>> place = {"latitude": [31.0, 31.5], "longitude": [121.0, 121.5, 122.0]}
    >>> mesh = map_mesh(xr.DataArray(np.full((2, 3), 800.0), place).to_dataset(name="visibility"))
    >>> mesh.dimensions, mesh.origin, int(mesh["fog_grade"][0])
    ((3, 2, 1), (121.0, 31.0, 0.0), 2)
    """
    flat, dims = Plane.of(one), grid_dims(one)
    mesh: Any
    if flat.x.ndim == 1 and _is_even(flat.x) and _is_even(flat.y):
        axes = {dims[0]: flat.y, dims[1]: flat.x}
        one = one.isel({dim: slice(None, None, -1) for dim, a in axes.items() if a[0] > a[-1]})
        steps = [float(np.ptp(a) / max(len(a) - 1, 1)) or 1.0 for a in (flat.x, flat.y)]
        mesh = pv.ImageData(
            dimensions=(len(flat.x), len(flat.y), 1),
            spacing=(*steps, 1.0),
            origin=(flat.x.min(), flat.y.min(), 0.0),
        )
    else:
        x, y = np.meshgrid(flat.x, flat.y) if flat.x.ndim == 1 else (flat.x, flat.y)
        mesh = pv.StructuredGrid(*(part.T[..., None].astype(float) for part in (x, y, 0 * x)))

    fields = one[[name for name, data in one.data_vars.items() if set(dims) <= set(data.dims)]]
    for name, data in fields.compute().data_vars.items():
        # A comparison's two networks, say, become two arrays.
        others = [dim for dim in data.dims if dim not in dims]
        for index in np.ndindex(*(data.sizes[dim] for dim in others)):
            layer = data.isel(dict(zip(others, index, strict=True))).transpose(*dims)
            _add(mesh, str(name), layer, "".join(f" ({layer[dim].item()})" for dim in others))
    if "time" in one.variables:
        mesh.field_data["time"] = [_time_text(one)]
    mesh.field_data["projection"] = _text((flat.crs or {}).get("crs_wkt", "degrees east and north"))
    return mesh


def report_mesh(reports: xr.Dataset) -> Any:
    """Return the reports that have a position as `pyvista.PolyData`."""
    reports = reports.isel(
        report=np.isfinite((reports["latitude"] + reports["longitude"]).to_numpy())
    )
    east, north = reports["longitude"].to_numpy(), reports["latitude"].to_numpy()
    mesh = pv.PolyData(np.column_stack([east, north, 0 * east]).astype(float))
    for name, data in reports.data_vars.items():
        if data.dims == ("report",):
            _add(mesh, str(name), data)
    if "time" in reports.variables and reports["time"].size:
        mesh.point_data["hours"] = np.broadcast_to(_hours(reports), east.shape).copy()
        mesh.field_data["time"] = [_time_text(reports)]
    return mesh


def _add(mesh: Any, name: str, data: xr.DataArray, tail: str = "") -> None:
    if data.dtype.kind not in "fiub":
        return
    values = data.to_numpy().astype(data.dtype.newbyteorder("=")).ravel()  # VTK needs native order
    mesh.point_data[name + tail] = values.view(np.uint8) if data.dtype == bool else values
    if "units" in data.attrs:
        mesh.field_data[f"{name} units"] = _text(str(data.attrs["units"]))
    if name == "visibility":
        mesh.point_data["fog_grade" + tail] = grades(values)


def _write_series(maps: xr.Dataset, path: Path) -> None:
    folder = path.with_name(f"{path.stem}_steps")
    if folder.exists() and not all(re.fullmatch(r"\d+\.vt[is]", f.name) for f in folder.iterdir()):
        raise FileError(folder, "it holds more than an earlier export", "Write to another name.")
    suffix = _suffix(map_mesh(maps.coords.to_dataset().isel(time=0)))
    names = [f"{step:06}{suffix}" for step in range(maps.sizes["time"])]
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    for hours, name in zip(_hours(maps).tolist(), names, strict=True):
        ElementTree.SubElement(
            collection, "DataSet", timestep=repr(hours), file=f"{folder.name}/{name}"
        )
    ElementTree.indent(root)

    maps = maps.unify_chunks() if maps.chunks else maps.chunk(time=8)
    maps = maps.chunk({dim: -1 for dim in maps.dims if dim != "time"})
    with replacing(path) as index, replacing(folder) as steps:
        steps.mkdir()
        files = xr.DataArray([str(steps.absolute() / name) for name in names], dims="time")
        template = (
            xr.zeros_like(maps["time"], bool)
            .reset_coords(drop=True)
            .chunk(time=maps.chunksizes["time"])
        )
        dask.compute(maps.assign_coords(file=files).map_blocks(_write_steps, template=template))
        ElementTree.ElementTree(root).write(index, encoding="utf-8", xml_declaration=True)


def _write_steps(block: xr.Dataset) -> xr.DataArray:
    for step, file in enumerate(block["file"].values):
        map_mesh(block.isel(time=step)).save(str(file))
    return xr.zeros_like(block["time"], bool).reset_coords(drop=True)


def _text(text: str) -> list[str]:
    """Spell text in ASCII, the only kind that PyVista stores."""
    return [text.replace("°", "deg").encode("ascii", "backslashreplace").decode()]


def _structured(mesh: Any) -> Any:
    return mesh.cast_to_structured_grid() if isinstance(mesh, pv.ImageData) else mesh


def _suffix(mesh: Any) -> str:
    return ".vti" if isinstance(mesh, pv.ImageData) else ".vts"


def _is_even(axis: NDArray[Any]) -> bool:
    steps = np.diff(axis)
    return len(steps) < 2 or bool(np.ptp(steps) < 0.01 * abs(steps.mean()))


def _hours(ds: xr.Dataset) -> NDArray[np.float64]:
    time = ds["time"].to_numpy()
    return np.asarray((time - time.min()) / np.timedelta64(1, "h"))


def _time_text(ds: xr.Dataset) -> str:
    """Spell the earliest time, since VTK has no type for dates."""
    time = ds["time"].to_numpy().min()
    return str(time.astype(f"{time.dtype.kind}8[s]")) + "Z" * clock.is_utc(ds)
