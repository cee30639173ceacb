"""``xsky clouds run``."""

from pathlib import Path
from typing import Annotated

import xarray as xr

from xsky.cli import common, running
from xsky.cli.clouds import (
    PICTURES,
    Bounds,
    Domain,
    Era5,
    Period,
    Reader,
    Scans,
    Stations,
    Step,
    choose_grid,
    describe_size,
    outputs,
    wrote,
)
from xsky.io.results import check_result_path
from xsky.plot.figures import save_figure


@common.computes
def run(
    scans: Scans,
    output: Annotated[
        list[Path] | None,
        outputs(".nc or .zarr; .png, .pdf or .svg for the first scan. By default, clouds.nc."),
    ] = None,
    reader: Reader = None,
    era5: Era5 = None,
    stations: Stations = None,
    model: Annotated[Path | None, common.option("From xsky clouds train.")] = None,
    parallax: Annotated[
        bool, common.option("Move clouds to their true places.", None, "--parallax")
    ] = False,
    period: Period = None,
    domain: Domain = None,
    bounds: Bounds = None,
    step: Step = None,
    watch: common.WatchOption = False,
) -> None:
    """Find cloud top, base and cover; on the satellite's own grid, unless another is given."""
    from xsky.jobs.clouds import CloudsJob

    paths = output or [Path("clouds.nc")]
    for path in paths:
        check_result_path(path, (".nc", ".zarr", *PICTURES), grows=True)
    pictures = [path for path in paths if path.suffix.lower() in PICTURES]
    results = [path for path in paths if path not in pictures]
    grid = choose_grid(domain, bounds, step)
    span = common.parse_period(period)
    job = CloudsJob(
        scans,
        reader=reader,
        grid=grid,
        era5=era5,
        stations=stations,
        model=model,
        parallax=parallax,
        period=span,
    )

    def show(clouds: xr.Dataset) -> None:
        source = clouds["cloud_top_altitude"].attrs["source"]
        common.console.print(f"{describe_size(clouds)}. The top is from {source}.")
        for path in pictures:
            write_picture(
                clouds.isel(time=[-1]) if watch else running.in_period(clouds, span), path
            )
        wrote(paths)

    if results or watch:
        results = results or [Path("clouds.nc")]
        running.run(
            job, results, watch=watch, label="Finding clouds", show=lambda it: show(it.data)
        )
    else:
        show(running.in_period(job.all_clouds(), span))


def write_picture(clouds: xr.Dataset, path: Path) -> None:
    """Draw the first scan's clouds."""
    from xsky.plot.clouds import plot_clouds

    save_figure(plot_clouds(clouds).flat[0].figure, path)
