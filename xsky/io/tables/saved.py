"""The cells of the tables that xsky itself writes."""

import re

import numpy as np
from numpy.typing import NDArray

from xsky.io.tables.table import Column

#: What to do about a cell of such a table that cannot be read.
DAMAGE_REMEDY = "Correct it, or if the file is cut, copy it again."

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def read_truths(column: Column) -> NDArray[np.bool_]:
    """Read a column of True and False."""
    is_unknown = column.map(lambda text: text.lower() not in _TRUTHS, bool)
    column.refuse(is_unknown, "is not True or False", DAMAGE_REMEDY)
    return column.map(lambda text: _TRUTHS[text.lower()], bool)


def unguarded(text: str) -> str:
    """Remove the apostrophe that keeps a spreadsheet from running text as a formula."""
    return re.sub(r"^'(?=[=+\-@])", "", text)
