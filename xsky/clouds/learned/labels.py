"""Pairing scans with what is known of their clouds, and scoring as the paper does."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from xsky.clouds import inputs
from xsky.clouds.atmosphere import MIN_KNOWN_SHARE
from xsky.clouds.channels import wavelengths
from xsky.core import cf
from xsky.core.clouds import BASE, BASE_KNOWN, COVER, GROUND, PARALLAX, TOP
from xsky.core.errors import XskyError
from xsky.core.sampling import sampled
from xsky.core.types import Floats

#: A training set's labels, and the variables that they stand for.
LABELS = {"top": TOP, "base": BASE, "cover": COVER}

_SAME_SCAN = "2min"  # times this close are of one scan, since a regional scan takes over 4 minutes
_SAME_POSITION = 1e-4  # degrees, which allows for rounding to float32
_MIN_HEIGHT = 1  # m; a height label of 0 is kept for clear sky
_HEIGHT_ATTRS = {
    "units": "m",
    "comment": "above sea level; 0 in clear sky, and NaN where unknown",
}


def pair(scene: xr.Dataset, truth: xr.Dataset, *, era5: xr.Dataset | None = None) -> xr.Dataset:
    """Make a lazy training set. A scan with no labels, or labels of another area, is an error.

    Parameters
    ----------
    scene
        Channels, from `xsky.open_agri`.
    truth
        Any of the top, base and cover, such as level 2 from `xsky.open_agri`. It is on the scene's
        grid, or on a coarser one with the same edges.
    era5
        From `xsky.open_era5`. Its base and cover are used, as in the paper.

    Returns
    -------
    xarray.Dataset
        The channels, and ``top``, ``base`` and ``cover``; if those are coarser, they lie along
        ``label_latitude`` and ``label_longitude``.

    Raises
    ------
    XskyError
        If a scan has no labels, if the labels are of another area, or if only one of the two was
        corrected for parallax.

    See Also
    --------
    xsky.clouds.fit : Train a model on the result.

    Examples
    --------
    >>> import xsky
    >>> from xsky.simulate.agri import agri_scene
    >>> from xsky.simulate.clouds import cloud_field
    >>> grid = xsky.Grid(west=115, east=120, south=25, north=30, step=0.25)
    >>> pairs = xsky.clouds.pair(agri_scene(grid), cloud_field(grid))
    >>> list(pairs)[-3:]
    ['top', 'base', 'cover']
    """
    scene, truth = inputs.with_time(scene), inputs.with_time(truth)
    channels = list(wavelengths(scene))
    if not channels:
        raise XskyError("The scene has no channels. Open level-1 files with open_agri.")
    if _is_parallax_corrected(scene) != _is_parallax_corrected(truth):
        raise XskyError(
            "Either the scans or the labels were moved for parallax, but not both. "
            "Give unmoved ones."
        )
    coarser = is_coarser(truth, scene)
    labels = _labels_at_times_of(truth, scene)
    if era5 is not None:
        labels = labels.assign(_era5_labels(era5, labels))
    if not labels:
        raise XskyError(f"The truth has none of {TOP}, {BASE} and {COVER}. Open CTH files too.")
    if coarser:
        labels = labels.rename(latitude="label_latitude", longitude="label_longitude")
    pairs = scene[channels].assign({GROUND: inputs.find_ground(scene, None)})
    label_axes = {dim: labels[dim].variable for dim in labels.dims if dim not in pairs.dims}
    pairs = pairs.assign_coords(label_axes)
    pairs = pairs.assign({name: labels[name].variable for name in labels})
    history = scene.attrs.get("history", "")
    return cf.describe(
        pairs, title="Cloud training set", call="pair()", kind="pairs", history=history
    )


def _is_parallax_corrected(data: xr.Dataset) -> bool:
    return PARALLAX in data and bool(data[PARALLAX].any())


def _labels_at_times_of(truth: xr.Dataset, scans: xr.Dataset) -> xr.Dataset:
    return as_labels(inputs.at_times(truth, scans["time"].to_numpy(), "The truth", _SAME_SCAN))


def labels_of(pairs: xr.Dataset) -> xr.Dataset:
    """Give a training set's labels, along ``latitude`` and ``longitude`` of their own grid."""
    version = pairs.attrs.get("format_version", cf.FORMAT_VERSION)
    if version != cf.FORMAT_VERSION:
        raise XskyError(f"That training set's format, {version}, is too new. Upgrade xsky.")
    names = [name for name in LABELS if name in pairs]
    if not names:
        raise XskyError("There are no labels. Give the truth too, or a training set from pair().")
    labels = pairs[names]
    if "label_latitude" in labels.dims:
        labels = labels.rename(label_latitude="latitude", label_longitude="longitude")
    return labels


def as_labels(clouds: xr.Dataset) -> xr.Dataset:
    """Give ``top``, ``base`` and ``cover`` as in the paper: heights are 0 in clear sky."""
    if clouds.keys() & LABELS.keys():
        return labels_of(clouds)
    labels = xr.Dataset(coords=clouds.coords)
    cover = clouds.get(COVER, xr.DataArray(np.nan))
    for name, variable in LABELS.items():
        if variable not in clouds:
            continue
        data = clouds[variable].variable.astype(np.float32)
        if name != "cover":
            is_clear = data.isnull() & (cover.variable == 0)
            data = data.clip(_MIN_HEIGHT).where(~is_clear, 0)
        source = clouds[variable].attrs.get("source", "given")
        labels[name] = data.dims, data.data, _label_attrs(name, source)
    return labels.transpose("time", ..., missing_dims="ignore")


def _label_attrs(label: str, source: str) -> dict[str, str]:
    units = {"units": "1"} if label == "cover" else _HEIGHT_ATTRS
    return {"long_name": f"cloud {label}", "source": source, **units}


def is_coarser(coarse: xr.Dataset, fine: xr.Dataset) -> bool:
    """Say whether one grid is coarser than another, refusing two that cover different areas."""
    names = ("latitude", "longitude")
    if all(_is_same_axis(coarse[name].to_numpy(), fine[name].to_numpy()) for name in names):
        return False
    if all(_is_coarser_axis(coarse, fine, name) for name in names):
        return True
    truth_extent = inputs.describe_extent(coarse["latitude"].values, coarse["longitude"].values)
    scan_extent = inputs.describe_extent(fine["latitude"].values, fine["longitude"].values)
    raise XskyError(
        f"The truth covers {truth_extent}, but the scans cover {scan_extent}. Open both with one "
        "grid=, or the truth with a coarser grid whose cells have the same outer edges."
    )


def _is_same_axis(one: Floats, other: Floats) -> bool:
    if one.shape != other.shape:
        return False
    return np.allclose(one, other, rtol=0, atol=_SAME_POSITION, equal_nan=True)


def _is_coarser_axis(coarse: xr.Dataset, fine: xr.Dataset, dim: str) -> bool:
    """Say whether `coarse` has fewer cells along `dim`, with the same outer edges."""
    if not 1 < coarse.sizes.get(dim, 0) < fine.sizes.get(dim, 0):
        return False
    coarse_axis, fine_axis = coarse[dim].to_numpy(), fine[dim].to_numpy()
    half_cell = abs(fine_axis[1] - fine_axis[0]) / 2
    return np.allclose(edges(coarse_axis), edges(fine_axis), rtol=0, atol=half_cell)


def edges(axis: Floats) -> tuple[float, float]:
    """Give the outer edges of evenly spaced cells."""
    half = (axis[-1] - axis[0]) / (len(axis) - 1) / 2
    return float(axis[0] - half), float(axis[-1] + half)


def coarser_axis(axis: Floats, cell_count: int) -> Floats:
    """Give the centres of `cell_count` cells that have the same outer edges as `axis`."""
    first, last = edges(axis)
    edges_and_centres = np.linspace(first, last, 2 * cell_count + 1)
    return edges_and_centres[1::2].round(9)


def coarsen(field: Floats, shape: tuple[int, ...], *, cloudy_only: bool = False) -> Floats:
    """Average a picture by area; NaN where over half is. Heights are averaged over cloud alone.

    Examples
    --------
    >>> coarsen(np.float32([[0, 900, 0, 0]]), (1, 2), cloudy_only=True)
    array([[900.,   0.]], dtype=float32)
    """
    import cv2

    height, width = shape

    def mean(values: Floats | NDArray[np.bool_]) -> Floats:
        resized = cv2.resize(
            values.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA
        )
        return np.asarray(resized, np.float32)

    known_share = mean(~np.isnan(field))
    counted_share = mean(field > 0) if cloudy_only else known_share
    average = mean(np.nan_to_num(field)) / np.maximum(counted_share, 1e-6)
    return np.where(known_share >= 0.5, average, np.nan)


def on_grid_of(labels: xr.Dataset, truth: xr.Dataset) -> xr.Dataset:
    """Average `as_labels`'s result onto the truth's grid, if that is coarser."""
    if not is_coarser(truth, labels):
        return labels
    dims = ["latitude", "longitude"]
    sizes = {dim: truth.sizes[dim] for dim in dims}
    coarse = {}
    for name, data in labels.items():
        coarse[name] = xr.apply_ufunc(
            coarsen,
            data,
            input_core_dims=[dims],
            output_core_dims=[dims],
            exclude_dims=set(dims),
            kwargs={"shape": tuple(sizes.values()), "cloudy_only": name != "cover"},
            vectorize=True,
            dask="parallelized",
            output_dtypes=["f4"],
            dask_gufunc_kwargs={"output_sizes": sizes, "allow_rechunk": True},
        )
    return xr.Dataset(coarse).assign_coords({dim: truth[dim].variable for dim in dims})


def score(clouds: xr.Dataset, truth: xr.Dataset) -> dict[str, float]:
    """Give the paper's mean absolute errors: of ``top`` and ``base`` in metres, and of ``cover``.

    Clear sky counts as zero, and points where both are zero are left out, as is missing data. Each
    scan is scored by itself, and the scores are averaged. The paper's tenths are 10 x ``cover``.

    Parameters
    ----------
    clouds
        From `cloud_params`. It is averaged onto the truth's grid, if that is coarser.
    truth
        A clouds dataset, level 2, or a training set.

    Raises
    ------
    XskyError
        If the truth lacks a scan's time, or is of another area.

    Examples
    --------
    >>> import numpy as np
    >>> import xarray as xr
    >>> import xsky
    >>> where = {"latitude": [30], "longitude": [110, 111, 112], "time": np.datetime64("2023")}
    >>> def sky(cover):
    ...     return xr.Dataset({"cloud_area_fraction": (("latitude", "longitude"), [cover])}, where)
    >>> xsky.clouds.score(sky([0, 0.5, 1]), sky([0, 0, 1]))
    {'cover': 0.25}
    """
    clouds, truth = inputs.with_time(clouds), inputs.with_time(truth)
    expected = _labels_at_times_of(truth, clouds)
    estimated = on_grid_of(as_labels(clouds), expected)
    errors = xr.Dataset()
    for name in LABELS:
        if name in estimated and name in expected:
            estimate, label = estimated[name].variable, expected[name].variable
            error = abs(estimate - label).where((estimate != 0) | (label != 0))
            errors[name] = error.mean(inputs.space_dims(expected))
    return {str(name): float(error.mean()) for name, error in errors.compute().items()}


def error_text(label: str, error: float) -> str:
    """Spell one of `score`'s errors in the paper's units.

    Examples
    --------
    >>> error_text("top", 1180.2), error_text("cover", 0.178)
    ('1,180 m', '1.78 tenths')
    """
    return f"{10 * error:.2f} tenths" if label == "cover" else f"{error:,.0f} m"


def _era5_labels(era5: xr.Dataset, like: xr.Dataset) -> dict[str, xr.Variable]:
    """Give ERA5's base and cover as labels, at the times and places of `like`."""
    variables = {label: LABELS[label] for label in ("base", "cover") if LABELS[label] in era5}
    if not variables:
        raise XskyError("era5= has neither cbh nor tcc. catalog/era5.toml has the request.")
    fields = era5[list(variables.values())]
    if BASE in fields:
        fields = fields.isel(time=era5[BASE_KNOWN].to_numpy())
    fields = inputs.at_times(fields, like["time"].to_numpy(), "ERA5")
    fields = inputs.crop_to_scene(fields, like)
    labels = {}
    for label, name in variables.items():
        data = sampled(fields[name].chunk(), like, share=MIN_KNOWN_SHARE)
        if name == BASE:
            data = data.clip(_MIN_HEIGHT).fillna(0)
        source = era5[name].attrs.get("source", "ERA5")
        labels[label] = xr.Variable(data.dims, data.data, _label_attrs(label, source))
    return labels
