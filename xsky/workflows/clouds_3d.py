"""From AGRI scans, or saved clouds, to pictures, VTK files and flights."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from xsky.clouds import cloud_params
from xsky.clouds.boxes import cloud_fields
from xsky.clouds.cells import Cells
from xsky.clouds.channels import wavelengths
from xsky.clouds.retrieval import BASE, COVER, TOP
from xsky.core.errors import FileError, XskyError
from xsky.core.grid import Grid
from xsky.io.agri import open_agri
from xsky.io.results import check_result_path
from xsky.render.figures import save_figure

VTK = (".vtp", ".vtu", ".vti", ".vts", ".pvd")
STILLS, MOVIES = (".png", ".jpg"), (".mp4", ".gif")
TABLES, PLOTS = (".csv", ".nc", ".zarr"), (".png", ".pdf", ".svg")

_NEAR = pd.Timedelta(hours=1)
_SHARED = ("kind", "density", "budget", "seed", "globe")


def open_clouds(
    sources: Sequence[str], *, grid: Grid | None, period: Any
) -> tuple[xr.Dataset, xr.Dataset | None]:
    """Give the clouds of AGRI scans or of one saved result, and the scans if they have channels."""
    path = Path(sources[0]).expanduser()
    engine = {".nc": "netcdf4", ".zarr": "zarr"}.get(path.suffix.lower())
    if len(sources) > 1 or not engine or "_l2-_" in path.name.lower() or not path.exists():
        scene = open_agri(list(sources), grid=grid, period=period)
        return cloud_params(scene), scene if wavelengths(scene) else None
    if grid or period:
        raise XskyError(f"{path} has its own grid and times. Leave the area and --period out.")
    options: dict[str, Any] = {"consolidated": False} if engine == "zarr" else {}
    try:
        saved = xr.open_dataset(path, engine=engine, **options)
    except (OSError, ValueError):
        saved = xr.Dataset()
    if not {TOP, BASE, COVER} <= saved.keys():
        remedy = "Give AGRI files under their own names, or what xsky clouds run wrote."
        raise FileError(path, "no cloud top, base and cover can be read from it", remedy)
    clouds = cloud_fields(saved)
    return clouds.chunk({"time": 1} if "time" in clouds.dims else {}), None


def select(clouds: xr.Dataset, time: str | None) -> xr.Dataset:
    """Keep one time, by its number from 0 or a date within an hour of it, and load a lone time."""
    from xsky.render.plane import one_time, when

    if time is not None:
        lone = "time" in clouds.coords and "time" not in clouds.dims
        series = clouds.expand_dims("time") if lone else clouds
        numbered = time.lstrip("-").isdigit()
        clouds = one_time(series, int(time) if numbered else time)
        if not numbered and when(clouds):
            asked = pd.to_datetime(time, utc=True).tz_localize(None)
            if abs(asked - pd.Timestamp(clouds["time"].to_numpy().min())) > _NEAR:
                raise XskyError(
                    f"No scan is within an hour of {time}: the nearest is at {when(clouds)}. "
                    f"Give a time in {when(series)}, or a number from 0."
                )
    return clouds.compute() if clouds.sizes.get("time", 1) == 1 else clouds


def default_export(clouds: xr.Dataset, kind: str | None, globe: bool) -> Path:
    """Name an export, with a suffix that can hold it."""
    from xsky.render.meshes import LEVELS, is_regular

    if clouds.sizes.get("time", 1) > 1:
        return Path("clouds.pvd")
    if kind == "volume":
        return Path("clouds.vti" if is_regular(Cells.of(clouds), LEVELS, globe) else "clouds.vts")
    return Path("clouds.vtu" if kind == "outlines" else "clouds.vtp")


def check_outputs(paths: Sequence[Path], suffixes: tuple[str, ...], drawn: tuple[str, ...]) -> None:
    """Refuse an output that cannot be written, before any work is spent. `drawn` need OpenGL."""
    from xsky.render.opengl import require_opengl

    for path in paths:
        check_result_path(path, suffixes)
        if path.suffix.lower() in drawn:
            require_opengl()


def write_scenes(
    clouds: xr.Dataset,
    paths: Sequence[Path],
    *,
    report: Callable[[str], None],
    levels: Any = None,
    **look: Any,
) -> None:
    """Write each path as a VTK file or a rendering, by its suffix."""
    for path in paths:
        if path.suffix.lower() in VTK:
            shared = {name: look[name] for name in _SHARED if name in look}
            if path.suffix.lower() != ".pvd" and len(paths) > 1:
                shared.pop("kind", None)  # its suffix says
            clouds.sky.to_vtk(path, report=report, levels=levels, **shared)
        else:
            clouds.sky.render(path, **{k: v for k, v in look.items() if v is not None})


def write_flight(
    clouds: xr.Dataset, flight: xr.Dataset, paths: Sequence[Path], **film: Any
) -> None:
    """Write each path as a table, a picture of the section or a fly-through, by its suffix."""
    from xsky.io.results import write_result

    for path in paths:
        suffix = path.suffix.lower()
        if suffix in MOVIES:
            altitude = flight["altitude"].isel(time=0, missing_dims="ignore")
            clouds.sky.fly_through(path, altitude=altitude, **film)
        elif suffix in PLOTS:
            save_figure(flight.sky.plot().figure, path)
        else:
            write_result(flight.drop_dims("waypoint") if suffix == ".csv" else flight, path)
