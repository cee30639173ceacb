"""Layouts: descriptions of well-known tables, kept in the catalog or in the user's own files."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from xsky.core import clock
from xsky.core.catalog import catalog_path
from xsky.core.errors import FileError, XskyError
from xsky.core.types import PathLike
from xsky.io.tables.description import Description, Field, check_columns, find_column
from xsky.io.tables.headings import Heading, parse_heading, tidy
from xsky.io.tables.parsing import SEPARATORS
from xsky.io.tables.splitting import Header, split_line
from xsky.io.tables.table import Table
from xsky.io.tables.texts import Document

#: The environment variable that names a folder of the user's own layouts.
FOLDER_VARIABLE = "XSKY_LAYOUTS"
#: The key, among a layout's missing codes, of those for every column.
EVERY_COLUMN = "all"


@dataclass(frozen=True)
class Layout:
    """One format of table. The manual's page on layouts explains each key."""

    title: str
    kind: str = "stations"
    #: A table has this layout if it has all the headings in any one of these lists.
    recognise: Sequence[Sequence[str]] = ()
    #: For a file with no header: the columns' names, and a regular expression for a row.
    names: Sequence[str] = ()
    row: str = ""
    columns: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    #: The column to read unless the user names one, in a format that has no visibility.
    column: str = ""
    #: These three are keyed by heading.
    units: Mapping[str, str] = field(default_factory=dict)
    missing: Mapping[str, Sequence[float]] = field(default_factory=dict)
    patterns: Mapping[str, str] = field(default_factory=dict)
    timezone: str = ""
    usual_timezone: str = ""
    standard_time: bool = False
    time_format: str = ""
    decimal_point: bool = False
    #: Cells of visibility that mean "10 km or more".
    ten_km: Sequence[str] = ()
    #: Whether ``units=``, which this format does not need, asks for only the rows with visibility.
    units_select_rows: bool = False

    def fits(self, headings: Sequence[Heading]) -> bool:
        """Say whether a table with these headings has this layout."""
        names = {heading.name for heading in headings}
        return any(
            names.issuperset(parse_heading(mark).name for mark in marks) for marks in self.recognise
        )

    def find_rows(self, document: Document) -> Header | None:
        """Find where this layout's rows start in a file that has no header."""
        if not self.names:
            return None
        top = [tidy(line[:1000]) for line in document.top]
        for number, line in enumerate(top):
            for separator in SEPARATORS:
                cells = split_line(line, separator) if separator in line else []
                is_row = re.fullmatch(self.row or r"\d.*", " ".join(cells).strip())
                if is_row and len(cells) >= len(self.names):
                    first = number
                    while first and top[first - 1].lstrip('"')[:1].isdigit():
                        if separator not in top[first - 1]:
                            break
                        first -= 1  # a damaged row is counted, and not taken for a title
                    return Header(list(self.names), separator, first, first, is_implied=True)
        return None

    def describe(self, table: Table) -> Description:
        """Give a role to each of this layout's columns that `table` has."""
        description = Description(
            table,
            layout=self.title or None,
            zone=self.timezone or None,
            usual_zone=self.usual_timezone or None,
            is_standard_time=self.standard_time,
            time_format=self.time_format or None,
            has_decimal_point=self.decimal_point,
        )
        for role, names in self.columns.items():
            found = [find_column(table, name) for name in _listed(names)]
            if any(index is not None for index in found):
                description.roles[role] = [self.field(table, i) for i in found if i is not None]
        return description

    def field(self, table: Table, index: int) -> Field:
        """Say how a column is written."""
        heading = table.headings[index]

        def stated(by_heading: Mapping[str, Any]) -> Any:
            by_name = {parse_heading(key).name: value for key, value in by_heading.items()}
            return by_name.get(heading.name)

        missing = [*self.missing.get(EVERY_COLUMN, ()), *(stated(self.missing) or ())]
        return Field(index, stated(self.units) or heading.unit, missing, stated(self.patterns))


#: Stands in for a layout where a table has none.
PLAIN = Layout(title="")


def known_layouts(kind: str, roles: Sequence[str], chosen: PathLike | None = None) -> list[Layout]:
    """Return the layouts of one kind, the user's own first; or only the one that is `chosen`."""
    files = sorted(catalog_path("layouts").glob("*.toml"))
    folder = os.environ.get(FOLDER_VARIABLE)
    if folder:
        if not Path(folder).expanduser().is_dir():
            raise FileError(folder, "there is no such folder", f"Correct {FOLDER_VARIABLE}.")
        files = sorted(Path(folder).expanduser().glob("*.toml")) + files
    if chosen is not None:
        files = [file for file in files if file.stem == chosen][:1] or [Path(chosen).expanduser()]
        if not files[0].is_file():
            names = ", ".join(sorted(file.stem for file in catalog_path("layouts").glob("*.toml")))
            raise XskyError(f"There is no layout {chosen!r}. Give a TOML file, or one of {names}.")

    layouts = []
    for file in files:
        layout = _load(file, file.stat().st_mtime_ns)
        if layout.kind == kind:
            try:
                check_columns(layout.columns, roles)
            except XskyError as error:
                raise FileError(file, "a role in its [columns] is unknown", str(error)) from None
            layouts.append(layout)
        elif chosen is not None:
            raise FileError(file, f"it describes {layout.kind}", f'Write kind = "{kind}" in it.')
    return layouts


@cache
def _load(file: Path, _changed: int) -> Layout:
    try:
        layout = Layout(**{"title": file.stem, **tomllib.loads(file.read_text("utf-8-sig"))})
        _check(layout)
    except (OSError, ValueError, TypeError, re.error, pa.ArrowException) as error:
        keys = ", ".join(key.name for key in fields(Layout))
        raise FileError(file, f"it is not a layout ({error})", f"Its keys may be {keys}.") from None
    return layout


def _check(layout: Layout) -> None:
    """Raise ValueError or TypeError for a value that could not be used."""
    for key in fields(Layout):
        default, value = getattr(PLAIN, key.name), getattr(layout, key.name)
        expected = (list, tuple) if isinstance(default, tuple) else type(default)
        if not isinstance(value, expected):
            raise TypeError(f"{key.name} cannot be {value!r}")
    lists_of_text = [
        *layout.recognise,
        *map(_listed, layout.columns.values()),
        layout.names,
        layout.ten_km,
        list(layout.units.values()),
    ]
    for texts in lists_of_text:
        if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
            raise TypeError(f"{texts!r} should be a list of texts")
    for codes in layout.missing.values():
        if not all(isinstance(code, int | float) for code in codes):
            raise TypeError(f"{codes!r} should be a list of numbers")
    for zone in filter(None, (layout.timezone, layout.usual_timezone)):
        clock.parse_zone(zone)
    re.compile(layout.row)
    for pattern in layout.patterns.values():
        pc.struct_field(pc.extract_regex(pa.array([""]), pattern), "value")


def _listed(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
