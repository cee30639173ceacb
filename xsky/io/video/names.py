"""Reading the times that are written in file names.

Every regular expression here names its groups by the codes of `datetime.strptime`: ``Y`` or ``y``
for the year, ``m`` or ``b`` and ``d``, or ``j``, for the day; then ``H``, ``M``, ``S`` and ``f``;
``p`` for AM or PM, ``z`` for the zone, and ``s`` for Unix time.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from xsky.core.clock import parse_zone
from xsky.io.video.kinds import kind_by_suffix
from xsky.io.video.patterns import AM_OR_PM, MONTH_NAME, MONTHS, PM_WORDS, compile_pattern

# The year must come first, because 01-02-2023 could be either of two days.
# (?(name)A|B) means A if the group `name` has matched, and otherwise B. (?!) never matches.
_USUAL_TIME = re.compile(
    r"""
    (?<!\d) (?P<Y>(?:19|20)\d\d)
    # The month and day have two digits, or may have one if there are separators.
    (?P<date_separator>[-_.年])?  (?P<m>\d\d|(?(date_separator)\d|(?!)))
    (?(date_separator)[-_.月])    (?P<d>\d\d|(?(date_separator)\d|(?!)))
    # What stands between the date and the time. The second group is ISO's, or is written out.
    (?: [-_.,日\ ]{0,2} | (?P<iso>T | \ -\  | _-_ | [\ _]at[\ _]) )
    # The hour may have one digit after a space, or if minutes and seconds are set apart.
    (?P<H>\d\d | (?<=\ )\d | (?<!\d)\d(?=[-_:.]\d\d[-_:.]\d\d))
    (?P<time_separator>[-_:.h时])? (?P<M>\d\d)
    # Seconds are optional. A fraction follows a point, or has 3 or 6 digits.
    (?: (?(time_separator)(?P<second_separator>[-_:.m分])) (?P<S>\d\d)
        (?: (?P<fraction_separator>[-_.,])? (?P<f>\d{3}|\d{6}|(?<=[.,])\d+)
            (?! x\d | p(?![.m]) | fps ) )?  # 640x480 and 720p are not fractions
    )? (?!\d)
    # 1920x1080, 1440p, 1000fps and 0630nm are not times of day.
    (?(S) | (?! x\d | (?:px?|fps|[mnu]s|nm|hz) (?![a-z.]) ) )
    (?: [-_.(\s]{0,3} (?P<p>"""
    + AM_OR_PM
    + r""") )?
    # The zone is UTC or an offset. A bare minus sign starts an offset only in an ISO time, because
    # elsewhere a counter or the end time may follow it.
    (?P<z> Z (?![a-z\d])
         | [-_.\ ]? (?:UTC?|GMT) (?! [a-z\d] | [+-]\d )
         | (?: [-_.\ ]? (?:UTC|GMT) [+-] \d{1,2} (?:[:_]?(?:00|30|45))?
             | (?(iso)[+-]|\+) (?:0\d|1[0-4]) [-_:]? (?:00|30|45)
             | (?(iso)\+|(?!)) (?:0\d|1[0-4]) ) (?!\d) )?
    """,
    re.IGNORECASE | re.VERBOSE,
)
#: The paths of recorders that spell the time in a way of their own.
_RECORDER_TIMES = (
    # Dahua: 2023-06-12/001/dav/21/21.30.05-21.30.07[M][0@0][0].dav
    re.compile(
        r"(?P<Y>20\d\d)-(?P<m>\d\d)-(?P<d>\d\d)/(?:[^/]+/){0,3}"
        r"(?P<H>\d\d)\.(?P<M>\d\d)\.(?P<S>\d\d)-\d\d\.\d\d\.\d\d\[[^/]*$"
    ),
    # A folder for each day: 2023-06-12/21-30-05.mp4. Six digits with no dashes may be a counter.
    re.compile(
        r"(?<![^/])(?P<Y>20\d\d)-(?P<m>\d\d)-(?P<d>\d\d)/"
        r"(?P<H>\d\d)-(?P<M>\d\d)-(?P<S>\d\d)\.\w+$"
    ),
    # Cameras that write HXVS or HXVT: A230612_213005_213007.265
    re.compile(
        r"(?<![^/])[AP](?P<y>\d\d)(?P<m>\d\d)(?P<d>\d\d)_(?P<H>\d\d)(?P<M>\d\d)(?P<S>\d\d)_\d{6}"
        r"\.26[45]$"
    ),
)
# A date and a serial number: IMG_20230612_0001 was not taken at one minute past midnight.
_DATE_AND_SERIAL = re.compile(r"(?:IMG|DSC|VID|MOV)\D*\d{8}[-_]\d{4}", re.IGNORECASE)
#: One more field after a time, such as the "-05" of "2023-06-12_01_21-30-05".
_NEXT_FIELD = re.compile(r"[-_:.](?P<digits>\d\d?)(?!\d)")
#: A day and a month that stand before a year, as in "12-06-2023".
_DAY_AND_MONTH = re.compile(r"(?<!\d)[0-3]\d([-_.])[0-3]\d\1$")
#: A "PM" that is not beside the time, or is shortened to a "P" right after it.
_STRAY_PM = re.compile(r"(?<![a-z])PM(?![a-z\d])|(?<=\d\d[-_.:]\d\d)P$", re.IGNORECASE)
#: 190612213005 is in 2019. A year before this one is believed only with separators in the date.
_FIRST_COMPACT_YEAR = 1913
#: Six digits after a time are its file's end time, if they could be one this soon after it.
_MAX_FILE_LENGTH = timedelta(hours=1, minutes=5)

#: Unix time from 2011 to 2036, in seconds with any fraction, or in milli- or microseconds.
_UNIX_TIME = re.compile(
    r"(?<![\d.])(?P<s>(?:1[3-9]|20)\d{8})(?:\.?(?P<f>\d{3}|\d{6}|(?<=\.)\d+))?(?!\d)"
)
#: Numbers that lie further apart than this, in the median, are taken for serial numbers.
_MAX_UNIX_INTERVAL = timedelta(days=2)

#: Text that may be a date: with the year first or last, with a month's name, or as Unix time.
_POSSIBLE_DATE = re.compile(
    r"(?<!\d)20[0-4]\d[-_./]?[01]?\d[-_./]?[0-3]\d | \d\d?[-_.]\d\d?[-_.]20[0-4]\d"
    r"| (?<!\d)[0-3]\d[0-3]\d20[0-4]\d"
    r"| (?<!\d)\d\d[-_.]?[0-3]\d[-_.]?[0-3]\d[-_T\ ]?[0-2]\d[-_.:]?[0-5]\d"
    rf"| \d[-_.\ ]?{MONTH_NAME}[-_.\ ]?\d\d | (?<![a-z]){MONTH_NAME}[-_.\ ]?\d\d?\D{{1,2}}20\d\d"
    r"| (?<!\d)(?:1[3-9]|20)\d{8}(?:\d{3})?(?!\d)",
    re.IGNORECASE | re.VERBOSE,
)
_POSSIBLE_TIME_OF_DAY = re.compile(r"(?<!\d)[0-2]\d[-_.:]?[0-5]\d[-_.:]?[0-5]\d(?!\d)")

_NUMBER_CODES = "YymdjHIMSs"
_DATE_CODES = "YymbBdj"


class NameParts(NamedTuple):
    """The text on each side of the time in a name, without the suffix."""

    before: str
    after: str
    fraction: str
    has_seconds: bool


def time_in_name(path: str, pattern: str | None = None) -> datetime | None:
    """Read the first time in a file's name, or the last that `pattern` finds in its whole path.

    Examples
    --------
    >>> print(time_in_name("cam1_20230612_213005.avi"))
    2023-06-12 21:30:05
    >>> print(time_in_name("2020-02-01-08-03.jpg"))
    2020-02-01 08:03:00
    >>> print(time_in_name("12.06.2023/2130.avi", "%d.%m.%Y/%H%M"))
    2023-06-12 21:30:00
    """
    found = _find_time(path, pattern)
    return found[0] if found else None


def split_at_time(path: str, pattern: str | None = None) -> NameParts | None:
    """Give what stands before and after the time that `time_in_name` reads."""
    found = _find_time(path, pattern)
    if found is None:
        return None
    _, match = found
    fields = match.groupdict()
    after = match.string[match.end() :]
    if pattern is not None:
        after = after.rpartition(".")[0]
    has_seconds = bool(fields.get("S") or fields.get("s"))
    return NameParts(match.string[: match.start()], after, fields.get("f") or "", has_seconds)


def unix_times(paths: list[str]) -> list[datetime] | None:
    """Read Unix times from the names, if the names together show that this is what they hold.

    One name cannot show that, since an id may have ten digits too. A lone file's name must
    therefore end with the number.

    Examples
    --------
    >>> print(*unix_times(["sky_1686605405.jpg", "sky_1686605465.jpg"]))
    2023-06-12 21:30:05+00:00 2023-06-12 21:31:05+00:00
    >>> print(unix_times(["stock-1686605405-640.mp4"]))
    None
    """
    matches = []
    for path in paths:
        match = _UNIX_TIME.search(_stem(path))
        if match is None:
            return None
        matches.append(match)
    if all(_could_be_date_and_time(match["s"]) for match in matches):
        return None
    times = [_to_datetime(match.groupdict()) for match in matches]
    if len(matches) == 1:
        return times if matches[0].end() == len(matches[0].string) else None
    intervals = [(later - time).total_seconds() for time, later in pairwise(sorted(times))]
    return times if 0 < median(intervals) < _MAX_UNIX_INTERVAL.total_seconds() else None


def seems_to_hold_a_time(path: str, *, whole_path: bool) -> bool:
    """Say whether a name seems to hold a date, or its folders the date for its time of day.

    With `whole_path`, a date in the folders is enough.
    """
    name = _stem(path)
    if whole_path or _POSSIBLE_TIME_OF_DAY.search(name):
        return bool(_POSSIBLE_DATE.search(path))
    return bool(_POSSIBLE_DATE.search(name))


def by_day(paths: Iterable[str], pattern: str | None = None) -> dict[date | None, list[str]]:
    """Group paths by the day written in them, at a fraction of the cost of reading their times.

    A path that shows no day, or more than one, goes under None.

    Examples
    --------
    >>> by_day(["20230612_2130.avi", "20230612_2131.avi", "a.avi"])
    {None: ['a.avi'], datetime.date(2023, 6, 12): ['20230612_2130.avi', '20230612_2131.avi']}
    """
    groups: dict[date | None, list[str]] = {None: []}
    # Paths of the same length that agree up to just after the date have the same day, so only the
    # first of them is searched. The key is that length and that prefix.
    group_of_prefix: dict[tuple[int, str], list[str]] = {}
    prefix_length = 0
    for path in paths:
        group = group_of_prefix.get((len(path), path[:prefix_length]))
        if group is None:
            day, date_end = _find_day(path, pattern)
            group = groups.setdefault(day, [])
            if day is not None:
                prefix_length = date_end + 1
                group_of_prefix[len(path), path[:prefix_length]] = group
        group.append(path)
    return groups


def _stem(path: str) -> str:
    """Give a file's name without its folder and its suffix."""
    name = path.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def _find_time(path: str, pattern: str | None) -> tuple[datetime, re.Match[str]] | None:
    if pattern is None:
        stem = _stem(path)
        if _DATE_AND_SERIAL.fullmatch(stem):
            return None
        matches = [match for match in _USUAL_TIME.finditer(stem) if not _is_ambiguous(match)]
        if not matches:
            matches = [match for regex in _RECORDER_TIMES for match in regex.finditer(path)]
    else:
        matches = list(compile_pattern(pattern).finditer(path))
        matches.reverse()
    for match in matches:
        fields = match.groupdict()
        try:
            time = _to_datetime(fields)
        except ValueError:  # digits that only look like a time
            continue
        if fields.get("fraction_separator") in ("-", "_") and not _is_fraction(
            match["f"], time, path
        ):
            time = time.replace(microsecond=0)
        return time, match
    return None


def _is_ambiguous(match: re.Match[str]) -> bool:
    """Say whether the numbers of a usual time could as well be read in another way."""
    if not match["date_separator"] and int(match["Y"]) < _FIRST_COMPACT_YEAR:
        return True
    name = match.string
    is_year_apart = match["date_separator"] not in (None, "年", name[match.end("m")])
    if is_year_apart and _DAY_AND_MONTH.search(name[: match.start()]):
        return True
    if not match["p"] and 1 <= int(match["H"]) < 12 and _STRAY_PM.search(name):
        return True
    next_field = _NEXT_FIELD.match(name, match.end("S" if match["S"] else "M"))
    if next_field is None or match["z"]:
        return False
    if match["S"] is None:  # in 2023-6-12_21-30-5, the 5 is seconds without their zero
        is_unpadded = any(len(match[code]) == 1 for code in "mdH")
        return is_unpadded and next_field[0][0] == match["time_separator"]
    # In 01_21-30-05 a channel's number comes first, and 21.30-21.35 is a start and an end.
    separators = match["time_separator"], match["second_separator"]
    is_mixed = separators[0] != separators[1] and not separators[0].isalpha()
    return is_mixed and len(next_field["digits"]) == 2 and next_field[0][0] in separators


def _is_fraction(digits: str, time: datetime, path: str) -> bool:
    """Say whether 3 or 6 digits after a time and a dash or underscore are a fraction of a second.

    Three may instead number a video's segments, and six may be the time at which it ends.
    """
    if kind_by_suffix(path) == "still":
        return True
    if len(digits) == 3:
        return not digits.startswith("00")
    try:
        end = datetime.combine(time.date(), datetime.strptime(digits, "%H%M%S").time(), time.tzinfo)
    except ValueError:
        return True
    length = (end - time.replace(microsecond=0)) % timedelta(days=1)
    return length > _MAX_FILE_LENGTH


def _could_be_date_and_time(digits: str) -> bool:
    """Say whether ten digits also start with a date, or spell a short date and a time."""
    for spelling, text in ("%Y%m%d", digits[:8]), ("%y%m%d%H%M", digits):
        with suppress(ValueError):
            if datetime.strptime(text, spelling).strftime(spelling) == text:
                return True
    return False


def _find_day(path: str, pattern: str | None) -> tuple[date | None, int]:
    """Give the one day that a path shows, if any, and the index at which that date ends."""
    regex = compile_pattern(pattern) if pattern else _USUAL_TIME
    codes = [code for code in _DATE_CODES if code in regex.groupindex]
    if not codes:  # the pattern is Unix time
        return None, 0
    search_start = 0 if pattern else path.rfind("/") + 1
    match = regex.search(path, search_start)
    if match is None or regex.search(path, match.end()):
        return None, 0
    try:
        day = _to_datetime({code: match[code] for code in codes}).date()
    except ValueError:
        return None, 0
    return day, max(match.end(code) for code in codes)


def _to_datetime(fields: dict[str, str | None]) -> datetime:
    """Make a time from a match's groups. Raises ValueError if there is no such time."""
    numbers = {code: int(text) for code, text in fields.items() if text and code in _NUMBER_CODES}
    fraction = fields.get("f") or ""
    microsecond = int(fraction.ljust(6, "0")[:6])
    if "s" in numbers:
        return datetime.fromtimestamp(numbers["s"], UTC).replace(microsecond=microsecond)

    year = numbers["Y"] if "Y" in numbers else 2000 + numbers["y"]
    if "j" in numbers:
        midnight = datetime.strptime(f"{year} {numbers['j']}", "%Y %j")
        month, day = midnight.month, midnight.day
    else:
        month_name = fields.get("b") or fields.get("B")
        month = MONTHS.index(month_name[:3].lower()) + 1 if month_name else numbers["m"]
        day = numbers["d"]

    hour = numbers.get("H", numbers.get("I", 0))
    am_or_pm = fields.get("p")
    if am_or_pm and hour <= 12:
        hour %= 12
        if am_or_pm[0].upper() == "P" or am_or_pm in PM_WORDS:
            hour += 12
    minute = numbers.get("M", 0)
    second = numbers.get("S", 0)
    return datetime(year, month, day, hour, minute, second, microsecond, _zone(fields.get("z")))


def _zone(text: str | None) -> tzinfo | None:
    if not text:
        return None
    offset = re.search(r"([+-]\d\d??)[-_:]?(\d\d)?$", text)
    return parse_zone(f"{offset[1]}:{offset[2] or '00'}") if offset else UTC
