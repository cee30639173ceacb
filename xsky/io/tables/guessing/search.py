"""Searching the columns that have no role yet."""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from xsky.io.tables.cells import is_blank, parse_number
from xsky.io.tables.description import Description, Field
from xsky.io.tables.headings import tidy
from xsky.io.tables.parsing import read_facts
from xsky.io.tables.table import Column

#: How many distinct cells show what a column holds.
_MAX_SAMPLE = 200


def headed(description: Description, pattern: str) -> list[int]:
    """Return the unused columns whose whole `Heading.name` matches a regular expression."""
    headings = description.table.headings
    return [i for i in description.unused() if re.fullmatch(pattern, headings[i].name)]


def best_headed(description: Description, patterns: Sequence[str]) -> list[int]:
    """Return the unused columns that match the earliest of `patterns` that any column matches."""
    for pattern in patterns:
        found = headed(description, pattern)
        if found:
            return found
    return []


def guess_role(description: Description, role: str, patterns: Sequence[str]) -> None:
    """Give a role that is still open to the column whose heading fits best, if there is one."""
    found = [] if role in description else best_headed(description, patterns)
    if len(found) > 1:
        table = description.table
        cause = f"{table.describe(found)} could each be the {role.replace('_', ' ')}"
        raise description.unclear(cause, {role: table.labels[found[0]]})
    if found:
        description.assign(role, found[0])


def guess_from_title(description: Description, role: str, patterns: Sequence[str]) -> None:
    """Give a role that is still open to a fact above the header, if there is one."""
    if role in description:
        return
    facts = read_facts(description.table)
    for pattern in patterns:
        for heading, value in facts.items():
            if re.fullmatch(pattern, heading.name):
                description.roles[role] = [Field(None, heading.unit, constant=value)]
                return


def sample(description: Description, index: int) -> list[str]:
    """Return a column's first distinct cells that are not blank."""
    return list(_first_cells(description, index))


def holds(description: Description, index: int, pattern: str) -> bool:
    """Say whether a column has cells, and its first ones all match a regular expression."""
    is_any = False
    for text in _first_cells(description, index):
        if not re.fullmatch(pattern, text, re.IGNORECASE):
            return False
        is_any = True
    return is_any


def first_numbers(column: Column, is_wanted: Callable[[float], bool]) -> NDArray[np.float64]:
    """Return a column's first distinct numbers that are wanted, wherever they begin."""

    def number(text: str) -> float:
        return parse_number(text.replace(",", ".")).value

    texts = column.first_such(lambda text: is_wanted(number(text)))
    return np.array([number(text) for text in texts])


def _first_cells(description: Description, index: int) -> Iterator[str]:
    column = description.table.column(index)
    has_early_cells = not all(map(is_blank, column.sample))
    texts = column.sample if has_early_cells else column.distinct
    return (tidy(text) for text in texts[:_MAX_SAMPLE] if not is_blank(text))
