"""Test the first look at MJPEG, and four shortcuts that are not used.

    python recipes/lightning_first_look.py FOLDER [--seeds 3]

The real clips and simulated trials are copied to MJPEG in FOLDER, unless they are there. Most are
too short to get a first look by default, so that limit is lifted here.
"""

import argparse
import runpy
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import av
import cv2
import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import maximum_filter1d

import xsky
from xsky.camera.source import ArrayFrame, source_of
from xsky.io.video.write import write_video
from xsky.lightning.detect import finding, first_look
from xsky.lightning.detect.measure import measure_frames
from xsky.lightning.detect.score import score_frames
from xsky.lightning.detect.screen import FUTURE, HISTORY
from xsky.lightning.detect.tiles import Tiler
from xsky.lightning.detect.view import View
from xsky.simulate.nuisances import NUISANCES
from xsky.simulate.trials import LIGHTNING, trial

CLIPS = runpy.run_path(str(Path(__file__).with_name("lightning_clips.py")))
PACKET_RATIOS = (1.1, 1.5, 2)  # of a packet's size over the usual, from which a group is decoded
DECODER_OPTIONS = {
    "no loop filter": {"skip_loop_filter": "all"},
    "only reference frames": {"skip_frame": "noref"},
}
NEAR_FRAMES = 5  # a suspect this near a pulse would still get that pulse decoded
FULL_SIZE = 1280, 1024
CAMERA_H264 = {"g": "25", "bf": "0"}  # short groups with no B-frames


def real_clips() -> Iterator[tuple[Path, pd.DataFrame]]:
    """Give each clip's path, and its sure flashes."""
    for name in CLIPS["SETS"]:
        clips, flashes = CLIPS["read_labels"](name)
        for clip in clips.itertuples():
            is_own = (flashes["clip"] == clip.clip) & (flashes.certainty == "sure")
            yield clip.path, flashes[is_own]


def frames_of(ds: xr.Dataset) -> Iterator:
    source, positions = source_of(ds.chunk().image.data)
    return source.read(positions)


def copy_to_mjpeg(ds: xr.Dataset, path: Path) -> None:
    pictures = (frame.rgb() for frame in frames_of(ds))
    fps = np.timedelta64(1, "s") / np.median(np.diff(ds.time))
    write_video(path, pictures, fps=round(fps, 2), codec="mjpeg")


def measures_of(ds: xr.Dataset, pictures: Iterator, *, is_luma: bool = False) -> np.ndarray:
    tiler = Tiler(View.of(ds.image))
    tile = tiler.tile_luma if is_luma else tiler
    tiles = np.empty((ds.sizes["time"], *tiler.shape), np.int16)
    for picture, out in zip(pictures, tiles, strict=True):
        tile(picture, out)
    return measure_frames(tiles)


def compare_pulses(exact: np.ndarray, rough: np.ndarray) -> dict[str, int]:
    """Count the exact pulses, those that the rough look misses, and the frames that it saves."""
    is_pulse = score_frames(exact)["in_flash"].max(axis=1) >= 1
    is_suspect = first_look.suspects(rough)
    is_near_suspect = maximum_filter1d(is_suspect, 2 * NEAR_FRAMES + 1)
    is_decoded_again = maximum_filter1d(is_suspect, HISTORY + FUTURE)
    return {
        "pulses": int(is_pulse.sum()),
        "pulses that are no suspects": int((is_pulse & ~is_suspect).sum()),
        "pulses far from any suspect": int((is_pulse & ~is_near_suspect).sum()),
        "frames": len(exact),
        "frames far from any suspect": int((~is_decoded_again).sum()),
    }


def try_mjpeg(path: Path) -> dict[str, int]:
    """Compare the pulses, and the candidates with and without the first look."""
    ds = xsky.open_camera(path)
    source, positions = source_of(ds.image.data)
    rough = measures_of(ds, source.read_luma(positions), is_luma=True)
    counts = compare_pulses(measures_of(ds, frames_of(ds)), rough)
    with mock.patch.object(first_look, "_MIN_PART_FRAMES", 1):
        found = ds.sky.lightning_candidates()
    with mock.patch.object(finding, "take_first_look", return_value=np.ones(len(positions), bool)):
        is_identical = found.identical(ds.sky.lightning_candidates())
    return counts | {"clips": 1, "clips with identical candidates": is_identical}


def try_an_eighth(path: Path) -> dict[str, int]:
    """Look at MJPEG at an eighth of its size, which is the mean of each block."""
    ds = xsky.open_camera(path)
    source, positions = source_of(ds.image.data)
    size = ds.sizes["x"], ds.sizes["y"]
    packets = (np.frombuffer(group.packets[0], np.uint8) for group, _ in source.picks(positions))
    small = (cv2.imdecode(packet, cv2.IMREAD_REDUCED_GRAYSCALE_8) for packet in packets)
    lumas = (cv2.resize(luma, size, interpolation=cv2.INTER_NEAREST) for luma in small)
    return compare_pulses(measures_of(ds, frames_of(ds)), measures_of(ds, lumas, is_luma=True))


def decode_roughly(path: Path, options: dict[str, str]) -> Iterator[ArrayFrame]:
    """Decode with FFmpeg's `options`. A frame that they skip is replaced by the next one."""
    with av.open(path) as container:
        packets = (packet for packet in container.demux(video=0) if packet.size)
        stamps = np.sort([packet.pts for packet in packets if not packet.is_discard])
    given_count = 0
    with av.open(path) as container:
        container.streams.video[0].codec_context.options = dict(options)
        for frame in container.decode(video=0):
            picture = ArrayFrame(frame.to_ndarray(format="rgb24"))
            count = stamps.searchsorted(frame.pts, side="right")
            yield from [picture] * (count - given_count)
            given_count = count
    yield from [picture] * (len(stamps) - given_count)


def try_decoder_options(path: Path) -> Iterator[tuple[str, dict[str, int]]]:
    ds = xsky.open_camera(path)
    exact = measures_of(ds, frames_of(ds))
    for name, options in DECODER_OPTIONS.items():
        yield name, compare_pulses(exact, measures_of(ds, decode_roughly(path, options)))


def try_packet_sizes(path: Path, flashes: pd.DataFrame) -> Iterator[tuple[float, dict[str, int]]]:
    """Skip each group in which no packet is much larger than is usual for its place in a group."""
    source, positions = source_of(xsky.open_camera(path).image.data)
    packets = pd.DataFrame(
        {"group": number, "place": place, "size": len(packet)}
        for number, (group, _) in enumerate(source.picks(positions))
        for place, packet in sorted(zip(group.places, group.packets, strict=True))
        if place >= 0
    )
    ratios = packets["size"] / packets.groupby("place")["size"].transform("median")
    largest = ratios.groupby(packets["group"]).transform("max").to_numpy()
    for ratio in PACKET_RATIOS:
        is_skipped = largest < ratio
        spans = zip(flashes.first_frame, flashes.last_frame, strict=True)
        counts = {
            "flashes": len(flashes),
            "flashes missed": sum(is_skipped[first : last + 1].all() for first, last in spans),
            "frames": len(is_skipped),
            "frames skipped": is_skipped.sum(),
        }
        yield ratio, counts


def try_faint_channel(path: Path, seed: int) -> Iterator[tuple[float, dict[str, int]]]:
    """Try packet sizes on a faint channel by day, which is a tiny part of a large, noisy frame."""
    if not path.exists():
        pictures = trial("faint", seed, size=FULL_SIZE).image.to_numpy()
        write_video(path, pictures, options=CAMERA_H264)
    return try_packet_sizes(path, xsky.open_camera(path).sky.lightning_events().to_dataframe())


def show(title: str, rows: list[dict]) -> None:
    print(f"\n{title}\n{pd.DataFrame(rows).groupby('set').sum().T.to_string()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3, help="simulated trials of each subject")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)

    luma, eighth, options, packet_sizes = [], [], [], []

    def try_copy(copy: Path, name: str) -> None:
        luma.append(try_mjpeg(copy) | {"set": name})
        eighth.append(try_an_eighth(copy) | {"set": name})

    for path, flashes in real_clips():
        copy = args.folder / f"{path.stem}.avi"
        if not copy.exists():
            copy_to_mjpeg(xsky.open_camera(path), copy)
        try_copy(copy, "real")
        source, positions = source_of(xsky.open_camera(path).image.data)
        is_h264 = next(source.picks(positions[:1])).group.codec.name == "h264"
        if is_h264:
            for name, counts in try_decoder_options(path):
                options.append(counts | {"set": name})
            for ratio, counts in try_packet_sizes(path, flashes):
                packet_sizes.append(counts | {"set": f"{ratio} times"})
    show("Real H.264, decoded roughly", options)
    show("Real H.264, skipping groups by their packets' sizes", packet_sizes)

    faint = []
    for seed in range(args.seeds):
        for ratio, counts in try_faint_channel(args.folder / f"faint_{seed}.mp4", seed):
            faint.append(counts | {"set": f"{ratio} times"})
    show("Simulated faint channels in H.264, skipping groups in the same way", faint)

    for subject in LIGHTNING + NUISANCES:
        for seed in range(args.seeds):
            copy = args.folder / f"{subject}_{seed}.avi"
            if not copy.exists():
                copy_to_mjpeg(trial(subject, seed), copy)
            try_copy(copy, "simulated")
    show("The luma of MJPEG", luma)
    show("MJPEG at an eighth of its size", eighth)


if __name__ == "__main__":
    main()
