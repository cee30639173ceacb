"""Results for GIS programs: rasters as GeoTIFF, and areas of fog as GeoJSON."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xsky.core import cf
from xsky.core.atomic import replacing
from xsky.core.errors import XskyError
from xsky.core.extras import require_extra
from xsky.core.fog import FOG_LIMIT
from xsky.core.grid import grid_dims, is_even
from xsky.core.reports import in_metres
from xsky.core.times import time_text
from xsky.core.types import Floats, PathLike
from xsky.gridding.probability import WARNING_PROBABILITY
from xsky.io.results import check_result_path
from xsky.plot.plane import Plane, main_variable

GEOTIFF, GEOJSON = (".tif", ".tiff"), (".geojson", ".json")

#: The most bands that a TIFF file can hold.
MAX_BANDS = 65_535
_DEFAULT_LEVELS = {"visibility": FOG_LIMIT, "fog_probability": WARNING_PROBABILITY}


def to_geotiff(ds: xr.Dataset, /, path: PathLike, *, variable: str | None = None) -> Path:
    """Write one variable of any gridded result as a GeoTIFF, with a band for each time.

    This needs the ``gis`` extra. Values are float32, north is up, and NaN is "no data".

    Parameters
    ----------
    ds
        Maps, clouds or a scan, on an evenly spaced grid.
    path
        The file, which ends with ``.tif`` or ``.tiff``.
    variable
        What to write: by default visibility, or else the first variable.

    Raises
    ------
    XskyError
        If rioxarray is not installed, the grid is not even, or there are too many bands.

    See Also
    --------
    xsky.to_geojson, xsky.to_vtk

    Examples
    --------
    >>> import xarray as xr
    >>> import xsky
    >>> places = {"latitude": ("report", [31.0, 31.4]), "longitude": ("report", [121.2, 121.6])}
    >>> reports = xr.Dataset({"visibility": ("report", [200, 5000])}, places)
    >>> path = xsky.to_geotiff(xsky.cressman(reports, "shanghai"), "fog.tif")  # doctest: +SKIP
    """
    require_extra("gis", module="rioxarray", purpose="Writing GeoTIFF")
    import rioxarray  # noqa: F401

    check_result_path(path, GEOTIFF)
    flat, data = Plane.of(ds), _gridded(ds, variable)
    if not all(axis.ndim == 1 and len(axis) > 1 and is_even(axis) for axis in (flat.x, flat.y)):
        raise XskyError("GeoTIFF needs evenly spaced rows and columns. Use an xsky.Grid.")
    band_count = int(np.prod(data.shape[:-2]))
    if band_count > MAX_BANDS:
        raise XskyError(f"A GeoTIFF holds at most {MAX_BANDS:,} maps. Select some, with .isel().")

    x = flat.x
    if not flat.crs and x.min() >= 180:  # GIS programs show 200 E far off their map
        x = x - 360
    bands = data.data.reshape(band_count, *data.shape[-2:]).astype(np.float32)
    raster = xr.DataArray(bands, {"y": flat.y, "x": x}, ("band", "y", "x"))
    raster = raster.isel(y=_direction(-flat.y), x=_direction(x))
    raster.attrs = {key: data.attrs[key] for key in ("units", "standard_name") if key in data.attrs}
    raster.attrs["long_name"] = tuple(
        " ".join([str(data.name), *map(str, labels.values())]) for labels in _labels(data)
    )
    from pyproj import CRS

    raster = raster.rio.write_crs(CRS.from_cf(flat.crs or cf.WGS84_ATTRS)).rio.write_nodata(np.nan)
    with replacing(path) as scratch:
        options = {"compress": "deflate", "interleave": "band", "BIGTIFF": "IF_SAFER"}
        raster.rio.to_raster(scratch, driver="GTiff", **options)
    return Path(path).expanduser()


def to_geojson(
    ds: xr.Dataset,
    /,
    path: PathLike,
    *,
    variable: str | None = None,
    levels: ArrayLike | None = None,
) -> Path:
    """Write the areas of fog as GeoJSON polygons, in longitude and latitude.

    Each area is a feature. Its properties are ``time``, ``variable``, and its level: ``below`` for
    visibility, and ``above`` for any other variable. An area that crosses 180° is cut in two there.

    Parameters
    ----------
    ds
        Maps from `cressman`, or any other gridded result.
    path
        The file, which ends with ``.geojson`` or ``.json``.
    variable
        What to outline: by default, visibility.
    levels
        One value or several. The default is 1,000 m for visibility, and 0.25 for
        ``fog_probability``. The areas of a denser level lie inside those of a lighter one.

    Raises
    ------
    XskyError
        If the dataset has no grid of at least 2 by 2 points, or the variable needs `levels`.

    See Also
    --------
    xsky.to_geotiff, xsky.to_vtk

    Examples
    --------
    >>> import xarray as xr
    >>> import xsky
    >>> places = {"latitude": ("report", [31.0, 31.4]), "longitude": ("report", [121.2, 121.6])}
    >>> reports = xr.Dataset({"visibility": ("report", [200, 5000])}, places)
    >>> path = xsky.to_geojson(xsky.cressman(reports, "shanghai"), "fog.geojson")  # doctest: +SKIP
    """
    from xsky.export.outlines import outline

    check_result_path(path, GEOJSON)
    flat, data = Plane.of(ds), _gridded(ds, variable)
    if min(data.shape[-2:]) < 2:
        raise XskyError("Areas need a grid of at least 2 by 2 points.")
    if levels is None and data.name not in _DEFAULT_LEVELS:
        raise XskyError(f"Give levels=: the values of {data.name!r} above which to draw areas.")
    values = np.ravel(_DEFAULT_LEVELS[str(data.name)] if levels is None else levels)
    if values.dtype.kind not in "fiu" or not np.isfinite(values).all():
        raise XskyError(f"levels={levels!r} must be numbers, such as levels=[200, 1000].")

    side = "below" if data.name == "visibility" else "above"
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        separator = "\n"
        for labels, field in zip(_labels(data), _fields(data), strict=True):
            for level in values.tolist():
                for polygon in outline(flat, field, level, side):
                    feature = {
                        "type": "Feature",
                        "properties": labels | {"variable": data.name, side: level},
                        "geometry": polygon.__geo_interface__,
                    }
                    file.write(separator + json.dumps(feature, ensure_ascii=False))
                    separator = ",\n"
        file.write("\n]}\n")
    return Path(path).expanduser()


def _gridded(ds: xr.Dataset, variable: str | None) -> xr.DataArray:
    """Return the variable as (time, any other dimensions, row, column)."""
    data = ds[main_variable(ds, variable)]
    if not set(grid_dims(ds)) <= set(data.dims):
        raise XskyError(f"{data.name!r} is not on the grid. Choose another, with variable=.")
    if data.name == "visibility":
        data = data.copy(data=in_metres(data.variable).data).assign_attrs(units="m")
    return data.transpose("time", ..., *grid_dims(ds), missing_dims="ignore")


def _direction(axis: Floats) -> slice:
    """Return the slice that makes an axis ascend."""
    return slice(None, None, 1 if axis[-1] > axis[0] else -1)


def _labels(data: xr.DataArray) -> Iterator[dict[str, Any]]:
    """Yield what tells each map from the others: its time, and its network or layer."""
    dims = [str(dim) for dim in data.dims[:-2]]
    coords = data.coords.to_dataset()
    for positions in itertools.product(*map(range, data.shape[:-2])):
        labels: dict[str, Any] = dict(zip(dims, positions, strict=True))
        one = coords.isel(labels, missing_dims="ignore")
        if "time" in one.coords:
            labels["time"] = time_text(one)
        if "sources" in one.coords:
            labels["network"] = one["sources"].item()
        yield labels


def _fields(data: xr.DataArray) -> Iterator[Floats]:
    """Yield each map in turn, computing lazy ones a chunk of times at a time."""
    lengths = data.chunks[0] if data.chunks and data.ndim > 2 else data.shape[:1]
    for start, stop in itertools.pairwise([0, *itertools.accumulate(lengths)]):
        yield from data[start:stop].to_numpy().astype(float).reshape(-1, *data.shape[-2:])
