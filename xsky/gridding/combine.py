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
from xsky.core.types import Floats
from xsky.core.units import to_units
from xsky.gridding.observations import flatten, has_position, with_coordinates

# Uncertainties are standard deviations of ln(visibility).
#: A meter is assumed to be good to about 10%.
METER_UNCERTAINTY = 0.1
#: How much even a perfect report differs from the air around it. This assumed value keeps a precise
#: meter from outweighing a fair camera nearby.
PATCHINESS = 0.3
#: For a camera's frame that has no interval, so that it does not count as much as a meter. It is a
#: rule of thumb.
_UNKNOWN_CAMERA_UNCERTAINTY = 1.0
#: An 80% interval of a normal distribution spans this many standard deviations.
_DEVIATIONS_IN_INTERVAL = 2 * 1.2816
#: The largest ratio of an interval's ends. It keeps one that starts at zero finite.
_MAX_INTERVAL_RATIO = 1000
#: What a map uses besides visibility, with the units. Each is kept if some source has it.
_SURROUNDINGS = {
    "altitude": "m",
    "air_temperature": "K",
    "dew_point_temperature": "K",
    "cloud_base_height": "m",
}
#: The variables that are read, besides visibility. Any other is dropped before it is computed.
_USED = (
    "visibility_lower",
    "visibility_upper",
    "uncertainty",
    "censored",
    "is_camera",
    "quality_flag",
    "clarity",
    *_SURROUNDINGS,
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
        Reports of ``visibility``, ``uncertainty``, ``weight``, ``is_camera`` and ``censored``,
        with any ``altitude``, ``air_temperature``, ``dew_point_temperature`` and
        ``cloud_base_height``.

    Raises
    ------
    XskyError
        If a source has no visibility, none can be used, or some are in UTC and some are not.

    See Also
    --------
    xsky.open_stations, xsky.open_network, xsky.cressman

    Examples
    --------
    >>> import xarray as xr
    >>> import xsky
    >>> place = {"latitude": 31.2, "longitude": 121.5}
    >>> meter = xr.Dataset({"visibility": 900}, place)
    >>> camera = meter.assign(visibility=600, visibility_lower=300, visibility_upper=1200)
    >>> xsky.combine_reports(meter, camera).weight.values.round(2)
    array([1.  , 0.26])
    """
    datasets = [_checked(ds) for ds in _datasets(sources)]
    if not datasets:
        raise XskyError("There is nothing to combine. Give reports or series.")
    left_out: list[str] = []
    usable, tables = [], []
    for ds in _computed(datasets, left_out):
        table = _usable_reports(ds, left_out)
        if table is not None:
            usable.append(ds)
            tables.append(table)
    if not tables:
        raise XskyError(f"No source can be used: {'; '.join(left_out)}.")
    utc = clock.require_same_clock(*usable)
    if left_out:
        warnings.warn(f"Left out {'; '.join(left_out)}.", XskyWarning, stacklevel=2)

    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    for name in _SURROUNDINGS:
        if np.isnan(columns[name]).all():
            del columns[name]
    meter_variance = METER_UNCERTAINTY**2 + PATCHINESS**2
    report_variance = columns["uncertainty"] ** 2 + PATCHINESS**2
    columns["weight"] = meter_variance / report_variance
    reports = make_reports(columns, utc=utc, call=f"combine_reports({len(tables)} sources)")
    return reports.assign_attrs(left_out="; ".join(left_out) or "nothing")


def _datasets(sources: Iterable[Any]) -> Iterator[xr.Dataset]:
    """Yield every dataset in nested lists and dictionaries. A key names an unnamed station."""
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
    """Check that a source holds visibility at stations, and drop the variables not needed."""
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
    """Compute the lazy datasets together, and add any that fails to `left_out`.

    After a failure, each half is computed by itself, until the failing dataset is alone.
    """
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


def _usable_reports(ds: xr.Dataset, left_out: list[str]) -> dict[str, NDArray[Any]] | None:
    """Return the columns of the reports that have a position and a value, or None if none has.

    Stations that have no such report are added to `left_out`.
    """
    table = _columns(ds)
    station, visibility = table["station"], table["visibility"]
    placed = has_position(table["latitude"], table["longitude"])
    visibility[~np.isfinite(visibility) | (visibility < 0)] = np.nan
    has_humidity = np.isfinite(table["air_temperature"] - table["dew_point_temperature"])
    keep = placed & (~np.isnan(visibility) | has_humidity)
    if not placed.all():
        left_out.append(f"{_names(station[~placed])} (no position)")
    if not keep[placed].all():
        without_values = set(station[placed]) - set(station[keep])
        if without_values:
            left_out.append(f"{_names(list(without_values))} ({_why_no_values(ds)})")
    if not len(station):
        left_out.append(f"{_names(ds['station'].values) or 'a source'} (no reports)")
    if not keep.any():
        return None
    return {name: values[keep] for name, values in table.items()}


def _columns(ds: xr.Dataset) -> dict[str, NDArray[Any]]:
    """Flatten one source into columns, with a row for each report."""
    sizes: dict[Any, int] = {}
    for name in ("visibility", *COORDINATES):
        sizes.update(ds[name].sizes)
    station = flatten(ds["station"].variable.astype(object), sizes)

    def column(name: str, default: float) -> NDArray[Any]:
        return flatten(ds[name].variable, sizes) if name in ds else np.full(len(station), default)

    has_camera_variables = "visibility_upper" in ds or "clarity" in ds
    is_camera = column("is_camera", has_camera_variables).astype(bool)
    uncertainty = _uncertainty(
        stated=column("uncertainty", np.nan),
        lower=column("visibility_lower", np.nan),
        upper=column("visibility_upper", np.nan),
        is_camera=is_camera,
    )
    surroundings = {
        name: flatten(to_units(ds.variables[name], unit), sizes).astype(float)
        if name in ds
        else np.full(len(station), np.nan)
        for name, unit in _SURROUNDINGS.items()
    }
    return surroundings | {
        "station": station,
        "time": flatten(ds.variables["time"], sizes).astype(f"{ds['time'].dtype.kind}8[ns]"),
        "latitude": column("latitude", np.nan).astype(float),
        "longitude": column("longitude", np.nan).astype(float),
        "visibility": flatten(in_metres(ds.variables["visibility"]), sizes).astype(float),
        "uncertainty": uncertainty,
        "is_camera": is_camera,
        "censored": np.nan_to_num(column("censored", 0)).astype(np.int8),
    }


def _uncertainty(
    *, stated: Floats, lower: Floats, upper: Floats, is_camera: NDArray[np.bool_]
) -> Floats:
    """Take each report's uncertainty as stated, or else from its interval, or else by default."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = (upper / lower).clip(max=_MAX_INTERVAL_RATIO)
        from_interval = np.log(ratio) / _DEVIATIONS_IN_INTERVAL
    default = np.where(is_camera, _UNKNOWN_CAMERA_UNCERTAINTY, METER_UNCERTAINTY)
    estimated = np.where(np.isfinite(from_interval), from_interval, default)
    return np.where(np.isnan(stated), estimated, stated)


def _why_no_values(ds: xr.Dataset) -> str:
    """Name the quality flag that is raised most often."""
    flags = ds.get("quality_flag")
    if flags is None or "flag_masks" not in flags.attrs or not flags.any():
        return "no values"
    bits = flags.values.astype(int)
    counts = [np.count_nonzero(bits & int(mask)) for mask in flags.attrs["flag_masks"]]
    meanings: list[str] = flags.attrs["flag_meanings"].split()
    return meanings[np.argmax(counts)].replace("_", " ")


def _names(stations: Any) -> str:
    """List the distinct names, for a message."""
    return ", ".join(sorted({str(name) for name in np.ravel(stations)}))
