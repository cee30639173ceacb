"""Plant flashes at known bearings in real all-sky frames, encode them as H.264, and find them.

    XSKY_DATA=/path/to/data python recipes/lightning_bearings.py

The eight frames are a minute apart. They are tried as stills, with the clouds jumping from each to
the next, and each held for five frames, as video. The light is planted by plain trigonometry.
Channels are also planted in the stills of four ordinary cameras, by day and by night.
"""

import tempfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import xarray as xr

import xsky
from xsky.camera.lens import Fisheye
from xsky.io.video.write import write_video

CENTRE, RADIUS, NORTH = 959.5, 960, -15.5
BEARINGS = (359 + 20 * np.arange(18)) % 360
LIT_FRAMES = 1, 3, 6
#: The stills of each ordinary camera that are used. Every seventh gets a channel.
SITES = {
    "debilt": slice(None),
    "vancouver": slice(1000, 1300),
    "highway": slice(150),
    "airport": slice(150),
}
PLACE_MARGIN = 5  # pixels


def light(kind, azimuth, sense, rng):
    """Give the share of the way to white (y, x) that a flash takes each pixel."""
    angles = np.radians(NORTH + sense * (azimuth + np.cumsum([0, *rng.normal(0, 1, 11)])))
    reach = RADIUS * np.linspace(0.92, 0.6, 12)
    points = np.stack([CENTRE + reach * np.sin(angles), CENTRE - reach * np.cos(angles)], axis=1)
    if kind == "glow":
        column, row = CENTRE + 0.85 * (points[0] - CENTRE)
        y, x = np.ogrid[:1920, :1920]
        return 0.6 * np.exp(-((x - column) ** 2 + (y - row) ** 2) / (2 * 130**2))
    canvas = np.zeros((1920, 1920), np.uint8)
    cv2.polylines(canvas, [np.round(16 * points).astype(np.int32)], False, 255, 2, cv2.LINE_AA, 4)
    return canvas / 255


def trials(stills, kind, held, path):
    """Give each planted flash's error in degrees, or NaN; and each false flash as None."""
    rng = np.random.default_rng(0)
    for handedness, sense in ("anticlockwise", -1), ("clockwise", 1):
        lens = Fisheye(centre=(CENTRE, CENTRE), radius=RADIUS, north=NORTH, handedness=handedness)
        for bearings in BEARINGS.reshape(len(LIT_FRAMES), -1).T:
            frames = [still for still in stills for _ in range(held)]
            truth = {held * n + held // 2: b for n, b in zip(LIT_FRAMES, bearings, strict=True)}
            for frame, azimuth in truth.items():
                added = light(kind, azimuth, sense, rng)[..., None] * (255 - frames[frame])
                frames[frame] = frames[frame] + added.astype(np.uint8)
            write_video(path, frames, fps=25 if held > 1 else 1 / 60)
            ds = xsky.open_camera(path, camera=xsky.Camera(lens=lens))
            found = ds.sky.lightning_events(gap=0).to_dataframe().set_index("first_frame")
            for frame, azimuth in truth.items():
                error = (found["azimuth"].get(frame, np.nan) - azimuth + 180) % 360 - 180
                yield (NORTH + sense * azimuth) % 360, abs(error)
            yield from [(None, np.nan)] * len(set(found.index) - set(truth))


def count_in_ordinary_stills(site):
    """Give how many planted channels are found at their place, and how many were planted."""
    files = sorted((xsky.fetch_dataset(site) / "frames").iterdir())[SITES[site]]
    image = np.stack([cv2.imread(file, cv2.IMREAD_COLOR_RGB) for file in files])
    count, height, width, _ = image.shape
    rng = np.random.default_rng(0)
    planted = {}
    for frame in range(3, count - 2, 7):
        columns = rng.uniform(0.15, 0.85) * width + rng.normal(0, 0.012 * width, 12).cumsum()
        points = np.stack([columns, np.linspace(0.05, 0.45, 12) * height], axis=1)
        canvas = np.zeros((height, width), np.uint8)
        thickness = 1 if width < 500 else 2
        line = np.round(16 * points).astype(np.int32)
        cv2.polylines(canvas, [line], False, 255, thickness, cv2.LINE_AA, 4)
        image[frame] += (canvas[..., None] / 255 * (255 - image[frame])).astype(np.uint8)
        planted[frame] = columns.min() - PLACE_MARGIN, columns.max() + PLACE_MARGIN
    times = pd.date_range("2020-01-01", periods=count, freq="min")
    ds = xr.Dataset({"image": (("time", "y", "x", "band"), image)}, {"time": times})
    channels = ds.sky.lightning_events().to_dataframe().query("kind == 'channel'")
    found_count = 0
    for frame, columns in planted.items():
        is_then = (channels.first_frame <= frame) & (channels.last_frame >= frame)
        found_count += int(channels.column[is_then].between(*columns).any())
    return found_count, len(planted)


def main():
    files = sorted(xsky.fetch_dataset("allsky-day").glob("*.jpg"))
    stills = [cv2.imread(file, cv2.IMREAD_COLOR_RGB) for file in files]
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        for kind, held in ("channel", 5), ("channel", 1), ("glow", 5):
            results = trials(stills, kind, held, Path(folder, "planted.mp4"))
            table = pd.DataFrame(results, columns=["angle", "error"])
            planted = table.dropna(subset="angle")
            missed = planted["angle"][planted["error"].isna()]
            rows[kind, "video" if held > 1 else "stills"] = {
                "found": f"{planted['error'].count()}/{len(planted)}",
                "median error": planted["error"].median().round(2),
                "worst error": planted["error"].max().round(2),
                "false": len(table) - len(planted),
                "missed, in degrees clockwise from up": sorted(missed.round().astype(int)),
            }
    print(pd.DataFrame(rows).T.to_string())
    for site in SITES:
        print("{}: {} of {} channels in stills".format(site, *count_in_ordinary_stills(site)))


if __name__ == "__main__":
    main()
