"""Reading the reports in one block of a described table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from xsky.io.tables import cells
from xsky.io.tables.rows import Mask, Tally, TimedRows, find_decimal_mark, read_positions
from xsky.io.tables.stations import quantities
from xsky.io.tables.stations.places import look_up, station_name
from xsky.io.tables.stations.roles import MAIN_ROLES, StationTable
from xsky.io.tables.table import Table

Arrays = dict[str, NDArray[Any]]

#: The name of a station that has neither a name nor a position.
UNNAMED = "unnamed"
#: The column that marks visibilities of 9999 m until all the files have been read.
IS_9999 = "is 9999"
_LIMIT_SIGNS = {"<": -1, "≤": -1, ">": 1, "≥": 1}


@dataclass
class BlockReader:
    """Reads blocks of any number of tables, giving each station's name one number."""

    missing: Sequence[float]
    tally: Tally
    #: Names stay numbered until the end, since comparing a million of them would take longest.
    numbers: dict[str, int] = field(default_factory=dict)

    def read(self, source: StationTable, rows: TimedRows, places: pd.DataFrame | None) -> Arrays:
        """Return the usable reports, counting the others."""
        keep = np.ones(len(rows.part), bool)
        sites = self._read_sites(source, rows.part, places, keep)
        values = self._read_values(source, rows.part, keep)
        if "altitude" in sites and "altitude" in values:
            stated = sites["altitude"]
            sites["altitude"] = np.where(np.isnan(stated), values.pop("altitude"), stated)
        arrays = {**sites, "time": rows.time, **values}
        return arrays if keep.all() else {name: array[keep] for name, array in arrays.items()}

    def _read_sites(
        self, source: StationTable, part: Table, places: pd.DataFrame | None, keep: Mask
    ) -> Arrays:
        column = source.description.column("station", part)
        names = list(map(station_name, column.distinct)) if column else [""]
        codes = column.codes if column else np.zeros(len(part), np.intp)
        if places is None:
            latitude, longitude = read_positions(source.description, part, keep, self.tally)
            sites = {"latitude": latitude, "longitude": longitude}
        else:
            sites = {str(key): at.to_numpy()[codes] for key, at in look_up(places, names).items()}
            why = "from a station that positions= lacks"
            self.tally.drop(keep, np.isnan(sites["latitude"]), why, column)

        station = self._number(names).take(codes)
        if "" in names:  # such a station is named by its position
            is_nameless = station == self.numbers[""]
            positions = sites["latitude"][is_nameless] + 1j * sites["longitude"][is_nameless]
            position_codes, distinct = pd.factorize(positions, use_na_sentinel=False)
            spelt = [UNNAMED if np.isnan(at) else f"{at.real:.5f} {at.imag:.5f}" for at in distinct]
            station[is_nameless] = self._number(spelt)[position_codes]
        return {"station": station, **sites}

    def _number(self, names: Sequence[str]) -> NDArray[np.int32]:
        numbers = self.numbers
        for name in filterfalse(numbers.__contains__, names):
            numbers[name] = len(numbers)
        return np.fromiter(map(numbers.__getitem__, names), np.int32, len(names))

    def _read_values(self, source: StationTable, part: Table, keep: Mask) -> Arrays:
        description = source.description
        mark = find_decimal_mark(description)
        reader = quantities.ValueReader(part, mark, description.has_decimal_point, self.missing)
        values: Arrays = {}
        faults = []
        if "visibility" in description:
            column = description.column("visibility", part)
            visibility = reader.visibility(description.roles["visibility"], source.layout.ten_km)
            values["visibility"], values["censored"] = visibility.metres, visibility.censored
            values[IS_9999] = visibility.is_9999
            faults.append((visibility.unreadable, "with an unreadable value", column))
            faults.append((visibility.impossible, "with an impossible value", column))
            censored = description.column("censored", part)
            if censored:
                values["censored"] = censored.map(_limit_in, np.int8)
        for role in quantities.QUANTITIES:
            if role in description:
                values[role] = reader.quantity(role, description.roles[role])
        for name, item in source.others.items():
            values[name], unreadable = reader.other(item)
            faults.append((unreadable, "with an unreadable value", description.column(name, part)))
        _add_dew_point(values)
        is_camera = description.column("is_camera", part)
        if is_camera:
            values["is_camera"] = is_camera.map(lambda text: text.lower() in ("true", "1"), bool)
        elif "visibility_upper" in values:
            values["is_camera"] = np.ones(len(part), bool)

        is_empty = np.all([np.isnan(values[name]) for name in _needed(source, values)], axis=0)
        for is_faulty, why, column in faults:
            if not is_faulty.any():
                continue
            self.tally.drop(keep, is_faulty & is_empty, why, column)
            # Where the rest of the report stays, the lost value is still counted.
            self.tally.note(keep & is_faulty & ~is_empty & _is_lost(values), why, column)
        self.tally.drop(keep, is_empty, "with no value")
        return values


def units_of_others(source: StationTable) -> dict[str, str]:
    """Return the stated unit of each column that keeps its own, spelt as the heading has it."""
    units = {}
    for name, item in source.others.items():
        _, unit = quantities.split_multiple(item.unit or "")
        if unit and item.index is not None:
            label = source.description.table.labels[item.index]
            written = re.search(rf"(?<![a-z]){re.escape(unit)}(?![a-z])", label, re.IGNORECASE)
            units[name] = written[0] if written else unit
    return units


def _limit_in(text: str) -> int:
    """Read a cell that says whether a value is a limit: a sign such as >, or a number."""
    if text[:1] in _LIMIT_SIGNS:
        return _LIMIT_SIGNS[text[:1]]
    return int(np.sign(np.nan_to_num(cells.parse_number(text).value)))


def _is_lost(values: Arrays) -> Any:
    return np.isnan(values["visibility"]) if "visibility" in values else True


def _needed(source: StationTable, values: Arrays) -> Sequence[str]:
    """Return the variables of which a report must have at least one."""
    if source.asked:
        return source.asked
    return [name for name in MAIN_ROLES if name in values] or ["air_temperature"]


def _add_dew_point(values: Arrays) -> None:
    """Turn relative humidity into the dew point, where that is not given."""
    humidity = values.pop("relative_humidity", None)
    if humidity is not None and "air_temperature" in values:
        derived = quantities.dew_point(values["air_temperature"], humidity)
        given = values.get("dew_point_temperature", derived)
        values["dew_point_temperature"] = np.where(np.isnan(given), derived, given)
