"""The pictures, meshes and summaries that ``xsky grid`` gives."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xarray as xr

from xsky.core.errors import FileError
from xsky.core.extras import require_extra
from xsky.core.grid import grid_dims
from xsky.core.types import ProgressCallback
from xsky.gridding.summary import foggiest
from xsky.io.results import check_result_path, write_result
from xsky.plot.figures import save_figure

if TYPE_CHECKING:
    from xsky.plot.map_figure import MapOptions

DATA = (".nc", ".zarr")
_VTK_SINGLE_MAP = (".vti", ".vts")
_VTK = (*_VTK_SINGLE_MAP, ".pvd")
_PICTURES = (".png", ".pdf", ".svg")
_MOVIES = (".mp4", ".gif")
_GEOTIFF, _GEOJSON = (".tif", ".tiff"), (".geojson",)
#: An animation's width and height in pixels, and its maps per second.
_MOVIE_SIZE, _MOVIE_FPS = (1100, 800), 4


class Drawing(NamedTuple):
    """What to put in pictures and GIS files, and how to draw it."""

    variable: str | None
    panels: bool
    options: "MapOptions"


def check_outputs(paths: Sequence[Path], drawing: Drawing, *, grows: bool) -> None:
    """Refuse an output that cannot be written, before any work is spent."""
    for path in paths:
        suffixes = DATA + _VTK + _PICTURES + _MOVIES + _GEOTIFF + _GEOJSON
        check_result_path(path, suffixes, grows=grows)
        if path.suffix.lower() in _GEOTIFF:
            require_extra("gis", module="rioxarray", purpose="Writing GeoTIFF")
        if path.suffix.lower() in _PICTURES + _MOVIES:
            from xsky.plot.overlays import read_overlays
            from xsky.plot.scales import Scale

            read_overlays(drawing.options["overlays"])
            Scale(xr.DataArray([0, 1]), drawing.options["levels"], drawing.options["cmap"])


def write_maps(
    maps: xr.Dataset, paths: Sequence[Path], drawing: Drawing, progress: ProgressCallback
) -> None:
    """Write maps in the format that each name asks for. A picture shows the foggiest time."""
    count = maps.sizes["time"]
    for path in paths:
        if count > 1 and path.suffix.lower() in _VTK_SINGLE_MAP:
            raise FileError(path, f"it cannot hold {count} maps", "End the name with .pvd.")
    for path in paths:
        suffix = path.suffix.lower()
        if suffix in DATA:
            write_result(maps, path, progress=progress)
        elif suffix in _VTK:
            from xsky.export.vtk import to_vtk

            to_vtk(maps, path)
        elif suffix in _MOVIES:
            _animate(maps, path, drawing)
        elif suffix in _GEOTIFF:
            from xsky.export.gis import to_geotiff

            to_geotiff(maps, path, variable=drawing.variable)
        elif suffix in _GEOJSON:
            from xsky.export.gis import to_geojson

            to_geojson(maps, path, variable=drawing.variable, levels=drawing.options["levels"])
        else:
            _draw(maps, path, drawing)


def describe_maps(maps: xr.Dataset) -> str:
    """Say how many maps there are, with the scores of a comparison."""
    count, rows, columns = (maps.sizes[dim] for dim in ("time", *grid_dims(maps)))
    metres = np.ravel(maps.attrs["radii"])  # NetCDF gives a list of one back as a number
    radii = ", ".join(f"{radius / 1000:g}" for radius in metres)
    noun = "maps" if count > 1 else "map"
    lines = [
        f"{count:,} {noun} of {rows} x {columns} points "
        f"({maps.nbytes / 1e6:,.1f} MB uncompressed), with radii of {radii} km."
    ]
    if "log_error" in maps:
        lines += [
            f"At withheld meters, from {name}: {describe_scores(maps.sel(sources=name))}."
            for name in maps["sources"].values
        ]
    return "\n".join(lines)


def describe_scores(scores: xr.Dataset) -> str:
    """Say in a line how well the analysis did at withheld stations."""
    if "log_error" not in scores:
        return f"mean absolute error {float(scores['mean_absolute_error']):.3g}"
    hits, misses, alarms = (
        int(scores[f"fog_{name}"]) for name in ("hits", "misses", "false_alarms")
    )
    error = float(scores["log_error"])
    skill, csi = float(scores["brier_skill"]), float(scores["fog_probability_csi"])
    return (
        f"log error {error:.3f}; fog hits {hits}, misses {misses}, false alarms {alarms}; "
        f"the probability's Brier skill {skill:.2f} and CSI {csi:.2f}"
    )


def _animate(maps: xr.Dataset, path: Path, drawing: Drawing) -> None:
    from xsky.scene.map_scene import write_map_pictures

    write_map_pictures(
        maps,
        path,
        variable=drawing.variable,
        time=0,
        fps=_MOVIE_FPS,
        size=_MOVIE_SIZE,
        **drawing.options,
    )


def _draw(maps: xr.Dataset, path: Path, drawing: Drawing) -> None:
    import matplotlib.pyplot as plt

    from xsky.plot.maps import plot_maps

    time = "all" if drawing.panels else foggiest(maps)
    plot_maps(maps, time=time, variable=drawing.variable, **drawing.options)
    save_figure(plt.gcf(), path)
