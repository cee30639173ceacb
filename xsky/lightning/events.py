"""The table of flashes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from xsky.core.camera import AZIMUTH_ATTRS, ELEVATION_ATTRS
from xsky.core.cf import describe
from xsky.core.clock import Clock, mark
from xsky.lightning.flashes import Flash
from xsky.lightning.looking import Inspector, Sighting

#: One row of the table, in plain numbers and text. Times are nanoseconds.
Event = dict[str, Any]

_NUMBER, _DEGREES = {"units": "1"}, {"units": "degree"}
_COLUMNS: dict[str, tuple[Any, dict[str, str]]] = {
    "time": (np.int64, {}),
    "end_time": (np.int64, {"long_name": "time of the last lit frame"}),
    "kind": (object, {"long_name": "channel if one is seen, and otherwise glow"}),
    "azimuth": (float, AZIMUTH_ATTRS),
    "azimuth_min": (float, AZIMUTH_ATTRS | {"long_name": "anticlockwise end of the flash"}),
    "azimuth_max": (float, AZIMUTH_ATTRS | {"long_name": "clockwise end of the flash"}),
    "azimuth_uncertainty": (float, _DEGREES | {"long_name": "standard deviation of the azimuth"}),
    "elevation": (float, ELEVATION_ATTRS),
    "pulse_count": (np.int32, _NUMBER | {"long_name": "number of separate brightenings"}),
    "score": (float, _NUMBER | {"long_name": "highest lightning score, from 1 up"}),
    "source": (object, {}),
    "source_frame": (np.int32, {}),
    "first_frame": (np.int64, _NUMBER | {"long_name": "position of the first lit frame"}),
    "last_frame": (np.int64, _NUMBER | {"long_name": "position of the last lit frame"}),
    "best_frame": (np.int64, _NUMBER | {"long_name": "position of the frame that gave the place"}),
    "column": (float, _NUMBER | {"long_name": "pixel column of the flash's place"}),
    "row": (float, _NUMBER | {"long_name": "pixel row of the flash's place"}),
    "column_min": (float, _NUMBER | {"long_name": "leftmost pixel column of the flash"}),
    "column_max": (float, _NUMBER | {"long_name": "rightmost pixel column of the flash"}),
    "probability": (float, _NUMBER | {"long_name": "a model's probability of lightning"}),
    "objection": (object, {"long_name": "why it was taken for something other than lightning"}),
}


def as_event(
    flash: Flash,
    sighting: Sighting,
    label: Callable[[int], tuple[int, str, int]],
    inspector: Inspector,
) -> Event | None:
    """Make a flash's row, unless a close look has shown it not to be lightning.

    `label` gives the time, source and source frame at a position.
    """
    if flash.only_lines and sighting.place.kind != "channel":
        return None
    if (objection := inspector.objection(flash, sighting)) and not inspector.candidates:
        return None
    time, source, source_frame = label(flash.first)
    known: Event = vars(sighting.place) | {
        "time": time,
        "end_time": label(flash.last)[0],
        "pulse_count": flash.course.pulse_count,
        "score": flash.score,
        "source": source,
        "source_frame": source_frame,
        "first_frame": flash.first,
        "last_frame": flash.last,
        "best_frame": flash.shots[sighting.shot].lit,
        "probability": sighting.probability,
        "objection": objection,
    }
    for name in (name for name, (dtype, _) in _COLUMNS.items() if dtype is float):
        known[name] = round(known[name], 2)
        if name.startswith("azimuth") and known[name] == 360:
            known[name] = 0
    return {name: np.array(known[name], dtype).item() for name, (dtype, _) in _COLUMNS.items()}


def events_dataset(
    events: Sequence[Event],
    *,
    clock: Clock,
    site: Mapping[str, xr.Variable],
    gap: float,
    inspector: Inspector,
    history: str = "",
) -> xr.Dataset:
    """Gather rows into a described dataset."""
    variables, wanted = {}, {"probability": inspector.model, "objection": inspector.candidates}
    for name, (dtype, attrs) in _COLUMNS.items():
        if not wanted.get(name, True):
            continue
        values = np.array([event[name] for event in events], dtype)
        if name.endswith("time"):
            values = values.view("m8[ns]" if clock == "elapsed" else "M8[ns]")
        variables[name] = "event", values, dict(attrs)
    # Along the table, the site survives being joined to another camera's.
    coords = {name: item.set_dims({"event": len(events)}).copy() for name, item in site.items()}
    ds = mark(xr.Dataset(variables, coords).set_coords("time"), clock == "utc")
    for name in () if events else {"kind", "source", "station", "objection"} & set(ds.variables):
        ds[name] = ds[name].astype(str)  # xarray would save an empty array of objects as numbers
    model = f", model={inspector.model.method} {inspector.model.token}" if inspector.model else ""
    call = f"lightning_{'candidates' if inspector.candidates else 'events'}(gap={gap:g}{model})"
    return describe(ds, title="Lightning events", call=call, kind="events", history=history)
