"""Layers of cloud from a weather model: one for each level, or for high, middle and low cover."""

from typing import Any

import numpy as np
import xarray as xr

from xsky.clouds import inputs
from xsky.clouds.levels_fields import (
    COVERS,
    FRACTION,
    GRAVITY,
    ICE,
    LIQUID,
    Levels,
    as_fraction,
    vertical_dim,
    with_standard_names,
)
from xsky.core import cf
from xsky.core.clouds import ATTRS, BASE, COVER, FLAG, GROUND, TOP, TYPE, CloudType, Quality
from xsky.core.errors import XskyError
from xsky.core.types import Floats

_LAYER = "layer"
#: Of the ``layer`` coordinate. It is the vertical axis, so CF puts it after time.
LAYER_ATTRS = {
    "long_name": "layer, from the highest",
    "units": "1",
    "axis": "Z",
    "positive": "down",
}
_DEPTH = "cloud_optical_depth"
_OWN_ATTRS: dict[str, dict[str, Any]] = {
    _DEPTH: {"long_name": "visible optical depth of the cloudy part", "units": "1"},
    "cloud_base_lower": {"long_name": "lower limit of the cloud base", "units": "m"},
    "cloud_base_upper": {"long_name": "upper limit of the cloud base", "units": "m"},
    "level_top_altitude": {"long_name": "top of the model's level", "units": "m"},
    "level_base_altitude": {"long_name": "base of the model's level", "units": "m"},
}

# The standard atmosphere, taken as isothermal above its tropopause.
_GAS_CONSTANT = 287.05  # J/(kg K)
_SEA_LEVEL_PRESSURE = 101_325.0
_SEA_LEVEL_TEMPERATURE = 288.15
_LAPSE_RATE = 0.0065  # K/m
_TROPOPAUSE_TEMPERATURE = 216.65
_ALTITUDES = np.arange(-1000.0, 90_001, 100)
_TEMPERATURES = np.maximum(
    _SEA_LEVEL_TEMPERATURE - _LAPSE_RATE * _ALTITUDES, _TROPOPAUSE_TEMPERATURE
)

#: Metres. No weather cloud is higher.
_HIGHEST_CLOUD = 30_000
#: Pascals. Levels at a lower pressure than this, above 26 km, are left out.
_LOWEST_PRESSURE = 2000
#: Packed files leave a trace of cover in clear sky. Less than this is none.
_MIN_COVER = 1e-4
#: Rounding and packing may leave a cover this far outside 0 to 1.
_COVER_TOLERANCE = 0.01
#: Kilograms of water in a kilogram of air. With no cloud fraction, a level with more is overcast.
_MIN_WATER = 1e-6

# Extinction in m² for each kilogram: 3 / (2 × density × effective radius), for large spheres.
# The radii are assumed: 10 µm for droplets and 30 µm for ice.
_LIQUID_EXTINCTION = 3 / (2 * 1000 * 10e-6)
_ICE_EXTINCTION = 3 / (2 * 917 * 30e-6)
# Kelvins. Cloud is all ice below the first, and all liquid above the second.
_ALL_ICE, _ALL_LIQUID = 235.0, 273.15

# Pressures as fractions of that at the ground, from top to bottom. They are the cloud's assumed
# top and base, and the bottom of its class.
_CLASS_PRESSURES = {
    "high": (0.25, 0.36, 0.45),
    "middle": (0.55, 0.68, 0.8),
    "low": (0.82, 0.94, 1.0),
}


def has_levels(ds: xr.Dataset) -> bool:
    """Say whether a dataset holds a model's cloud: on levels, or as high, middle and low cover."""
    quantities = FRACTION, LIQUID, ICE, *COVERS.values()
    return TOP not in ds and any(quantity.find_all(ds) for quantity in quantities)


def clouds_from_levels(model: xr.Dataset, *, terrain: inputs.Terrain = None) -> xr.Dataset:
    """Make a clouds dataset with a ``layer`` dimension, in which layer 0 is the highest.

    Each level is a layer that reaches halfway to its neighbours. It is lazy if `model` is.

    Examples
    --------
    >>> import numpy as np, xarray as xr
    >>> place = {"latitude": [0.0], "longitude": [-140.0], "time": np.datetime64("2023-07-22")}
    >>> place["altitude"] = "altitude", [1000, 2000, 4000], {"units": "m"}
    >>> fraction = ("altitude", "latitude", "longitude"), [[[0.5]], [[0]], [[1]]]
    >>> clouds = clouds_from_levels(xr.Dataset({"cc": fraction}, place)).squeeze()
    >>> clouds.cloud_base_altitude.values.tolist(), clouds.cloud_top_altitude.values.tolist()
    ([3000.0, nan, 500.0], [5000.0, nan, 1500.0])
    """
    history = model.attrs.get("history", "")
    model = with_standard_names(model)
    has_time_dimension = "time" in model.dims
    model = inputs.with_time(model)
    ground = inputs.find_ground(model, terrain)
    space = inputs.space_dims(model)
    dim = vertical_dim(model)
    clouds = _from_covers(model, ground) if dim is None else _from_levels(model, dim, ground)

    sizes = {"time": model.sizes["time"], _LAYER: clouds.sizes[_LAYER]}
    sizes |= {name: model.sizes[name] for name in space}
    for name, data in clouds.items():
        attrs = _OWN_ATTRS.get(str(name), {}) | ATTRS.get(str(name), {}) | data.attrs
        clouds[name] = tuple(sizes), data.variable.set_dims(sizes).data, attrs
    kept = {
        name: data.variable
        for name, data in model.coords.items()
        if set(data.dims) <= {"time", *space} and name not in ("Time", "XTIME", GROUND)
    }
    numbers = _LAYER, np.arange(sizes[_LAYER], dtype=np.int32), LAYER_ATTRS
    clouds = clouds.assign({GROUND: ground}).assign_coords(kept | {_LAYER: numbers})
    if "latitude" in clouds.dims and clouds.indexes["latitude"].is_monotonic_decreasing:
        clouds = clouds.isel(latitude=slice(None, None, -1))
    clouds = cf.describe(
        clouds.unify_chunks(),
        title="Layers of cloud",
        call="cloud_params()",
        kind="clouds",
        history=history,
    )
    return clouds if has_time_dimension else clouds.isel(time=0)


def _from_covers(model: xr.Dataset, ground: xr.Variable) -> xr.Dataset:
    """Give each of high, middle and low cover an assumed place within its class."""
    found = {name: quantity.find(model) for name, quantity in COVERS.items()}
    covers = {name: as_fraction(data) for name, data in found.items() if data is not None}
    if not covers:
        raise XskyError(
            "The cloud is on one level alone, so its thickness is unknown. Give two or more levels."
        )
    ground_pressure = _apply(_standard_pressure, ground)
    pressures = np.array([_CLASS_PRESSURES[name] for name in covers])
    top, base, class_base = (
        _apply(_standard_altitude, ground_pressure * xr.Variable(_LAYER, column))
        for column in pressures.T
    )
    cover = xr.Variable.concat(list(covers.values()), _LAYER)
    clouds = _layers(cover, base, top, flag=Quality.BASE_ASSUMED)
    clouds["cloud_base_lower"] = class_base.where(clouds[BASE].variable.notnull())
    clouds["cloud_base_upper"] = top.where(clouds[BASE].variable.notnull())
    for name in TOP, BASE:
        clouds[name].attrs["source"] = "assumed: a usual height for high, middle or low cloud"
    clouds[COVER].attrs["source"] = f"the model's {', '.join(covers)} cover"
    return clouds


def _from_levels(model: xr.Dataset, dim: str, ground: xr.Variable) -> xr.Dataset:
    """Make a layer of each level."""
    model = _from_the_top(model, dim)
    levels = Levels.of(model, dim)
    base, top, height_source = _level_bounds(levels, ground)
    top = top.clip(max=_HIGHEST_CLOUD)
    base = base.clip(max=_HIGHEST_CLOUD)
    # Pressure levels go on below the ground. Where the ground is unknown, they are kept.
    top, base = (edge.where(~(edge < ground), ground) for edge in (top, base))

    phases = [water.clip(0) for water in (levels.liquid, levels.ice) if water is not None]
    if levels.fraction is None:
        water = sum(phases[1:], phases[0])
        cover = (water > _MIN_WATER).astype("f4").where(water.notnull())
        cover_source = f"1 where the model has over {_MIN_WATER * 1000:g} g/kg of cloud water"
    else:
        cover, cover_source = levels.fraction, "the model's cloud fraction"
    cover = cover.where(top != base, 0)
    fields = xr.Dataset(
        {
            "cover": cover,
            "level_base_altitude": base.astype("f4"),
            "level_top_altitude": top.astype("f4"),
        }
    )
    if phases:
        fields[_DEPTH] = _optical_depth(levels, cover, base, top)
    fields = fields.rename_dims({dim: _LAYER}) if dim != _LAYER else fields

    own = fields.variables
    clouds = _layers(own["cover"], own["level_base_altitude"], own["level_top_altitude"])
    clouds = clouds.assign(fields.drop_vars("cover"))
    if phases:
        clouds[_DEPTH] = clouds[_DEPTH].where(clouds[COVER] > 0).astype("f4")
        clouds[_DEPTH].attrs["source"] = "the model's cloud water, with assumed particle sizes"
    for name in TOP, BASE:
        clouds[name].attrs["source"] = f"the edges of the model's levels, from {height_source}"
    clouds[COVER].attrs["source"] = cover_source
    if dim in model.coords:
        # Its other attributes would name an axis, bounds or formula terms that are not kept.
        attrs = {"long_name": "the model's level", "units": model[dim].attrs.get("units", "1")}
        clouds = clouds.assign_coords(level=(_LAYER, model[dim].to_numpy(), attrs))
    return clouds


def _from_the_top(model: xr.Dataset, dim: str) -> xr.Dataset:
    """Put the levels in order from the highest, and leave out those far above any cloud."""
    levels = Levels.of(model, dim)
    if levels.edges is not None:  # WRF counts from the ground
        return model.isel({name: slice(None, None, -1) for name in (dim, "bottom_top_stag")})
    depths = [] if levels.pressure is None else [levels.pressure]
    depths += [-each for each in (levels.altitude, levels.height) if each is not None]
    if not depths:
        raise XskyError(
            f"Nothing says how high the levels along {dim!r} are. Add a variable with the standard "
            "name altitude, geopotential_height or air_pressure, and its units."
        )
    depth = min(depths, key=lambda each: each.ndim)
    depth = depth.isel(time=0, missing_dims="ignore")
    typical = depth.mean([name for name in depth.dims if name != dim]).to_numpy()
    order = np.argsort(typical)
    if levels.pressure is not None and levels.pressure.ndim == 1:
        order = order[levels.pressure.to_numpy()[order] >= _LOWEST_PRESSURE]
    if len(order) < 2:
        raise XskyError(
            "The cloud is on one level alone, so its thickness is unknown. Give two or more levels."
        )
    return model.isel({dim: order})


def _level_bounds(levels: Levels, ground: xr.Variable) -> tuple[xr.Variable, xr.Variable, str]:
    """Give the altitudes of each level's base and top, and say where they came from."""
    dim = levels.dim
    if levels.edges is not None:
        edges = xr.Variable(
            [dim if name == "edge" else name for name in levels.edges.dims], levels.edges.data
        )
        return edges[{dim: slice(1, None)}], edges[{dim: slice(None, -1)}], "its geopotential"
    if levels.altitude is not None:
        altitude, source = levels.altitude, "its own heights"
    elif levels.height is not None:
        altitude, source = levels.height + ground, "its heights above the ground"
    else:
        assert levels.pressure is not None
        altitude, source = _altitude_from_pressure(levels.pressure, levels.temperature, dim)

    between = (altitude[{dim: slice(None, -1)}] + altitude[{dim: slice(1, None)}]) / 2
    highest = 2 * altitude[{dim: slice(None, 1)}] - between[{dim: slice(None, 1)}]
    lowest = 2 * altitude[{dim: slice(-1, None)}] - between[{dim: slice(-1, None)}]
    base = xr.Variable.concat([between, lowest], dim)
    top = xr.Variable.concat([highest, between], dim)
    if altitude.chunks:
        base, top = base.chunk(altitude.chunksizes), top.chunk(altitude.chunksizes)
    return base, top, source


def _altitude_from_pressure(
    pressure: xr.Variable, temperature: xr.Variable | None, dim: str
) -> tuple[xr.Variable, str]:
    """Go up from the lowest level's standard altitude, by the hypsometric equation."""
    standard = _apply(_standard_altitude, pressure)
    if temperature is None:
        return standard, "pressure in the standard atmosphere"
    mean_temperature = (temperature + temperature.shift({dim: -1})) / 2
    log_ratio = _apply(np.log, pressure.shift({dim: -1}) / pressure)
    is_lowest = xr.Variable(dim, np.arange(pressure.sizes[dim]) == pressure.sizes[dim] - 1)
    rises = (_GAS_CONSTANT / GRAVITY * mean_temperature * log_ratio).where(~is_lowest, standard)
    upwards = {dim: slice(None, None, -1)}
    altitude = rises[upwards].cumsum(dim, skipna=False)[upwards]
    # A model may have no temperature below its ground.
    return altitude.fillna(standard), "pressure and temperature"


def _optical_depth(
    levels: Levels, cover: xr.Variable, base: xr.Variable, top: xr.Variable
) -> xr.Variable:
    """Give the optical depth of each level's cloudy part, or NaN where some water is not given."""
    middle = (base + top) / 2
    temperature = levels.temperature
    if temperature is None:
        temperature = _apply(_standard_temperature, middle)
    air_density = _apply(_standard_pressure, middle) / (_GAS_CONSTANT * temperature)
    liquid = 0 if levels.liquid is None else _LIQUID_EXTINCTION * levels.liquid.clip(0)
    ice = 0 if levels.ice is None else _ICE_EXTINCTION * levels.ice.clip(0)
    depth: xr.Variable = air_density * (liquid + ice) * (top - base) / cover.where(cover > 0)
    if levels.liquid is None:
        depth = depth.where(temperature < _ALL_ICE)
    if levels.ice is None:
        depth = depth.where(temperature > _ALL_LIQUID)
    return depth


def _layers(cover: xr.Variable, base: xr.Variable, top: xr.Variable, flag: int = 0) -> xr.Dataset:
    """Give the variables that all clouds have. A model does not say what type its cloud is."""
    cover = _apply(_checked_cover, cover)
    has_height = (cover > 0) & (base + top).notnull()
    flags = (
        cover.isnull() * int(Quality.NO_DATA)
        + ((cover > 0) & ~has_height) * int(Quality.NO_HEIGHT)
        + has_height * int(flag)
    )
    return xr.Dataset(
        {
            TOP: top.where(has_height).astype("f4"),
            BASE: base.where(has_height).astype("f4"),
            COVER: cover,
            TYPE: ((cover != 0) * int(CloudType.UNKNOWN)).astype("i1"),
            FLAG: flags.astype("i2"),
        }
    ).drop_attrs()


def _checked_cover(cover: Floats) -> Floats:
    wrong = (cover < -_COVER_TOLERANCE) | (cover > 1 + _COVER_TOLERANCE)
    if wrong.any():
        raise XskyError(
            f"The model's cloud fraction holds {cover[wrong][0]:g}, but runs from 0 to 1. "
            "If it is a percentage, set its units to '%'. Make fill values NaN."
        )
    return np.where(cover < _MIN_COVER, 0, np.minimum(cover, 1))


def _apply(function: Any, values: xr.Variable) -> xr.Variable:
    """Apply a NumPy function to each value, lazily, and give single precision."""
    result = xr.apply_ufunc(
        function, values, dask="parallelized", output_dtypes=["f8"], keep_attrs=False
    )
    return xr.Variable(result.dims, result.data.astype("f4"))


def _standard_log_pressures() -> Floats:
    """Give the logarithm of the pressure at each of `_ALTITUDES`, by hydrostatic balance."""
    mean_temperatures = (_TEMPERATURES[1:] + _TEMPERATURES[:-1]) / 2
    falls = GRAVITY * np.diff(_ALTITUDES) / (_GAS_CONSTANT * mean_temperatures)
    fallen = np.r_[0, falls.cumsum()]
    return np.asarray(np.log(_SEA_LEVEL_PRESSURE) - fallen + np.interp(0, _ALTITUDES, fallen))


def _standard_temperature(altitude: Floats) -> Floats:
    return np.asarray(np.interp(altitude, _ALTITUDES, _TEMPERATURES))


def _standard_pressure(altitude: Floats) -> Floats:
    return np.asarray(np.exp(np.interp(altitude, _ALTITUDES, _standard_log_pressures())))


def _standard_altitude(pressure: Floats) -> Floats:
    """Give the altitude of a pressure in pascals.

    Examples
    --------
    >>> _standard_altitude(np.array([85_000, 50_000, 20_000])).round().tolist()
    [1457.0, 5574.0, 11784.0]
    """
    return np.asarray(np.interp(-np.log(pressure), -_standard_log_pressures(), _ALTITUDES))
