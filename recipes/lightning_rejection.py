"""Compare second stages on the real clips: none, the default rules, and the learned one.

    python recipes/lightning_rejection.py FOLDER [--scenes 4] [--backbone timm/resnet18.a1_in1k]

Whole clips are held out. The clips of both sets are dealt into five folds, and each fold is judged
by a model that was fitted to the other folds and to simulated scenes. Candidates are kept in
FOLDER, so that a second run only trains.

The screen lets almost nothing through from the clips without lightning. So the networks are also
shown every frame of those clips, with no screen, as the paper's are.
"""

import argparse
import runpy
import warnings
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import xarray as xr

import xsky
from xsky.camera.frames import map_frames
from xsky.learning.splits import FOLDS
from xsky.lightning.detect.inspection import COMPOSITE_SIZE
from xsky.lightning.detect.rejection import RULES_BEFORE_MODEL
from xsky.lightning.learned.backbone import load_backbone
from xsky.lightning.learned.fitting import DEFAULT_BACKBONE
from xsky.lightning.learned.prediction import (
    kept_rules,
    network_inputs,
    run_heads,
    stage_probabilities,
)
from xsky.lightning.learned.scoring import reaches_model
from xsky.simulate.trials import simulated_candidates

CLIPS = runpy.run_path(str(Path(__file__).with_name("lightning_clips.py")))
TEST_SEED = 5000  # of the simulated scenes that are only scored on
PLAIN_FRAME_STEP = 20  # one plain frame in this many is trained on


def cached(path: Path, make: Callable[[], xr.Dataset]) -> xr.Dataset:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        make().to_netcdf(path)
    return xr.load_dataset(path)


def real_candidates() -> xr.Dataset:
    """Find and label every clip's candidates. In a storm, one that has no label is left as NaN."""
    parts = []
    for name in CLIPS["SETS"]:
        clips, flashes = CLIPS["read_labels"](name)
        for clip in clips.itertuples():
            frames = xsky.open_camera(clip.path)
            # One clip has a clock. All must be on the same kind, to be joined.
            elapsed = frames.time.values - frames.time.values[0]
            frames = frames.assign_coords(time=elapsed).drop_vars("time_is_utc", errors="ignore")
            found = frames.sky.lightning_candidates()
            sure = flashes[(flashes["clip"] == clip.clip) & (flashes.certainty == "sure")]
            spans = found[["first_frame", "last_frame"]].to_dataframe().itertuples()
            is_sure = np.array([len(CLIPS["overlapping"](sure, span)) > 0 for span in spans], bool)
            labels = np.where(is_sure, 1, np.nan if clip.content == "lightning" else 0)
            widths = np.full(len(labels), frames.sizes["x"])
            parts.append(found.assign(label=("event", labels), width=("event", widths)))
    return xr.concat(parts, "event")


def composites_of(path: Path) -> np.ndarray:
    """Give the composite of every frame of a clip. Each end stands in for its missing neighbour."""
    shape = COMPOSITE_SIZE, COMPOSITE_SIZE

    def shrink(frame):
        return cv2.resize(frame.grey(), shape, interpolation=cv2.INTER_AREA)

    greys = map_frames(shrink, xsky.open_camera(path).image, shape=shape, dtype=np.uint8).compute()
    padded = np.concatenate([greys[:1], greys, greys[-1:]])
    return np.stack([padded[:-2], greys, padded[2:]], axis=-1)


def plain_frames(clips: pd.DataFrame, flashes: pd.DataFrame) -> xr.Dataset:
    """Give a sample of the frames that are far from any flash, as candidates labelled 0."""
    composites, sources = [], []
    for clip in clips[clips.content != "look-alike"].itertuples():
        labels = flashes[flashes["clip"] == clip.clip]
        is_near_flash = CLIPS["frames_inside"](labels, clip.frames, CLIPS["STRAY_FRAMES"])
        positions = np.flatnonzero(~is_near_flash)[::PLAIN_FRAME_STEP]
        composites.append(composites_of(clip.path)[positions])
        sources += [clip.clip] * len(positions)
    return xr.Dataset(
        {
            "composite": (("event", "y", "x", "band"), np.concatenate(composites)),
            "label": ("event", np.zeros(len(sources))),
            "objection": ("event", np.full(len(sources), "")),
            "source": ("event", sources),
        }
    )


def decisions(model: xsky.Model, candidates: xr.Dataset) -> list[np.ndarray]:
    """Mark what the networks keep: with the fewest rules, and with all that the model keeps."""
    probabilities = stage_probabilities(model, candidates.composite).second
    passes = probabilities >= model.preprocessing["thresholds"][1]
    objections = candidates.objection.values
    rule_sets = RULES_BEFORE_MODEL, kept_rules(model)
    return [passes & reaches_model(objections, rules) for rules in rule_sets]


def count_flagged_frames(path: Path, models: dict[str, xsky.Model]) -> dict[str, int]:
    """Count a clip's frames that each model calls lightning. The models share one backbone."""
    first_model = next(iter(models.values()))
    backbone = load_backbone(first_model)
    batches = network_inputs(composites_of(path), first_model.preprocessing)
    features = np.concatenate([backbone.describe(pictures) for pictures in batches])
    counts = {"frames": len(features)}
    for name, model in models.items():
        first_threshold, second_threshold = model.preprocessing["thresholds"]
        probabilities = run_heads(model.arrays, features, first_threshold).second
        counts[name] = int((probabilities >= second_threshold).sum())
    return counts


def show_scores(candidates: xr.Dataset, stages: dict[str, np.ndarray]) -> None:
    """Score the candidates that each stage keeps, on each set of clips."""
    rows = {}
    for name in CLIPS["SETS"]:
        clips, flashes = CLIPS["read_labels"](name)
        for stage, kept in stages.items():
            events = candidates.drop_vars("composite").isel(event=kept)
            by_clip = {clip: events.isel(event=events.source == clip) for clip in clips["clip"]}
            rows[name, stage] = CLIPS["describe"](CLIPS["count"](by_clip, clips, flashes))
    print(pd.DataFrame(rows).T.to_string(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scenes", type=int, default=4)
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "The model is worse")  # the tables below say so

    clips, flashes = map(pd.concat, zip(*map(CLIPS["read_labels"], CLIPS["SETS"]), strict=True))
    clips = clips.sort_values(["content", "clip"])  # so that every fold gets clips of each kind
    clips["fold"] = np.arange(len(clips)) % FOLDS
    real = cached(args.folder / "real.nc", real_candidates)
    plain = cached(args.folder / "plain.nc", lambda: plain_frames(clips, flashes))
    simulated = cached(
        args.folder / f"training_{args.scenes}.nc", lambda: simulated_candidates(args.scenes)
    )
    simulated = simulated.reset_coords()[list(plain.data_vars)]

    stages = {
        "screen alone": np.ones(real.sizes["event"], bool),
        "rules": real.objection.values == "",
    }
    flagged_counts = {}
    for _, held_out in clips.groupby("fold"):
        is_held_out = real.source.isin(held_out["clip"].to_numpy()).values
        other_plain = plain.isel(event=~plain.source.isin(held_out["clip"].to_numpy()).values)
        extra_examples = {
            "candidates": simulated,
            "plain frames too": xr.concat([simulated, other_plain], "event"),
        }
        training = real.isel(event=~is_held_out)
        models = {
            name: xsky.lightning.fit(training, simulated=extra, backbone=args.backbone)
            for name, extra in extra_examples.items()
        }
        for name, model in models.items():
            decided = decisions(model, real.isel(event=is_held_out))
            for stage, kept in zip(("networks alone", "learned"), decided, strict=True):
                key = f"{stage}, from {name}"
                stages.setdefault(key, np.zeros(real.sizes["event"], bool))[is_held_out] = kept
        for clip in held_out[held_out.content == "none"].itertuples():
            flagged_counts[clip.clip] = count_flagged_frames(clip.path, models)
    show_scores(real, stages)

    flagged = pd.DataFrame(flagged_counts).T
    flagged.loc["all"] = flagged.sum()
    print(f"With no screen, the frames that the networks flag, by their training:\n{flagged}")

    test = cached(args.folder / "test.nc", lambda: simulated_candidates(4, seed=TEST_SEED))
    scores = xsky.lightning.score(test, models["candidates"]).drop_dims("threshold")
    print(f"The last fold's model, on {test.sizes['event']} candidates of other simulated scenes:")
    print(scores.to_dataframe().round(2).T.to_string())


if __name__ == "__main__":
    main()
