"""Reading the verdicts and labels that people give to lightning candidates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from xsky.core.errors import FileError
from xsky.core.types import PathLike
from xsky.io.tables.parsing import parse_tables
from xsky.io.tables.saved import unguarded
from xsky.io.tables.table import Column
from xsky.io.tables.texts import read_texts

_LABELS = (
    dict.fromkeys(("1", "1.0", "yes", "y", "true", "lightning"), 1.0)
    | dict.fromkeys(("0", "0.0", "no", "n", "false", "other"), 0.0)
    | dict.fromkeys(("", "?", "unsure"), np.nan)
)
_NUMBERS = ("source_frame", "frame_count", "seconds", "column")


def open_verdicts(path: PathLike) -> pd.DataFrame:
    r"""Read the verdicts that a lightning review page saved.

    Returns
    -------
    pandas.DataFrame
        A row for each verdict. Its ``label`` is 1 for lightning and 0 for anything else. The other
        columns say which candidate it is about.

    Raises
    ------
    FileError
        If a column is missing, or a cell is not understood.

    See Also
    --------
    xsky.lightning.apply_verdicts : Label candidates with them.

    Examples
    --------
    >>> import pathlib, tempfile, xsky
    >>> text = "source,source_frame,frame_count,seconds,column,label\na.avi,60,7,1.2,30,1"
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "flashes.verdicts.csv")
    ...     _ = path.write_text(text)
    ...     xsky.open_verdicts(path)["label"].tolist()
    [1.0]
    """
    columns = _read_columns(path, ("source", *_NUMBERS, "label"))
    verdicts = pd.DataFrame({"source": columns["source"].map(unguarded)})
    for name in _NUMBERS:
        verdicts[name] = _read_numbers(columns[name], may_be_empty=name == "column")
    verdicts["label"] = _read_labels(columns["label"])
    return verdicts.dropna(subset="label").reset_index(drop=True)


def read_event_labels(path: PathLike, count: int) -> NDArray[np.float64]:
    """Read the label of each of `count` events, from a table of ``event`` and ``label``."""
    columns = _read_columns(path, ("event", "label"))
    known = {str(number): number for number in range(count)}
    numbers = _look_up(columns["event"], known, "Leave the events' numbers as they were.")
    numbers = numbers.astype(int)
    columns["event"].refuse(np.bincount(numbers)[numbers] > 1, "is repeated", "Keep one row.")
    labels = np.full(count, np.nan)
    labels[numbers] = _read_labels(columns["label"])
    return labels


def _read_columns(path: PathLike, names: Sequence[str]) -> dict[str, Column]:
    expected = ", ".join(names)
    plain_names = {name.replace("_", "") for name in names} | set(names)
    table, *_ = parse_tables(
        path,
        read_texts(path),
        known=lambda heading: heading.name in plain_names,
        expected=expected,
        allow_empty=True,
    )
    columns = {}
    for name in names:
        column = table.find([name, name.replace("_", "")])
        if column is None:
            raise FileError(path, f"it has only {table.describe()}", f"Keep {expected}.")
        columns[name] = column
    return columns


def _read_labels(column: Column) -> NDArray[Any]:
    return _look_up(column, _LABELS, "Write 1 for lightning, 0 for not, or nothing.")


def _look_up(column: Column, meanings: Mapping[str, float], remedy: str) -> NDArray[Any]:
    is_unknown = column.map(lambda cell: cell.lower() not in meanings, bool)
    column.refuse(is_unknown, "is unknown", remedy)
    return column.map(lambda cell: meanings[cell.lower()], float)


def _read_numbers(column: Column, *, may_be_empty: bool) -> NDArray[Any]:
    numbers = column.map(lambda cell: pd.to_numeric(cell.replace(",", "."), "coerce"), float)
    is_wrong = np.isnan(numbers) & (column.map(bool, bool) | (not may_be_empty))
    column.refuse(is_wrong, "is not a number", "Save the verdicts from the review page again.")
    return numbers
