"""Finding the flashes in a dataset of frames."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import dask
import numpy as np
import xarray as xr

from xsky.core.camera import site_coords
from xsky.core.clock import clock_of
from xsky.core.errors import XskyError
from xsky.core.frames import Frame, image_of, map_frames, map_runs
from xsky.core.lens import check_number
from xsky.core.source import Pixels, Positions
from xsky.core.threads import one_thread
from xsky.lightning.events import as_event, events_dataset
from xsky.lightning.flashes import Flash, Pairs
from xsky.lightning.locate import Sighting, locate
from xsky.lightning.scan import Scan, scan
from xsky.lightning.screen import Screen, Ticks, find_breaks
from xsky.lightning.view import View

#: Seconds between pulses of one flash. Most strokes follow within 0.1 s, and few after 0.3 s.
GAP = 0.3

_RUNS_AT_ONCE = 512  # each hands back under a megabyte


def lightning_events(ds: xr.Dataset, *, gap: float = GAP) -> xr.Dataset:
    """Find every flash in the frames, with its time and bearing.

    This reads all the frames, on Dask's current scheduler. It needs no training or thresholds.

    Parameters
    ----------
    ds
        Frames, as `xsky.open_camera` gives them; they may be sliced, cropped or edited.
    gap
        The most seconds from one pulse's last lit frame to the next one's first, within a flash.

    Returns
    -------
    xarray.Dataset
        One ``event`` per flash. ``azimuth`` and ``column`` are a channel's ground end, or the
        brightest part of a glow, and ``azimuth_min`` to ``azimuth_max`` is the clockwise range
        that the flash spans. Azimuths are NaN without a camera's lens, and so is every place for a
        glow that fills the sky. ``first_frame`` and ``last_frame`` count along `ds`'s time.

    Examples
    --------
    >>> pixels = np.full((20, 60, 80, 3), 30, np.uint8)
    >>> pixels[[5, 8], 10:50, 60] = 255
    >>> time = np.arange(20) * np.timedelta64(20, "ms")
    >>> ds = xr.Dataset({"image": (("time", "y", "x", "band"), pixels)}, {"time": time})
    >>> flash = lightning_events(ds).isel(event=0)
    >>> [flash[name].item() for name in ("kind", "first_frame", "last_frame", "column")]
    ['channel', 5, 8, 60.0]
    """
    check_gap(gap)
    image = image_of(ds)
    view, times = View.of(image), ticks_of(image)
    fresh = find_breaks(times)
    step = int(np.median(np.diff(times))) if len(times) > 1 else 0
    runs = map_runs(partial(_scan_run, view, np.flatnonzero(fresh), step, gap), image)

    screen, start = Screen(gap), 0
    flashes: list[Flash] = []
    sightings: dict[Pairs, Sighting] = {}
    for batch in range(0, len(runs), _RUNS_AT_ONCE):
        for result in dask.compute(*runs[batch : batch + _RUNS_AT_ONCE]):
            held = slice(start, start + len(result.summary))
            flashes += screen.push(result.summary, times[held], fresh[held])
            sightings |= result.sightings_from(start)
            start = held.stop
    flashes += screen.finish()
    sightings |= _look_again([f.pairs for f in flashes if f.pairs not in sightings], image, view)

    sources = _labels(image, "source", "")
    source_frames = _labels(image, "source_frame", np.arange(len(times)))

    def label(position: int) -> tuple[int, str, int]:
        return times[position], sources[position], source_frames[position]

    events = (as_event(flash, sightings[flash.pairs], label) for flash in flashes)
    return events_dataset(
        [event for event in events if event],
        clock=clock_of(image),
        site=site_coords(image),
        gap=gap,
        history=ds.attrs.get("history", ""),
    )


def check_gap(gap: float) -> None:
    """Refuse a gap that is not a sensible number of seconds."""
    check_number("gap, in seconds,", gap, 0, 3600)


def ticks_of(image: xr.DataArray) -> Ticks:
    """Give the frames' times in nanoseconds."""
    times = image["time"].to_numpy()
    if times.dtype.kind not in "mM" or np.isnat(times).any():
        raise XskyError(
            "Finding lightning needs every frame's time, as a date or a duration. Give them: "
            "ds.assign_coords(time=np.arange(ds.sizes['time']) * np.timedelta64(20, 'ms'))."
        )
    return times.astype(f"{times.dtype.kind}8[ns]", copy=False).view(np.int64)


def _labels(image: xr.DataArray, name: str, default: Any) -> Any:
    return np.broadcast_to(image.coords.get(name, default), len(image))


def _scan_run(
    view: View,
    breaks: Positions,
    step: int,
    gap: float,
    frames: Iterator[Frame],
    positions: Positions,
) -> Scan:
    return scan(frames, step * np.arange(len(positions)), np.isin(positions, breaks), view, gap)


def _look_again(wanted: list[Pairs], image: xr.DataArray, view: View) -> dict[Pairs, Sighting]:
    """Locate the flashes that no run saw whole, reading only their own frames."""
    if not wanted:
        return {}
    positions = np.unique(np.concatenate(wanted))
    pictures = map_frames(_rgb, image, shape=image.shape[1:], dtype=np.uint8, positions=positions)
    blocks, edges = pictures.to_delayed().ravel(), np.cumsum([0, *pictures.chunks[0]])
    shared_view = dask.delayed(view, traverse=False)
    tasks = []
    for pairs in wanted:
        owners = np.unique(np.searchsorted(edges, np.searchsorted(positions, pairs), "right") - 1)
        held = np.concatenate([positions[edges[owner] : edges[owner + 1]] for owner in owners])
        tasks.append(dask.delayed(_look)(pairs, held, list(blocks[owners]), shared_view))
    return dict(zip(wanted, dask.compute(*tasks), strict=True))


def _rgb(frame: Frame) -> Pixels:
    return frame.rgb()


def _look(pairs: Pairs, held: Positions, blocks: list[Pixels], view: View) -> Sighting:
    pictures = dict(zip(held, (picture for block in blocks for picture in block), strict=True))
    with one_thread():
        return locate(pairs, pictures.__getitem__, view)
