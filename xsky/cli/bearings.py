"""``xsky calibrate``, ``match``, ``merge`` and ``triangulate``."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
import typer
import xarray as xr

import xsky
from xsky.cli import common, table_options
from xsky.cli.frames import Reading, reads_frames
from xsky.core.errors import FileError, XskyError
from xsky.core.outputs import may_overwrite
from xsky.io.results import check_result_path, write_result
from xsky.plot.figures import save_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PICTURE_SUFFIXES = (".png", ".jpg", ".pdf", ".svg")
_MIN_PRINTED_OFFSET = 0.005  # seconds; a smaller one would be printed as 0.00

Events = Annotated[list[str], typer.Argument(help="Tables that xsky lightning wrote.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="The table: .csv, .nc or .zarr.")]
Picture = Annotated[
    Path | None, typer.Option(help="The picture; by default, a PNG beside the output.")
]
CurrentUnits = Annotated[
    str | None, typer.Option(help="The unit of the peak current, if unstated: kA or A.")
]
MaxOffset = Annotated[
    float, typer.Option(help="The largest difference between clocks, in seconds.")
]
MaxRange = Annotated[
    float, typer.Option(help="The greatest distance at which a flash is seen, in metres.")
]


@reads_frames
def calibrate(
    sources: common.Sources,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The camera file to write.")
    ] = Path("camera.toml"),
    picture: Picture = None,
    latitude: Annotated[float | None, typer.Option(help="Degrees north.")] = None,
    longitude: Annotated[float | None, typer.Option(help="Degrees east.")] = None,
    lens: Annotated[
        Literal["fisheye", "directional"] | None,
        typer.Option(help="For the sun; by default the camera file's, or else fisheye."),
    ] = None,
    handedness: Annotated[
        Literal["anticlockwise", "clockwise"] | None,
        typer.Option(help="A fisheye's; anticlockwise unless the camera mirrors."),
    ] = None,
    max_tilt: Annotated[float, typer.Option(help="A fisheye's largest tilt, in degrees.")] = 5.0,
    sun: Annotated[
        list[str] | None,
        typer.Option(
            help="FRAME,COLUMN,ROW: the sun's pixel in a frame, given by its file's name or its "
            "number from 0. It may be repeated."
        ),
    ] = None,
    landmark: Annotated[
        list[str] | None,
        typer.Option(
            help="Use COLUMN,ROW,AZIMUTH or COLUMN,ROW,LATITUDE,LONGITUDE, and not the sun. "
            "It may be repeated."
        ),
    ] = None,
    field_of_view: Annotated[
        float | None, typer.Option(help="A directional lens's width in degrees, for a landmark.")
    ] = None,
    *,
    reading: Reading,
) -> None:
    """Find where a camera points, from the sun or a landmark, and write its camera file."""
    from xsky import calibration
    from xsky.plot.calibration import draw_landmarks, draw_sun_fit

    check_result_path(output, (".toml",))
    if picture is None and output.with_suffix(".png").resolve() in {
        Path(s).resolve() for s in sources
    }:
        picture = output.with_name(f"{output.stem}-check.png")
    picture = picture_path(picture, output)
    _check_may_write(output, camera_file=reading["camera"])
    shared_options: dict[str, Any] = {
        "latitude": latitude,
        "longitude": longitude,
        "handedness": handedness,
    }
    landmarks = _parse_landmarks(landmark) if landmark else None
    if field_of_view is not None and not landmarks:
        raise XskyError(
            "--field-of-view is for a landmark; the sun gives it by itself. Add --landmark, or "
            "give --lens directional in its place."
        )
    if sun and landmarks:
        raise XskyError("Give either --sun or --landmark.")
    if lens and landmarks:
        raise XskyError(
            "--lens is for the sun. With --landmark, give --field-of-view for a directional lens, "
            "or --handedness for a fisheye."
        )
    ds = xsky.open_camera(common.one_source(sources), errors="skip", **reading)
    if xsky.Camera.of(ds) is None:
        ds = xsky.Camera(name=output.stem).attach(ds)
    if landmarks:
        camera = calibration.calibrate_from_landmark(
            ds, field_of_view=field_of_view, **landmarks, **shared_options
        )
        figure = draw_landmarks(ds, camera, column=landmarks["column"], row=landmarks["row"])
    else:
        pixels = _parse_sun_pixels(sun, ds) if sun else {}
        fit = calibration.fit_sun(ds, lens=lens, max_tilt=max_tilt, **pixels, **shared_options)
        camera = fit.camera
        figure = draw_sun_fit(ds, fit)
    save_figure(figure, picture)
    replace(camera, timezone=reading["timezone"] or camera.timezone).save(output)
    common.console.print(f"{figure.get_suptitle()} Wrote {output}; check it by {picture}.")


@common.computes
def match(
    events: Annotated[str, typer.Argument(help="A table that xsky lightning wrote.")],
    strokes: Annotated[list[str], typer.Argument(help="A network's files, folders or globs.")],
    output: Output = Path("matched.csv"),
    picture: Picture = None,
    timezone: Annotated[
        str | None, typer.Option(help="The strokes' zone, if they state none: Asia/Shanghai.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="The strokes' text encoding.")] = None,
    columns: table_options.ColumnsOption = None,
    units: CurrentUnits = None,
    time_format: table_options.TimeFormatOption = None,
    layout: table_options.LayoutOption = None,
    clock_offset: Annotated[
        float | None,
        typer.Option(help="Seconds by which the camera is ahead; by default, estimated."),
    ] = None,
    max_offset: MaxOffset = 120.0,
    max_range: MaxRange = 200_000.0,
) -> None:
    """Match flashes to a location network's strokes, to add their range and peak current."""
    from xsky.plot.strikes import plot_matches

    check_result_path(output)
    picture = picture_path(picture, output)
    located = table_options.open_strokes(
        strokes,
        columns=columns,
        units=units,
        timezone=timezone,
        time_format=time_format,
        encoding=encoding,
        layout=layout,
    )
    matched = open_events(events).sky.match_strokes(
        located,
        clock_offset=clock_offset,
        max_offset=max_offset,
        max_range=max_range,
    )
    write_result(matched, output)
    save_figure(_draw_map(plot_matches, matched), picture)
    count = int((matched["stroke_count"] > 0).sum())
    common.console.print(f"Matched {count:,} of {matched.sizes['event']:,} flashes.")
    names, offsets = xr.broadcast(matched["station"], matched["clock_offset"])
    for name in np.unique(names):
        _print_offset(name, offsets[names == name])
    common.console.print(f"Wrote {output} and {picture}.")


@common.computes
def merge(
    events: Events, output: Output = Path("merged.csv"), max_offset: MaxOffset = 120.0
) -> None:
    """Merge the flashes of one station's cameras, so that each appears once."""
    check_result_path(output)
    tables = [open_events(path, needs_position=False) for path in events]
    merged = xsky.merge_events(*tables, max_offset=max_offset)
    write_result(merged, output)
    shared = int((merged["camera_count"] > 1).sum())
    common.console.print(
        f"Flashes: {merged.sizes['event']:,}, of which {shared:,} were seen by several cameras. "
        f"Wrote {output}."
    )


@common.computes
def triangulate(
    events: Events,
    output: Output = Path("strikes.csv"),
    picture: Picture = None,
    max_offset: MaxOffset = 120.0,
    max_range: MaxRange = 100_000.0,
) -> None:
    """Locate the flashes that two or more stations saw, with error ellipses and a map."""
    from xsky.plot.strikes import plot_strikes

    check_result_path(output)
    picture = picture_path(picture, output)
    tables = [open_events(path) for path in events]
    strikes = xsky.triangulate(*tables, max_offset=max_offset, max_range=max_range)
    # A CSV file has one dimension, so it leaves out the values for each station.
    is_csv = output.suffix.lower() == ".csv"
    write_result(strikes.drop_dims("site") if is_csv else strikes, output)
    save_figure(_draw_map(plot_strikes, strikes), picture)
    common.console.print(f"Located {strikes.sizes['event']:,} flashes.")
    for name in strikes["station"].to_numpy():
        _print_offset(name, strikes["clock_offset"].sel(station=name))
    common.console.print(f"Wrote {output} and {picture}.")


def _check_may_write(output: Path, camera_file: Path | None) -> None:
    """Refuse to overwrite a camera file, unless it is the one that is being updated."""
    if not output.exists():
        return
    is_update = camera_file is not None and camera_file.exists() and camera_file.samefile(output)
    if not (is_update or may_overwrite()):
        remedy = f"Add --camera {output} to update it and keep its masks, or write to another name."
        raise FileError(output, "it is there already", remedy)


def _parse_sun_pixels(texts: list[str], ds: xr.Dataset) -> dict[str, Any]:
    """Turn the texts of ``--sun`` into a column and a row for each frame."""
    names = ds["source"].to_numpy()
    pixels = np.full((len(names), 2), np.nan)
    for text in texts:
        frame, *pixel = text.rsplit(",", 2)
        try:
            if frame.isdecimal():
                position = int(frame)
            else:
                position = np.flatnonzero(names == Path(frame).name).item()
            column, row = map(float, pixel)
            pixels[position] = column, row
        except (ValueError, IndexError):
            raise XskyError(
                f"--sun is {text}, but must be FRAME,COLUMN,ROW. FRAME is the name of one still, "
                f"or a frame's number from 0 to {len(names) - 1}."
            ) from None
    return {"column": pixels[:, 0], "row": pixels[:, 1]}


def _parse_landmarks(texts: list[str]) -> dict[str, Any]:
    """Turn the texts of ``--landmark`` into keywords for `xsky.calibrate_from_landmark`."""
    try:
        numbers = np.array([text.split(",") for text in texts], float)
    except ValueError:
        numbers = np.empty((0, 0))  # refused below
    if numbers.shape[1] not in (3, 4):
        raise XskyError(
            f"--landmark is {' and '.join(texts)}, but must be COLUMN,ROW,AZIMUTH such as "
            "412,655,73.5, or COLUMN,ROW,LATITUDE,LONGITUDE; and all of one form."
        )
    keyword = "azimuth" if numbers.shape[1] == 3 else "position"
    return {"column": numbers[:, 0], "row": numbers[:, 1], keyword: numbers[:, 2:]}


def open_events(path: str, *, needs_position: bool = True) -> xr.Dataset:
    """Open events that are to be paired, naming the file if they cannot be."""
    from xsky.lightning.locate.flashes import as_table

    events = xsky.open_events(path)
    try:
        return as_table(events, "This", needs_position=needs_position)
    except XskyError as error:
        raise XskyError(f"{path}: {error}") from None


def picture_path(picture: Path | None, output: Path) -> Path:
    """Give the picture's path, by default beside `output`, refusing one that is unusable."""
    picture = picture or output.with_suffix(".png")
    check_result_path(picture, _PICTURE_SUFFIXES)
    return picture


def _draw_map(plot: Callable[..., object], ds: xr.Dataset) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 7), layout="compressed")
    plot(ds, ax=figure.subplots())
    return figure


def _print_offset(name: Any, offsets: xr.DataArray) -> None:
    """Print a station's clock offset, or its range if it drifts. Print nothing if it is zero."""
    if not (abs(offsets) >= _MIN_PRINTED_OFFSET).any():
        return
    lowest = f"{float(offsets.min()):+.2f}"
    highest = f"{float(offsets.max()):+.2f}"
    amount = lowest if lowest == highest else f"{lowest} to {highest}"
    common.console.print(f"The clock of {name} is off by {amount} s.")
