"""One scan's clouds, in NumPy: from its channels, or by completing what is already known."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from xsky.clouds import optics, tops
from xsky.clouds.atmosphere import Atmosphere, condensation_height
from xsky.clouds.base import THINNEST, find_base
from xsky.clouds.channels import find_roles
from xsky.clouds.clear_sky import Cells
from xsky.clouds.cover import Signs, cloudy_fraction, cloudy_fraction_of_picture, with_neighbours
from xsky.clouds.edges import lower_edges
from xsky.clouds.kinds import classify
from xsky.clouds.mask import Mask, find_mask
from xsky.clouds.scan import MIN_VALID_KELVINS, Arrays, Scan, Selection, batches, select
from xsky.clouds.surface import ScanPixels
from xsky.clouds.vapour import VapourTexture
from xsky.core.clouds import (
    BASE,
    BASE_LOWER,
    BASE_UPPER,
    COVER,
    FLAG,
    GROUND,
    OPTICAL_DEPTH,
    PRESSURE,
    TEMPERATURE,
    TOP,
    TYPE,
    WATER_PATH,
    CloudType,
    Quality,
)
from xsky.core.types import Floats, Indices

#: The variables that every retrieval gives, and their data types.
RESULTS = dict.fromkeys((TOP, BASE, BASE_LOWER, BASE_UPPER, COVER, OPTICAL_DEPTH), "f4")
RESULTS |= {TYPE: "i1", FLAG: "i2"}
#: What is known of the air at the ground, if a scene has it.
WEATHER = "air_temperature", "dew_point_temperature"

_TOP_BATCH_SIZE = 8192  # smaller than others, because finding the top needs a value at every level
_UNCERTAIN_LOG_ODDS = 1.4  # within this of zero, the mask is under 80% sure
_OVERCAST_SHARE = 0.99  # of the pixels; a scene with more cloud shows no clear sky
# Half of a top's 80% interval, as metres and as a share of its height. These are round figures.
_TOP_ERROR, _TOP_ERROR_SHARE = 500.0, 0.1
_MISSING: dict[str, Any] = {TYPE: CloudType.UNKNOWN, FLAG: Quality.NO_DATA}


def retrieve(scan: Scan) -> Arrays:
    """Give `RESULTS` from the channels, and ``emissivity`` and ``clear_temperature`` too."""
    roles = find_roles(scan.channels)
    where = scan.usable(scan.fields[roles["window"]] > MIN_VALID_KELVINS)
    air = scan.atmosphere(where)
    infrared = {"window", *tops.ERRORS} & roles.keys()
    bands = {role: tops.Band.of(air, scan.channels[roles[role]]) for role in infrared}
    pixels = ScanPixels(scan, where, air, bands)

    has_neighbours = scan.is_picture and len(air.column) > 0
    cells = Cells.around(air.latitude, air.longitude) if has_neighbours else None
    mask = find_mask(pixels.at, air.column, cells)
    log_odds = mask.log_odds
    contrast = mask.clear_temperature - pixels.observed["window"]
    signs = Signs(contrast, mask.bright_departure, mask.veil_odds)

    def picture(values: Floats) -> Floats:
        return scan.spread(values, where, np.nan)

    texture = None
    if has_neighbours:
        window = picture(pixels.observed["window"])
        odds_picture = with_neighbours(picture(log_odds), scan.coarseness())
        log_odds = odds_picture.reshape(-1)[where]
        cover = cloudy_fraction_of_picture(odds_picture, Signs(*map(picture, signs)))
        cover = cover.reshape(-1)[where]
        if "vapour" in roles:
            vapour = picture(pixels.observed["vapour"])
            texture = VapourTexture.of(window, vapour, scan.channels[roles["vapour"]], where)
    else:
        cover = cloudy_fraction(log_odds, signs)

    top, emissivity, depth = _tops_and_depths(pixels, bands, air, mask, cover, texture)
    if has_neighbours:
        top = lower_edges(picture(top), window, picture(emissivity) < 1).reshape(-1)[where]

    flags = _flag_where(Quality.TOP_FROM_TEMPERATURE, cover > 0)
    flags |= _flag_where(Quality.THIN_CLOUD_CORRECTED, emissivity < 1)
    flags |= _flag_where(Quality.MASK_UNCERTAIN, abs(log_odds) < _UNCERTAIN_LOG_ODDS)
    known = _given(scan, where, GROUND, *WEATHER)
    known |= {TOP: top, COVER: cover, FLAG: flags, OPTICAL_DEPTH: depth, "emissivity": emissivity}
    result = _add_base_and_type(known, air)
    result |= {"emissivity": emissivity, "clear_temperature": mask.clear_temperature}
    return {name: scan.spread(result[name], where, _MISSING.get(name, np.nan)) for name in result}


def _tops_and_depths(
    pixels: ScanPixels,
    bands: dict[str, tops.Band],
    air: Atmosphere,
    mask: Mask,
    cover: Floats,
    texture: VapourTexture | None,
) -> tuple[Floats, Floats, Floats]:
    """Give each pixel's top, emissivity and optical depth, which are NaN in clear sky."""
    top, emissivity, depth = np.full((3, len(cover)), np.nan, np.float32)
    cloudy = np.flatnonzero(cover)
    has_clear_sky = len(cloudy) < _OVERCAST_SHARE * len(cover)
    for batch in batches(len(cloudy), _TOP_BATCH_SIZE):
        chosen = cloudy[batch]
        some = pixels.at(chosen)
        clear_temperature = mask.clear_temperature[chosen]
        top[chosen], emissivity[chosen] = tops.cloud_top(
            some,
            bands,
            air,
            air.column[chosen],
            high=tops.cirrus_signal(mask.high_departure[chosen], some.dark, has_clear_sky),
            texture=None if texture is None else texture.at(chosen),
            clear_temperature=clear_temperature,
        )
        depth[chosen] = optics.optical_depth(some, emissivity[chosen], clear_temperature)
    return top, emissivity, depth


def complete(scan: Scan) -> Arrays:
    """Give `RESULTS` from a top, or its pressure or temperature, keeping whatever else is given."""
    missing = np.full(scan.shape, np.nan, np.float32)
    top, pressure, kelvins, cover = (
        np.broadcast_to(scan.fields.get(name, missing), scan.shape)
        for name in (TOP, PRESSURE, TEMPERATURE, COVER)
    )
    # With no cover given, a missing top may be missing data, so it is not taken for clear sky.
    has_no_top = np.isnan(top) & np.isnan(pressure) & np.isnan(kelvins)
    implied_cover = np.where(has_no_top, missing, np.float32(1))
    cover = np.where(np.isnan(cover), implied_cover, cover.clip(0, 1)).astype("f4", copy=False)
    cloudy = cover > 0
    flags = _flag_where(Quality.NO_DATA, np.isnan(cover)) | _flag_where(Quality.NO_HEIGHT, cloudy)
    result: Arrays = {
        name: missing.copy() for name in (BASE, BASE_LOWER, BASE_UPPER, OPTICAL_DEPTH)
    }
    result |= {
        TOP: np.where(cloudy, top, missing).astype(np.float32, order="C", copy=False),
        COVER: np.ascontiguousarray(cover),
        TYPE: np.ascontiguousarray(
            np.where(cover == 0, np.int8(CloudType.CLEAR), np.int8(CloudType.UNKNOWN))
        ),
        FLAG: np.ascontiguousarray(flags),
    }

    # The rest works on the pixels that have a top, and overwrites their results.
    where = scan.usable(cloudy & ~has_no_top)
    known = _given(scan, where, GROUND, BASE, OPTICAL_DEPTH, WATER_PATH, *WEATHER)
    top = top.reshape(-1)[where].astype(np.float32)
    is_from_temperature = np.zeros(len(top), bool)
    air = None  # it is slow to build, and a top alone has no use for it
    if scan.era5 or np.isnan(top).any() or known.keys() & {BASE, OPTICAL_DEPTH, WATER_PATH}:
        air = scan.atmosphere(where)
        pressure, kelvins = (each.reshape(-1)[where].astype("f4") for each in (pressure, kelvins))
        derived = np.isnan(top) & ~np.isnan(pressure)
        if derived.any():
            top[derived] = air.altitude_of_pressure(pressure[derived], air.column[derived])
        derived = is_from_temperature = np.isnan(top)
        top[derived] = air.altitude_of(kelvins[derived], air.column[derived])
    known |= {TOP: top, COVER: cover.reshape(-1)[where]}
    known[FLAG] = _flag_where(Quality.TOP_FROM_TEMPERATURE, is_from_temperature)
    for name, values in _add_base_and_type(known, air).items():
        result[name].reshape(-1)[where] = values
    return result


def complete_or_retrieve(scan: Scan) -> Arrays:
    """Complete a product wherever it says anything, and use the channels elsewhere."""
    has_window = "window" in find_roles(scan.channels)
    if has_window and not scan.fields.keys() & {TOP, PRESSURE, TEMPERATURE}:
        return retrieve(scan)
    completed = complete(scan)
    gaps = np.isnan(completed[COVER])
    if not has_window or not gaps.any():
        return completed
    retrieved = retrieve(scan)
    return {name: np.where(gaps, retrieved[name], completed[name]) for name in RESULTS}


def _add_base_and_type(known: Arrays, air: Atmosphere | None) -> Arrays:
    """Give `RESULTS` for some pixels, so that ground <= base < top.

    `known` has their top, cover, flags and ground, and whatever else is known of them.
    """
    lowest_top = known[GROUND] + THINNEST
    flags = known[FLAG] | _flag_where(Quality.TOP_RAISED_ABOVE_GROUND, known[TOP] < lowest_top)
    known = known | {TOP: np.maximum(known[TOP], lowest_top)}
    result = {name: np.full_like(lowest_top, np.nan) for name in RESULTS}
    result |= {TOP: known[TOP], COVER: known[COVER], FLAG: flags}
    result[TYPE] = np.full(len(flags), CloudType.CLEAR, np.int8)

    with_top = np.flatnonzero(~np.isnan(known[TOP]))
    for batch in batches(len(with_top)):
        # Indexing with a slice makes no copy.
        pixels = batch if len(with_top) == len(flags) else with_top[batch]
        some = select(known, pixels)
        if air is not None:
            some |= _air_around(some[TOP], air, air.column[pixels])
        found = _base_and_type(some)
        found[FLAG] |= flags[pixels]
        for name, values in found.items():
            result[name][pixels] = values
    return result


def _air_around(top: Floats, air: Atmosphere, column: Indices) -> Arrays:
    """Give what the air says of clouds with some tops."""
    return {
        "water_per_depth": optics.water_path(np.ones_like(top), air.temperature_at(top, column)),
        "tropopause": air.tropopause[column],
        "era5_base": air.lowest_base[column],
        "era5_level": air.condensation_height[column],
    }


def _base_and_type(known: Arrays) -> Arrays:
    top, ground = known[TOP], known[GROUND]
    missing = np.full_like(top, np.nan)
    depth, water, given_base, emissivity, air_temperature, dew_point = (
        known.get(name, missing)
        for name in (OPTICAL_DEPTH, WATER_PATH, BASE, "emissivity", *WEATHER)
    )
    water_per_depth = known.get("water_per_depth", missing)
    water = np.where(np.isnan(water), depth * water_per_depth, water)
    depth = np.where(np.isnan(depth), water / water_per_depth, depth)
    level = condensation_height(air_temperature, dew_point)
    is_derived = known[FLAG] & Quality.TOP_FROM_TEMPERATURE > 0

    base = find_base(
        top=top,
        top_error=is_derived * (_TOP_ERROR + _TOP_ERROR_SHARE * (top - ground)),
        ground=ground,
        water_path=water,
        condensation_height=np.where(np.isnan(level), known.get("era5_level", missing), level),
        era5_base=known.get("era5_base", missing),
    )
    types = classify(
        top=top,
        ground=ground,
        tropopause=known.get("tropopause", missing),
        cover=known[COVER],
        optical_depth=depth,
        is_opaque=emissivity == 1,
        given_base=given_base,
    )
    result: Arrays = {BASE: base.altitude, BASE_LOWER: base.lower, BASE_UPPER: base.upper}
    result[FLAG] = base.flags
    if BASE in known:
        # A given base is kept. Its error is unknown, so it has no interval.
        is_given = ~np.isnan(given_base)
        given_base = np.maximum(np.minimum(given_base, top - THINNEST), ground)
        given: Arrays = {BASE: given_base, BASE_LOWER: missing, BASE_UPPER: missing}
        given[FLAG] = np.zeros_like(base.flags)
        result = {name: np.where(is_given, given[name], result[name]) for name in result}
    return result | {TYPE: types, OPTICAL_DEPTH: depth}


def _given(scan: Scan, where: Selection, *names: str) -> Arrays:
    return {name: scan.flat(name, where) for name in names if name in scan.fields}


def _flag_where(flag: Quality, condition: NDArray[np.bool_]) -> NDArray[np.int16]:
    """Give `flag` where `condition` is true, and 0 elsewhere."""
    return np.asarray(condition * np.int16(flag))
