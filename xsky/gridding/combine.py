"""`combine_reports`: meters and cameras as one set of reports, each weighted by its uncertainty."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xsky.core import clock
from xsky.core.errors import XskyError, XskyWarning
from xsky.core.reports import COORDINATES, in_metres, make_reports
from xsky.gridding.observations import flatten, has_position, with_coordinates

#: Uncertainties are standard deviations of ln(visibility). A meter is good to about 10%.
METER_UNCERTAINTY = 0.1
#: How much even a perfect report differs from the air around it, which no instrument can better.
PATCHINESS = 0.3
#: An 80% interval spans this many standard deviations.
_INTERVAL = 2 * 1.2816
_USED = (
    "visibility_lower",
    "visibility_upper",
    "uncertainty",
    "censored",
    "is_camera",
    "quality_flag",
    "clarity",
)

Source = xr.Dataset | Iterable[xr.Dataset] | Mapping[str, xr.Dataset]


def combine_reports(*sources: Source) -> xr.Dataset:
    """Join meters' reports and cameras' series, with a weight for each report.

    A report's uncertainty s, the standard deviation of its logarithm, comes from a camera's 80%
    interval or from a source's own ``uncertainty`` variable, and is otherwise a meter's 0.1. Its
    weight in `cressman` is (0.1² + 0.3²) / (s² + 0.3²), where 0.3 stands for the patchiness of fog.

    Lazy series are computed here. A camera that fails, has no position or gives no metres is named
    in a warning and in the attribute ``left_out``, and the rest go on.

    Parameters
    ----------
    sources
        Reports, series from ``ds.sky.visibility()``, data along time and station, or lists or
        dictionaries of those.

    Returns
    -------
    xarray.Dataset
        Reports of ``visibility``, ``uncertainty``, ``weight``, ``is_camera`` and ``censored``.

    Examples
    --------
    >>> place = {"latitude": 31.2, "longitude": 121.5}
    >>> meter = xr.Dataset({"visibility": 900}, place)
    >>> camera = meter.assign(visibility=600, visibility_lower=300, visibility_upper=1200)
    >>> combine_reports(meter, camera).weight.values.round(2)
    array([1.  , 0.26])
    """
    datasets = [_checked(ds) for ds in _datasets(sources)]
    if not datasets:
        raise XskyError("There is nothing to combine. Give reports or series.")
    left_out: list[str] = []
    usable, tables = [], []
    for ds in _computed(datasets, left_out):
        if (table := _columns(ds, left_out)) is not None:
            usable.append(ds)
            tables.append(table)
    if not tables:
        raise XskyError(f"No source can be used: {'; '.join(left_out)}.")
    utc = clock.require_same_clock(*usable)
    if left_out:
        warnings.warn(f"Left out {'; '.join(left_out)}.", XskyWarning, stacklevel=2)

    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    columns["weight"] = (METER_UNCERTAINTY**2 + PATCHINESS**2) / (
        columns["uncertainty"] ** 2 + PATCHINESS**2
    )
    reports = make_reports(columns, utc=utc, call=f"combine_reports({len(tables)} sources)")
    return reports.assign_attrs(left_out="; ".join(left_out) or "nothing")


def _datasets(sources: Iterable[Any]) -> Iterator[xr.Dataset]:
    for source in sources:
        if isinstance(source, xr.Dataset):
            yield source
        elif isinstance(source, xr.DataArray):
            yield source.to_dataset(name="visibility")
        elif isinstance(source, Mapping):
            for name, item in source.items():
                for ds in _datasets([item]):
                    unnamed = "station" not in ds.variables and "station" not in ds.dims
                    yield ds.assign_coords(station=name) if unnamed else ds
        elif isinstance(source, Iterable) and not isinstance(source, str | bytes):
            yield from _datasets(source)
        else:
            raise XskyError(f"{source!r} is not a dataset. Open a file with xsky.open_stations.")


def _checked(ds: xr.Dataset) -> xr.Dataset:
    if "visibility" not in ds:
        remedy = (
            "Give ds.sky.visibility() instead of the frames." if "image" in ds else "Leave it out."
        )
        raise XskyError(f"A source holds {list(ds.data_vars)}, and no visibility. {remedy}")
    ds = with_coordinates(ds)
    if ds["station"].dtype.kind in "iuf":  # numbers cannot be sorted among other sources' names
        ds = ds.assign_coords(station=ds["station"].astype(str))
    return ds.drop_vars(set(ds.data_vars) - {"visibility", *_USED, *COORDINATES})


def _computed(datasets: list[xr.Dataset], left_out: list[str]) -> list[xr.Dataset]:
    """Compute everything at once, in parallel; on a failure, halve until the cause is alone."""
    if not any(variable.chunks for ds in datasets for variable in ds.variables.values()):
        return datasets
    from dask.base import compute

    try:
        return list(compute(*datasets))
    except (XskyError, OSError) as error:
        if len(datasets) == 1:
            left_out.append(f"{_names(datasets[0]['station'].values)} ({str(error).rstrip('.')})")
            return []
    half = len(datasets) // 2
    return _computed(datasets[:half], left_out) + _computed(datasets[half:], left_out)


def _columns(ds: xr.Dataset, left_out: list[str]) -> dict[str, NDArray[Any]] | None:
    """Flatten one source's usable reports, naming its stations that have none."""
    shape = {
        dim: size for name in ("visibility", *COORDINATES) for dim, size in ds[name].sizes.items()
    }

    def column(name: str, default: Any) -> NDArray[Any]:
        return flatten(ds[name].variable, shape) if name in ds else np.full(len(station), default)

    station = flatten(ds["station"].variable.astype(object), shape)
    visibility = flatten(in_metres(ds.variables["visibility"]), shape).astype(float)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = column("visibility_upper", np.nan) / column("visibility_lower", np.nan)
        spread = np.log(ratio.clip(max=1000)) / _INTERVAL
    # A frame whose interval is unknown must not pass for a meter.
    is_camera = column("is_camera", "visibility_upper" in ds or "clarity" in ds).astype(bool)
    spread = np.where(np.isfinite(spread), spread, np.where(is_camera, 1.0, METER_UNCERTAINTY))
    stated = column("uncertainty", np.nan)
    table = {
        "station": station,
        "time": flatten(ds.variables["time"], shape).astype(ds["time"].dtype.kind + "8[ns]"),
        "latitude": column("latitude", np.nan).astype(float),
        "longitude": column("longitude", np.nan).astype(float),
        "visibility": visibility,
        "uncertainty": np.where(np.isnan(stated), spread, stated),
        "is_camera": is_camera,
        "censored": np.nan_to_num(column("censored", 0)).astype(np.int8),
    }
    placed = has_position(table["latitude"], table["longitude"])
    keep = placed & np.isfinite(visibility) & (visibility >= 0)
    if not placed.all():
        left_out.append(f"{_names(station[~placed])} (no position)")
    if not keep[placed].all() and (silent := set(station[placed]) - set(station[keep])):
        left_out.append(f"{_names(list(silent))} ({_why_silent(ds)})")
    if not len(station):
        left_out.append(f"{_names(ds['station'].values) or 'a source'} (no reports)")
    return {name: values[keep] for name, values in table.items()} if keep.any() else None


def _why_silent(ds: xr.Dataset) -> str:
    """Name the quality flag that is raised most often."""
    flags = ds.get("quality_flag")
    if flags is None or "flag_masks" not in flags.attrs or not flags.any():
        return "no values"
    raised = [
        np.count_nonzero(flags.values.astype(int) & int(mask)) for mask in flags.attrs["flag_masks"]
    ]
    return str(flags.attrs["flag_meanings"].split()[np.argmax(raised)]).replace("_", " ")


def _names(stations: Any) -> str:
    return ", ".join(sorted(set(map(str, np.ravel(stations)))))
