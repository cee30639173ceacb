"""Many scans as one lazy time series."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
import xarray as xr
from dask import delayed
from dask.base import tokenize

from xsky.core import cf, clock
from xsky.core.clouds import ATTRS, COVER, Status
from xsky.core.errors import FileError, XskyError
from xsky.core.geostationary import direction_to_satellite
from xsky.core.grid import GridLike, grid_dims
from xsky.core.types import Floats, Time
from xsky.io.listing import Paths
from xsky.io.satellite import level2
from xsky.io.satellite.areas import area_coords
from xsky.io.satellite.disk import Window
from xsky.io.satellite.layouts import placement
from xsky.io.satellite.names import LEVEL_1, AgriFile, ScanFiles, find_scans
from xsky.io.satellite.regrid import Resample, Target
from xsky.parallel.threads import one_thread

if TYPE_CHECKING:
    from satpy import Scene

#: The result's grid: a part of the satellite's own, or another.
Layout = Window | Target
Shape = tuple[int, ...]

# The cosine of the satellite's zenith angle at the limb. It is just under 0, because it is computed
# for a sphere, and a pixel that has a position on the satellite's own grid is on the Earth.
_LIMB_VIEW = -0.005


def open_agri(
    source: "Paths | Scene",
    *,
    grid: "GridLike | None" = None,
    resample: Resample = "auto",
    period: Time | tuple[Time | None, Time | None] | slice | None = None,
) -> xr.Dataset:
    """Open FY-4A or FY-4B AGRI scans, or a satpy Scene of any imager, as a lazy time series.

    Parameters
    ----------
    source
        Files, folders or globs: 4 km level 1, and the level-2 products CTH, CTT, CLM and CFR,
        in any mixture. Or a Scene with its channels loaded.
    grid
        A `Grid`, a domain's name, a pyresample area or a dataset to match. Without it the result
        is on the satellite's own ``y`` and ``x``.
    resample
        "nearest" picks a pixel for each cell, and "mean" averages those within it. "auto"
        averages if cells are at least two pixels wide.
    period
        A day, or a pair of times, in UTC.

    Returns
    -------
    xarray.Dataset
        Level 1 gives ``C01`` onwards, as reflectances from 0 to 1 and brightness temperatures.
        Level 2 gives ``cloud_top_altitude``, ``cloud_top_temperature`` and ``cloud_mask``; any
        product also gives ``cloud_area_fraction``, and a ``status`` that tells clear from cloudy,
        unscanned and space. What is unknown is NaN. ``time`` is the start of each scan.

    Raises
    ------
    FileError
        If a file is damaged, has been renamed, or covers no part of the grid.
    XskyError
        If no scan is in `period`, or if the satellite moved and no grid is given.

    See Also
    --------
    xsky.open_scans : Open any imager's files.
    xsky.cloud_params : Find the clouds in the scans.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import xsky
    >>> from xsky.simulate.agri_files import window_over, write_level_1
    >>> grid = xsky.Grid(west=120, east=122, south=30, north=32, step=0.05)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = write_level_1(Path(folder), "2023-07-22 05:00", window_over(grid))
    ...     scene = xsky.open_agri(path, grid=grid).compute()
    >>> scene.C12.shape, scene.C12.attrs["wavelength"]
    ((1, 41, 41), 10.8)
    """
    # satpy is slow to import, and the source cannot be a Scene unless it has been imported already.
    if "satpy" in sys.modules and isinstance(source, sys.modules["satpy"].Scene):
        from xsky.io.satellite.scenes import read_scene

        scene, target, platform = read_scene(source, grid, resample)
        return describe_scene(scene, target, platform, call="open_agri(<satpy Scene>)")
    return open_found(find_scans(source, period), grid=grid, resample=resample)


def open_found(
    scans: list[ScanFiles], *, grid: "GridLike | None" = None, resample: Resample = "auto"
) -> xr.Dataset:
    """Open what `find_scans` found."""
    files = [file for scan in scans for file in scan.values()]
    # Only the first file of each view is opened here. The rest are opened by the tasks.
    examples = {file.view: file for file in reversed(files)}
    windows = {view: _geometry(file) for view, file in examples.items()}
    first_files = [next(iter(scan.values())) for scan in scans]
    longitudes = [windows[file.view].longitude for file in first_files]
    layout: Layout
    if grid is not None:
        layout, coords = Target.of(grid, resample, windows[files[0].view].area)
        _require_overlap(layout, list(windows.values()), files[0])
    elif len(set(longitudes)) > 1:
        raise XskyError(
            f"The satellite moved from {longitudes[0]} to {longitudes[-1]} degrees east, so these "
            "scans share no grid of their own. Give grid=, or a shorter period=."
        )
    else:
        layout = Window.around(list(windows.values()))
        coords = area_coords(layout.area)

    scene = coords.assign_coords(
        time=[file.start for file in first_files],
        satellite_longitude=("time", longitudes),
    )
    dims = ("time", *grid_dims(coords))
    builder = _ArrayBuilder(scans, layout, tuple(scene.sizes[dim] for dim in dims[1:]))
    products = {file.product for file in files}
    if LEVEL_1 in products:
        from xsky.io.satellite import level1

        for name, attrs in level1.channels(files[0].platform).items():
            scene[name] = dims, builder.array(_read_channel, name), attrs
    if products - {LEVEL_1}:
        scene = _with_level_2(scene, dims, builder, sorted(products & set(level2.VARIABLES)))
    arguments = repr(Path(files[0].path).name)
    if len(files) > 1:
        arguments += ", ..."
    platform = files[0].platform.replace("FY", "FY-")
    return describe_scene(scene, layout, platform, call=f"open_agri({arguments})")


class _ArrayBuilder:
    """Builds Dask arrays with one block for each scan.

    The layout is a single key in their graphs, so that it is not copied into every task.
    """

    def __init__(self, scans: list[ScanFiles], layout: Layout, shape: Shape) -> None:
        self.shape = shape
        self.token = tokenize(repr(scans), layout)
        self.scans = da.from_array(np.array(scans), chunks=1, name=f"scans-{self.token}")
        self.layout = delayed(layout, name=f"grid-{tokenize(layout)}", traverse=False)

    def array(self, read: Callable[..., Floats], what: Any, **extra_axes: int) -> da.Array:
        """Give (time, *extra_axes, row, column) from ``read(scan, what, layout, shape)``."""
        height, width = self.shape
        axes = {**extra_axes, "y": height, "x": width}
        array: da.Array = da.blockwise(
            _read_block,
            ("t", *axes),
            self.scans,
            "t",
            self.layout,
            None,
            new_axes=axes,
            name=f"agri-{tokenize(self.token, what)}",
            meta=np.empty((0,) * (1 + len(axes)), np.float32),
            read=read,
            what=what,
            shape=self.shape,
        )
        return array


@one_thread()
def _read_block(scans: Any, layout: Layout, *, read: Any, what: Any, shape: Shape) -> Floats:
    """Read the one scan of a block, and give it a time axis."""
    return np.asarray(read(scans[0], what, layout, shape), np.float32)[None]


def _read_channel(scan: ScanFiles, name: str, layout: Layout, shape: Shape) -> Floats:
    """Read, calibrate and regrid one channel. It is NaN if the scan has no level-1 file."""
    from xsky.io.satellite import level1

    if LEVEL_1 not in scan:
        return np.full(shape, np.nan)
    file = scan[LEVEL_1]
    regridder = placement(file, level1.geometry(file), layout)
    counts, calibration = level1.read(file, name, regridder.window)
    if regridder.members is None:  # with no averaging, only the chosen pixels need calibrating
        return calibration.take(regridder.pick(counts, level1.FILL))
    return regridder(calibration.take(counts))


def _read_level_2(scan: ScanFiles, products: list[str], layout: Layout, shape: Shape) -> Floats:
    """Stack the cover, and then each of `products`. What the scan lacks is NaN."""
    stack = np.full((1 + len(products), *shape), np.nan, np.float32)
    cover = stack[0]
    files = [scan[product] for product in level2.COVER_FROM if product in scan]
    for file in files:
        regridder = placement(file, level2.geometry(file), layout)
        values, cloudy = level2.read(file, regridder.window)
        if file.product == "CLM":
            stack[1 + products.index("CLM")] = regridder.pick(values, np.nan)
        elif file.product in products:
            # This is the mean of the cloudy pixels alone, however few.
            stack[1 + products.index(file.product)] = regridder(values, share=0)
        # The best product gives the cover, and only the mask may fill its gaps. A height product
        # may not, because its clear sky may really be unscanned.
        if file is files[0]:
            cover[:] = regridder(cloudy)
        elif file.product == "CLM":
            np.copyto(cover, regridder(cloudy), where=np.isnan(cover))
    return stack


def _with_level_2(
    scene: xr.Dataset, dims: tuple[str, ...], builder: _ArrayBuilder, products: list[str]
) -> xr.Dataset:
    """Add the cover, each of `products`, and ``status``."""
    stack = builder.array(_read_level_2, products, k=1 + len(products))
    source = "AGRI level 2: CFR, or else where CLM, CTH or CTT finds cloud"
    scene[COVER] = dims, stack[:, 0], ATTRS[COVER] | {"source": source}
    mask_attrs = {
        "long_name": "cloud mask",
        "flag_values": np.arange(4, dtype="f4"),
        "flag_meanings": level2.MASK_MEANINGS,
    }
    for position, product in enumerate(products, start=1):
        name = level2.VARIABLES[product]
        attrs = mask_attrs if product == "CLM" else ATTRS[name]
        scene[name] = dims, stack[:, position], attrs | {"source": f"AGRI level 2: {product}"}

    status = xr.apply_ufunc(
        _status,
        scene[COVER].variable,
        scene.variables["latitude"].to_base_variable().chunk(),
        scene.variables["longitude"].to_base_variable().chunk(),
        scene["satellite_longitude"].variable.chunk(1),
        dask="parallelized",
        output_dtypes=["i1"],
    )
    return scene.assign(status=(dims, status.data, ATTRS["status"]))


def _status(cover: Floats, latitude: Floats, longitude: Floats, satellite: Any) -> Any:
    """Give each pixel's `Status`."""
    status = (cover > 0) * np.int8(Status.CLOUDY)
    no_data = np.isnan(cover)
    latitude, longitude, satellite = (
        np.broadcast_to(each, cover.shape)[no_data] for each in (latitude, longitude, satellite)
    )
    view = direction_to_satellite(
        latitude=latitude, longitude=longitude, satellite_longitude=satellite
    ).up
    status[no_data] = np.where(view > _LIMB_VIEW, Status.UNSCANNED, Status.SPACE)
    return status


def _geometry(file: AgriFile) -> Window:
    if file.product != LEVEL_1:
        return level2.geometry(file)
    from xsky.io.satellite import level1

    return level1.geometry(file)


def _require_overlap(target: Target, windows: list[Window], file: AgriFile) -> None:
    if not any(target.overlaps(window.area) for window in windows):
        cause = "the scan covers no part of the grid"
        raise FileError(file.path, cause, "Check the grid's latitudes and longitudes.")


def describe_scene(
    scene: xr.Dataset, layout: Layout | None, platform: str, *, call: str
) -> xr.Dataset:
    """Add a scene's CF attributes and history."""
    scene = cf.describe(clock.mark(scene, True), title=f"{platform} scans", call=call, kind="scene")
    for name, variable in scene.variables.items():
        if name in scene.coords:
            variable.attrs = variable.attrs | ATTRS.get(str(name), {})
    resampling = layout.resample if isinstance(layout, Target) else "none"
    return scene.assign_attrs(platform=platform, resampling=resampling)
