"""``xsky lightning``."""

from pathlib import Path
from typing import Annotated

import typer

from xsky.cli import common
from xsky.io.results import check_result_path


def lightning(
    sources: common.Sources,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The table of flashes: .csv, .nc or .zarr.")
    ] = Path("lightning.csv"),
    report: Annotated[
        Path | None, typer.Option(help="The HTML report; by default, beside the table.")
    ] = None,
    gap: Annotated[float, typer.Option(help="The most seconds between a flash's pulses.")] = 0.3,
    camera: common.CameraOption = None,
    start: common.StartOption = None,
    timezone: common.TimezoneOption = None,
    period: common.PeriodOption = None,
    pattern: common.PatternOption = None,
    frame_rate: common.FrameRateOption = None,
    workers: common.WorkersOption = None,
    scheduler: common.SchedulerOption = None,
) -> None:
    """Find the flashes in camera files or a cube. Run it again to resume, or to add new files."""
    from xsky.workflows.lightning import find_lightning

    report = report or output.with_name(f"{output.stem}.html")
    check_result_path(report, (".html", ".htm"))
    with common.computing(workers, scheduler), common.progress("Finding lightning") as progress:
        batch = find_lightning(
            common.one_source(sources),
            output,
            gap=gap,
            camera=camera,
            start=start,
            timezone=timezone,
            period=common.parse_period(period),
            pattern=pattern,
            frame_rate=frame_rate,
            progress=progress,
        )

    from xsky.render.report import write_report
    from xsky.workflows.lightning_report import report_sections

    write_report(report, "Lightning", report_sections(batch))
    for error in batch.errors:
        common.errors.print(f"Left out {error}", style="red")
    common.console.print(f"Flashes: {batch.events.sizes['event']:,}. Wrote {output} and {report}.")
    if batch.errors:
        raise typer.Exit(1)
