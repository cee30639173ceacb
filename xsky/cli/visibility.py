"""The commands ``xsky visibility fit`` and ``score``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import xsky
from xsky.cli import common, visibility_fog, visibility_network
from xsky.cli.frames import Reading, reads_frames
from xsky.cli.visibility_options import (
    METER,
    Distance,
    Labels,
    LabelsTimezone,
    Pairing,
    Plot,
    Radius,
    Table,
    Tolerance,
    open_observations,
    reads_table,
)
from xsky.core.errors import XskyError
from xsky.io.results import check_result_path

app = typer.Typer(no_args_is_help=True, help="Visibility in metres from a camera.")
app.command()(visibility_fog.events)
app.command()(visibility_fog.label)
app.command()(visibility_network.network)

_NETWORKS = "Training the networks (strips, uresnet)"  # a heading in the help text


@app.command()
@reads_frames
@reads_table
def fit(
    sources: common.Sources,
    labels: Labels,
    output: Annotated[Path, common.option("The model file.", None, "--output", "-o")] = Path(
        "visibility.safetensors"
    ),
    method: Annotated[
        Literal["haze", "tiles", "regression", "strips", "uresnet"],
        common.option("The default, or a paper's."),
    ] = "haze",
    pairing: Pairing = "time",
    hold_out: Annotated[
        str, common.option("The blocks to validate on: 1D, 30min, random.")
    ] = "auto",
    memory: Annotated[
        str | None, common.option("For haze and tiles, the time to average over: 0min.")
    ] = None,
    seed: Annotated[int, common.option("For all that is random.")] = 0,
    labels_timezone: LabelsTimezone = None,
    tolerance: Tolerance = "5min",
    radius: Radius = 50_000,
    distance: Distance = None,
    epochs: Annotated[int | None, common.option("Passes over the frames.", _NETWORKS)] = None,
    device: Annotated[
        str | None, common.option("cpu or cuda; by default, a GPU.", _NETWORKS)
    ] = None,
    checkpoint: Annotated[Path | None, common.option("A folder to resume from.", _NETWORKS)] = None,
    *,
    reading: Reading,
    table: Table,
) -> None:
    """Fit a model to a camera's frames and a meter, or the stations nearby."""
    from xsky.cli import visibility_summary as summary

    check_result_path(output, (".safetensors",))
    timezone = reading["timezone"]
    observed = open_observations(labels, table, timezone=labels_timezone, default_timezone=timezone)
    frames = xsky.open_camera(common.one_source(sources), **reading)
    model = xsky.visibility.fit(
        frames,
        observed,
        method=method,
        pairing=pairing,
        tolerance=tolerance,
        hold_out=hold_out,
        radius=radius,
        distance=distance,
        seed=seed,
        memory=memory,
        epochs=epochs,
        device=device,
        checkpoint=checkpoint,
    )
    model.save(output)
    common.console.print(f"{summary.describe_model(model)}\nWrote {output}.")


@app.command()
@common.computes
@reads_table
def score(
    series: Annotated[Path, typer.Argument(help="What 'xsky visibility run' wrote.")],
    labels: Labels,
    plot: Plot = None,
    report: Annotated[
        Path | None, common.option("An .html page of the frames behind the worst errors.")
    ] = None,
    frames: Annotated[str | None, common.option("For --report: the camera's files.")] = None,
    timezone: Annotated[
        str | None, common.option("The zone of a meter's clock that states none.", METER)
    ] = None,
    labels_timezone: LabelsTimezone = None,
    tolerance: Tolerance = "5min",
    radius: Radius = 50_000,
    *,
    table: Table,
) -> None:
    """Score a series against a meter. Use frames that the model was not fitted to."""
    from xsky.cli import visibility_summary as summary
    from xsky.io.tables.series import open_series

    if plot:
        check_result_path(plot, summary.FIGURE_SUFFIXES)
    if report:
        check_result_path(report, (".html",))
        if frames is None:
            raise XskyError("A report shows frames. Give --frames, with the camera's files.")
    estimates = open_series(series)
    observed = open_observations(labels, table, timezone=labels_timezone, default_timezone=timezone)
    scores = xsky.visibility.score(estimates, observed, tolerance=tolerance, radius=radius)
    common.console.print(f"On {int(scores['count']):,} frames:\n{summary.describe_scores(scores)}")
    if scores["count"]:
        timing = xsky.visibility.score_events(
            estimates, observed, tolerance=tolerance, radius=radius
        )
        common.console.print(summary.describe_timing(timing))
    if report and frames:
        from xsky.plot.visibility_scores import visibility_report

        visibility_report(scores, xsky.open_camera(frames, errors="skip"), report)
        common.console.print(f"Wrote {report}.")
    if plot:
        summary.write_figure(estimates, plot, scores)
        common.console.print(f"Wrote {plot}.")
