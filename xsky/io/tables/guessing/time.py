"""Which columns make up the time."""

import re
from collections.abc import Iterable

import numpy as np

from xsky.core import clock
from xsky.core.errors import FileError, XskyError
from xsky.io.tables.cells import is_blank
from xsky.io.tables.description import Description, spell_columns
from xsky.io.tables.guessing.place import STATION
from xsky.io.tables.guessing.search import best_headed, guess_role, headed, holds, sample
from xsky.io.tables.headings import Heading
from xsky.io.tables.parsing import read_facts
from xsky.io.tables.times import SPREADSHEET_FORMAT, UNIX_FORMAT

# Regular expressions for `Heading.name`. Each tuple is in order of preference.
_TIME = (
    *("time", "datetime", "timestamp", "eventtime", "observationtime|obstime|obtime", "validtime"),
    *(
        "valid",
        "epoch|unix(time(stamp)?)?",
        "观测时间|觀測時間",
        "资料时间",
        "日期时间",
        "时间|時間",
        "时次",
        "时刻|時刻",
    ),
)
_DATE = ("date", "obsdate|observationdate|yyyymmdd", "datum|fecha|日期|观测日期|年月日")
_LIKE_TIME = r"(?!.*(zone|isutc))(.{0,19}time|time.{0,19}|.{0,19}(时间|時間))|utc|北京时|世界时"
_TIME_OF_DAY = (
    "time|时间|時間",
    "hhmm|hhmmss|hrmn|时分|时分秒|時分|timeofday|clock|zeit|uhrzeit|heure|hora|tid",
    "(obs|observation|local|utc|gmt)time|timelocal|观测时间|时次|时刻|時刻",
    "lst|utc|gmt|北京时|北京时间|世界时",
)
_PARTS = {
    "year": "year|yr|yyyy|yy|jahr|年",
    "month": "month|mon|mo|monat|月",
    "day": "day|dy|tag|日",
    "day_of_year": "doy|dayofyear|julianday|jday",
    "hour": "hours?|hr|hh|hourofday|stunde|时|時|小时",
    "minute": "minut(e[ns]?|os?|[ai]|er)?|minuut|mins?|mi|mn|mm|分|分钟|分鐘",
    "second": "seconds?|secs?|ss|sekunden?|segundos?|秒",
    "millisecond": "milli(sec(ond)?)?s?|msecs?|ms|毫秒",
    "microsecond": "micro(sec(ond)?)?s?|[uμ]secs?|[uμ]s|微秒",
    "nanosecond": "nano(sec(ond)?)?s?|nsecs?|ns|nsofms|纳秒",
}
_ZONE = "timezone|tz|zone|utcoffset|时区"
# Headings that may hold what the time lacks.
_LIKE_HOUR = r".*(hour|time|hhmm|uhr|heure|hora|stunde|minut|second|时|時).*|h|hh|t|ora|uur|sod"
_LIKE_SECOND = (
    r".*(frac|ticks?$|subsec|mill?is|mi[ck]ros|nanos|secs?$|seconds?$|秒$|小数).*|\d+[mun]s|mcs"
)
# Units of a column that counts from a start, which the table does not give.
_COUNTING_UNIT = r"s|secs?|seconds?|mins?|minutes?|sod|秒|分钟"
_LOCAL = r".*(local|lst|当地|本地).*"
_TITLE_ZONE = re.compile(
    r"\b(?:times (?:are )?|time is )(?:given |specified )?(?:in )?((?:UTC|GMT)(?: ?[+-][\d:]*\d)?)",
    re.IGNORECASE,
)

# Regular expressions for cells.
_CLOCK_CELL = r"\d\d?:\d\d.{0,22}"
_HOUR_CELL = rf"\d{{1,6}}(\.0|时|z)?|\d{{6}}\.\d+|{_CLOCK_CELL}"
_WHOLE_HOUR_CELL = r"[01]?\d|2[0-4]|[0-2]\d[03]0"
_YEAR_CELL = r"(19[5-9]|20[0-9])\d"
_OFFSET_CELL = r"(utc|gmt)?[-+][01]\d:[0-5]\d|(utc|gmt)[-+]\d\d?"
_DATED_CELL = (
    r"(\d{4}[-/.年]\d\d?[-/.月]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)(?![-/.\d]).*"
    r"|(19|20)\d\d[01]\d[0-3]\d[ T_]?[0-2]\d[\dZ]*"
)
_DAY_CELL = re.compile(
    r"(\d{1,4}[-/.年 ]\w{1,9}[-/.月 ]\d{1,4}日?|[a-z]{3,9} \d\d?,? \d{4})([ T]0?0:00(:00(\.0+)?)?)?"
    r"|(\d{8}|\d{5})(\.0)?",
    re.IGNORECASE,
)
_UNIX_CELL = r"1[0-8]\d{8}(\.\d+|\d{3})?"
_YYMMDDHHMM_CELL = r"1[0-8](0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])[0-5][05]"
_NUMBER_CELL = r"\d+([.,]\d+)?"
_AM_PM_CELL = r"[ap]\.?m\.?|上午|下午"
_FIVE_DIGIT_CELL = r"[0-9]{5}([.,][0-9]+)?"

_DIGITS_IN_SECONDS_OF_DAY = 5
# A spreadsheet's counts of days for 1990 and 2040.
_FIRST_SPREADSHEET_DAY, _END_SPREADSHEET_DAY = 32_874, 51_136
_MINUTES_IN_A_DAY = 1440
# A count of days with four decimals is this near to its minute.
_MAX_ROUNDING_MINUTES = 0.08
# The numbers of decimals that seconds are written with.
_DECIMALS_OF_SECONDS = (1, 2, 3, 6, 9)


def is_time(heading: Heading) -> bool:
    """Say whether a heading is that of a time or a date."""
    return bool(re.fullmatch("|".join([*_TIME, *_DATE, _LIKE_TIME]), heading.name))


def guess_time(description: Description) -> None:
    """Give roles to the columns of the time, and refuse any that may be part of it but is not."""
    was_described = any(role in description for role in ("time", "date", "year"))
    if not (was_described and description.layout):
        was_told = "time" in description
        _guess_date(description)
        if "date" in description or "year" in description:
            _guess_time_of_day(description)
        if "time" in description or "hour" in description:
            _guess_finer_parts(description)
        _check_numbers_are_times(description)
        if not was_told:
            _check_five_digit_clock(description)
        _check_spreadsheet_days(description)
    _guess_zone(description)


def _check_numbers_are_times(description: Description) -> None:
    """Refuse a column of numbers that could be read as times, but may mean something else."""
    time = description.column("time")
    if time is None or description.time_format or not holds(description, time.index, _NUMBER_CELL):
        return
    if not holds(description, time.index, _UNIX_CELL + r"\d*"):
        if re.fullmatch(_COUNTING_UNIT, time.heading.unit or time.heading.name):
            cause = f"column {time.heading.text!r} counts from a start that it does not give"
            raise FileError(time.path, cause, "Write every time like 2021-04-13 05:00.")
    elif len(time.sample) > 1 and holds(description, time.index, _YYMMDDHHMM_CELL):
        cause = f"{time.where(0)} could be Unix time, or a date with two digits for the year"
        remedy = f"Give time_format='{UNIX_FORMAT}' or time_format='%y%m%d%H%M'."
        raise FileError(time.path, cause, remedy)


def _check_five_digit_clock(description: Description) -> None:
    """Refuse a time of day such as 45005, which may be 04:50:05 or seconds since midnight."""
    time = description.column("time")
    if time is None or not ("date" in description or "year" in description):
        return
    if "hhmmss" in time.heading.name or not holds(description, time.index, r"\d{1,5}(\.0)?"):
        return
    if time.settle(_most_digits) == _DIGITS_IN_SECONDS_OF_DAY:
        label = time.heading.text
        cause = f"column {label!r} could be hours, minutes and seconds, or seconds since midnight"
        as_clock, as_seconds = (spell_columns({role: label}) for role in ("time", "second_of_day"))
        raise FileError(time.path, cause, f"Give {as_clock} for the first, or {as_seconds}.")


def _most_digits(texts: Iterable[str]) -> int:
    return max(len(text.partition(".")[0]) for text in texts)


def _check_spreadsheet_days(description: Description) -> None:
    """Refuse numbers of five digits as dates, unless they show that they count days."""
    column = description.column("date") or description.column("time")
    has_year = "year" in description
    if column is None or has_year or description.time_format:
        return
    if not holds(description, column.index, _FIVE_DIGIT_CELL):
        return
    texts = [text.replace(",", ".") for text in sample(description, column.index)]
    days = np.array(texts, float)
    minutes = days * _MINUTES_IN_A_DAY
    decimals = max(len(text.partition(".")[2].rstrip("0")) for text in texts)
    is_on_minutes = (abs(minutes - minutes.round()) < _MAX_ROUNDING_MINUTES).all()
    looks_like_days = decimals > 0 and (is_on_minutes or decimals not in _DECIMALS_OF_SECONDS)
    is_headed_as_date = bool(re.search("|".join(_DATE), column.heading.name))
    has_other_date = headed(description, "|".join([*_DATE, _PARTS["year"]]))
    is_recent = ((days >= _FIRST_SPREADSHEET_DAY) & (days < _END_SPREADSHEET_DAY)).all()
    if not is_recent or not (is_headed_as_date or (looks_like_days and not has_other_date)):
        cause = f"{column.where(0)} could be a spreadsheet's count of days, or another number"
        roles = {"date": "HEADING", "second_of_day": column.heading.text}
        remedy = (
            f"Give time_format='{SPREADSHEET_FORMAT}' for days, time_format='%y%j' for a year and "
            f"its day, or {spell_columns(roles)} for seconds since midnight."
        )
        raise FileError(column.path, cause, remedy)


def _guess_date(description: Description) -> None:
    """Find the column that holds the date, or else the year, month and day."""
    told = description.column("time")
    has_date = "date" in description or "year" in description
    if told and not has_date:
        if description.time_format:
            return
        if not holds(description, told.index, _HOUR_CELL):
            if _is_only_days(description, told.index):
                description.roles["date"] = description.roles.pop("time")
            return
    if not has_date:
        index = _find_dated(description)
        if index is not None:
            is_day = "time" in description or _is_only_days(description, index)
            description.assign("date" if is_day else "time", index)
            return
    if "date" in description:
        return

    for role in ("year", "month", "day"):
        guess_role(description, role, [_PARTS[role]])
    if "year" in description:
        # DD is also wind direction, and MM the minute, so they count only in their usual order.
        for role, name, before in (("month", "mm", "year"), ("day", "dd", "month")):
            previous = description.column(before)
            if (
                previous
                and role not in description
                and previous.index + 1 in headed(description, name)
            ):
                description.assign(role, previous.index + 1)
        if "month" not in description:
            guess_role(description, "day_of_year", [_PARTS["day_of_year"]])
        return

    undated = [told.index] if told else best_headed(description, _TIME)
    if undated and holds(description, undated[0], r"\d{5}"):  # a spreadsheet's count of days
        description.assign("time", undated[0])
    elif undated and sample(description, undated[0]):
        cause = f"{description.table.column(undated[0]).where(0)} has no date"
        raise description.unclear(cause, {"date": "HEADING"}, ignore=undated[0])
    else:
        _refuse_unknown_time(description)


def _refuse_unknown_time(description: Description) -> None:
    """Refuse a table with no time, if it has what look like Unix time, or a year and a month."""
    unused = description.unused()
    for index in unused:
        if holds(description, index, _UNIX_CELL):
            label = description.table.labels[index]
            cause = f"no column is headed as the time, but column {label!r} may hold Unix time"
            raise description.unclear(cause, {"time": label}, ignore=index)
        has_month = index + 1 in unused and holds(description, index + 1, r"0?[1-9]|1[0-2]")
        if has_month and holds(description, index, _YEAR_CELL):
            year, month = description.table.labels[index : index + 2]
            cause = f"no column is headed as the time, but column {year!r} may hold the year"
            suggestion = {"year": year, "month": month, "day": "HEADING", "hour": "HEADING"}
            raise description.unclear(cause, suggestion, ignore=index)


def _find_dated(description: Description) -> int | None:
    """Return the best of the columns that hold dates."""
    table = description.table
    dates = [index for pattern in _DATE for index in headed(description, pattern)]
    named = [index for pattern in _TIME for index in headed(description, pattern)]
    alike = [index for index in headed(description, _LIKE_TIME) if index not in named]
    named, alike = (
        [i for i in found if sample(description, i) and not holds(description, i, _HOUR_CELL)]
        for found in (named, alike)
    )
    if dates:  # beside a date, "run time" need not be the time
        alike = [index for index in alike if holds(description, index, _DATED_CELL)]
    if named:
        rivals = [i for i in named if table.headings[i].name == table.headings[named[0]].name]
    else:
        is_dated = [i for i in description.unused() if holds(description, i, _DATED_CELL)]
        rivals = dates[:1] or alike or is_dated
        if dates and alike and _is_only_days(description, dates[0]):
            rivals = rivals if _find_time_of_day(description) else alike
    # Of one time in two zones, either will do, provided that it names its zone.
    rivals = [index for index in rivals if table.headings[index].zone] or rivals
    if len({table.headings[index].zone for index in rivals}) < len(rivals):
        cause = f"{table.describe(rivals)} could each be the time of observation"
        raise description.unclear(cause, {"time": table.labels[rivals[0]]})
    if rivals and _is_only_days(description, rivals[0]) and not _find_time_of_day(description):
        with_clock = [index for index in named if not _is_only_days(description, index)]
        return (with_clock or rivals)[0]
    return rivals[0] if rivals else None


def _is_only_days(description: Description, index: int) -> bool:
    column = description.table.column(index)

    def are_days(texts: list[str]) -> bool:
        return all(_DAY_CELL.fullmatch(text) or is_blank(text) for text in texts)

    return are_days(column.sample) and are_days(column.distinct)


def _find_time_of_day(description: Description) -> list[int]:
    """Return the columns that are headed and filled like a time of day, the best first."""
    found = [index for pattern in _TIME_OF_DAY for index in headed(description, pattern)]
    found = [index for index in found if holds(description, index, _HOUR_CELL)]
    return sorted(found, key=lambda index: description.table.headings[index].zone is None)


def _in_zone_of_date(description: Description, clocks: list[int]) -> int:
    """Choose the time of day that is in the date's zone. Any other is a day out near midnight."""
    table = description.table
    date = description.column("date") or description.column("year")

    def zone_of(heading: Heading) -> str | None:
        is_local = re.fullmatch(_LOCAL, heading.text, re.IGNORECASE)
        return "local" if is_local else heading.zone

    zones = [zone_of(table.headings[index]) for index in clocks]
    of_date = zone_of(date.heading) if date else None
    if of_date in zones and (of_date or len(set(zones)) == 1):
        return clocks[zones.index(of_date)]
    if of_date and None in zones:
        return clocks[zones.index(None)]
    if not of_date and len(set(zones)) == 1:
        return clocks[0]
    cause = f"it is not clear that its dates are in the zone of {table.describe(clocks)}"
    raise description.unclear(cause, {"time": table.labels[clocks[0]]})


def _guess_time_of_day(description: Description) -> None:
    """Find the time of day that goes with a date."""
    if "second_of_day" in description:
        return
    if "time" not in description and "hour" not in description:
        found = _find_time_of_day(description)
        if found:
            description.assign("time", _in_zone_of_date(description, found))
        else:
            guess_role(description, "hour", [_PARTS["hour"]])

    of_day = description.column("time") or description.column("hour")
    if of_day:
        if holds(description, of_day.index, r"\d\d?(\.0|时)?"):
            guess_role(description, "minute", [_PARTS["minute"]])
            if "minute" not in description and of_day.index + 1 in headed(description, "m"):
                description.assign("minute", of_day.index + 1)
        return
    date = description.column("date")
    if date and not _is_only_days(description, date.index):
        return
    last = description.column("day") or description.column("day_of_year") or date
    like_hour = headed(description, _LIKE_HOUR)
    stations = best_headed(description, STATION)
    for index in description.unused():
        has_meaning = description.table.headings[index].unit or index in stations
        follows_date = last is not None and index == last.index + 1 and not has_meaning
        if holds(description, index, _HOUR_CELL if index in like_hour else _CLOCK_CELL) or (
            follows_date and holds(description, index, _WHOLE_HOUR_CELL)
        ):
            label = description.table.labels[index]
            cause = f"its dates have no time of day, which column {label!r} may hold"
            raise description.unclear(cause, {"time": label}, ignore=index)


def _guess_finer_parts(description: Description) -> None:
    """Find seconds and their fractions, and AM or PM."""
    table = description.table
    guess_role(description, "minute", ["minutes?"])
    for role in ("second", "millisecond", "microsecond", "nanosecond"):
        # A heading of two letters may mean something else: NS is also the hemisphere.
        found = [
            index
            for index in headed(description, _PARTS[role])
            if holds(
                description, index, _NUMBER_CELL if len(table.headings[index].name) == 2 else ".*"
            )
        ]
        if found and role not in description:
            description.assign(role, found[0])
    minute = description.column("minute")
    if (
        minute
        and "second" not in description
        and minute.index + 1 in headed(description, "s|se[gk]")
    ):
        description.assign("second", minute.index + 1)
    for index in description.unused():
        if "am_pm" not in description and holds(description, index, _AM_PM_CELL):
            description.assign("am_pm", index)

    time = description.column("time")
    has_fraction = time and any(re.search(r":\d\d[.,]\d|^\d{10}", text) for text in time.sample)
    for index in [] if has_fraction else headed(description, _LIKE_SECOND):
        is_duration = re.search(
            "rise|duration|width|interval|sun|per|cloud|area", table.headings[index].name
        )
        if not is_duration and holds(description, index, _NUMBER_CELL):
            cause = f"column {table.labels[index]!r} may be part of the time"
            raise description.unclear(cause, {"millisecond": table.labels[index]}, ignore=index)


def _guess_zone(description: Description) -> None:
    """Find a column of zones, or a zone that is stated above the header."""
    for index in [] if "timezone" in description else headed(description, _ZONE):
        is_bare_zone = description.table.headings[index].name == "zone"  # which may be a district
        texts = sample(description, index)
        if texts and (not is_bare_zone or all(map(_is_zone, texts))):
            description.assign("timezone", index)
    for index in [] if "timezone" in description else description.unused():
        if holds(description, index, _OFFSET_CELL):
            description.assign("timezone", index)
    facts = {heading.name: value for heading, value in read_facts(description.table).items()}
    stated = [value for name, value in facts.items() if re.fullmatch(_ZONE, name)]
    stated += [
        zone.upper().replace(" ", "")
        for zone in _TITLE_ZONE.findall("\n".join(description.table.title))
    ]
    seconds = facts.get("utcoffsetseconds", "")
    if re.fullmatch(r"-?\d{1,5}", seconds):
        hours, minutes = divmod(abs(int(seconds)) // 60, 60)
        stated.insert(0, f"UTC{'-' if int(seconds) < 0 else '+'}{hours}:{minutes:02}")
    description.zone = next(filter(_is_zone, stated), description.zone)


def _is_zone(text: str) -> bool:
    try:
        clock.parse_zone(text)
    except XskyError:
        return False
    return True
