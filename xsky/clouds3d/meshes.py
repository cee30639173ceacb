"""Clouds as PyVista meshes: particles, outlines and voxels. Nothing here needs OpenGL."""

import math
from typing import Any, TypeVar

import numpy as np
import pyvista as pv
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import VTK_TYPE_INT32

from xsky.clouds3d import filling
from xsky.clouds3d.boxes import DEPTH, LAYER, LEVEL_BASE, LEVEL_TOP, Boxes, cloud_fields, only_time
from xsky.clouds3d.cells import Cells
from xsky.core.clouds import ATTRS, BASE, COVER, TOP, TYPE
from xsky.core.errors import XskyError
from xsky.core.grid import is_even
from xsky.core.sphere import EARTH_RADIUS
from xsky.core.times import time_text
from xsky.core.types import Floats

#: The altitudes that bound a volume's layers, unless others are given.
DEFAULT_LEVELS = np.linspace(0, 20_000, 41)
#: The most voxels at one time: 130 layers of a full disk.
MAX_VOXELS = 1_000_000_000

_BLOCK = 32_768  # points at a time, so that the work stays in the processor's cache
_to_vtk_array: Any = numpy_to_vtk
_UNITS = {"altitude": "m", "up": "m", TOP: "m", BASE: "m", COVER: "1", "extinction": "m-1"}
_UNITS[DEPTH] = "1"


VolumeMesh = pv.ImageData | pv.StructuredGrid
Mesh = TypeVar("Mesh", bound=pv.DataSet)


def particles(
    clouds: xr.Dataset,
    *,
    density: float | None = None,
    budget: float | None = None,
    seed: int = 0,
    globe: bool = False,
) -> pv.PolyData:
    """Fill each cell's cloud, from base to top, with density × cover × thickness particles.

    Parameters
    ----------
    clouds
        One time of a clouds dataset.
    density
        Particles in a cell for each metre of overcast. Give the same at every time of a series.
    budget
        About how many particles to make, which chooses the density. By default, a million.
    seed
        Chooses the particles' places.
    globe
        Whether points are metres from the Earth's centre. By default they are metres east and
        north on a local plane, and altitude. Heights are never exaggerated.

    Returns
    -------
    pyvista.PolyData
        Its points have ``altitude``, ``cloud_area_fraction``, ``cloud_type`` and ``cell``, the
        number of their cell, row by row. They also have ``layer`` and ``cloud_optical_depth`` if
        the clouds do. Its field data has ``density`` and ``projection``.

    Raises
    ------
    XskyError
        If `clouds` has several times, or both `density` and `budget` are given.

    See Also
    --------
    outlines, volume, to_vtk, render

    Examples
    --------
    >>> import numpy as np, xarray as xr, xsky
    >>> sky = {"cloud_base_altitude": 1000, "cloud_top_altitude": 3000}
    >>> sky["cloud_area_fraction"] = ("latitude", "longitude"), [[1, 0.25, 0]]
    >>> clouds = xr.Dataset(sky, {"latitude": [30], "longitude": [120, 120.1, 120.2]})
    >>> np.bincount(xsky.particles(clouds, density=0.01)["cell"]).tolist()
    [20, 5]
    """
    filling.check_options(density=density, budget=budget, seed=seed)
    boxes = Boxes.of(clouds)
    density = filling.choose_density(boxes.amount.sum(), density=density, budget=budget)
    return describe(particle_mesh(boxes, density, seed, globe), clouds, boxes, globe)


def outlines(clouds: xr.Dataset, *, globe: bool = False) -> pv.UnstructuredGrid:
    """Make a box for each cloudy cell and layer, from its base to its top.

    Parameters
    ----------
    clouds
        One time of a clouds dataset.
    globe
        As for `particles`.

    Returns
    -------
    pyvista.UnstructuredGrid
        Hexahedra, with the clouds' variables and ``cell``. Its points have ``altitude``.

    Examples
    --------
    >>> import xarray as xr, xsky
    >>> sky = {"cloud_base_altitude": 1000, "cloud_top_altitude": 3000}
    >>> sky["cloud_area_fraction"] = ("latitude", "longitude"), [[1, 0.25, 0]]
    >>> clouds = xr.Dataset(sky, {"latitude": [30], "longitude": [120, 120.1, 120.2]})
    >>> xsky.outlines(clouds).n_cells
    2
    """
    boxes = Boxes.of(clouds)
    return describe(outline_mesh(boxes, globe), clouds, boxes, globe)


def volume(
    clouds: xr.Dataset, *, levels: ArrayLike | None = None, globe: bool = False
) -> VolumeMesh:
    """Make voxels of extinction: light that crosses them falls as exp(-extinction × metres).

    Parameters
    ----------
    clouds
        One time of a clouds dataset. Without a ``cloud_optical_depth``, one is assumed by type.
    levels
        The altitudes that bound the voxels. By default they are a model's own levels, if the
        clouds came from one, and otherwise every 500 m from 0 to 20 km.
    globe
        As for `particles`.

    Returns
    -------
    pyvista.ImageData or pyvista.StructuredGrid
        The first if the voxels are all alike. Its cells have ``extinction``, per metre, and
        ``missing``, which is 1 where an extinction of 0 means unknown, not clear.

    Examples
    --------
    >>> import xarray as xr, xsky
    >>> sky = {"cloud_base_altitude": 1000, "cloud_top_altitude": 3000}
    >>> sky["cloud_area_fraction"] = ("latitude", "longitude"), [[1, 0]]
    >>> clouds = xr.Dataset(sky, {"latitude": [30], "longitude": [120, 120.1]})
    >>> mesh = xsky.volume(clouds, levels=[1000, 3000])
    >>> [round(1000 * float(per_metre), 1) for per_metre in mesh["extinction"]]
    [6.0, 0.0]
    """
    edges = check_levels(levels, clouds)
    boxes = Boxes.of(clouds)
    return describe(volume_mesh(clouds, boxes, edges, globe), clouds, boxes, globe)


def particle_mesh(boxes: Boxes, density: float, seed: int, globe: bool) -> pv.PolyData:
    """Build `particles`, without their description."""
    allocation = filling.allocate(boxes, density=density, seed=seed)
    mesh = bare_points(filling.fill(boxes, allocation))
    mesh.SetVerts(consecutive_cells(1, mesh.n_points))
    _finish_points(mesh, boxes, globe)
    values = _box_values(boxes)
    attach(mesh.point_data, {name: each.repeat(allocation.counts) for name, each in values.items()})
    mesh.field_data["density"] = [density]
    return mesh


def outline_mesh(boxes: Boxes, globe: bool) -> pv.UnstructuredGrid:
    """Build `outlines`, without their description."""
    # The four corners of each cell, in order around it, as (box, corner).
    row, column = np.divmod(boxes.cell[:, None], boxes.cells.shape[1])
    corner_rows = row + np.array([0, 0, 1, 1])
    corner_columns = column + np.array([0, 1, 1, 0])
    grid_x, grid_y = boxes.cells.corners
    x = grid_x[corner_rows, corner_columns]
    y = grid_y[corner_rows, corner_columns]
    if len(x) and _is_clockwise(x[0], y[0]):  # VTK takes a hexahedron's base anticlockwise
        x, y = x[:, ::-1], y[:, ::-1]

    points = np.empty((len(x), 2, 4, 3), np.float32)  # box, base or top, corner, axis
    points[..., 0] = x[:, None]
    points[..., 1] = y[:, None]
    points[:, 0, :, 2] = boxes.base[:, None]
    points[:, 1, :, 2] = boxes.top[:, None]
    mesh = pv.UnstructuredGrid()
    mesh.points = points.reshape(-1, 3)
    mesh.SetCells(int(pv.CellType.HEXAHEDRON), consecutive_cells(8, mesh.n_points))
    _finish_points(mesh, boxes, globe)
    attach(mesh.cell_data, _box_values(boxes) | {BASE: boxes.base, TOP: boxes.top})
    return mesh


def _box_values(boxes: Boxes) -> dict[str, NDArray[Any]]:
    """Give the arrays that particles and outlines share."""
    values: dict[str, NDArray[Any]] = {COVER: boxes.cover, TYPE: boxes.kind, "cell": boxes.cell}
    if boxes.layer_count > 1:
        values[LAYER] = boxes.layer
    if boxes.depth is not None:
        values[DEPTH] = boxes.depth
    return values


def _is_clockwise(x: Floats, y: Floats) -> bool:
    """Say whether a cell's four corners run clockwise, from the cross product of two sides."""
    return bool((x[1] - x[0]) * (y[3] - y[0]) < (y[1] - y[0]) * (x[3] - x[0]))


def volume_mesh(
    clouds: xr.Dataset,
    boxes: Boxes,
    levels: Floats | None,
    globe: bool,
    *,
    structured: bool = False,
) -> VolumeMesh:
    """Build a `volume`, without its description. With no `levels`, they are the model's own."""
    cells = boxes.cells
    if levels is None:
        extinction = np.zeros(boxes.no_data.shape, np.float32)
        extinction.reshape(boxes.layer_count, -1)[boxes.layer, boxes.cell] = boxes.mean_extinction
        # Voxels count from the bottom, and layers from the top.
        extinction = extinction[::-1]
        missing = (boxes.no_data | boxes.no_height)[::-1].view(np.uint8)
    else:
        extinction = boxes.extinction(levels)
        missing = np.broadcast_to(boxes.missing.view(np.uint8), extinction.shape)

    mesh: VolumeMesh
    if levels is not None and is_regular(cells, levels, globe) and not structured:
        axes = cells.x, cells.y, levels
        mesh = pv.ImageData(
            dimensions=[len(axis) for axis in axes],
            spacing=[float(np.ptp(axis)) / (len(axis) - 1) for axis in axes],
            origin=[axis.min() for axis in axes],
        )
        # The axes of ImageData always rise.
        if cells.y[0] > cells.y[-1]:
            extinction, missing = extinction[:, ::-1], missing[:, ::-1]
        if cells.x[0] > cells.x[-1]:
            extinction, missing = extinction[:, :, ::-1], missing[:, :, ::-1]
    else:
        x, y = cells.corners
        rows, columns = x.shape
        points = np.empty((len(extinction) + 1, rows, columns, 3), np.float32)
        points[..., 0] = np.nan_to_num(x)
        points[..., 1] = np.nan_to_num(y)
        points[..., 2] = _level_corners(clouds, cells) if levels is None else levels[:, None, None]
        mesh = pv.StructuredGrid()
        mesh.points = points.reshape(-1, 3)
        mesh.dimensions = columns, rows, len(points)
        _finish_points(mesh, boxes, globe)
        if not cells.on_earth.all():
            mesh.hide_cells(np.tile(~cells.on_earth.ravel(), len(extinction)), inplace=True)
    mesh.cell_data["extinction"] = extinction.ravel()
    mesh.cell_data["missing"] = missing.flatten()
    mesh.set_active_scalars("extinction")
    return mesh


def _level_corners(clouds: xr.Dataset, cells: Cells) -> Floats:
    """Give the altitudes of the edges of a model's levels at the cells' corners, from below."""
    one = only_time(clouds[[LEVEL_BASE, LEVEL_TOP]]).transpose(LAYER, *cells.dims)
    one = one.fillna(one.mean(cells.dims))
    edges = np.concatenate([one[LEVEL_TOP][:1], one[LEVEL_BASE]])[::-1]
    padded = np.pad(edges, [(0, 0), (1, 1), (1, 1)], mode="edge")
    between_rows = (padded[:, 1:] + padded[:, :-1]) / 2
    return np.asarray((between_rows[:, :, 1:] + between_rows[:, :, :-1]) / 2)


def has_own_levels(clouds: xr.Dataset) -> bool:
    """Say whether clouds have a model's levels, with none left out between them."""
    if not {LEVEL_BASE, LEVEL_TOP} <= clouds.keys() or LAYER not in clouds.dims:
        return False
    return bool((np.diff(clouds[LAYER]) == 1).all())


def is_regular(cells: Cells, levels: Floats, globe: bool) -> bool:
    """Say whether a volume's voxels are all alike."""
    axes = cells.x, cells.y, levels
    return not globe and all(axis.ndim == 1 and is_even(axis) for axis in axes)


def check_levels(levels: ArrayLike | None, clouds: xr.Dataset) -> Floats | None:
    """Give a volume's levels, or None for a model's own. Refuse too many for the clouds' grid."""
    edges = None
    if levels is not None or not has_own_levels(clouds):
        edges = DEFAULT_LEVELS if levels is None else np.asarray(levels, float)
        if edges.ndim != 1 or len(edges) < 2 or not (np.diff(edges) > 0).all():
            raise XskyError(
                "levels must be rising altitudes in metres, such as range(0, 15001, 250)."
            )
    count = count_voxels(edges, clouds)
    if count > MAX_VOXELS:
        raise XskyError(
            f"{count:,} voxels are over the limit of {MAX_VOXELS:,}. Crop, or use fewer levels."
        )
    return edges


def count_voxels(levels: Floats | None, clouds: xr.Dataset) -> int:
    """Count the voxels of one time."""
    sizes = cloud_fields(clouds).sizes
    columns = math.prod(size for dim, size in sizes.items() if dim not in ("time", LAYER))
    return columns * (sizes[LAYER] if levels is None else len(levels) - 1)


def add_up_vectors(mesh: Mesh, globe: bool) -> Mesh:
    """Add ``up``, from sea level to each point. Warping by n - 1 times it exaggerates n times."""
    if "altitude" in mesh.point_data:
        altitude = np.nan_to_num(np.asarray(mesh.point_data["altitude"]))
        if globe:
            up = np.asarray(mesh.points) * (altitude / (altitude + EARTH_RADIUS))[:, None]
        else:
            up = np.zeros((len(altitude), 3), np.float32)
            up[:, 2] = altitude
        attach(mesh.point_data, {"up": up})
        mesh.GetPointData().SetActiveVectors("up")
        mesh.field_data["up units"] = [_UNITS["up"]]
    return mesh


def describe(mesh: Mesh, clouds: xr.Dataset, boxes: Boxes, globe: bool) -> Mesh:
    """Record the units, the projection, the time and how much is unknown, as field data."""
    names = mesh.array_names
    text = {f"{name} units": unit for name, unit in _UNITS.items() if name in names}
    text["projection"] = boxes.cells.projection.definition(globe=globe)
    if TYPE in names:
        meanings = zip(
            ATTRS[TYPE]["flag_values"], ATTRS[TYPE]["flag_meanings"].split(), strict=True
        )
        text[f"{TYPE} meanings"] = ", ".join(f"{value} {name}" for value, name in meanings)
    if "time" in clouds.variables and clouds["time"].dtype.kind in "mM":
        text["time"] = time_text(clouds)
    for name, value in text.items():
        mesh.field_data[name] = [value]
    mesh.field_data["missing fraction"] = [boxes.missing_fraction]
    return mesh


def bare_points(points: NDArray[Any]) -> pv.PolyData:
    """Wrap points without copying them, and with no cells."""
    mesh = pv.PolyData()
    mesh.SetPoints(pv.vtk_points(points, deep=False))
    return mesh


def consecutive_cells(size: int, points: int) -> pv.CellArray:
    """Make cells of `size` points each, in a quarter of the memory that PyVista's take."""
    cells = pv.CellArray()
    # VTK gets a copy, because the cells would not keep NumPy's array alive.
    numbers = _to_vtk_array(np.arange(points, dtype=np.int32), deep=True, array_type=VTK_TYPE_INT32)
    cells.SetData(size, numbers)
    return cells


def _finish_points(mesh: pv.DataSet, boxes: Boxes, globe: bool) -> None:
    """Keep the points' altitudes, and move them to the globe if asked."""
    points = np.asarray(mesh.points)
    attach(mesh.point_data, {"altitude": points[:, 2].copy()})
    if not globe:
        return
    for start in range(0, len(points), _BLOCK):
        block = points[start : start + _BLOCK]
        block[:] = boxes.cells.projection.to_globe(block)


def attach(data: pv.DataSetAttributes, arrays: dict[str, NDArray[Any]]) -> None:
    """Add arrays without copying. Assignment in PyVista refuses a clear sky's empty arrays."""
    for name, values in arrays.items():
        array = _to_vtk_array(values)
        array.SetName(name)
        data.VTKObject.AddArray(array)
