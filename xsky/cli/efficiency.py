"""``xsky efficiency``."""

from pathlib import Path
from typing import Annotated

import typer
import xarray as xr

import xsky
from xsky.cli import common, table_options
from xsky.cli.bearings import CurrentUnits, MaxOffset, Output, Picture, open_events, picture_path
from xsky.cli.frames import Reading, reads_frames
from xsky.core.errors import FileError, XskyError
from xsky.io.lazy import open_saved
from xsky.io.results import check_result_path, write_result
from xsky.plot.figures import save_figure


@reads_frames
def efficiency(
    events: Annotated[str, typer.Argument(help="A table that xsky lightning wrote.")],
    strokes: Annotated[list[str], typer.Argument(help="A network's files, folders or globs.")],
    frames: Annotated[
        list[str] | None,
        typer.Option(help="The videos or cube that were searched. It may be repeated."),
    ] = None,
    recorded: Annotated[
        list[str] | None,
        typer.Option(
            help="In place of --frames: START/END of a recording, in UTC if the zone is known. "
            "It may be repeated."
        ),
    ] = None,
    output: Output = Path("efficiency.csv"),
    picture: Picture = None,
    stroke_timezone: Annotated[
        str | None, typer.Option(help="The strokes' zone, if they state none: Asia/Shanghai.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="The strokes' text encoding.")] = None,
    strikes: Annotated[
        Path | None,
        typer.Option(help="A .nc or .zarr from xsky triangulate, for the ranges of flashes."),
    ] = None,
    ranges: Annotated[
        str | None, typer.Option(help="The edges of the classes of range, in metres: 0,20e3,50e3.")
    ] = None,
    currents: Annotated[
        str | None, typer.Option(help="The edges of the classes of current, in kA: 0,20,inf.")
    ] = None,
    columns: table_options.ColumnsOption = None,
    units: CurrentUnits = None,
    time_format: table_options.TimeFormatOption = None,
    layout: table_options.LayoutOption = None,
    clock_offset: Annotated[
        float | None,
        typer.Option(help="Seconds by which the camera is ahead; by default, estimated."),
    ] = None,
    max_offset: MaxOffset = 120.0,
    *,
    reading: Reading,
) -> None:
    """Count the network's strokes that a camera saw, and the camera's flashes that it located."""
    from matplotlib.figure import Figure

    from xsky.lightning.locate import efficiency as science
    from xsky.plot.efficiency import FIGURE_SIZE, PANEL_COUNT, plot_efficiency

    check_result_path(output)
    picture = picture_path(picture, output)
    if bool(frames) == bool(recorded):
        raise XskyError("Say when the camera was recording: give either --frames or --recorded.")
    located = table_options.open_strokes(
        strokes,
        columns=columns,
        units=units,
        timezone=stroke_timezone,
        time_format=time_format,
        encoding=encoding,
        layout=layout,
    )
    recording: science.Recording
    if frames:
        recording = xsky.open_camera(common.one_source(frames), errors="skip", **reading)
    else:
        recording = [text.partition("/")[::2] for text in recorded or ()]
    result = science.detection_efficiency(
        open_events(events),
        located,
        recording,
        camera=reading["camera"],
        strikes=_open_strikes(strikes) if strikes else None,
        ranges=_parse_edges("--ranges", ranges) if ranges else science.DEFAULT_RANGES,
        currents=_parse_edges("--currents", currents) if currents else science.DEFAULT_CURRENTS,
        clock_offset=clock_offset,
        max_offset=max_offset,
    )
    is_csv = output.suffix.lower() == ".csv"
    write_result(science.efficiency_table(result) if is_csv else result, output)
    figure = Figure(figsize=FIGURE_SIZE, layout="constrained")
    axes = plot_efficiency(result, ax=figure.subplots(1, PANEL_COUNT))
    save_figure(figure, picture)
    common.console.print(f"{axes[0].get_title()}. {axes[-1].get_title()}.")
    common.console.print(f"Wrote {output} and {picture}.")


def _open_strikes(path: Path) -> xr.Dataset:
    if path.suffix.lower() == ".csv":
        cause = "a CSV does not hold each station's ranges"
        raise FileError(path, cause, "Run xsky triangulate again, with -o strikes.nc.")
    return open_saved(path, "Give a .nc or .zarr that xsky triangulate wrote.").load()


def _parse_edges(option: str, text: str) -> list[float]:
    try:
        return [float(edge) for edge in text.split(",")]
    except ValueError:
        raise XskyError(f"{option} is {text}, but must be numbers with commas: 0,10,20.") from None
