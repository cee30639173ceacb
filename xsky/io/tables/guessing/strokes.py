"""Which columns hold a stroke's current, its sign, its kind and its error."""

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from xsky.core.errors import FileError
from xsky.core.units import find_conversion
from xsky.io.tables import cells
from xsky.io.tables.description import Description
from xsky.io.tables.guessing.search import first_numbers, guess_role, headed, holds, sample
from xsky.io.tables.table import Column

# Regular expressions for `Heading.name`. Each tuple is in order of preference.
CURRENT = (
    "peakcurrent",
    "current",
    "(peak)?(current|amplitude)(ka)?|signalstrength(ka)?|strength|ipeak|imax|ip|ka|(雷?电流)?强度",
    "(blitz|spitzen)?strom|courant",
)
_CLOUD = ("incloud", "cloud|cloudindicator|iscloud")
_ERROR = ("locationerror", "(ellipse)?semimajoraxis")
_POLARITY = "pol|polari.*|sign|signe|vorzeichen|.*极性|正负"
_LIKE_CURRENT = ".*(current|amp|intensi|电流).*"
# Cells that may be signs, and those of them that would be negative.
_LIKE_SIGN, _LIKE_NEGATIVE = r"(cg|ic)?[_ ]?[np]|[-+]?1", r".*n|-1"
#: The words for the two signs, and for pulses within the cloud and strokes to the ground.
POSITIVE, NEGATIVE = (
    r"\+1?|1(\.0)?|p|pos|positive|正.{0,2}|\+cg|cg\+|(cg|ic)[_ ]?p",
    r"[-−]1?(\.0)?|n|neg|negative|负.{0,2}|-cg|cg-|(cg|ic)[_ ]?n",
)
IN_CLOUD, TO_GROUND = (
    r"[-+]?(ic|cc)[-+]?|cloud|intracloud|[正负]?云闪",
    r"[-+]?cg[-+]?|ground|[正负]?地闪",
)

_THOUSANDS = r"\d[.,]\d{3}[.,]|^-?\d{1,3},\d{3}$"

#: No stroke is this strong, of either sign, so these stand for a missing current.
MISSING_KILOAMPERES = (999, 999.9, 9999, 99999)
# The median stroke has tens of kA. So a median above the second of these is in amperes, and one
# between the two is in neither unit.
_MAX_MEDIAN_KILOAMPERES, _MIN_MEDIAN_AMPERES = 400, 1000
# Among this many different currents, even a lower median is too high for kA: it may be in tenths.
_MANY_CURRENTS, _MAX_MEDIAN_OF_MANY = 10, 100
# No network keeps strokes whose error is typically this many kilometres.
_MAX_MEDIAN_ERROR = 50


def guess_stroke_values(description: Description) -> None:
    """Give roles to the peak current and its sign, to the kind of stroke, and to its error."""
    if description.layout:
        return
    table = description.table
    guess_role(description, "peak_current", CURRENT)
    in_kiloamperes = [i for i in description.unused() if table.headings[i].unit == "ka"]
    if "peak_current" not in description and len(in_kiloamperes) == 1:
        description.assign("peak_current", in_kiloamperes[0])
    guess_role(description, "in_cloud", _CLOUD)
    guess_role(description, "location_error", _ERROR)
    for index in description.unused():
        if "in_cloud" not in description and _holds_kinds(description, index):
            description.assign("in_cloud", index)
    current = description.column("peak_current")
    if current is None:
        for index in headed(description, _LIKE_CURRENT):
            if not re.search("stamp|sample", table.headings[index].name):
                cause = f"column {table.labels[index]!r} may be the peak current"
                raise description.unclear(
                    cause, {"peak_current": table.labels[index]}, ignore=index
                )
        return

    currents = current.first_such(lambda text: not cells.is_blank(text))
    is_signed = any(re.match(r"[-−(]\d|.*\d-$", text) for text in currents)
    if is_signed or "polarity" in description:
        return
    for index in range(len(table.headings)):
        texts = table.column(index).first_such(bool)  # here "-" is not a blank
        are_signs = all(re.fullmatch(f"{POSITIVE}|{NEGATIVE}", text.casefold()) for text in texts)
        has_sign_words = any(
            re.search("[-−+]$|^[正负]|^[-+]?cg|^pos|^neg", text.casefold()) for text in texts
        )
        if index in description.ignored:
            continue
        # A column such as "-CG" gives both the kind and the sign.
        if index in headed(description, _POLARITY) or (are_signs and has_sign_words):
            description.assign("polarity", index)
            return
    like_signs = [
        index
        for index in description.unused()
        if holds(description, index, _LIKE_SIGN)
        and any(
            re.fullmatch(_LIKE_NEGATIVE, text.casefold()) for text in sample(description, index)
        )
    ]
    for index in headed(description, "(is)?(neg|negative|positive)") + like_signs:
        cause = f"column {table.labels[index]!r} may give the sign of the current"
        raise description.unclear(cause, {"polarity": table.labels[index]}, ignore=index)


def _holds_kinds(description: Description, index: int) -> bool:
    """Say whether a column has only kinds of stroke, or both kinds among other words."""
    texts = [text.casefold() for text in sample(description, index)]
    has_both = all(
        any(re.fullmatch(kind, text) for text in texts) for kind in (IN_CLOUD, TO_GROUND)
    )
    return has_both or holds(description, index, f"{IN_CLOUD}|{TO_GROUND}")


def guess_stroke_units(description: Description) -> None:
    """Give the current and the error the units that their headings leave out."""
    if "location_error" in description:
        item = description.roles["location_error"][0]
        column = description.column("location_error")
        if column and not item.unit:
            unit = "km" if "major" in column.heading.name else "m"
            if unit == "km" and _median(_sizes(column)) > _MAX_MEDIAN_ERROR:
                cause = f"column {column.heading.text!r} does not state its unit"
                raise FileError(column.path, cause, 'Give units={"location_error": "m"}.')
            description.roles["location_error"] = [replace(item, unit=unit)]
    current = description.column("peak_current")
    if current is None:
        return
    item = description.roles["peak_current"][0]
    if find_conversion(item.unit or "?", "kA"):
        return
    stated = [
        description.table.column(index).distinct for index in headed(description, "units?|单位")
    ]
    if stated and len(stated[0]) == 1 and find_conversion(stated[0][0] or "?", "kA"):
        description.roles["peak_current"] = [replace(item, unit=stated[0][0])]
        return
    sizes = _sizes(current)
    median = _median(sizes)
    highest = _MAX_MEDIAN_OF_MANY if len(sizes) >= _MANY_CURRENTS else _MAX_MEDIAN_KILOAMPERES
    currents = current.first_such(lambda text: not cells.is_blank(text))
    has_thousands_marks = any(re.search(_THOUSANDS, text) for text in currents)
    if item.unit or has_thousands_marks or highest < median < _MIN_MEDIAN_AMPERES:
        cause = f"neither the heading nor the values of {current.heading.text!r} show a known unit"
        raise FileError(current.path, cause, "Give units='kA', units='A' or units='0.1kA'.")
    unit = "A" if median >= _MIN_MEDIAN_AMPERES else "kA"
    description.roles["peak_current"] = [replace(item, unit=unit)]


def _sizes(column: Column) -> NDArray[np.float64]:
    """Return the sizes of a column's first distinct numbers, without codes for missing."""
    return np.abs(first_numbers(column, _is_measured))


def _is_measured(number: float) -> bool:
    return abs(number) > 0 and abs(number) not in MISSING_KILOAMPERES


def _median(sizes: NDArray[np.float64]) -> float:
    return float(np.median(sizes)) if len(sizes) else 0
