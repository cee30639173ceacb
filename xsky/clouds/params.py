"""``cloud_params``: from a scene to the clouds dataset."""

import numpy as np
import xarray as xr

from xsky.clouds import ceilings, inputs
from xsky.clouds.channels import find_roles, wavelengths
from xsky.clouds.composite import WARMEST, warmest
from xsky.clouds.levels import LAYER_ATTRS, clouds_from_levels, has_levels
from xsky.clouds.parallax import correct_parallax
from xsky.clouds.reported import Reports
from xsky.clouds.retrieval import RESULTS, WEATHER, complete_or_retrieve
from xsky.clouds.scan import Arrays, Scan
from xsky.clouds.scans import map_scans
from xsky.clouds.sources import describe_sources
from xsky.core import cf
from xsky.core.clouds import (
    ATTRS,
    BASE,
    BASE_LOWER,
    BASE_UPPER,
    COVER,
    FLAG,
    GROUND,
    OPTICAL_DEPTH,
    PARALLAX,
    PRESSURE,
    TEMPERATURE,
    TOP,
    TYPE,
    WATER_PATH,
)
from xsky.core.errors import XskyError
from xsky.core.scenes import TOP_HEIGHT, standardise
from xsky.core.types import PathLike
from xsky.learning.model import Model, as_model


def cloud_params(
    scene: xr.Dataset,
    *,
    era5: xr.Dataset | None = None,
    stations: xr.Dataset | None = None,
    clear_sky: xr.Dataset | None = None,
    model: Model | PathLike | None = None,
    terrain: inputs.Terrain = None,
    parallax: bool = False,
) -> xr.Dataset:
    """Find the top, base and cover of the clouds in each scan.

    With no model, a given top (or its pressure or temperature) is completed wherever the scene has
    one. Elsewhere the channels go through a physical retrieval that works by day and night.

    Parameters
    ----------
    scene
        From `xsky.open_scans`; or any dataset of channels, of cloud products with CF standard
        names, or of cloud on levels. Sites along one dimension will do too. An ``air_temperature``
        and a ``dew_point_temperature`` in it, at 2 m, are used.
    era5
        From `xsky.open_era5`, covering the scans' times and area. Its temperatures replace
        climatology, and its cloud base is used where it fits.
    stations
        From `xsky.open_stations`. Reported bases correct the bases within 300 km and 90 minutes.
        If they reveal low cloud under the satellite's, the result has a ``layer`` dimension, with
        that cloud second. A lazy result cannot know this yet, so it always has both layers.
    clear_sky
        Scans on the same grid, of five or more days around the scene's. The warmest that each
        pixel gets at a scan's time of day then replaces the modelled clear sky.
    model
        From `xsky.clouds.fit`, or its path. A GAN answers on the coarser grid that it learnt.
    terrain
        The ground's altitude in metres, in place of the packaged map.
    parallax
        Whether to move clouds to their true places. Scans that have been moved are left alone.

    Returns
    -------
    xarray.Dataset
        ``cloud_top_altitude`` and ``cloud_base_altitude``, NaN in clear sky; the base's 80%
        interval, ``cloud_base_lower`` and ``cloud_base_upper``; ``cloud_area_fraction``, 0 in clear
        sky and NaN where data are missing; ``cloud_optical_depth``, ``cloud_type``,
        ``quality_flag`` and ``surface_altitude``. Each says where it came from in its ``source``.
        It is lazy if an input is.

    Raises
    ------
    XskyError
        If the scene has neither a channel near 11 µm nor a cloud product, if a variable has an
        impossible range, or if `era5`, `stations` or `terrain` does not cover the scans.

    See Also
    --------
    xsky.clouds.fit : Train a model.
    xsky.clouds.validate : Compare the result with another product or with stations.

    Examples
    --------
    >>> import numpy as np
    >>> import xarray as xr
    >>> import xsky
    >>> scene = xr.Dataset(
    ...     {"cloud_top_temperature": (("latitude", "longitude"), [[285.0, 230.0]])},
    ...     {"latitude": [15.0], "longitude": [115.0, 116.0], "time": np.datetime64("2023-07-01")},
    ... )
    >>> clouds = xsky.cloud_params(scene)
    >>> clouds.cloud_top_altitude.values.round(-2), clouds.cloud_base_altitude.values.round(-2)
    (array([[ 2600., 11100.]], dtype=float32), array([[2000., 9200.]], dtype=float32))
    """
    options = {"era5": era5, "stations": stations, "model": model, "terrain": terrain}
    options["clear_sky"] = clear_sky
    given = [name for name, value in options.items() if value is not None]
    if isinstance(scene, xr.Dataset) and has_levels(scene):
        if set(given) - {"terrain"} or parallax:
            raise XskyError("Cloud on levels is complete already. Give no option but terrain=.")
        return clouds_from_levels(scene, terrain=terrain)

    if isinstance(scene, xr.Dataset):
        scene = standardise(scene)
    has_time_dimension = isinstance(scene, xr.Dataset) and "time" in scene.dims
    scene = inputs.with_time(scene)
    history = scene.attrs.get("history", "")
    model = None if model is None else as_model(model, "clouds")
    era5_fields = None if era5 is None else inputs.era5_fields(era5, scene)
    scene = scene.assign({GROUND: inputs.find_ground(scene, terrain)})
    reports = None if stations is None else Reports.of(stations, scene["time"].to_numpy())
    if clear_sky is not None:
        if model is not None:
            raise XskyError("A model does not use clear_sky=. Give one or the other.")
        scene[WARMEST] = warmest(clear_sky, scene)
    if TOP_HEIGHT in scene and TOP not in scene:
        scene[TOP] = (scene[TOP_HEIGHT] + scene[GROUND]).drop_attrs(deep=False)
    if model is not None:
        from xsky.clouds.learned.models import estimate

        scene = estimate(scene, model)
        if GROUND not in scene:  # a GAN's result is on another grid
            scene[GROUND] = inputs.find_ground(scene, terrain)

    is_result = TYPE in scene.data_vars and FLAG in scene.data_vars
    if "layer" in scene.dims and (given or parallax or not is_result):
        raise XskyError(
            "These clouds have layers already. Start from the scans, or select a layer."
        )
    if is_result and era5 is None and terrain is None:
        clouds = scene[[name for name in (*RESULTS, GROUND) if name in scene]]
    else:
        clouds = _find_clouds(scene, era5_fields)

    corrected = clouds.get(PARALLAX, xr.DataArray(False)).broadcast_like(clouds["time"])
    if parallax and not corrected.all():
        clouds = _correct_scans(clouds, corrected)
        corrected = xr.ones_like(corrected)
    clouds = clouds.assign_coords({PARALLAX: ("time", corrected.to_numpy(), ATTRS[PARALLAX])})
    if reports is not None:
        clouds = _add_stations(clouds, reports)

    arguments = [f"{name}=..." for name in given]
    if parallax:
        arguments.append("parallax=True")
    clouds = cf.describe(
        clouds,
        title="Cloud top, base and cover",
        call=f"cloud_params({', '.join(arguments)})",
        kind="clouds",
        history=history,
    )
    return clouds if has_time_dimension else clouds.isel(time=0)


def _find_clouds(scene: xr.Dataset, era5: xr.Dataset | None) -> xr.Dataset:
    """Complete or retrieve each scan, and say where each variable came from."""
    roles = find_roles(wavelengths(scene))
    has_top = any(name in scene for name in (TOP, PRESSURE, TEMPERATURE))
    if not has_top and "window" not in roles and COVER not in scene:
        names = ", ".join(str(name) for name in scene.data_vars if name != GROUND)
        raise XskyError(
            f"A scene of {names or 'nothing'} says nothing of clouds. Open a channel near 11 µm "
            "(level 1), or a product of the cloud top such as CTH or CTT, with CF standard names."
        )

    used = [GROUND, *WEATHER]
    if has_top or "window" not in roles:
        used += [TOP, PRESSURE, TEMPERATURE, COVER, OPTICAL_DEPTH, WATER_PATH]
        if FLAG not in scene:  # otherwise xsky derived this base, so it is not an observation
            used.append(BASE)
    if "window" in roles:
        used += [*roles.values(), WARMEST]
    inputs_used = scene.reset_coords([name for name in used if name in scene.coords])
    inputs_used = inputs_used[[name for name in used if name in scene]]

    results = map_scans(complete_or_retrieve, inputs_used, RESULTS, era5=era5)
    sources = describe_sources(inputs_used, era5)
    for name, variable in results.items():
        variable.attrs = ATTRS[name]
        if name in sources:
            variable.attrs["source"] = sources[name]
    clouds = scene[[GROUND]].assign_coords(scene.coords).assign(results)
    return clouds[[*RESULTS, GROUND]]


def _add_stations(clouds: xr.Dataset, reports: Reports) -> xr.Dataset:
    """Correct the bases by the stations' reports, and add the layer that only they see."""
    for name in (BASE_LOWER, BASE_UPPER):
        if name not in clouds:
            clouds[name] = clouds[BASE].dims, (clouds[BASE] * np.nan).data, ATTRS[name]
    results = {name: dtype for name, dtype in RESULTS.items() if name in clouds}
    layered = map_scans(
        ceilings.add_stations, clouds, results, shared=reports, layers=ceilings.LAYER_COUNT
    )
    for name, variable in layered.items():
        variable.attrs = clouds[name].attrs
    own_source = clouds[BASE].attrs.get("source", "given")
    layered[BASE].attrs["source"] = f"stations' reports nearby, and elsewhere {own_source}"
    layer = "layer", np.arange(ceilings.LAYER_COUNT, dtype=np.int32), LAYER_ATTRS
    clouds = clouds.assign(layered).assign_coords(layer=layer)
    low_cover = clouds[COVER].isel(layer=1)
    # A lazy result needs its shape before it is computed, so it keeps room for the lower layer.
    may_have_low_layer = low_cover.chunks is not None or bool((low_cover > 0).any())
    return clouds if may_have_low_layer else clouds.isel(layer=0, drop=True)


def _correct_scans(clouds: xr.Dataset, corrected: xr.DataArray) -> xr.Dataset:
    """Correct the parallax of the scans that are not yet `corrected`."""
    longitude = clouds.get("satellite_longitude", xr.DataArray(np.nan))
    shape = [clouds.sizes[dim] for dim in inputs.space_dims(clouds)]
    if longitude.isnull().any() or len(shape) != 2 or min(shape) < 2:
        raise XskyError(
            "Correcting parallax needs a picture from a geostationary satellite, with the "
            "coordinate satellite_longitude that open_agri gives. Leave parallax= out."
        )
    marked = clouds.assign_coords(satellite_longitude=longitude.where(~corrected))
    results = {name: dtype for name, dtype in RESULTS.items() if name in clouds}
    moved = map_scans(_correct_scan, marked, results)
    return clouds.assign({name: clouds[name].copy(data=moved[name].data) for name in results})


def _correct_scan(scan: Scan) -> Arrays:
    """Correct one scan, unless a satellite longitude of NaN marks it as corrected already."""
    fields = dict(scan.fields)
    return fields if np.isnan(scan.satellite) else correct_parallax(fields, scan)
