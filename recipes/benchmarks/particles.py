"""Particles, VTK files, pictures and routes, beside what plain NumPy, PyVista and SciPy give."""

import shutil
from dataclasses import replace
from functools import partial

import harness
import numpy as np
import pandas as pd
import xarray as xr
from harness import Figure, Job

import xsky

TOP, BASE, COVER = "cloud_top_altitude", "cloud_base_altitude", "cloud_area_fraction"
ROUTE = {"latitude": [21, 49], "longitude": [121, 91]}
VIA = "--via", "21,121", "--via", "49,91"


def simulate(folder):
    from xsky.simulate.clouds import cloud_field

    small = xsky.Grid(west=112, east=122, south=22, north=32, step=0.04)
    cloud_field(small).to_netcdf(folder / "small.nc")
    one = cloud_field(xsky.Grid.named("east-asia")).compute()
    one.to_netcdf(folder / "large.nc")
    for count in 4, 12:
        times = pd.date_range("2023-07-22", periods=count, freq="h")
        one.reindex(time=times, method="nearest").to_netcdf(folder / f"{count}.nc")


def load(path):
    return xr.load_dataset(path, engine="netcdf4").isel(time=0)


def particles(count, clouds):
    return clouds.sky.particles(budget=count)


def plain_particles(count, clouds):
    """Fill the boxes as a user of NumPy and PyVista would, with the same arrays."""
    import pyvista as pv

    rng = np.random.default_rng(0)
    top, base, cover = (clouds[name].to_numpy().ravel() for name in (TOP, BASE, COVER))
    amount = np.nan_to_num(cover * (top - base))
    counts = (amount * (count / amount.sum()) + rng.random(amount.size)).astype(int)
    cell = np.arange(amount.size).repeat(counts)
    row, column = np.divmod(cell, clouds.sizes["longitude"])
    x, y, z = rng.random((3, len(cell)), np.float32)
    z = base[cell] + z * (top - base)[cell]
    mesh = pv.PolyData(np.stack([(column + x) * 3850, (row + y) * 4450, z], 1, dtype="f4"))
    mesh["altitude"], mesh["cover"], mesh["cell"] = z, cover[cell], cell.astype("i4")
    mesh["type"] = clouds["cloud_type"].to_numpy().ravel()[cell]
    return mesh


def fill_memory(count, _):
    return np.ones(29 * count, np.uint8)


def export(path, count, clouds):
    clouds.sky.to_vtk(path, budget=count, report=None)


def plain_export(path, count, clouds):
    mesh = plain_particles(count, clouds)
    mesh["up"] = mesh.points * np.float32([0, 0, 1])
    mesh.save(path)


def export_series(source, path):
    steps = path.with_name(f"{path.stem}_steps")
    shutil.rmtree(steps, ignore_errors=True)
    xr.open_dataset(source, engine="netcdf4", chunks={"time": 1}).sky.to_vtk(path, report=None)
    return [file.stat().st_size for file in sorted(steps.iterdir())]


def render(path, count, clouds):
    clouds.sky.render(path, budget=count)


def plain_render(path, count, clouds):
    """Draw PyVista's own Gaussian points, with no light, shadow or ground."""
    import pyvista as pv

    mesh = plain_particles(count, clouds).scale([1, 1, 16])
    plotter = pv.Plotter(off_screen=True, window_size=[1400, 800])
    plotter.add_mesh(mesh, style="points_gaussian", color="white", opacity=0.5, emissive=False)
    plotter.screenshot(path)
    plotter.close()


def render_globe(path, clouds):
    clouds.sky.render(path, globe=True)


def clouds_and_maps(path):
    """Give the clouds, with a map of 200 stations under them."""
    clouds, rng = load(path), np.random.default_rng(0)
    places = {
        name: ("report", rng.uniform(clouds[name][0], clouds[name][-1], 200))
        for name in ("latitude", "longitude")
    }
    visibility = "report", rng.lognormal(8, 1, 200), {"units": "m"}
    reports = xr.Dataset({"visibility": visibility}, places)
    return [clouds, reports.sky.cressman(clouds).compute()]


def export_scene(path, results):
    xsky.to_vtk(results, path, report=None)


def render_scene(path, results):
    xsky.render(results, path)


def plot(path, clouds):
    from xsky.plot.figures import save_figure

    save_figure(clouds.sky.plot().flat[0].figure, path)


def plain_plot(path, clouds):
    import matplotlib.pyplot as plt

    figure, grid = plt.subplots(2, 2, figsize=(10.7, 10.5), layout="compressed")
    for ax, name in zip(grid.flat, (TOP, BASE, COVER, "cloud_type"), strict=True):
        clouds[name].plot(ax=ax)
    figure.savefig(path, dpi=140)
    plt.close(figure)


def section(clouds):
    return clouds.sky.route_section(**ROUTE)


def with_metpy(clouds):
    from metpy.interpolate import cross_section

    ends = zip(*ROUTE.values(), strict=True)
    return cross_section(clouds.metpy.parse_cf(), *ends, steps=1977, interp_type="nearest")


def plan(clouds):
    return clouds.sky.plan_route(**ROUTE)


def with_dijkstra(clouds):
    """Search the same levels with SciPy, along MetPy's section; one level up or down at a time."""
    from scipy.sparse import csgraph, csr_array

    cut, levels = with_metpy(clouds), np.linspace(600, 12_000, 221)
    base, top, cover, ground = (
        cut[name].to_numpy()[:, None] for name in (BASE, TOP, COVER, "surface_altitude")
    )
    cost = np.where((levels >= base) & (levels <= top), cover, 0) + 1e6 * (levels < ground + 600)
    node = np.arange(cost.size).reshape(cost.shape)
    moves = [(node[:-1, 2:-2], np.roll(node, by, 1)[1:, 2:-2], by) for by in range(-2, 3)]
    edges = [np.concatenate([move[end].ravel() for move in moves]) for end in (0, 1)]
    weights = [cost.take(to.ravel()) + 1e-6 * (1 + abs(by)) for _, to, by in moves]
    graph = csr_array((np.concatenate(weights), edges), shape=(cost.size, cost.size))
    return csgraph.dijkstra(graph, indices=node[0], min_only=True, return_predecessors=True)


def fly(path, clouds):
    clouds.sky.fly_through(path, latitude=[23, 31], longitude=[113, 121], seconds=0.25)


def jobs(folder):
    if not (folder / "12.nc").exists():
        simulate(folder)
    small, large = folder / "small.nc", folder / "large.nc"
    vtp, pvd, png, mp4 = (folder / f"out.{suffix}" for suffix in ("vtp", "pvd", "png", "mp4"))

    def job(feature, given, source, ours, peer, theirs, *arguments, command=()):
        own, other = (partial(work, *arguments) for work in (ours, theirs))
        command = command and ("clouds", command[0], source, *command[1:])
        return Job(feature, given, own, command, peer=(peer, other), setup=partial(load, source))

    for count in 10**5, 10**7:
        source, given = small if count < 10**6 else large, f"{count:,}"
        made = job("Particles", given, source, particles, "NumPy", plain_particles, count)
        yield replace(made, limit=("filling as much memory", partial(fill_memory, count)))
    for source, count in (small, 10**5), (large, 10**6):
        given, options = f"{count:,} particles", ("--budget", count, "-o")
        ways = export, "PyVista", plain_export, vtp, count
        yield job("VTK file", given, source, *ways, command=("export", *options, vtp))
        ways = render, "PyVista's unlit points", plain_render, png, count
        yield job("3D picture", given, source, *ways, command=("render", *options, png))
    given, setup = "1,000,000 particles", partial(load, large)
    yield Job("3D picture on the globe", given, partial(render_globe, png), setup=setup)
    given, setup = "clouds and a fog map", partial(clouds_and_maps, small)
    yield Job("VTK scene", given, partial(export_scene, folder / "out.vtm"), setup=setup)
    yield Job("3D picture of a scene", given, partial(render_scene, png), setup=setup)
    series, command = folder / "12.nc", ("clouds", "export", folder / "12.nc", "-o", pvd)
    work = partial(export_series, series, pvd)
    yield Job("VTK series", "12 steps of a million", work, command, cluster=True)
    yield job("Map of clouds", "1000 x 1000", large, plot, "xarray", plain_plot, png)
    yield job("Route section", "4,100 km", large, section, "MetPy", with_metpy)
    ways = plan, "MetPy and SciPy's Dijkstra", with_dijkstra
    yield job("Route plan", "4,100 km", large, *ways, command=("route", *VIA))
    yield Job("Fly-through", "6 frames", partial(fly, mp4), setup=partial(load, small))


def figures(folder):
    few, many = (
        harness.fresh(partial(export_series, folder / f"{count}.nc", folder / "out.pvd")).megabytes
        for count in (4, 12)
    )
    yield Figure("Peak memory of an export of 4 steps, and of 12", f"{few:.0f} and {many:.0f} MB")
    shutil.rmtree(folder / "out_steps")
