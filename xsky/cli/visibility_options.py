"""The options that several visibility commands share."""

from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import xarray as xr

import xsky
from xsky.cli import common, table_options

#: A heading in the help text.
METER = "Reading the meter"

Labels = Annotated[
    str, common.option("The meter's file, folder or glob; or stations' reports.", METER)
]
LabelsTimezone = Annotated[
    str | None,
    common.option("The meter's zone, if not its format's usual one or --timezone.", METER),
]
Tolerance = Annotated[str, common.option("The longest time between a frame and its label.", METER)]
Radius = Annotated[float, common.option("Metres within which stations are near.", METER)]
Distance = Annotated[
    float | None, common.option("Metres to a station that has no position.", METER)
]
Pairing = Annotated[
    Literal["time", "distribution"],
    common.option("Pair by time, or use only how often each visibility occurs.", METER),
]
Plot = Annotated[Path | None, common.option("A figure to write: .png, .pdf or .svg.")]
Threshold = Annotated[float, common.option("Fog begins under this many metres.")]

#: The options of `xsky.open_stations` that describe a table, by name.
Table = dict[str, Any]

_TABLE_OPTIONS = {
    "column": Annotated[str | None, common.option("The column that holds visibility.", METER)],
    "units": Annotated[
        str | None, common.option("Of visibility, if unstated: m, km or mi.", METER)
    ],
    "missing": Annotated[list[float] | None, common.option("A further code for no value.", METER)],
    "positions": Annotated[Path | None, common.option("A table of the stations' places.", METER)],
    "columns": table_options.ColumnsOption,
    "time_format": table_options.TimeFormatOption,
    "layout": table_options.LayoutOption,
}


def reads_table(command: common.Command) -> common.Command:
    """Give a command the options that describe a table, together in its keyword `table`."""

    @wraps(command)
    def run(**options: Any) -> None:
        table = {name: options.pop(name) for name in _TABLE_OPTIONS}
        table["columns"] = table_options.parse_columns(table["columns"])
        table["units"] = table_options.parse_units(table["units"])
        table["missing"] = table["missing"] or ()
        command(**options, table=table)

    return common.with_options(run, _TABLE_OPTIONS, without="table")


def open_observations(
    source: str, table: Table, *, timezone: str | None = None, default_timezone: str | None = None
) -> xr.Dataset:
    """Open a meter's or stations' reports, and say how they were read."""
    reports = xsky.open_stations(
        source, timezone=timezone, default_timezone=default_timezone, **table
    )
    description = table_options.describe_reading(reports)
    if description:
        common.errors.print(description)
    return reports
