"""What a station table's headings mean, in English and Chinese."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from xsky.core.errors import FileError
from xsky.io.cells import LATITUDE, LONGITUDE, is_blank
from xsky.io.tables import Column, Heading, Table, parse_heading

# Each tuple is in order of preference, spelt as `Heading.name` is.
STATION = (
    *("stationid", "stationidc", "stationidd", "stid", "stationcode", "stationnumber", "stationno"),
    *("区站号", "站号", "台站号", "站点编号", "站点号", "station", "stn", "icao", "wmo", "siteid"),
    *("site", "stationname", "sitename", "站名", "站点名称", "站点", "台站", "name", "id"),
)
_VISIBILITY = re.compile(r"(horizontal|prevailing)?(visibility.*|vis|vsby|visib|mor)|.*能见度.*")
#: Columns whose name alone fixes their unit: Vaisala's AMOS logs, and China's Tianqing service.
_IN_METRES = re.compile(r"(mor|rvr|vis)(1|10)[amxk]|(mor|vis)raw|vishor(1|10)mi")
_PREFERRED = ("visibility", "visibilityinair", "能见度", "mor1a", "vishor1mi")

_TIME = (
    *("time", "datetime", "timestamp", "observationtime", "obstime", "validtime", "valid"),
    *("createdate", "观测时间", "资料时间", "日期时间", "时间", "时次", "时刻"),
)
_DATE = ("date", "obsdate", "observationdate", "日期", "观测日期")
_PARTS = (
    ("year", "yr", "yyyy", "年"),
    ("month", "mon", "mo", "月"),
    ("day", "dy", "dd", "日"),
    ("hour", "hr", "hh", "时", "小时"),
    ("minute", "min", "分", "分钟"),
)


def is_visibility(heading: Heading) -> bool:
    """Say whether a column holds visibility."""
    if re.search("qc|flag|lower|upper|time|质控|质量|时间|等级", heading.name):
        return False
    return bool(_VISIBILITY.fullmatch(heading.name) or _IN_METRES.fullmatch(heading.name))


def is_known(heading: Heading) -> bool:
    """Say whether a heading is one that station tables have."""
    named = heading.name in (*STATION, *LATITUDE, *LONGITUDE, *_DATE)
    return named or is_visibility(heading) or _is_time(heading)


def defined_unit(table: Table, heading: Heading) -> str | None:
    """Return the unit that a column's heading states or its table's format defines."""
    if heading.unit:
        return heading.unit
    if _IN_METRES.fullmatch(heading.name):
        return "m"
    if heading.name == "vsby" and _has(table, "station", "valid"):
        return "mi"  # Iowa's ASOS export
    return "m" if heading.name == "vis" and _has(table, "stationidc") else None


def usual_zone(table: Table) -> str | None:
    """Return the zone of a recognised format's clock: Iowa's ASOS export, or an AMOS log."""
    return (
        "UTC"
        if _has(table, "station", "valid", "vsby") or _has(table, "createdate", "site")
        else None
    )


def find_visibility(table: Table) -> int | None:
    """Return the index of the visibility column."""
    found = [i for i, heading in enumerate(table.headings) if is_visibility(heading)]
    for name in _PREFERRED:
        if preferred := [i for i in found if table.headings[i].name == name]:
            found = preferred
            break
    if len(found) > 1:
        cause = f"{table.describe(found)} all hold visibility"
        raise FileError(table.path, cause, f"Choose one: column={table.labels[found[0]]!r}.")
    return found[0] if found else None


def find_named(table: Table, name: str) -> int:
    """Return the index of the column that a user names, with or without its unit."""
    for found in (
        [i for i, label in enumerate(table.labels) if label.casefold() == name.casefold()],
        [i for i, heading in enumerate(table.headings) if heading.name == parse_heading(name).name],
    ):
        if len(found) == 1:
            return found[0]
    cause = f"it has {'more than one' if found else 'no'} column {name!r}"
    raise FileError(table.path, cause, f"Choose among {table.describe()}.")


def find_time(table: Table) -> Column | None:
    """Return the column of times, joining it from date and time, or year to minute, if need be."""
    time, date = table.find(_TIME), table.find(_DATE)
    if time is None:
        loose = [i for i, heading in enumerate(table.headings) if _is_time(heading)]
        loose = [i for i in loose if table.headings[i].zone] or loose
        if len({table.headings[i].zone for i in loose}) < len(loose):
            cause = f"{table.describe(loose)} could each be the time of observation"
            raise FileError(table.path, cause, "Rename the right one to 'time'.")
        time = table.column(loose[0]) if loose else None
    if time and any(
        re.match(r"\d{5}|.*\d[-/.年 ]\w+[-/.月 ]\d|[A-Z]", t)
        for t in time.distinct[:50]
        if not is_blank(t)
    ):
        if not (date and all(re.fullmatch(r"\d{0,6}", text) for text in time.distinct)):
            return time

    year, month, day, hour, minute = (table.find(names) for names in _PARTS)
    if date:
        days = date.map(lambda text: re.sub(r"[ T]00:00(:00)?$", "", text))
        days = np.array([re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", d) for d in days], object)
    elif year and month and day:
        date, days = year, _digits(year) + "-" + _digits(month) + "-" + _digits(day)
    else:
        return time
    if time:
        clock = time.map(_spell_clock)
    elif hour:
        clock = _digits(hour) + ":" + (_digits(minute) if minute else "00")
    else:
        return Column.of(
            table.path,
            date.heading.text,
            pd.Series(date.map(str) if date is not year else days, date.lines),
        )
    source = time or hour or date
    joined = np.where(date.map(is_blank, bool) | source.map(is_blank, bool), "", days + " " + clock)
    column = Column.of(table.path, source.heading.text, pd.Series(joined, date.lines))
    return replace(
        column, heading=column.heading._replace(zone=source.heading.zone or date.heading.zone)
    )


def _has(table: Table, *names: str) -> bool:
    return set(names) <= {heading.name for heading in table.headings}


def _is_time(heading: Heading) -> bool:
    if heading.name in _TIME or heading.name in ("utc", "北京时", "北京时间", "世界时"):
        return True
    return (
        "zone" not in heading.name
        and len(heading.name) < 24
        and bool(re.search("time$|^time|时间$", heading.name))
    )


def _digits(column: Column) -> "np.typing.NDArray[np.object_]":
    return column.map(lambda text: text.removesuffix(".0").zfill(2))


def _spell_clock(text: str) -> str:
    """Spell a time of day such as 5, 0530 or 5:30 as pandas reads it."""
    if not (text := text.removesuffix(".0").removesuffix("时")).isdecimal():
        return text
    digits = text.zfill(2) + "00" if len(text) <= 2 else text.zfill(len(text) + len(text) % 2)
    return ":".join(re.findall("..", digits))
