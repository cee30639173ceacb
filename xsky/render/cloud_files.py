"""Clouds as VTK files. Nothing here needs OpenGL."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xarray as xr
from numpy.typing import ArrayLike
from rich.filesize import decimal

from xsky.clouds import filling
from xsky.clouds.boxes import Boxes, cloud_fields
from xsky.clouds.cells import Cells, Floats
from xsky.core.errors import FileError, XskyError
from xsky.render import meshes, series
from xsky.render.survey import survey, without_places

KINDS = {".vtp": "particles", ".vtu": "outlines", ".vti": "volume", ".vts": "volume"}

# Bytes in a file for each particle, box and voxel; voxels before they are compressed.
_BYTES = {".vtp": 60, ".vtu": 371, ".vti": 7, ".vts": 45}


def write_clouds(
    clouds: xr.Dataset,
    path: Path,
    *,
    kind: str | None = None,
    density: float | None = None,
    budget: float | None = None,
    seed: int = 0,
    levels: ArrayLike | None = None,
    globe: bool = False,
    report: Callable[[str], None] | None = print,
) -> None:
    """Write one time or a series. `xsky.render.vtk.to_vtk` describes the options."""
    clouds, edges = cloud_fields(clouds), meshes.check_levels(levels)
    cells = Cells.of(clouds)
    suffix = _step_suffix(path, kind, regular=meshes.is_regular(cells, edges, globe))
    clouds, times = without_places(clouds), clouds.sizes.get("time", 1)
    if times == 1:
        clouds = clouds.compute()
    if path.suffix.lower() == ".pvd":
        series.check_series(clouds, path, suffix)
    found = None if KINDS[suffix] == "volume" else survey(clouds, cells)
    if found is None:
        count, things = times * cells.placed.size * (len(edges) - 1), "voxels, at most"
    elif suffix == ".vtu":
        count, things = found.boxes.sum(), "boxes,"
    else:
        amount = found.amount
        density = filling.choose_density(amount.max(), density=density, budget=budget)
        count, things = density * amount.sum(), f"particles (density {density:.4g} per metre),"
    size = int(count * _BYTES[suffix])
    if report:
        report(f"{path}: {times:,} time{'s' * (times > 1)}, {count:,.0f} {things} {decimal(size)}.")
    if report and found and found.missing.any():
        report(
            f"In {max(100 * found.missing.mean(), 0.1):.1f}% of the cells the cloud is unknown, "
            "and they look clear in this file. A volume marks them."
        )
    if found:
        _check_room(path, size)
    recipe = cells, suffix, density, seed, edges, globe
    if path.suffix.lower() == ".pvd":
        series.write_series(clouds, path, suffix, _mesh, *recipe)
    else:
        series.write_mesh(_mesh(clouds, *recipe), path)


def _mesh(
    one: xr.Dataset, cells: Cells, suffix: str, density: Any, seed: int, levels: Floats, globe: bool
) -> Any:
    boxes = Boxes.of(one, cells)
    if suffix == ".vtp":
        mesh = meshes.particle_mesh(boxes, density, seed, globe)
    elif suffix == ".vtu":
        mesh = meshes.outline_mesh(boxes, globe)
    else:
        mesh = meshes.volume_mesh(boxes, levels, globe, structured=suffix == ".vts")
    return meshes.describe(meshes.add_up(mesh, globe), one, boxes, globe)


def _step_suffix(path: Path, kind: str | None, *, regular: bool) -> str:
    """Give the suffix of the files that hold the meshes, refusing a name that cannot."""
    fitting = [end for end in KINDS if KINDS[end] == kind and (regular or end != ".vti")]
    if kind is not None and not fitting:
        raise XskyError(f"kind={kind!r} is unknown. Choose among particles, outlines, volume.")
    suffix = path.suffix.lower()
    if suffix == ".pvd":
        return fitting[0] if kind else ".vtp"
    if suffix == ".vti" and not regular:
        raise FileError(path, "a .vti file cannot hold uneven voxels", "End the name with .vts.")
    if kind and suffix not in fitting:
        remedy = f"End the name with {' or '.join(fitting)}."
        raise FileError(path, f"a {suffix} file holds {KINDS[suffix]}, not {kind}", remedy)
    return suffix


def _check_room(path: Path, size: int) -> None:
    free = shutil.disk_usage(next(p for p in path.absolute().parents if p.exists())).free
    begun = series.folders(path)[1].glob("*.vt?") if path.suffix.lower() == ".pvd" else ()
    if size - sum(file.stat().st_size for file in begun) > free:
        cause = f"it needs {decimal(size)}, and the disk has {decimal(free)} free"
        raise FileError(path, cause, "Give a smaller budget, or fewer times.")
