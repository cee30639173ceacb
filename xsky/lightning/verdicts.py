"""A person's verdicts on candidates, and finding the candidate that each one is about.

A verdict names frames and a place, and not a row of a table. So it still holds when the flashes
are found again, even with other settings.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from xsky.core.clock import clock_of
from xsky.core.errors import XskyError
from xsky.core.types import Indices

#: The columns that say which candidate a verdict is about. ``seconds`` is the candidate's time,
#: counted from 1970 or from the start of its clip. Spreadsheets leave such a number alone.
KEY_COLUMNS = ("source", "source_frame", "frame_count", "seconds", "column")
#: In place of a candidate's index, for a verdict that is about none of them.
NO_CANDIDATE = -1

_NEEDED = ("time", "source", "source_frame", "first_frame", "last_frame", "column")
_SAME_TIME = 0.002  # seconds; tables keep times to a millisecond
_SAME_PLACE = 20  # pixels
_SAME_RECORDING = 10  # seconds; a flash is shorter, and files that share a name are further apart
_IDENTICAL_PLACE = 0.1  # pixels; tables keep places to a hundredth


def apply_verdicts(candidates: xr.Dataset, verdicts: pd.DataFrame) -> xr.Dataset:
    """Label candidates with the verdicts that were saved from a review page.

    Parameters
    ----------
    candidates
        From `lightning_candidates`, or events.
    verdicts
        From `xsky.open_verdicts`.

    Returns
    -------
    xarray.Dataset
        The candidates, with a ``label`` of 1 where accepted and 0 where rejected. The others keep
        the label that they had, or get NaN. If verdicts on one candidate disagree, it is accepted,
        because it holds some lightning.

    Examples
    --------
    >>> import numpy as np, xarray as xr, xsky
    >>> from xsky.lightning.verdicts import verdict_keys
    >>> pixels = np.full((60, 60, 80, 3), 30, np.uint8)
    >>> pixels[[5, 40], 10:50, 60] = 255
    >>> time = np.arange(60) * np.timedelta64(20, "ms")
    >>> ds = xr.Dataset({"image": (("time", "y", "x", "band"), pixels)}, {"time": time})
    >>> candidates = ds.sky.lightning_candidates()
    >>> verdicts = verdict_keys(candidates).tail(1).assign(label=0)
    >>> xsky.lightning.apply_verdicts(candidates, verdicts)["label"].values
    array([nan,  0.])
    """
    labels = np.full(candidates.sizes.get("event", 0), np.nan)
    indices = match_verdicts(candidates, verdicts)
    is_matched = indices != NO_CANDIDATE
    np.fmax.at(labels, indices[is_matched], verdicts["label"].to_numpy(float)[is_matched])
    if "label" in candidates:
        labels = np.where(np.isnan(labels), candidates["label"], labels)
    attrs = {"long_name": "1 for lightning, and 0 for anything else"}
    return candidates.assign(label=("event", labels, attrs))


def latest_verdicts(candidates: xr.Dataset, files: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join the verdicts of files, oldest first. Each candidate keeps only its last file's.

    Two verdicts on one candidate can differ in their frames, if other settings or a later
    recording have changed its length. Verdicts that are about no candidate are kept.
    """
    if not files:
        return no_verdicts()
    verdicts = pd.concat([file.assign(file=number) for number, file in enumerate(files)])
    verdicts = verdicts.drop_duplicates(list(KEY_COLUMNS), keep="last", ignore_index=True)
    indices = match_verdicts(candidates, verdicts)
    last_file = verdicts["file"].groupby(indices).transform("max")
    is_kept = (indices == NO_CANDIDATE) | (verdicts["file"] == last_file)
    kept: pd.DataFrame = verdicts[is_kept].drop(columns="file")
    return kept.reset_index(drop=True)


def no_verdicts() -> pd.DataFrame:
    """Give an empty table of verdicts."""
    return pd.DataFrame(columns=[*KEY_COLUMNS, "label"], dtype=float).astype({"source": str})


def verdict_keys(candidates: xr.Dataset) -> pd.DataFrame:
    """Give the `KEY_COLUMNS` of each candidate."""
    missing = [name for name in _NEEDED if name not in candidates.variables]
    if missing:
        raise XskyError(f"Verdicts need flashes with all their columns, but {missing[0]} is gone.")
    times = candidates["time"].to_numpy()
    since_origin = times - np.datetime64(0, "ns") if times.dtype.kind == "M" else times
    return pd.DataFrame(
        {
            "source": candidates["source"].to_numpy().astype(str),
            "source_frame": candidates["source_frame"].to_numpy(),
            "frame_count": (candidates["last_frame"] - candidates["first_frame"] + 1).to_numpy(),
            "seconds": np.round(since_origin / np.timedelta64(1, "s"), 3),
            "column": candidates["column"].to_numpy(),
        }
    )


def match_verdicts(candidates: xr.Dataset, verdicts: pd.DataFrame) -> Indices:
    """Give the index of each verdict's candidate, or `NO_CANDIDATE`.

    A candidate matches if it shares a frame of the same file. With a clock, it also matches if it
    has the same time, as after the file has been renamed. The closest match is taken. A
    rejection must also have the same place, so that it cannot remove a flash elsewhere in the sky.

    Files in the folders of different days may have the same name. So if the time is different, as
    after the clock has been corrected, the frames and the place must be identical.
    """
    keys = verdict_keys(candidates)
    first_frames = keys["source_frame"].to_numpy(float)
    stop_frames = first_frames + keys["frame_count"].to_numpy(float)
    seconds = keys["seconds"].to_numpy()
    columns = keys["column"].to_numpy(float)
    source_numbers, sources = pd.factorize(keys["source"])
    verdict_sources = sources.get_indexer(pd.Index(verdicts["source"]))
    has_clock = clock_of(candidates) != "elapsed"

    indices = np.full(len(verdicts), NO_CANDIDATE)
    for number, verdict in enumerate(verdicts.to_dict("records")):
        first = verdict["source_frame"]
        overlaps = (first_frames < first + verdict["frame_count"]) & (stop_frames > first)
        shares_frames = overlaps & (source_numbers == verdict_sources[number])
        seconds_apart = np.abs(seconds - verdict["seconds"])
        is_identical = (
            (first_frames == first)
            & (stop_frames == first + verdict["frame_count"])
            & np.isclose(columns, verdict["column"], rtol=0, atol=_IDENTICAL_PLACE, equal_nan=True)
        )
        shares_frames &= is_identical | (seconds_apart <= _SAME_RECORDING)
        matches = np.flatnonzero(shares_frames | (has_clock & (seconds_apart <= _SAME_TIME)))
        pixels_apart = np.nan_to_num(np.abs(columns[matches] - verdict["column"]))
        if verdict["label"] == 0:
            matches = matches[pixels_apart <= _SAME_PLACE]
            pixels_apart = pixels_apart[pixels_apart <= _SAME_PLACE]
        if len(matches):
            closest_first = np.lexsort((pixels_apart, seconds_apart[matches].round(2)))
            indices[number] = matches[closest_first[0]]
    return indices
