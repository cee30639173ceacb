"""Pictures of a camera's scores against a meter, and a report of its worst errors."""

import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xsky.core.clock import clock_of
from xsky.core.errors import XskyError
from xsky.core.fog import FOG_LIMIT, GRADE_NAMES
from xsky.core.types import Floats, PathLike
from xsky.io.results import check_result_path
from xsky.plot.report import Picture, Section, write_report
from xsky.plot.visibility import CAMERA_COLOUR, FOG_LINE, METER_COLOUR, plot_series
from xsky.visibility.scoring import wmo_tolerance

_WORST_COUNT = 8  # frames shown for each direction of error
_MAX_PICTURE_WIDTH = 800  # pixels


def plot_scatter(scores: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Draw the camera against the meter, with the WMO tolerance, from `xsky.visibility.score`."""
    if ax is None:
        _, ax = plt.subplots(figsize=(5, 5), layout="constrained")
    observed, estimate = scores["observed"].to_numpy(), scores["estimate"].to_numpy()
    limits = np.nanmin([observed, estimate]) / 1.5, np.nanmax([observed, estimate]) * 1.5
    diagonal = np.geomspace(*limits, 200)
    lower, upper = diagonal - wmo_tolerance(diagonal), diagonal + wmo_tolerance(diagonal)
    ax.fill_between(diagonal, lower, upper, color="0.88", lw=0, label="WMO tolerance")
    ax.scatter(observed, estimate, s=9, color=CAMERA_COLOUR, alpha=0.6, linewidths=0)
    ax.axhline(FOG_LIMIT, **FOG_LINE)
    ax.axvline(FOG_LIMIT, **FOG_LINE)
    ax.set(xscale="log", yscale="log", xlim=limits, ylim=limits, aspect="equal")
    ax.set(xlabel="meter (m)", ylabel="camera (m)")
    ax.set_title(f"Log error {float(scores.log_error):.2f}, R² {float(scores.r_squared):.2f}")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter("{x:,.0f}")
    ax.legend(loc="upper left", framealpha=1, edgecolor="none")
    return ax


def plot_confusion(scores: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Draw how often each fog grade was taken for each other, from `xsky.visibility.score`."""
    if ax is None:
        _, ax = plt.subplots(figsize=(5.5, 5), layout="constrained")
    counts = scores["confusion"].to_numpy()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in zip(*counts.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.5 else METER_COLOUR
        ax.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
    names = [name.replace("_dense", "\ndense").replace("_", " ") for name in GRADE_NAMES]
    ax.set_xticks(range(len(names)), [name.replace(" ", "\n") for name in names])
    ax.set_yticks(range(len(names)), names)
    ax.set(xlabel="camera", ylabel="meter")
    ax.set_title(f"Grade accuracy {float(scores.grade_accuracy):.0%}")
    return ax


def score_figure(series: xr.Dataset, scores: xr.Dataset) -> Figure:
    """Give the series beside the meter, the scatter and the confusion matrix, as one figure."""
    figure = Figure(figsize=(11, 8.5), layout="constrained")
    grid = figure.add_gridspec(2, 1, height_ratios=[1, 1.4])
    above, below = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    left, right = (half.subplots() for half in below.subfigures(1, 2, squeeze=False)[0])
    plot_series(series, observed=scores["observed"], ax=above.subplots())
    plot_scatter(scores, ax=left)
    plot_confusion(scores, ax=right)
    return figure


def visibility_report(scores: xr.Dataset, frames: xr.Dataset, path: PathLike) -> None:
    """Write one HTML page with a camera's scores, and the frames behind its worst errors.

    Parameters
    ----------
    scores
        From `xsky.visibility.score`.
    frames
        The frames that the series was made from.
    path
        The page, ending in ``.html``.

    Examples
    --------
    >>> import tempfile
    >>> import xarray as xr
    >>> import xsky
    >>> from xsky.plot.visibility_scores import visibility_report
    >>> from xsky.simulate.fog import fog_frames, fog_weather
    >>> meter = fog_weather(xr.date_range("2021-04-13", periods=6, freq="h"))
    >>> frames = fog_frames(meter)
    >>> scores = xsky.visibility.score(frames.sky.visibility(), meter)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     visibility_report(scores, frames, f"{folder}/errors.html")
    """
    check_result_path(path, (".html",))
    if "confusion" not in scores or not scores["count"]:
        raise XskyError(
            "A report needs the result of xsky.visibility.score(), with some estimates."
        )
    figure = Figure(figsize=(11, 5), layout="constrained")
    left, right = figure.subplots(1, 2)
    plot_scatter(scores, ax=left)
    plot_confusion(scores, ax=right)
    rows = [
        (name, value.attrs["long_name"], f"{float(value):.4g}")
        for name, value in scores.data_vars.items()
        if not value.ndim and value.notnull()
    ]
    table = pd.DataFrame(rows, columns=["score", "meaning", "value"])

    error = np.log(scores["estimate"].to_numpy() / scores["observed"].to_numpy())
    sections = [
        Section(title, [_worst_pictures(scores, frames, signed)])
        for title, signed in (
            ("The camera read far above the meter", error),
            ("The camera read far below the meter", -error),
        )
        if (signed > 0).any()
    ]
    introduction = "Look at the frames: the meter may be wrong, or the fog may be patchy."
    if scores["fitted"]:
        introduction += " The model was fitted to some of them, so the scores are too good."
    overview = Section("Scores", [Picture.of_figure(figure), table])
    write_report(path, "Visibility against a meter", [*sections, overview], introduction)


def _worst_pictures(scores: xr.Dataset, frames: xr.Dataset, error: Floats) -> list[Picture]:
    largest_first = np.argsort(-error)[:_WORST_COUNT]  # NaN sorts last
    zone = " UTC" if clock_of(scores) == "utc" else ""
    pictures = []
    for position in largest_first[error[largest_first] > 0]:
        pair = scores.isel(time=position)
        image = _find_frame(pair, frames)
        step = math.ceil(image.sizes["x"] / _MAX_PICTURE_WIDTH)
        caption = (
            f"{scores.indexes['time'][position]}{zone}: camera {float(pair['estimate']):,.0f} m, "
            f"meter {float(pair['observed']):,.0f} m"
        )
        pictures.append(Picture.of_pixels(image.to_numpy()[::step, ::step], caption))
    return pictures


def _find_frame(pair: xr.Dataset, frames: xr.Dataset) -> xr.DataArray:
    """Find a frame by its file and number, which hold whatever clock it was opened with."""
    names = ["source", "source_frame"]
    if not all(name in pair.coords and name in frames.coords for name in names):
        names = ["time"]
    is_same = np.all([frames[name].to_numpy() == pair[name].to_numpy() for name in names], axis=0)
    if not is_same.any():
        raise XskyError("A frame that was scored is missing. Give the frames of this series.")
    return frames["image"].isel(time=int(is_same.argmax()))
