"""MICAPS station files: the text of diamond 1 and diamond 3, and the binary form of MICAPS 4.

None has a header row, so each becomes a table under headings that state what the format defines.
"""

import io
import re
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from xsky.core.errors import FileError
from xsky.io.lazy import reading
from xsky.io.tables.layouts import Layout
from xsky.io.tables.sources import Found
from xsky.io.tables.table import Table
from xsky.io.tables.times import full_year

#: The clock of a MICAPS text file is Beijing time, by convention.
ZONE = "UTC+8"
MISSING = 9999

_PLACE = ["station", "longitude", "latitude", "elevation (m)"]
_SURFACE = [
    *_PLACE,
    "station_class",
    "total_cloud",
    "wind_direction",
    "wind_speed",
    "pressure_code",
    "pressure_change_3h",
    "past_weather_1",
    "past_weather_2",
    "precipitation_6h",
    "low_cloud_type",
    "low_cloud",
    "low_cloud_height (m)",
    "dew_point_temperature (°C)",
    "visibility (km)",
    "present_weather",
    "air_temperature (°C)",
    "middle_cloud_type",
    "high_cloud_type",
    "mark_1",
    "mark_2",
]
# These follow in a record whose two marks are 1 and 2.
_CHANGES = ["temperature_change_24h", "pressure_change_24h"]
_CHANGE_MARKS = ["1", "2"]
_SURFACE_LAYOUT = Layout(
    "MICAPS diamond 1",
    usual_timezone=ZONE,
    columns={
        "altitude": "elevation",
        "visibility": "visibility",
        "air_temperature": "air_temperature",
        "dew_point_temperature": "dew_point_temperature",
        "cloud_base_height": "low_cloud_height",
    },
    missing={"all": [MISSING], "low_cloud_height": [2500]},  # "2,500 m or more, or no cloud"
)
# Diamond 3 names its quantity only in the title. Longer words come first: 露点温度 is not 温度.
_QUANTITIES = {
    "能见度|visibility": "visibility",
    "露点": "dew_point_temperature (°C)",
    "(?<![地面水])温度|气温": "air_temperature (°C)",
    "相对湿度": "relative_humidity",
    "降水|雨量": "precipitation",
}
# The most words in a title, and values in a record of diamond 3.
_MAX_TITLE_WORDS, _MAX_VALUES = 30, 100

# MICAPS 4: magic, type, description, level, level name, year to second, zone, kind of id, spare.
_HEADER_4 = "<4sh100sf50s7ih98s"
_GRID_TYPES = (4, 11)
_TYPES_4 = {1: "<b", 2: "<h", 3: "<i", 4: "<q", 5: "<f", 6: "<d"}
_TEXT_TYPE, _BYTE_TYPE = 7, 1
# From this id on, an even one is the quality code of the element before it, and takes one byte.
_FIRST_MEASUREMENT = 201
_ELEMENTS = {
    3: "altitude (m)",
    601: "air_temperature (°C)",
    801: "dew_point_temperature (°C)",
    805: "relative_humidity (%)",
    1201: "visibility_1min",
    1203: "visibility_10min",
    1207: "visibility_by_eye",
    1405: "cloud_base_height",
}


def is_micaps(top: Sequence[str]) -> bool:
    """Say whether a file's first lines are those of a MICAPS text file."""
    return re.match(r"\s*diamond\s+\d+\s", "\n".join(top), re.IGNORECASE) is not None


def read_micaps(path: str, text: str) -> Found:
    """Read diamond 1 or diamond 3. Line breaks mean nothing in either."""
    words = text.split()
    counts = [len(line.split()) for line in text.split("\n")]
    lines = np.repeat(np.arange(1, len(counts) + 1), counts)
    kind = words[1]
    if kind not in ("1", "3"):
        raise FileError(path, f"it is MICAPS diamond {kind}", "Use diamond 1 or diamond 3.")
    try:
        at, time = _find_date(words)
        if kind == "1":
            first, stated_count = at + 5, int(words[at + 4])
            labels, layout = _SURFACE, _SURFACE_LAYOUT
        else:
            first, labels = _read_diamond_3_header(words, at)
            stated_count = int(words[first - 1])
            main = labels[len(_PLACE)].split(" ")[0]
            layout = Layout(
                "MICAPS diamond 3", usual_timezone=ZONE, missing={"all": [MISSING]}, column=main
            )
    except (ValueError, IndexError, OverflowError):
        cause = f"its header is not that of MICAPS diamond {kind}"
        raise FileError(path, cause, "Check the date and the counts in its first lines.") from None

    # The header's count of records is often wrong, so it only chooses among readings that fit.
    readings = [list(range(first, len(words) + 1, len(labels)))]
    if kind == "1":
        with_changes = list(range(first, len(words) + 1, len(_SURFACE + _CHANGES)))
        readings = [_bounds_by_marks(words, first), *readings, with_changes]
    fitting = [bounds for bounds in readings if len(bounds) > 1 and bounds[-1] == len(words)]
    if not fitting:
        starts = np.array([start for start in readings[0] if start < len(words)], int)
        broken = starts[lines[starts] == lines[starts - 1]]
        line = lines[broken[0]] if len(broken) else lines[-1]
        cause = f"a record at or just before line {line} does not have {len(labels)} fields"
        raise FileError(path, cause, "Mend that record, or copy the file again.")
    bounds = np.array(min(fitting, key=lambda bounds: len(bounds) - 1 != stated_count))
    starts, lengths = bounds[:-1], np.diff(bounds)
    if lengths.max() > len(labels):
        labels = _SURFACE + _CHANGES
    fields = np.arange(len(labels))
    padded = np.array([*words, ""], object)
    cells = padded[np.where(fields < lengths[:, None], starts[:, None] + fields, -1)]
    frame = pd.DataFrame(cells, columns=labels).assign(time=time)
    return Found(Table.from_frame(path, frame, lines[starts]), layout)


def _find_date(words: Sequence[str]) -> tuple[int, pd.Timestamp]:
    """Return where the year, month, day and hour stand after the title, and that time."""
    for at in range(2, _MAX_TITLE_WORDS):
        if re.fullmatch(r"(\d{1,2}|\d{4})( \d\d?){3}", " ".join(words[at : at + 4])):
            year, month, day, hour = map(int, words[at : at + 4])
            return at, pd.Timestamp(int(full_year(year)), month, day, hour)
    raise ValueError("no date")


def _bounds_by_marks(words: Sequence[str], first: int) -> list[int]:
    """Return where each record of diamond 1 starts, and where the last one ends."""
    bounds = [first]
    while bounds[-1] < len(words):
        end = bounds[-1] + len(_SURFACE)
        has_changes = list(words[end - 2 : end]) == _CHANGE_MARKS
        bounds.append(end + len(_CHANGES) if has_changes else end)
    return bounds


def _read_diamond_3_header(words: Sequence[str], date_at: int) -> tuple[int, list[str]]:
    """Return where the records start, and their headings."""
    at = date_at + 5  # past the date and the level
    at += 1 + abs(int(words[at])) + 2  # past the contours, the smoothing and the bold contour
    at += 1 + 2 * abs(int(words[at]))  # past the points of the border
    count = int(words[at])
    if not 1 <= count <= _MAX_VALUES:
        raise ValueError(count)
    title = " ".join(words[2:date_at])
    names = [name for key, name in _QUANTITIES.items() if re.search(key, title, re.IGNORECASE)]
    name = names[0] if names else "value"
    unit = re.search(r"[(（](?:单位[:：])?([^)）]+)[)）]", title)
    if name == "visibility" and unit:
        name = f"visibility ({unit[1]})"
    return at + 2, [*_PLACE, name, *(f"value_{number}" for number in range(2, count + 1))]


def read_micaps_4(path: str, data: bytes) -> Found:
    """Read a station file of MICAPS 4. An element that xsky does not know is headed by its id."""
    file = io.BytesIO(data)

    def take(layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, file.read(struct.calcsize(layout)))

    def take_text() -> str:
        (length,) = take("<H")
        return file.read(length).decode("gb18030", "replace").strip("\0")

    with reading(path, "Copy it again."):
        _, data_type, _, _, _, *moment, zone, has_text_ids, _ = take(_HEADER_4)
        if data_type in _GRID_TYPES:
            raise FileError(path, "it is a MICAPS 4 grid", "Give a station file.")
        time = pd.Timestamp(*moment) - pd.Timedelta(hours=zone)
        station_count, element_count = take("<ih")
        types = dict(take("<hh") for _ in range(element_count))
        rows = []
        for _ in range(station_count):
            station = take_text() if has_text_ids else f"{take('<i')[0]:05}"
            longitude, latitude, value_count = take("<ffh")
            row = {
                "station": station,
                "latitude": _shortest(latitude),
                "longitude": _shortest(longitude),
            }
            for _ in range(value_count):
                (element,) = take("<h")
                is_quality_code = element >= _FIRST_MEASUREMENT and element % 2 == 0
                kind = types.get(element, _BYTE_TYPE) if is_quality_code else types[element]
                value = take_text() if kind == _TEXT_TYPE else _shortest(take(_TYPES_4[kind])[0])
                row[_ELEMENTS.get(element, str(element))] = value
            rows.append(row)
    if not rows:
        raise FileError(path, "it holds no stations", "Copy it again.")
    layout = Layout("MICAPS 4", timezone="UTC", missing={"all": [MISSING]})
    frame = pd.DataFrame(rows).assign(time=time)
    return Found(Table.from_frame(path, frame), layout)


def _shortest(number: float) -> float:
    """Round a 32-bit number to the digits that it holds, so that 0.3 km is 300 m."""
    return float(f"{number:.7g}")
