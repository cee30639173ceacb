"""The figures and summaries that the visibility commands give."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xsky.core.atomic import replacing
from xsky.core.clock import clock_of
from xsky.core.errors import XskyError
from xsky.core.fog import FOG_LIMIT, GRADE_NAMES
from xsky.learning.model import Model
from xsky.plot.figures import save_figure
from xsky.visibility.quality import Quality, flag_label

FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
LABELS_NAME = "labels.csv"

_DECIMAL_SCORES = ("log_error", "constant_log_error", "mean_relative_error", "r_squared")
_PERCENT_SCORES = (
    "skill",
    "fog_accuracy",
    "fog_recall",
    "no_fog_recall",
    "grade_accuracy",
    "within_wmo",
    "coverage",
    "flagged",
)


def write_figure(series: xr.Dataset, path: Path, scores: xr.Dataset | None = None) -> None:
    """Draw a series; with `scores`, beside the meter, and with the scatter and confusion matrix."""
    from matplotlib.figure import Figure

    from xsky.plot.visibility import plot_series
    from xsky.plot.visibility_scores import score_figure

    if scores is None:
        figure = Figure(figsize=(10, 3.8), layout="constrained")
        plot_series(series, ax=figure.subplots())
    else:
        figure = score_figure(series, scores)
    save_figure(figure, path)


def write_frames_to_label(frames: xr.Dataset, folder: Path) -> None:
    """Write each frame as a JPEG, and a table with an empty column for its visibility."""
    from PIL import Image

    if clock_of(frames) == "elapsed":
        raise XskyError("Labels need frames with dates. Give start= and timezone=.")
    times = pd.DatetimeIndex(frames["time"].to_numpy())
    if clock_of(frames) == "utc":
        times = times.tz_localize("UTC")
    files = [f"{number:02}_{time:%Y%m%d_%H%M%S}.jpg" for number, time in enumerate(times, start=1)]
    stamps = [time.isoformat() for time in times]
    table = pd.DataFrame({"picture": files, "time": stamps, "visibility_m": np.nan})
    with replacing(folder) as scratch:
        scratch.mkdir()
        for file, image in zip(files, frames["image"], strict=True):
            Image.fromarray(image.to_numpy()).save(scratch / file, quality=95)
        table.to_csv(scratch / LABELS_NAME, index=False)


def describe_model(model: Model) -> str:
    """Say what a model was fitted to, and how it did on the blocks held out."""
    training = model.training
    lowest, highest = training["metres"]
    fitted = (
        f"Fitted {model.method!r} to {training['frames']:,} frames, from {lowest:,.0f} to "
        f"{highest:,.0f} m; {training['faulty_frames']:,} more were faulty."
    )
    if not model.scores:
        return f"{fitted}\nIts skill is unknown, because no frame was paired with an observation."
    scores = describe_scores(model.scores)
    return f"{fitted}\nOn {training['held_out_frames']:,} frames held out:\n{scores}"


def describe_series(series: xr.Dataset, threshold: float = FOG_LIMIT) -> str:
    """Count a series' frames, the fog among those that were judged, and each kind of flag."""
    flags = series["quality_flag"].to_numpy()
    judged = int(series["visibility"].count())
    counts = {"frames": len(flags)}
    if judged < len(flags):
        counts["judged"] = judged
    if judged:
        name = "in fog" if judged == len(flags) else "of those in fog"
        counts[name] = int((series["visibility"] < threshold).sum())
    for flag in Quality:
        count = int(np.count_nonzero(flags & flag))
        if count:
            counts[flag_label(flag)] = count
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def describe_progress(count: int, last_flags: Quality) -> str:
    """Count a watcher's frames. Say if the last was not judged, because fog may be missed."""
    if not last_flags:
        return f"{count:,} frames"
    reasons = ", ".join(flag_label(flag) for flag in last_flags)
    return f"{count:,} frames; the last was not judged ({reasons})"


def describe_timing(scores: xr.Dataset) -> str:
    """Say how well a camera found the meter's fog events, from `score_events`."""
    text = (
        f"Found {int(scores['detected'].sum())} of the meter's {scores.sizes['event']} fog events, "
        f"and {int(scores['false_events'])} others."
    )
    for end in "onset", "clearance":
        minutes = float(scores[f"mean_{end}_error"])
        if not np.isnan(minutes):
            text += f" The mean error of the {end} is {minutes:.0f} min."
    return text


def describe_scores(scores: xr.Dataset | dict[str, Any]) -> str:
    """Give scores one to a line, leaving out any that had nothing to score."""
    texts = {name: f"{float(scores[name]):.3f}" for name in _DECIMAL_SCORES if name in scores}
    for name in _PERCENT_SCORES:
        if name in scores:
            texts[name] = f"{float(scores[name]):.1%}"
    if isinstance(scores, xr.Dataset):
        accuracies = scores["accuracy_by_grade"].to_numpy()
        for grade, accuracy in zip(GRADE_NAMES, accuracies, strict=True):
            texts[f"accuracy in {grade}"] = f"{accuracy:.1%}"

    lines = []
    for name, text in texts.items():
        if not text.startswith("nan"):
            label = name.replace("constant_log_error", "log error of a constant")
            label = label.replace("_", " ").replace("wmo", "WMO")
            lines.append(f"  {label:<34}{text:>7}")
    return "\n".join(lines)
