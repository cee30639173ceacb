"""Finding the flashes in a dataset of frames."""

from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain
from typing import Any

import dask
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xsky.camera.camera import site_coords
from xsky.camera.frames import Frame, image_of, map_frames, map_runs
from xsky.core.checks import check_number
from xsky.core.clock import clock_of
from xsky.core.types import Nanoseconds, Pixels, Positions
from xsky.lightning.detect.breaks import find_breaks, frame_times
from xsky.lightning.detect.events import FrameOrigin, events_dataset, make_event, pack_events
from xsky.lightning.detect.first_look import is_beside_cut, take_first_look
from xsky.lightning.detect.flashes import Flash, FrameSets
from xsky.lightning.detect.inspection import COMPOSITE_SIZE, Inspection, Inspector, decode_composite
from xsky.lightning.detect.rejection import check_rules
from xsky.lightning.detect.runs import RunResult, screen_run
from xsky.lightning.detect.screen import Screen
from xsky.lightning.detect.tiles import Tiler
from xsky.lightning.detect.view import View
from xsky.lightning.learned.prediction import ModelLike, load_lightning_model
from xsky.parallel.cluster import compute
from xsky.parallel.threads import one_thread

#: Seconds between pulses of one flash. Most strokes follow within 0.1 s, and few after 0.3 s.
DEFAULT_GAP = 0.3

_MAX_GAP = 3600  # seconds; a larger value is surely in another unit
_RUNS_AT_ONCE = 512  # limits memory, as each run's result is under a megabyte


def lightning_events(
    ds: xr.Dataset,
    *,
    gap: float = DEFAULT_GAP,
    model: ModelLike | None = None,
    skip_rules: Collection[str] = (),
) -> xr.Dataset:
    """Find every flash in the frames, with its time and bearing.

    This reads all the frames, on Dask's current scheduler. It needs no training or thresholds.

    Parameters
    ----------
    ds
        Frames, as `xsky.open_camera` gives them. They may be sliced, cropped or edited.
    gap
        The most seconds from one pulse's last lit frame to the next one's first, within a flash.
    model
        From `xsky.lightning.fit`, or its path. It judges the candidates in place of the rules
        that it has learned, and adds a ``probability``. It needs the ``torch`` extra.
    skip_rules
        The rejection rules to switch off, such as ``["meteor", "lamp"]``. A rule's name is the
        ``objection`` that `lightning_candidates` gives.

    Returns
    -------
    xarray.Dataset
        One ``event`` per flash. ``azimuth`` and ``column`` are a channel's ground end, or the
        brightest part of a glow. ``azimuth_min`` to ``azimuth_max`` is the clockwise range that
        the flash spans. Azimuths are NaN if the camera has no lens. A glow that fills the sky has
        no place, so all of these are NaN. ``first_frame`` and ``last_frame`` count along `ds`'s
        time.

    Raises
    ------
    XskyError
        If a frame has no time, or the frames are under 16 pixels a side or show no sky.

    See Also
    --------
    xsky.find_lightning : The same from files to a table, resuming after an interruption.
    lightning_score : The score of every frame.
    lightning_candidates : The rejected candidates too.

    Examples
    --------
    >>> import numpy as np, xarray as xr, xsky
    >>> pixels = np.full((20, 60, 80, 3), 30, np.uint8)
    >>> pixels[[5, 8], 10:50, 60] = 255
    >>> time = np.arange(20) * np.timedelta64(20, "ms")
    >>> ds = xr.Dataset({"image": (("time", "y", "x", "band"), pixels)}, {"time": time})
    >>> flash = xsky.lightning.lightning_events(ds).isel(event=0)
    >>> [flash[name].item() for name in ("kind", "first_frame", "last_frame", "column")]
    ['channel', 5, 8, 60.0]
    """
    loaded = None if model is None else load_lightning_model(model)
    events, _ = find_and_inspect(
        ds, gap, Inspector(model=loaded, skip_rules=check_rules(skip_rules))
    )
    return events


def lightning_candidates(
    ds: xr.Dataset, *, gap: float = DEFAULT_GAP, skip_rules: Collection[str] = ()
) -> xr.Dataset:
    """Find all that passes the screen, lightning or not, to be labelled for `xsky.lightning.fit`.

    Parameters
    ----------
    ds, gap, skip_rules
        As for `lightning_events`.

    Returns
    -------
    xarray.Dataset
        Events as from `lightning_events`. Each also has its three-frame ``composite``, the
        physical rules' ``objection`` (empty for lightning), and a ``label`` of NaN to fill in.

    See Also
    --------
    xsky.export_candidates : Write candidates to a folder, to label them in a spreadsheet.

    Examples
    --------
    A red beacon blinks once:

    >>> import numpy as np, xarray as xr, xsky
    >>> pixels = np.full((20, 60, 80, 3), 30, np.uint8)
    >>> pixels[5, 20:40, 30:50, 0] = 255
    >>> time = np.arange(20) * np.timedelta64(20, "ms")
    >>> ds = xr.Dataset({"image": (("time", "y", "x", "band"), pixels)}, {"time": time})
    >>> xsky.lightning.lightning_candidates(ds)["objection"].item()
    'lamp'
    """
    inspector = Inspector(skip_rules=check_rules(skip_rules), keep_rejected=True, composites=True)
    events, inspections = find_and_inspect(ds, gap, inspector)
    composites = np.empty((len(inspections), COMPOSITE_SIZE, COMPOSITE_SIZE, 3), np.uint8)
    for index, inspection in enumerate(inspections):
        composites[index] = decode_composite(inspection.composite)
    return as_candidates(events, composites, labels=np.nan)


def as_candidates(events: xr.Dataset, composites: Any, labels: ArrayLike) -> xr.Dataset:
    """Give events their composites, as a NumPy or Dask array, and their labels."""
    composite_name = "brightness of the frames before (red), at (green) and after (blue) the best"
    label_name = "1 for lightning, and 0 for anything else"
    return events.assign(
        composite=(("event", "y", "x", "band"), composites, {"long_name": composite_name}),
        label=("event", np.full(len(composites), labels, float), {"long_name": label_name}),
    )


def check_gap(gap: float) -> None:
    """Refuse a gap that is not a sensible number of seconds."""
    check_number("gap, in seconds,", gap, 0, _MAX_GAP)


def find_and_inspect(
    ds: xr.Dataset, gap: float, inspector: Inspector
) -> tuple[xr.Dataset, list[Inspection]]:
    """Give the table of events, and the inspection of each event."""
    check_gap(gap)
    image = image_of(ds)
    view = View.of(image)
    times = frame_times(image)
    flashes, inspections = _screen_all(image, times, view, gap, inspector)
    missing = [flash.frame_sets for flash in flashes if flash.frame_sets not in inspections]
    inspections |= _read_and_inspect(missing, image, view, inspector)

    sources = _coordinate_or_default(image, "source", "")
    source_frames = _coordinate_or_default(image, "source_frame", np.arange(len(times)))

    def origin_of(position: int) -> FrameOrigin:
        return FrameOrigin(times[position], sources[position], source_frames[position])

    events = []
    event_inspections = []
    for flash in flashes:
        inspection = inspections[flash.frame_sets]
        event = make_event(flash, inspection, origin_of, inspector)
        if event is not None:
            events.append(event)
            event_inspections.append(inspection)
    table = events_dataset(
        pack_events(events),
        clock=clock_of(image),
        site=site_coords(image),
        gap=gap,
        inspector=inspector,
        history=ds.attrs.get("history", ""),
    )
    return table, event_inspections


def _coordinate_or_default(image: xr.DataArray, name: str, default: Any) -> Any:
    """Give a coordinate's value for every frame, even if it is a scalar or is missing."""
    return np.broadcast_to(image.coords.get(name, default), len(image))


def _screen_all(
    image: xr.DataArray, times: Nanoseconds, view: View, gap: float, inspector: Inspector
) -> tuple[list[Flash], dict[FrameSets, Inspection]]:
    """Screen runs of frames in parallel and join them, leaving out those that are surely quiet.

    Gives every candidate flash, and the inspections that the workers were able to make.
    """
    after_break = find_breaks(times)
    time_step = int(np.median(np.diff(times))) if len(times) > 1 else 0
    is_needed = take_first_look(image, times, after_break, view, gap)
    after_break[1:] |= ~is_needed[:-1]
    positions = np.flatnonzero(is_needed)
    breaks = positions[after_break[positions]]
    task = partial(_screen_run, inspector, view, breaks, time_step, gap)
    runs = map_runs(task, image, positions=positions)

    # The screen counts only the frames that it is given, so its results are indices of `positions`.
    screen = Screen(gap, sectors=Tiler(view).sectors)
    found: list[Flash] = []
    inspected: dict[FrameSets, Inspection] = {}
    start = 0
    for first_run in range(0, len(runs), _RUNS_AT_ONCE):
        for result in compute(*runs[first_run : first_run + _RUNS_AT_ONCE]):
            in_run = positions[start : start + len(result.summary)]
            found += screen.push(result.summary, times[in_run], after_break[in_run])
            inspected |= result.inspections_from(start)
            start += len(in_run)
    found += screen.finish()

    flashes = []
    inspections = {}
    for candidate in found:
        flash = candidate.shifted(int(positions[candidate.first]) - candidate.first)
        if is_beside_cut(flash.first, is_needed):
            continue
        flashes.append(flash)
        if candidate.frame_sets in inspected:
            inspections[flash.frame_sets] = inspected[candidate.frame_sets]
    return flashes, inspections


def _screen_run(
    inspector: Inspector,
    view: View,
    breaks: Positions,
    time_step: int,
    gap: float,
    frames: Iterator[Frame],
    positions: Positions,
) -> RunResult:
    """Screen a run with evenly spaced times, which keeps the real times out of the task graph."""
    approximate_times = time_step * np.arange(len(positions))
    after_break = np.isin(positions, breaks)
    return screen_run(frames, approximate_times, after_break, view, gap, inspector)


def _read_and_inspect(
    missing: list[FrameSets], image: xr.DataArray, view: View, inspector: Inspector
) -> dict[FrameSets, Inspection]:
    """Inspect the flashes that no worker inspected, reading only the frames that they need."""
    if not missing:
        return {}
    needed_by_flash = [inspector.frames_needed(frame_sets) for frame_sets in missing]
    positions = np.unique(np.concatenate(needed_by_flash))
    pictures = map_frames(_rgb, image, shape=image.shape[1:], dtype=np.uint8, positions=positions)
    blocks = pictures.to_delayed().ravel()
    block_ends = np.cumsum(pictures.chunks[0])
    positions_by_block = np.split(positions, block_ends[:-1])
    shared_view = dask.delayed(view, traverse=False)
    shared_inspector = dask.delayed(inspector, traverse=False)

    tasks = []
    for frame_sets, needed in zip(missing, needed_by_flash, strict=True):
        indices = np.searchsorted(positions, needed)
        block_numbers = np.unique(np.searchsorted(block_ends, indices, side="right"))
        block_positions = np.concatenate([positions_by_block[number] for number in block_numbers])
        task = dask.delayed(_inspect_blocks)(
            frame_sets, block_positions, list(blocks[block_numbers]), shared_view, shared_inspector
        )
        tasks.append(task)
    return dict(zip(missing, compute(*tasks), strict=True))


def _rgb(frame: Frame) -> Pixels:
    return frame.rgb()


@one_thread()
def _inspect_blocks(
    frame_sets: FrameSets,
    positions: Positions,
    blocks: list[Pixels],
    view: View,
    inspector: Inspector,
) -> Inspection:
    """Inspect one flash, from blocks that together hold the frames at `positions`."""
    pictures = dict(zip(positions, chain.from_iterable(blocks), strict=True))
    return inspector.inspect(frame_sets, lambda position: pictures[position], view)
