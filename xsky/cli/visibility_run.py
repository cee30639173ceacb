"""``xsky visibility run``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from xsky.cli import common, running
from xsky.cli.frames import Reading, reads_frames
from xsky.cli.visibility_options import Plot, Threshold
from xsky.core.fog import FOG_LIMIT
from xsky.io.results import check_result_path

if TYPE_CHECKING:
    from xsky.io.video.options import CameraOptions
    from xsky.jobs.runner import Batch


@reads_frames
def run(
    sources: common.Sources,
    model: Annotated[
        Path | None, common.option("By default, the camera file's model or its landmarks.")
    ] = None,
    output: Annotated[
        Path, common.option("The series: .csv, .nc or .zarr.", None, "--output", "-o")
    ] = Path("camera-visibility.csv"),
    every: Annotated[
        str | None, common.option("Read one frame in each period, such as 1min.")
    ] = None,
    transfer: Annotated[
        bool, common.option("Allow another camera's model.", None, "--transfer")
    ] = False,
    plot: Plot = None,
    threshold: Threshold = FOG_LIMIT,
    watch: common.WatchOption = False,
    *,
    reading: Reading,
) -> None:
    """Estimate visibility from camera files or a cube. Run it again to add new files."""
    from xsky.cli import visibility_summary as summary
    from xsky.jobs.visibility import VisibilityJob

    if plot:
        check_result_path(plot, summary.FIGURE_SUFFIXES)

    def show(batch: "Batch") -> None:
        for change in job.fog_changes(batch) if watch else []:
            common.console.print(str(change))
        if plot:
            summary.write_figure(batch.data, plot)
        # Reading a long series back after every frame would slow a watcher down.
        if watch:
            text = summary.describe_progress(batch.count, job.last_flags)
        else:
            text = summary.describe_series(batch.data, threshold)
        written = " and ".join(str(path) for path in (output, plot) if path)
        common.console.print(f"{text}. Wrote {written}.")

    job = VisibilityJob(sources, model, every, transfer, cast("CameraOptions", reading), threshold)
    running.run(job, [output], watch=watch, label="Reading frames", show=show)
