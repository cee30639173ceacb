"""Describing a table of stations: as told, by its layout, and last by its headings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from xsky.core.errors import FileError
from xsky.core.reports import COORDINATES
from xsky.core.units import find_conversion, metres_in
from xsky.io.tables.description import (
    PLACE_ROLES,
    TIME_ROLES,
    Description,
    Field,
    matching_columns,
    require_column,
)
from xsky.io.tables.guessing import place
from xsky.io.tables.guessing.search import (
    best_headed,
    first_numbers,
    guess_from_title,
    headed,
    holds,
)
from xsky.io.tables.guessing.time import guess_time, is_time
from xsky.io.tables.headings import Heading, parse_heading
from xsky.io.tables.layouts import Layout
from xsky.io.tables.sources import Found, Request, describe_as_told, with_unit
from xsky.io.tables.stations.quantities import METAR, QUANTITIES

ROLES = ("station", *TIME_ROLES, *PLACE_ROLES, "visibility", "censored", "is_camera", *QUANTITIES)
#: The roles of which a table must have one, and of which a row without visibility needs a value.
MAIN_ROLES = ("visibility", "dew_point_temperature", "cloud_base_height")

# Regular expressions for `Heading.name`. Each tuple is in order of preference.
_VISIBILITY = (
    r"(?!.*(qc|flag|lower|upper|time|index|indicator|vertical|std|质控|质量|时间|等级|垂直))"
    r"((horizontal|prevailing|hourly)?(visibilit.*|vis|visavg|vismean|vsby|visib|mor)|.*能[见見]度.*|sichtweite"
    r"|(mor|rvr|vis)(1|10)[amxk]|(mor|vis)raw|vishor(1|10)mi)"
)
_PREFERRED = ("visibility", "visibilityinair", "能见度", "mor1a", "vishor1mi", _VISIBILITY)
# These headings fix their unit: they are those of Vaisala's logs and of China's Tianqing service.
_IN_METRES = r"(mor|rvr|vis)(1|10)[amxk]|(mor|vis)raw|vishor(1|10)mi"
_JOINED_UNIT = r"(?:visibility|能[见見]度)(km|m|米|千米|公里)$"
_HEADINGS = {
    "air_temperature": (
        "airtemperature",
        "(air|drybulb)?temp(erature)?(2m)?|t2m?|ta?|[气氣][温溫]|温度",
    ),
    "dew_point_temperature": (
        "dewpointtemperature",
        "dewp(oin)?t?(temp(erature)?)?(2m)?|td|d2m|露[点點]([温溫]度)?",
    ),
    "relative_humidity": ("relativehumidity(2m)?|relhum|rh|humidity|相对湿度",),
    "cloud_base_height": ("cloudbaseheight", "(lowest)?cloudbase|cbh|云底高度?|云高"),
    "altitude": place.ALTITUDE,
    "visibility_lower": ("visibilitylower",),
    "visibility_upper": ("visibilityupper",),
}
_PARAMETER = (
    "parameter|param|element|variable|quantity|(parameter|element|variable)name|要素|要素名称"
)
_VALUE = "value|val|wert|值|数值"
# No temperature in °C or °F is this high, and none in K this low.
_LOWEST_KELVIN = 170
_RESERVED = (*COORDINATES, *QUANTITIES, "", "censored", "weight", "is_camera", "report")


@dataclass(frozen=True)
class StationTable:
    """A description, with what is particular to stations."""

    description: Description
    layout: Layout
    #: Columns that keep their own name and unit, by that name.
    others: dict[str, Field]
    #: The variables that were asked for. Empty if the reader was left to find them.
    asked: Sequence[str]


def is_visibility(heading: Heading) -> bool:
    """Say whether a column holds visibility."""
    return bool(re.fullmatch(_VISIBILITY, heading.name))


def is_known(heading: Heading) -> bool:
    """Say whether a heading is one that station tables have."""
    return place.is_place(heading) or is_visibility(heading) or is_time(heading)


def describe_stations(
    found: Found, request: Request, column: Sequence[str], *, has_positions: bool
) -> StationTable:
    """Say what each column of a table holds. `column` is the option of `open_stations`."""
    table, layout = found
    named = [*column, *(name for names in request.columns.values() for name in names)]
    if layout.title == "xsky" and not (named and all(matching_columns(table, n) for n in named)):
        # The options are meant for the other files: xsky's own say what they hold.
        request, column = replace(request, columns={}, units={}, time_format=None), ()
    description = describe_as_told(found, request)
    if layout.column and not column and not request.columns.keys() & set(MAIN_ROLES):
        column = [layout.column]
    others, asked = _take_asked(description, found, request, column)
    if layout.units_select_rows and "visibility" in request.units and not column:
        asked = ["visibility"]
    if not column and "visibility" not in description:
        _guess_visibility(description)
    description.ignored |= {item.index for item in others.values() if item.index is not None}

    place.guess_position(description, is_needed=not has_positions)
    guess_time(description)
    place.guess_station(description)
    _select_parameter(description, is_visibility_read="visibility" in description)
    _take_unit_column(description)
    _take_limit_column(description)
    for role in _HEADINGS:
        is_wanted = role == "altitude" or not asked or "visibility" in asked
        if not is_wanted and role not in (*asked, *request.columns):
            description.roles.pop(role, None)
        elif role not in description and is_wanted:
            _guess_quantity(description, role, request.units.get(role))

    for role, fields in description.roles.items():
        if role == "visibility" or role in QUANTITIES:
            fields[:] = [
                with_unit(
                    table, _with_implied_unit(description, role, item), request.units.get(role)
                )
                for item in fields
            ]
            fields[:] = [_with_usual_unit(description, role, item) for item in fields]
    values = [*others.values(), *description.roles.get("visibility", [])]
    value_columns = [item.index for item in values if item.index is not None]
    place.check_rows_are_told_apart(description, value_columns)
    place.check_no_name_is_unused(description, value_columns)
    description.roles |= {name: [item] for name, item in others.items() if name not in ROLES}
    return StationTable(description, layout, others, asked)


def _take_asked(
    description: Description, found: Found, request: Request, column: Sequence[str]
) -> tuple[dict[str, Field], list[str]]:
    """Give roles to the columns in ``column=``. Return those that have none, and all the names."""
    table, layout = found
    usual = [item.index for item in description.roles.get("visibility", [])]
    if column and "visibility" not in request.columns:
        description.roles.pop("visibility", None)
    has_own = bool(usual) or any(map(is_visibility, table.headings))
    others: dict[str, Field] = {}
    asked = ["visibility"] if column and "visibility" in description else []
    for name in column:
        index = require_column(table, name)
        item, heading = layout.field(table, index), table.headings[index]
        is_length = "visibility" in request.units or (metres_in(item.unit or "") and not has_own)
        variable = re.sub(r"\W+", "_", re.split(r"[(\[（]", heading.text)[0]).strip("_")
        if (
            "visibility" not in description
            and variable not in QUANTITIES
            and (index in usual or is_visibility(heading) or (is_length and not asked))
        ):
            variable = "visibility"
            description.roles[variable] = [item]
        elif variable in MAIN_ROLES[1:] or variable == "air_temperature":
            description.roles[variable] = [item]
        else:
            if variable in (*_RESERVED, *ROLES, *asked):
                variable = f"column_{variable}"
            others[variable] = item
        asked.append(variable)
    return others, asked


def _guess_visibility(description: Description) -> None:
    table = description.table
    found = best_headed(description, _PREFERRED)
    if len(found) > 1:
        cause = f"{table.describe(found)} all hold visibility"
        raise FileError(table.path, cause, f"Choose one: column={table.labels[found[0]]!r}.")
    if not found and headed(description, _PARAMETER):
        found = headed(description, _VALUE)
    if found:
        description.assign("visibility", found[0])
    elif not any(role in description for role in (*MAIN_ROLES, "air_temperature")):
        cause = f"none of {table.describe()} is headed as visibility"
        raise description.unclear(cause, {"visibility": "HEADING"})


def _select_parameter(description: Description, *, is_visibility_read: bool) -> None:
    """In a long table, which names a parameter in each row, keep only the rows of visibility."""
    found = headed(description, _PARAMETER)
    if not found:
        return
    column = description.table.column(found[0])
    names = column.settle(lambda texts: sorted(set(filter(None, texts))))
    wanted = [name for name in names if is_visibility(parse_heading(name))]
    visibility = description.column("visibility")
    is_only_value = visibility and re.fullmatch(_VALUE, visibility.heading.name)
    if len(wanted) == 1 and is_visibility_read:
        description.selection = (found[0], wanted[0])
        description.ignored.add(found[0])
        item = description.roles["visibility"][0]
        unit = item.unit or parse_heading(wanted[0]).unit
        description.roles["visibility"] = [replace(item, unit=unit)]
    elif len(names) > 1 or is_only_value:
        cause = f"column {column.heading.text!r} names the parameters {', '.join(names[:8])}"
        remedy = (
            "Choose the rows of one in a DataFrame, and give that without this column; "
            f'or give columns={{"ignore": "{column.heading.text}"}}.'
        )
        raise FileError(column.path, cause, remedy)


def _take_unit_column(description: Description) -> None:
    """Give visibility the unit that a column "unit" states in every row that is read."""
    found = headed(description, "units?|uom|单位")
    if not found or "visibility" not in description or description.roles["visibility"][0].unit:
        return
    table = description.table
    if description.selection:
        index, wanted = description.selection
        table = table.filter(table.column(index).map(wanted.__eq__, bool))
    units = [text for text in table.column(found[0]).distinct if metres_in(text)]
    if len(set(map(metres_in, units))) > 1:
        cause = f"column {table.labels[found[0]]!r} gives several units: {', '.join(units[:5])}"
        raise FileError(table.path, cause, "Write each unit in its value's cell, as in '850 m'.")
    if units:
        description.roles["visibility"] = [
            replace(description.roles["visibility"][0], unit=units[0])
        ]
        description.ignored.add(found[0])


def _take_limit_column(description: Description) -> None:
    """Find a column of < and > beside the visibility."""
    visibility = description.column("visibility")
    if visibility is None or "censored" in description or description.layout:
        return
    for index in description.unused():
        name = description.table.headings[index].name
        # Such a column may instead belong to the measurement on its other side.
        is_its_own = "vis" in name or (index == visibility.index - 1 and not name)
        if is_its_own and holds(description, index, "[<>≤≥]=?|="):
            description.assign("censored", index)


def _guess_quantity(description: Description, role: str, unit: str | None) -> None:
    """Give a role to a further measurement, but only if its column and its unit are clear."""
    found = best_headed(description, _HEADINGS[role])
    if role == "altitude" and unit is None:
        found = [index for index in found if not place.is_altimeter(description, index)]
    if len(found) == 1:
        description.assign(role, found[0])
    elif role == "altitude":
        guess_from_title(description, role, _HEADINGS[role])
    if role in description and unit is None:
        item = _with_usual_unit(description, role, description.roles[role][0])
        is_above_sea = role == "cloud_base_height" and re.search(
            "msl|asl|sea", description.table.labels[found[0]], re.IGNORECASE
        )
        if is_above_sea or not find_conversion(item.unit or "?", QUANTITIES[role].unit):
            del description.roles[role]


def _with_implied_unit(description: Description, role: str, item: Field) -> Field:
    """Give visibility the unit that its heading's name fixes."""
    if role != "visibility" or item.index is None:
        return item
    name = description.table.headings[item.index].name
    joined = re.search(_JOINED_UNIT, name)
    if not item.unit and joined:
        return replace(item, unit=joined[1])
    return replace(item, unit="m") if not item.unit and re.fullmatch(_IN_METRES, name) else item


def _with_usual_unit(description: Description, role: str, item: Field) -> Field:
    """Give a field that states no unit the only one that it can have, if there is one."""
    table = description.table
    if role == "visibility":
        is_from_metar = any(re.fullmatch("icao.*|metar|rawtext", h.name) for h in table.headings)
        return (
            replace(item, unit=METAR) if is_from_metar and metres_in(item.unit or "") == 1 else item
        )
    if item.unit:
        return item
    target = QUANTITIES[role].unit
    if role in ("relative_humidity", "altitude", "uncertainty"):
        is_fraction = role == "relative_humidity" and _median(description, item) <= 1
        return replace(item, unit="1" if is_fraction else target)
    if item.index is not None and not table.headings[item.index].name.isascii():
        return replace(item, unit="degC" if target == "K" else "m")  # China's units are metric
    if target == "K" and np.min(_numbers(description, item)) > _LOWEST_KELVIN:
        # Tenths of a degree Celsius can be as high, but are whole numbers.
        has_decimals = (_numbers(description, item) % 1 > 0).any()
        return replace(item, unit="K") if has_decimals else item
    return item


def _numbers(description: Description, item: Field) -> np.ndarray:
    """Return a field's first numbers that are not codes for missing, or else one NaN."""
    if item.index is not None:
        column = description.table.column(item.index)
        values = first_numbers(column, lambda value: -99 < value < 999)
        if len(values):
            return values
    return np.array([np.nan])


def _median(description: Description, item: Field) -> float:
    return float(np.median(_numbers(description, item)))
