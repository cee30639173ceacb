"""What a table's columns mean: everything that is needed to read it without guessing."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd
import pyarrow.compute as pc

from xsky.core.errors import FileError, XskyError
from xsky.io.tables.headings import parse_heading
from xsky.io.tables.table import Column, Table

#: The roles that make up a time. With a "date" or a "year", "time" is the time of day.
TIME_ROLES = (
    *("time", "date", "year", "month", "day", "day_of_year", "hour", "minute", "second"),
    *("second_of_day", "millisecond", "microsecond", "nanosecond", "am_pm", "timezone"),
)
PLACE_ROLES = ("latitude", "longitude", "north_south", "east_west")
#: Not a role: in ``columns=``, it lists headings that are to be left unread.
IGNORE = "ignore"

Columns = Mapping[str, str | Sequence[str]]


@dataclass(frozen=True)
class Field:
    """Where one quantity is found, and how it is written."""

    #: The column's position. None for a value that the lines above the header state.
    index: int | None
    unit: str | None = None
    missing: Sequence[float] = ()
    #: A regular expression whose group "value" is the part of each cell to read.
    pattern: str | None = None
    constant: str = ""


@dataclass
class Description:
    """The meaning of one table's columns."""

    table: Table
    #: The name of the format, if it is a known one.
    layout: str | None = None
    #: The fields that play each role. Of several, the first that has a value in a row is used.
    roles: dict[str, list[Field]] = field(default_factory=dict)
    #: The columns that are known to be of no use.
    ignored: set[int] = field(default_factory=set)
    #: Only rows with this text in this column are read, as in a table of many parameters.
    selection: tuple[int, str] | None = None
    #: The zone that the file or its format states, and the one that it has by convention.
    zone: str | None = None
    usual_zone: str | None = None
    #: Whether the clock keeps its place's winter time all year.
    is_standard_time: bool = False
    time_format: str | None = None
    #: Whether numbers are sure to have a decimal point.
    has_decimal_point: bool = False

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    def assign(self, role: str, index: int, unit: str | None = None) -> None:
        """Give a role to a column. Its unit is the heading's, or else `unit`."""
        self.roles[role] = [Field(index, self.table.headings[index].unit or unit)]

    def unused(self) -> list[int]:
        """Return the columns that have no role, and are not known to be of no use."""
        used = {item.index for fields in self.roles.values() for item in fields} | self.ignored
        return [index for index in range(len(self.table.headings)) if index not in used]

    def column(self, role: str, part: Table | None = None) -> Column | None:
        """Return the column that plays a role, in the first block or in `part`."""
        if role not in self.roles:
            return None
        return read_field(self.roles[role][0], self.table if part is None else part)

    def unclear(self, cause: str, suggestion: Columns, *, ignore: int | None = None) -> FileError:
        """Make an error that shows the ``columns=`` which would settle the matter."""
        remedy = f"Say what the columns hold, as in {spell_columns(suggestion)}"
        if ignore is not None:
            remedy += f"; or give {spell_columns({IGNORE: self.table.labels[ignore]})}"
        return FileError(self.table.path, cause, f"{remedy}.")

    def explain(self) -> str:
        """Say how the table is read, for the user."""
        labels = self.table.labels
        parts = []
        identity = ("station", *TIME_ROLES, *PLACE_ROLES)
        order = [role for role in identity if role in self.roles]
        for role in order + [role for role in self.roles if role not in identity]:
            fields = self.roles[role]
            sources = [
                f"{item.constant!r} above the table"
                if item.index is None
                else repr(labels[item.index])
                for item in fields
            ]
            unit = fields[0].unit or ""
            is_in_heading = unit and f"({unit.casefold()})" in sources[0].casefold()
            unit = "" if not unit or is_in_heading or role in identity else f" in {unit}"
            parts.append(f"{role} from {' or '.join(sources)}{unit}")
        if self.selection:
            index, text = self.selection
            parts.append(f"only rows whose {labels[index]!r} is {text!r}")
        explained = f"{self.layout or 'a plain table'}: {', '.join(parts)}"
        unread = [index for index in self.unused() if labels[index]]
        if unread and not self.layout:
            explained += f"; not read: {self.table.describe(unread)}"
        return explained


def read_field(item: Field, part: Table) -> Column:
    """Return a field's cells in one block of a table."""
    if item.index is None:
        frame = pd.DataFrame({"above the table": item.constant}, range(len(part)))
        return Table.from_frame(part.path, frame, part.block.lines).column(0)
    column = part.column(item.index)
    if item.pattern is None or not column.is_text:
        return column
    found = pc.extract_regex(column.cells, item.pattern)
    return replace(column, stored=pc.struct_field(found, "value"))


def find_column(table: Table, name: str) -> int | None:
    """Return the column that has a heading. Letter case and unit count only if they must."""
    found = matching_columns(table, name)
    if len(found) > 1 and len({table.labels[index] for index in found}) > 1:
        cause = f"{table.describe(found)} could each be {name!r}"
        raise FileError(table.path, cause, "Give the whole heading.")
    return found[0] if found else None


def matching_columns(table: Table, name: str) -> list[int]:
    """Return the columns whose headings are nearest to `name`."""
    labels = [label.lstrip("# ") for label in table.labels]
    exact = [i for i, label in enumerate(labels) if label == name.lstrip("# ")]
    any_case = [i for i, label in enumerate(labels) if label.casefold() == name.casefold()]
    plain = parse_heading(name).name
    alike = [i for i, heading in enumerate(table.headings) if plain and heading.name == plain]
    return exact or any_case or alike


def require_column(table: Table, name: str) -> int:
    """Return the column that the user names."""
    index = find_column(table, name)
    if index is None:
        raise FileError(
            table.path, f"it has no column {name!r}", f"Choose among {table.describe()}."
        )
    return index


def check_columns(columns: Columns | None, roles: Sequence[str]) -> dict[str, list[str]]:
    """Check the roles in ``columns=``, and give each a list of headings."""
    if not isinstance(columns, Mapping | None):
        raise XskyError('columns= says which heading has which role, as in {"station": "id"}.')
    checked = {}
    for role, headings in (columns or {}).items():
        if role not in (*roles, IGNORE):
            raise XskyError(
                f"columns= has no role {role!r}. Write the role first and the heading second, "
                f"and choose among {', '.join(roles)} and {IGNORE}."
            )
        is_many = isinstance(headings, list | tuple)
        checked[role] = [str(heading) for heading in (headings if is_many else [headings])]
    return checked


def spell_columns(columns: Columns) -> str:
    """Write a ``columns=`` argument as it would be typed."""
    return f"columns={json.dumps(columns, ensure_ascii=False)}"
