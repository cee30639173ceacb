"""Names that look like a usual time, but may mean something else. Other names may settle it."""

import os
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Literal

from xsky.core.errors import FileError
from xsky.io.paths import base_name, is_local
from xsky.io.video.names import time_in_name

Meaning = Literal["time", "counter", "unclear"]

#: A date and four digits, which are the hour and minute or else a counter.
_DATE_AND_FOUR_DIGITS = re.compile(
    r"(?<!\d)(?:19|20)\d\d(?P<dash>[-_.]?)[01]\d(?P=dash)[0-3]\d(?P<gap>[-_. ])"
    r"(?P<hour>\d\d)(?P<minute>\d\d)(?!Z|.?UTC)(?=\D*(\.\w+)?$)"
)
#: Twelve digits that start with a year of this century and then, perhaps, with a month.
_TWELVE_DIGITS = re.compile(r"(?<!\d)20(?:0[1-9]|1[0-2])\d{8}(?!\d)")
_DAY_FOLDERS = re.compile(r"(/[\d_.-]+)+$")
#: A camera that takes a picture every few minutes does so at multiples of this. A counter does not.
_ROUND_MINUTES = 5


def meaning_of_four_digits(paths: list[str]) -> Meaning:
    """Say what the last digits are in names such as ``20230612_0001``.

    A time of day goes from 0059 to 0100, and a counter to 0060. Until either shows, it is unclear.

    Examples
    --------
    >>> meaning_of_four_digits(["20230612_0059.jpg", "20230612_0100.jpg"])
    'time'
    >>> meaning_of_four_digits(["20230612_0059.jpg", "20230612_0060.jpg"])
    'counter'
    """
    meaning = _meaning_among(paths)
    if meaning is not None:
        return meaning
    if all(int(match["minute"]) % _ROUND_MINUTES == 0 for match in _matches(paths)):
        return "time"
    meanings = map(_meaning_among, _names_nearby(paths[0]))
    return next(filter(None, meanings), "unclear")


def has_four_digits(path: str) -> bool:
    """Say whether a name has a date and four digits, and no other time."""
    return bool(_matches([path]))


def four_digits_error(path: str) -> FileError:
    """Make the error for a name whose four digits are unclear."""
    (match,) = _matches([path])
    pattern = match["dash"].join(["%Y", "%m", "%d"]) + f"{match['gap']}%H%M"
    cause = f"{match['hour']}{match['minute']} in its name could be a time of day or a counter"
    remedy = f"Give pattern={pattern!r} for a time, or start= the first frame's time for a counter."
    return FileError(path, cause, remedy)


def refuse_unclear_year(paths: list[str]) -> None:
    """Refuse names such as ``200612101505``, which could be of 2006 or of 2020."""
    if not _TWELVE_DIGITS.search(base_name(paths[0])):
        return
    matches = filter(None, (_TWELVE_DIGITS.search(base_name(path)) for path in paths))
    numbers = [match[0] for match in matches]
    if all(map(_has_short_year, numbers)):
        cause = f"{numbers[0]} in its name could start with a year of four digits, or of two"
        remedy = "Give pattern='%Y%m%d%H%M' or pattern='%y%m%d%H%M%S'."
        raise FileError(paths[0], cause, remedy)


def _matches(paths: Iterable[str]) -> list[re.Match[str]]:
    found = filter(
        None, (_DATE_AND_FOUR_DIGITS.search(path, path.rfind("/") + 1) for path in paths)
    )
    return [match for match in found if not time_in_name(f"{match.string[: match.start()]}.")]


def _meaning_among(paths: Iterable[str]) -> Meaning | None:
    matches = _matches(paths)
    if any(match["minute"] >= "60" for match in matches):
        return "counter"
    return "time" if any(match["hour"] != "00" for match in matches) else None


def _names_nearby(path: str) -> Iterator[list[str]]:
    """Give the names in a local file's folder, and then in each folder of another day."""
    folder = path.rpartition("/")[0]
    if not folder or not is_local(path):
        return
    _, _, names = next(os.walk(folder), ("", [], []))
    yield names
    if _DAY_FOLDERS.search(folder):
        for _, subfolders, names in os.walk(_DAY_FOLDERS.sub("", folder)):
            subfolders[:] = [name for name in subfolders if _DAY_FOLDERS.match(f"/{name}")]
            yield names


def _has_short_year(digits: str) -> bool:
    try:
        time = datetime.strptime(digits, "%y%m%d%H%M%S")
    except ValueError:
        return False
    return time.strftime("%y%m%d%H%M%S") == digits
