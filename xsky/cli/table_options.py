"""The options that describe a table of stations or strokes, for every command that reads one."""

import json
import re
import shlex
from typing import Annotated

import typer
import xarray as xr

import xsky
from xsky.cli import common
from xsky.core.errors import XskyError

_PANEL = "Describing a table"
_MAPPING = re.compile(r'\b(?P<keyword>columns|units)=(?P<mapping>\{".*?"\})')

ColumnsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--columns",
        metavar="ROLE=HEADING",
        help="What a column holds, such as station=numer_sta; may be repeated.",
        rich_help_panel=_PANEL,
    ),
]
TimeFormatOption = Annotated[
    str | None,
    typer.Option(help="How dates are written: '%d/%m/%Y %H:%M'.", rich_help_panel=_PANEL),
]
LayoutOption = Annotated[
    str | None, typer.Option(help="A TOML file that describes the table.", rich_help_panel=_PANEL)
]


def parse_columns(values: list[str] | None) -> dict[str, list[str]] | None:
    """Read the values of ``--columns``.

    Examples
    --------
    >>> parse_columns(["station=id,visibility=vv", "ignore=Height, m"])
    {'station': ['id'], 'visibility': ['vv'], 'ignore': ['Height, m']}
    """
    columns: dict[str, list[str]] = {}
    for value in values or ():
        for role, heading in _pairs("--columns", value):
            columns.setdefault(role, []).append(heading)
    return columns or None


def parse_units(value: str | None) -> str | dict[str, str] | None:
    """Read ``--units``, which is one unit, or pairs such as ``air_temperature=degC``."""
    return dict(_pairs("--units", value)) if value and "=" in value else value


def open_strokes(
    paths: list[str],
    *,
    columns: list[str] | None,
    units: str | None,
    timezone: str | None,
    time_format: str | None,
    encoding: str | None,
    layout: str | None,
) -> xr.Dataset:
    """Open strokes as a command's options describe them, and print how they were read."""
    strokes = xsky.open_strokes(
        paths,
        columns=parse_columns(columns),
        units=parse_units(units),
        timezone=timezone,
        time_format=time_format,
        encoding=encoding,
        layout=layout,
    )
    common.console.print(describe_reading(strokes))
    return strokes


def describe_reading(ds: xr.Dataset) -> str:
    """Say how the tables behind reports or strokes were read."""
    return "\n".join(f"Read as {line}" for line in ds.attrs.get("read_as", "").splitlines())


def as_pairs(text: str) -> str:
    """Reword a message's mappings as they are typed in a command.

    Examples
    --------
    >>> as_pairs('Give columns={"time": "Local time"}.')
    "Give --columns 'time=Local time'."
    """

    def reword(match: re.Match[str]) -> str:
        try:
            pairs = json.loads(match["mapping"]).items()
        except ValueError:
            return match[0]
        typed = ",".join(f"{role}={value}" for role, value in pairs)
        return f"--{match['keyword']} {shlex.quote(typed)}"

    return _MAPPING.sub(reword, text)


def _pairs(option: str, value: str) -> list[tuple[str, str]]:
    pairs = []
    for pair in re.split(r",\s*(?=[a-z_]+=)", value):
        role, equals, text = pair.partition("=")
        if not equals:
            raise XskyError(f"{option} takes a role, an equals sign and its value, not {pair!r}.")
        pairs.append((role.strip(), text.strip()))
    return pairs
