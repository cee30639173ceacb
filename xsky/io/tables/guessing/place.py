"""Which columns hold the position, and which names the station."""

import re

import numpy as np
import pandas as pd

from xsky.core.errors import FileError
from xsky.core.units import metres_in
from xsky.io.tables.cells import is_blank, parse_angle, parse_number
from xsky.io.tables.description import TIME_ROLES, Description, spell_columns
from xsky.io.tables.guessing.search import (
    best_headed,
    guess_from_title,
    guess_role,
    headed,
    holds,
    sample,
)
from xsky.io.tables.headings import Heading

# Regular expressions for `Heading.name`. Each tuple is in order of preference.
_OF_SITE = "(station|site|stn|geogr|geo|gps|站点|测站)?"
_IN_DEGREES = "(deg|degrees|dd|decimal|wgs84)?(n|s|e|w|north|south|east|west)?"
LATITUDE = ("latitude", "lat", f"{_OF_SITE}(latitude?|lat|breite|[纬緯]度|[北南]纬){_IN_DEGREES}")
LONGITUDE = (
    "longitude",
    "lon",
    f"{_OF_SITE}(longitude?|long?|lng|laenge|länge|[经經]度|[东西]经){_IN_DEGREES}",
)
STATION = (
    *("stationid", "stationidc", "stationidd", "stationsid|stid|stnid|numersta|climateid"),
    *("stationcode|stationnumber|stationno|stationsnummer", "climateidentifier", "区站号"),
    *(
        "站号|站號",
        "台站号|站点编号|站点号",
        "station",
        "stn",
        "icao",
        "wmo|wmoid",
        "siteid",
        "site",
    ),
    *(
        "stationname|sitename|stationsname?n?",
        "站名",
        "站点名称",
        "站点|台站|测站|測站",
        "name",
        "id",
    ),
)
ALTITUDE = (
    "altitude|elevation",
    f"{_OF_SITE}(elevation|elev|altitude|alt|height|海拔高度|海拔)(?<!^height)|测站高度|stationshoehe",
)
_LIKE_POSITION = (
    r"(lat|lon|lng)(?!e|g[a-hj-z]).*|.*(latitud|longitud|coord|[纬緯经經]度).*|geometry"
)
_LIKE_ANGLE_PART = r"(lat|latitude|lon|long|longitude|[纬经]度)(min|minutes?|sec|seconds?|分|秒)"
_LIKE_STATION = (
    r"(?!.*(pres|type|level|class|height|elev|alti|temp|time|date|气压|级别|类型|海拔|高度|时间))"
    r"(.*(station|estaci|站).*|poste?)"
)
_NOT_DEGREES = r"rad(ians?)?|min(utes?)?|sec(onds?)?|d+\.?mm.*|[x×]? ?\d.*"
# Columns that hold words or codes, and yet do not name a station.
_NO_NAME = (
    r".*(weather|wx|cond|sky|cloud|flag|qc|qual|status|state|alarm|error|remark|note|comment|type"
    r"|class|categ|desc|wind|dir|day|week|month|year|season|date|time|file|image|source"
    r"|天气|现象|备注|状态|质|风|云|星期).*|ww|dd"
)
# Headings of measurements that may be whole numbers, and of numbers that name something.
_MEASUREMENT = (
    r".*(temp|dew|hum|pres|speed|gust|rain|prec|snow|vis|rvr|mor|pm\d|aqi|volt|batt|count|rad|lux"
    r"|温|湿|压|雨|降水|能见度).*|[tpuhn]|t[ad]|rh|w[sd]|ff|qnh|slp|alti?|[ncs]?o[23]?"
)
_LIKE_ID = r".*(id|nr|num|number|nummer|code|kod|号)"
# WMO's station numbers have five digits, and others often start with a zero.
_ID_CELL = r"\d{5}|0\d+"
# Altimeter settings: in inches of mercury, in hundredths of them, and in hectopascals.
_ALTIMETER_RANGES = [(27, 32), (2700, 3200), (920, 1085)]
_LOWEST_MISSING_CODE = 9999
# In fewer rows than this, stations may well be numbered 1, 2, 3 and report once each.
_MIN_ROWS_TO_COUNT = 10
_INSTRUMENT = "(sensor|device|instrument|logger|location|airport)(id|name|code)?"
_HEMISPHERES = {
    "north_south": ("latitude", "n|s|north|south|北|南"),
    "east_west": ("longitude", "e|w|east|west|东|西"),
}
_LIKE_HEMISPHERE = r"n|e|ns|ew|.*hemi.*|(lat|lon).*|northsouth|eastwest"
_LIKE_WIND = r".*(wind|wd|风).*|dd|dir|direction"
#: If more than this share of rows repeat a station and time, they are not taken for mere repeats.
MAX_REPEATED_SHARE = 0.25


def is_place(heading: Heading) -> bool:
    """Say whether a heading is that of a position or of a station's name."""
    return bool(re.fullmatch("|".join([*LATITUDE, *LONGITUDE, *STATION]), heading.name))


def guess_position(description: Description, *, is_needed: bool = True) -> None:
    """Give roles to latitude and longitude, and to any columns of their hemispheres."""
    table = description.table
    for role, patterns in (("latitude", LATITUDE), ("longitude", LONGITUDE)):
        if role not in description:
            guess_role(description, role, patterns)
            _require_degrees(description, role)
    if "latitude" not in description and "longitude" not in description:
        guess_from_title(description, "latitude", LATITUDE)
        guess_from_title(description, "longitude", LONGITUDE)
        stated = [description.roles.pop(role, []) for role in ("latitude", "longitude")]
        if all(fields and np.isfinite(parse_angle(fields[0].constant)) for fields in stated):
            description.roles["latitude"], description.roles["longitude"] = stated
    if description.layout or not is_needed:
        return

    has_position = "latitude" in description or "longitude" in description
    alike = headed(description, _LIKE_ANGLE_PART if has_position else _LIKE_POSITION)
    latitude = description.column("latitude")
    if latitude and latitude.index + 1 in headed(description, "min(ute)?s?|分"):
        alike += [latitude.index + 1] if holds(description, latitude.index, r"-?\d+") else []
    if not has_position and headed(description, "x|easting"):
        alike += headed(description, "y|northing")
    for index in alike:
        cause = f"column {table.labels[index]!r} may be part of the position, in decimal degrees"
        suggestion = {"latitude": "HEADING", "longitude": "HEADING"}
        raise description.unclear(cause, suggestion, ignore=index)
    for role, (angle, letters) in _HEMISPHERES.items():
        if angle in description and role not in description:
            _guess_hemisphere(description, role, angle, letters)


def _require_degrees(description: Description, role: str) -> None:
    column = description.column(role)
    unit = column.heading.unit if column else None
    if column and unit and (metres_in(unit) or re.fullmatch(_NOT_DEGREES, unit)):
        cause = f"column {column.heading.text!r} does not seem to be in decimal degrees"
        remedy = f"Convert it. If it is, give {spell_columns({role: column.heading.text})}."
        raise FileError(column.path, cause, remedy)


def _guess_hemisphere(description: Description, role: str, angle: str, letters: str) -> None:
    winds = headed(description, _LIKE_WIND)
    for index in description.unused():
        if index in winds or not holds(description, index, letters):
            continue
        is_next = index - 1 == description.roles[angle][0].index
        label = description.table.labels[index]
        if index in headed(description, _LIKE_HEMISPHERE) or (is_next and not label):
            description.assign(role, index)
            return
        # N for "no", or E for "estimated", changes nothing even if it is a hemisphere.
        if not holds(description, index, "n|e|north|east|北|东"):
            cause = f"column {label!r} may give the hemisphere of the {angle}"
            raise description.unclear(cause, {role: label}, ignore=index)


def guess_station(description: Description) -> None:
    """Give a role to the station's name or number."""
    if "station" not in description:
        found = best_headed(description, [*STATION, _LIKE_STATION, _INSTRUMENT])
        if found and not _counts_rows(description, found[0]):
            description.assign("station", found[0])
    guess_from_title(description, "station", STATION)


def _counts_rows(description: Description, index: int) -> bool:
    """Say whether a column "id" numbers the rows of a series, and not stations."""
    table = description.table
    column = table.column(index)
    if column.heading.name != "id" or len(table) < _MIN_ROWS_TO_COUNT:
        return False
    numbers = column.plain_numbers()
    if numbers is None or (np.diff(numbers) != 1).any():
        return False
    times = filter(None, map(description.column, TIME_ROLES))
    latitude = description.column("latitude")
    has_few_places = latitude is None or len(latitude.distinct) <= len(table) / 2
    return has_few_places and any(len(time.distinct) > 1 for time in times)


def is_altimeter(description: Description, index: int) -> bool:
    """Say whether a column "alt" holds altimeter settings, and not altitudes.

    It does if its values are possible pressures and change at one site. If they are possible
    pressures but do not change, that is unclear, and an error.
    """
    table = description.table
    column = table.column(index)
    if column.heading.name != "alt" or column.heading.unit:
        return False
    texts = [text.replace(",", ".") for text in sample(description, index)]
    values = np.array([parse_number(text).value for text in texts])
    values = values[(values > 0) & (values < _LOWEST_MISSING_CODE)]
    if not len(values):
        return False
    is_whole = (values % 1 == 0).all()
    ranges = _ALTIMETER_RANGES[1:] if is_whole else _ALTIMETER_RANGES  # inches have decimals
    if not any(((values >= low) & (values <= high)).all() for low, high in ranges):
        return False
    sites = filter(None, map(description.column, ("station", "latitude", "longitude")))
    rows = pd.DataFrame({site.index: site.codes for site in sites} | {"same": 0}, range(len(table)))
    is_given = column.map(lambda text: not is_blank(text), bool)
    site_count = len(rows[is_given].drop_duplicates())
    if len(rows.assign(value=column.codes)[is_given].drop_duplicates()) > site_count:
        return True
    cause = f"column {column.heading.text!r} could be the altitude, or an altimeter's setting"
    raise description.unclear(cause, {"altitude": column.heading.text}, ignore=index)


def check_no_name_is_unused(description: Description, values: list[int]) -> None:
    """Refuse rows with no station and no position, if an unused column may name their stations.

    `values` are the columns of the measurements.
    """
    if description.layout or "station" in description or "latitude" in description:
        return
    for index in description.unused():
        heading = description.table.headings[index]
        if heading.unit or re.fullmatch(_NO_NAME, heading.name) or index in values:
            continue
        if _may_name_stations(description, index, is_before_values=index < max(values, default=0)):
            cause = f"no column is headed as the station, but column {heading.text!r} may name it"
            raise description.unclear(cause, {"station": heading.text}, ignore=index)


def _may_name_stations(description: Description, index: int, *, is_before_values: bool) -> bool:
    """Say whether a column's words or whole numbers may be those of stations."""
    column = description.table.column(index)
    if len(sample(description, index)) < 2:
        return False
    codes, count = column.codes, len(column.distinct)
    repeats = count < len(codes)
    take_turns = repeats and np.array_equal(codes[count:], codes[:-count])
    is_headed_as_id = bool(re.fullmatch(_LIKE_ID, column.heading.name))
    if holds(description, index, r"[^\W\d].*"):
        return is_before_values or take_turns or is_headed_as_id
    if not holds(description, index, r"\d+") or re.fullmatch(_MEASUREMENT, column.heading.name):
        return False
    numbers = column.plain_numbers()
    counts_rows = numbers is not None and (np.diff(numbers) == 1).all()
    if counts_rows and (index == 0 or count >= _MIN_ROWS_TO_COUNT):
        return False
    if is_headed_as_id or holds(description, index, _ID_CELL):
        return True
    return take_turns or (repeats and is_before_values)


def check_rows_are_told_apart(description: Description, values: list[int]) -> None:
    """Refuse a table whose rows share a station and time, if an unused column tells them apart.

    That column is then a station's name, a part of the time, or the name of a parameter. `values`
    are the columns of the measurements.
    """
    table = description.table
    unused = [index for index in description.unused() if index not in values]
    if description.layout or not unused:
        return
    roles = ("station", "latitude", "longitude", *TIME_ROLES)
    keys = [description.roles[role][0].index for role in roles if role in description]
    keys += description.selection[:1] if description.selection else []
    names = [index for index in keys if index is not None]
    rows = pd.DataFrame({index: table.column(index).codes for index in {*names, *values}})
    rows = rows.assign(same=0)
    if "station" in description or "latitude" in description:
        rows = rows.drop_duplicates()  # one station's rows with equal values are true repeats
    key = [*set(names), "same"]
    repeated = rows.duplicated(key).sum()
    if repeated <= MAX_REPEATED_SHARE * len(rows):
        return

    # Measurements tell rows apart too, but they have decimals.
    candidates = [
        index
        for index in unused
        if not any(
            re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", text) for text in sample(description, index)
        )
    ]
    for index in sorted(candidates, key=lambda index: len(table.column(index).distinct)):
        with_column = rows.assign(extra=table.column(index).codes[rows.index])
        if with_column.duplicated([*key, "extra"]).sum() <= repeated / 2:
            has_time = any(role in description for role in TIME_ROLES)
            role = "station" if has_time or "station" not in description else "time"
            lacking = "" if has_time else "no column is headed as the time, and "
            label = table.labels[index]
            cause = f"{lacking}many of its rows differ only in their values and in column {label!r}"
            raise description.unclear(cause, {role: label}, ignore=index)
