"""Score lightning detection on the labelled real clips, on altered copies, and on real stills.

    python recipes/lightning_clips.py [--copies FOLDER] [--stills]

The copies are made in FOLDER if they are not there yet, which takes a few minutes.
"""

import argparse
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import xarray as xr

import xsky
from xsky.camera.frames import map_runs
from xsky.core.catalog import catalog_path
from xsky.io.video.write import write_video

SETS = ("lightning-clips", "lightning-clips-2")
STILLS = ("highway", "airport", "debilt", "vancouver")
# Each copy's scale, whether it is mirrored, and its encoder and options.
COPIES = {
    "recompressed": (1, False, "h264", {"crf": "30", "g": "25"}),
    "half size": (0.5, False, "h264", {}),
    "mirrored, 80% size, MJPEG": (0.8, True, "mjpeg", {}),
}
STRAY_FRAMES = 5  # an event's frame that is further than this from every label is stray
PLACE_MARGIN = 0.02  # share of the width


def read_labels(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give a set's clips, each with its ``path``, and its labelled flashes."""
    folder = catalog_path("labels") / name
    clips = pd.read_csv(folder / "clips.csv")
    videos = xsky.fetch_dataset(name)
    clips["path"] = [videos / clip for clip in clips["clip"]]
    return clips, pd.read_csv(folder / "flashes.csv")


def events_of(path: Path) -> xr.Dataset:
    """Find a clip's events, and note its width."""
    frames = xsky.open_camera(path)
    return frames.sky.lightning_events().assign(width=frames.sizes["x"])


def overlapping(table: pd.DataFrame, span) -> pd.DataFrame:
    """Give the rows that share a frame with `span`."""
    return table[(table.first_frame <= span.last_frame) & (table.last_frame >= span.first_frame)]


def frames_inside(table: pd.DataFrame, frame_count: int, margin: int = 0) -> np.ndarray:
    """Mark the frames that are within `margin` of any row."""
    inside = np.zeros(frame_count, bool)
    for row in table.itertuples():
        inside[max(row.first_frame - margin, 0) : row.last_frame + margin + 1] = True
    return inside


def count(events: dict[str, xr.Dataset], clips: pd.DataFrame, labels: pd.DataFrame) -> Counter:
    """Compare each clip's events with its labels."""
    counts = Counter()
    for clip in clips.itertuples():
        seen = events[clip.clip].to_dataframe()
        truth = labels[labels["clip"] == clip.clip]
        inside = frames_inside(seen, clip.frames)
        counts[f"{clip.content} frames"] += clip.frames
        counts[f"{clip.content} frames in events"] += int(inside.sum())
        if clip.content == "lightning":
            near_label = frames_inside(truth, clip.frames, STRAY_FRAMES)
            counts["stray frames"] += int((inside & ~near_label).sum())

        credited = set()
        for flash in truth[truth.certainty == "sure"].itertuples():
            hits = overlapping(seen, flash)
            counts["flashes"] += 1
            counts["found"] += len(hits) > 0
            credited.update(sorted(set(hits.index) - credited)[:1])
            if flash.kind == "channel" and np.isfinite(flash.x_first):
                counts["channels"] += 1
                counts["placed"] += is_placed(flash, hits)
        counts["credited once"] += len(credited)
    return counts


def is_placed(flash, hits: pd.DataFrame) -> bool:
    """Say whether the event with the highest score is within a channel's labelled columns."""
    if len(hits) == 0:
        return False
    best = hits.loc[hits.score.idxmax()]
    margin = PLACE_MARGIN * best.width
    return bool(flash.x_first - margin <= best.column <= flash.x_last + margin)


def describe(counts: Counter) -> dict[str, str]:
    """Turn counts into the figures that the manual gives."""

    def share(part: str, whole: str) -> float:
        return counts[part] / max(counts[whole], 1)

    return {
        "recall": f"{counts['found']}/{counts['flashes']}",
        "credited once": f"{counts['credited once']}",
        "false frames": f"{share('none frames in events', 'none frames'):.2%}",
        "stray frames": f"{share('stray frames', 'lightning frames in events'):.1%}",
        "look-alike frames": f"{share('look-alike frames in events', 'look-alike frames'):.1%}",
        "channels placed": f"{counts['placed']}/{counts['channels']}",
    }


def copy_events(original: Path, folder: Path, name: str) -> xr.Dataset:
    """Find the events in an altered copy of a clip, with columns as in the original."""
    scale, mirrored, codec, options = COPIES[name]
    path = folder / name / original.with_suffix(".mkv").name
    image = xsky.open_camera(original).image
    _, height, width, _ = image.shape
    size = 2 * round(scale * width / 2), 2 * round(scale * height / 2)
    if not path.exists():

        def alter(frames, _):
            pictures = (cv2.resize(f.rgb(), size, interpolation=cv2.INTER_AREA) for f in frames)
            return [picture[:, ::-1].copy() if mirrored else picture for picture in pictures]

        runs = map_runs(alter, image, max_length=100)
        pictures = (picture for run in runs for picture in run.compute())
        fps = np.timedelta64(1, "s") / np.median(np.diff(image.time))
        write_video(path, pictures, fps=round(fps, 2), codec=codec, options=options)
    events = events_of(path)
    column = events.column * width / size[0]
    return events.assign(column=width - 1 - column if mirrored else column, width=width)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--copies", type=Path, help="a folder for altered copies of the first set")
    parser.add_argument("--stills", action="store_true", help="count false flashes in stills")
    args = parser.parse_args()

    scores = {}
    for name in SETS:
        clips, labels = read_labels(name)
        events = {path.name: events_of(path) for path in clips["path"]}
        scores[name] = describe(count(events, clips, labels))
    if args.copies:
        clips, labels = read_labels(SETS[0])
        for name in COPIES:
            events = {path.name: copy_events(path, args.copies, name) for path in clips["path"]}
            scores[name] = describe(count(events, clips, labels))
    print(pd.DataFrame(scores).T.to_string())

    if args.stills:
        for name in STILLS:
            frames = xsky.open_camera(xsky.fetch_dataset(name) / "frames")
            false_count = frames.sky.lightning_events().sizes["event"]
            print(f"{name}: {false_count} false flashes in {frames.sizes['time']:,} stills")


if __name__ == "__main__":
    main()
