"""Stations' names, and the lists that say where stations are."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from xsky.core.errors import FileError, XskyError
from xsky.core.sphere import wrap_longitude
from xsky.core.types import PathLike
from xsky.io.tables.description import Description
from xsky.io.tables.guessing import place
from xsky.io.tables.guessing.search import guess_role
from xsky.io.tables.parsing import parse_tables
from xsky.io.tables.rows import Tally, find_decimal_mark, read_positions
from xsky.io.tables.saved import unguarded
from xsky.io.tables.sources import DATAFRAME
from xsky.io.tables.stations.quantities import ValueReader
from xsky.io.tables.table import Table
from xsky.io.tables.texts import read_texts

Positions = PathLike | pd.DataFrame | Mapping[str, Sequence[float]]

_EXPECTED = "station, latitude and longitude"


def station_name(text: str) -> str:
    """Undo what a spreadsheet does to an id: ".0", thousands marks, or a guarding apostrophe."""
    if text.isalnum():
        return text
    if re.fullmatch(r"\d{1,3}([,\xa0\u202f]\d{3})+", text):
        return re.sub(r"\D", "", text)
    return unguarded(re.sub(r"^(\d+)\.0$", r"\1", text))


def look_up(places: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Return each station's place, or NaN. Station 07005 is also 7005, if no other is."""
    unpadded = places.set_axis(places.index.str.lstrip("0"))
    unpadded = unpadded[~unpadded.index.duplicated(keep=False)]
    exact = places.reindex(list(names)).reset_index(drop=True)
    alike = unpadded.reindex([name.lstrip("0") for name in names]).reset_index(drop=True)
    return exact.where(exact["latitude"].notna(), alike, axis=0)


def read_places(source: Positions, encoding: str | None) -> pd.DataFrame:
    """Return latitude, longitude and perhaps altitude, by station."""
    if isinstance(source, Mapping):
        return _from_mapping(source)
    if isinstance(source, pd.DataFrame):
        path, places = DATAFRAME, _from_tables([Table.from_frame(DATAFRAME, source)])
    else:
        path, texts = str(source), read_texts(source, encoding)
        places = _from_tables(parse_tables(path, texts, known=place.is_place, expected=_EXPECTED))
    places = places.drop_duplicates(["station", "latitude", "longitude"])
    twice = places["station"][places["station"].duplicated()]
    if len(twice):
        raise FileError(path, f"it puts {twice.iloc[0]!r} in two places", "Keep one of them.")
    return places.set_index("station")


def _from_mapping(source: Mapping[str, Sequence[float]]) -> pd.DataFrame:
    shapes = {np.shape(position) for position in source.values()}
    if shapes not in ({(2,)}, {(3,)}):
        raise XskyError(
            "positions= must give each station's (latitude, longitude), or each station's "
            "(latitude, longitude, altitude)."
        )
    names = ["latitude", "longitude", "altitude"][: shapes.pop()[0]]
    places = pd.DataFrame(list(source.values()), list(map(str, source)), names, float)
    if not places["latitude"].between(-90, 90).all():
        raise XskyError("A latitude in positions= lies beyond 90. Give (latitude, longitude).")
    return places.assign(longitude=wrap_longitude(places["longitude"]))


def _from_tables(tables: Sequence[Table]) -> pd.DataFrame:
    for table in tables:
        description = Description(table)
        place.guess_position(description)
        place.guess_station(description)
        names = description.column("station")
        if names and "latitude" in description:
            break
    else:
        remedy = f"Head its columns {_EXPECTED}."
        raise FileError(tables[0].path, "it is no list of stations", remedy)
    keep = np.ones(len(table), bool)
    latitude, longitude = read_positions(description, table, keep, Tally())
    places = {"station": names.map(station_name), "latitude": latitude, "longitude": longitude}
    guess_role(description, "altitude", place.ALTITUDE)
    altitude = description.column("altitude")
    if altitude:
        description.assign("altitude", altitude.index, "m")
        values = ValueReader(table, find_decimal_mark(description) or ".", False, ())
        places["altitude"] = values.quantity("altitude", description.roles["altitude"])
    return pd.DataFrame(places)[keep]
