"""The commands ``xsky visibility events`` and ``label``."""

from pathlib import Path
from typing import Annotated

import typer
import xarray as xr

import xsky
from xsky.cli import common
from xsky.cli.frames import Reading, reads_frames
from xsky.cli.visibility_options import Table, Threshold, open_observations, reads_table
from xsky.core.errors import FileError
from xsky.core.fog import FOG_LIMIT
from xsky.io.results import check_result_path, write_result


@common.computes
@reads_table
def events(
    source: Annotated[str, typer.Argument(help="A camera's series, or stations' reports.")],
    output: Annotated[
        Path, common.option("The events: .csv, .nc or .zarr.", None, "--output", "-o")
    ] = Path("fog-events.csv"),
    hours: Annotated[Path | None, common.option("A table of the hours of fog in each day.")] = None,
    threshold: Threshold = FOG_LIMIT,
    clear_above: Annotated[
        float | None, common.option("Fog ends at this many metres; by default, 20% more.")
    ] = None,
    min_duration: Annotated[str, common.option("Leave out shorter events: 30min.")] = "0min",
    max_gap: Annotated[str | None, common.option("A longer gap ends an event: 3h.")] = None,
    timezone: Annotated[
        str | None, common.option("The zone of the days, and of a clock that states none.")
    ] = None,
    *,
    table: Table,
) -> None:
    """List each fog's onset, clearance and lowest visibility."""
    from xsky.visibility.events import count_possible_fog

    for path in filter(None, (output, hours)):
        check_result_path(path)
    readings = _camera_series(source)
    if readings is None:
        readings = open_observations(source, table, default_timezone=timezone)
    found = xsky.visibility.fog_events(
        readings,
        threshold=threshold,
        clear_above=clear_above,
        min_duration=min_duration,
        max_gap=max_gap,
    )
    if hours:
        by_day = xsky.visibility.fog_hours(
            readings,
            threshold=threshold,
            clear_above=clear_above,
            max_gap=max_gap,
            timezone=timezone,
        )
        write_result(by_day, hours)
    write_result(found, output)
    total = found["duration"].to_numpy().sum().astype("m8[s]").astype(int) / 3600
    written = " and ".join(str(path) for path in (output, hours) if path)
    text = f"{found.sizes['event']:,} fog events, {total:,.1f} hours."
    missing = int(readings["visibility"].isnull().sum())
    if missing:
        text += f" {missing:,} of {readings['visibility'].size:,} rows have no visibility."
    doubtful = count_possible_fog(readings)
    if doubtful:
        text += f" {doubtful:,} of those may be fog."
    common.console.print(f"{text} Wrote {written}.")


def _camera_series(source: str) -> xr.Dataset | None:
    """Open what ``xsky visibility run`` wrote; None if the source is something else."""
    from xsky.io.tables.series import open_series

    try:
        series = open_series(source)
    except FileError:
        return None
    return series if "quality_flag" in series else None


@reads_frames
def label(
    sources: common.Sources,
    output: Annotated[Path, common.option("A new folder.", None, "--output", "-o")] = Path(
        "to-label"
    ),
    count: Annotated[int, common.option("How many frames to choose.")] = 20,
    *,
    reading: Reading,
) -> None:
    """Choose frames for you to label, for a camera with no meter."""
    from xsky.cli.visibility_summary import LABELS_NAME, write_frames_to_label

    if output.exists():
        raise FileError(output, "it already exists, and may hold your labels", "Give a new name.")
    frames = xsky.open_camera(common.one_source(sources), **reading)
    with common.errors.status("Reading frames"):
        write_frames_to_label(xsky.visibility.frames_to_label(frames, count=count), output)
    table = output / LABELS_NAME
    common.console.print(
        f"Wrote {count} pictures to {output}. Put each one's visibility in {table}, and then give "
        f"--labels {table} to 'xsky visibility fit'."
    )
