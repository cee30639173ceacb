"""``xsky visibility network``."""

import signal
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import pandas as pd
import typer
import xarray as xr

from xsky.cli import common
from xsky.cli.visibility_options import (
    Distance,
    LabelsTimezone,
    Pairing,
    Radius,
    Table,
    Threshold,
    open_observations,
    reads_table,
)
from xsky.core.fog import FOG_LIMIT
from xsky.core.outputs import may_overwrite

if TYPE_CHECKING:
    from xsky.jobs.visibility_network import NetworkBatch


@common.computes
@reads_table
def network(
    cameras: Annotated[Path, typer.Argument(help="A table of cameras, with a source for each.")],
    labels: Annotated[
        str | None, common.option("Stations' reports, to fit the cameras that have no model.")
    ] = None,
    output: Annotated[Path, common.option("A folder.", None, "--output", "-o")] = Path("fog"),
    pairing: Pairing = "time",
    radius: Radius = 50_000,
    distance: Distance = None,
    every: Annotated[
        str | None, common.option("Read one frame in each period, such as 1min.")
    ] = None,
    threshold: Threshold = FOG_LIMIT,
    timezone: common.TimezoneOption = None,
    labels_timezone: LabelsTimezone = None,
    watch: common.WatchOption = False,
    *,
    table: Table,
) -> None:
    """Fit and run every camera of a network, and list their fog events and their health."""
    from xsky.jobs.visibility_network import find_network_visibility, watch_network_visibility

    observed = None
    if labels:
        observed = open_observations(
            labels, table, timezone=labels_timezone, default_timezone=timezone
        )
    run: Callable[..., Any] = partial(
        watch_network_visibility if watch else find_network_visibility,
        observed=observed,
        pairing=pairing,
        radius=radius,
        distance=distance,
        every=every,
        threshold=threshold,
        timezone=timezone,
        overwrite=may_overwrite(),
    )
    if watch:
        common.console.print(f"Watching for new files, and writing {output}. Stop with Ctrl-C.")
        _follow(run(cameras, output))
        return
    with common.progress("Cameras") as progress:
        health = run(cameras, output, progress=progress).health
    _print_health(health)
    common.console.print(f"Wrote {output}.")
    if (health["status"] == "failed").any():
        raise typer.Exit(1)


def _follow(batches: "Generator[NetworkBatch]") -> None:
    """Print each onset and clearance, and the cameras' health whenever a status changes."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop as cleanly as for Ctrl-C
    shown = None
    with suppress(KeyboardInterrupt), closing(batches):
        for batch in batches:
            for change in batch.fog_changes:
                common.console.print(str(change))
            statuses = batch.health["status"].to_numpy().tolist()
            if statuses != shown:
                _print_health(batch.health)
                shown = statuses


def _print_health(health: xr.Dataset) -> None:
    rows = health.to_dataframe()
    formats = {
        "status": ("status", "{}"),
        "frames": ("frames", "{:,}"),
        "judged": ("judged", "{:.0%}"),
        "fog_events": ("fogs", "{:.0f}"),
        "last_visibility": ("last (m)", "{:,.0f}"),
        "log_error": ("log error", "{:.2f}"),
        "constant_log_error": ("a constant's", "{:.2f}"),
    }
    columns = {
        heading: rows[name].map(form.format, na_action="ignore").fillna("-")
        for name, (heading, form) in formats.items()
    }
    common.console.print(pd.DataFrame(columns).rename_axis(None).to_string())
    for name, notes in rows["notes"].items():
        if notes:
            common.errors.print(f"{name}: {common.as_options(notes)}", style="yellow")
