"""Finding flashes, matching and triangulating them, and calibrating cameras.

Footage is simulated at 1280x1024 and 50 fps, with a flash of three strokes every 2 s. With
XSKY_DATA set, a real and denser storm is timed too. The area "lightning_workers" has the gain
from a second worker.
"""

import contextlib
import os
import shutil
import subprocess
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import harness
import numpy as np
import pandas as pd
from harness import Figure, Job

import xsky

SITE = {"latitude": 32.06, "longitude": 118.8}
STATIONS = {"west": (32.0, 118.694), "east": (32.0, 118.906)}
DAY = pd.date_range("2023-06-12", periods=2880, freq="30s")


def jobs(folder):
    film(folder)
    for name, given, camera in (
        ("h264_4.avi", "4 s of H.264", "directional"),
        ("h264_30.avi", "30 s of H.264", "directional"),
        ("mjpeg_30.avi", "30 s of MJPEG", "directional"),
        ("fisheye_30.avi", "30 s of fisheye H.264", "fisheye"),
    ):
        video, camera, table = folder / name, folder / f"{camera}.toml", folder / "events.csv"
        is_main = name.startswith("h264")
        yield Job(
            "Lightning events",
            given,
            partial(events, video, camera),
            command=("lightning", video, "--camera", camera, "-o", table) * is_main,
            peer=("OpenCV loop", partial(opencv, video)) if name == "h264_4.avi" else None,
            limit=("decoding", partial(decode, video)),
        )
    for codec, given in ("h264", "H.264"), ("mjpeg", "MJPEG"):
        video = folder / f"quiet_{codec}.avi"
        yield Job(
            "Lightning events",
            f"30 s of quiet {given}",
            partial(events, video),
            peer=("OpenCV loop", partial(opencv, video)),
            limit=("decoding", partial(decode, video)),
        )
    decoding = "decoding", partial(decode, folder / "h264_4.avi")
    cube = folder / "cube.zarr"
    yield Job("Lightning events", "4 s in a cube", partial(events, cube), limit=decoding)
    yield Job(
        "Lightning score", "4 s in a cube", partial(scores, cube), limit=decoding, cluster=True
    )
    real = Path(os.environ.get("XSKY_DATA", ""), "lightning-clips/night_cumulonimbus.mp4")
    if real.exists():
        yield Job(
            "Lightning events",
            "a real storm, 1080p",
            partial(events, real),
            command=("lightning", real, "-o", folder / "storm.csv"),
            peer=("OpenCV loop", partial(opencv, real)),
            limit=("decoding", partial(decode, real)),
        )

    for count in 200, 20_000:
        west, east, network = tables(folder, count)
        yield Job(
            "Matching strokes",
            f"{count:,} flashes, {5 * count:,} strokes",
            partial(match, west, network),
            command=("match", west, network, "--timezone", "UTC", "-o", folder / "matched.csv"),
            peer=("a NumPy loop, with no drift", partial(match_in_a_loop, west, network)),
        )
        yield Job(
            "Triangulation",
            f"{count:,} flashes, 2 stations",
            partial(triangulate, west, east),
            command=("triangulate", west, east, "-o", folder / "strikes.csv"),
            peer=("SciPy, given the pairs", partial(fit_each, west, east)) if count < 999 else None,
        )
    stills, site = sunny_day(folder), [f"--{name}={value}" for name, value in SITE.items()]
    yield Job(
        "Calibration by the sun",
        "25 JPEGs of 960x960",
        partial(calibrate, stills),
        command=("calibrate", stills, *site, "--timezone", "UTC", "-o", folder / "sun.toml"),
        limit=("decoding", partial(decode_stills, stills)),
        cluster=True,
    )


def figures(folder):
    quiet = folder / "quiet_h264.avi"
    exact, rough = (
        harness.best(partial(decode, quiet, skip_loop_filter=skipped), budget=4)
        for skipped in ("default", "all")
    )
    yield Figure("Decoding quiet H.264 with no loop filter", f"{exact / rough:.2f} times faster")
    video = folder / "h264_30.avi"
    first, _ = batch(links(video, folder / "day", len(DAY)), until_first=True)
    yield Figure("`xsky lightning`, 2,880 files of 1280x1024: first event", f"{first:.1f} s")
    peaks = [batch(links(folder / "tiny.avi", folder / "day", n))[1] for n in (288, len(DAY))]
    text = "{:.0f} MB and {:.0f} MB".format(*peaks)
    yield Figure("Its memory on 288 and on 2,880 files of 64x48 at 0.5 fps", text)


def events(source, camera=None):
    return xsky.open_camera(source, camera=camera).sky.lightning_events()


def scores(source):
    return xsky.open_camera(source).sky.lightning_score().compute()


def match(table, network):
    return xsky.open_events(table).sky.match_strokes(xsky.open_strokes(network, timezone="UTC"))


def triangulate(*tables):
    return xsky.triangulate(*map(xsky.open_events, tables))


def calibrate(stills):
    return xsky.calibrate_from_sun(xsky.open_camera(stills, timezone="UTC"), **SITE).to_toml()


def decode(video, **options):
    """Decode every frame, and convert none. No exact method can be faster."""
    import av

    with av.open(video) as container:
        context = container.streams.video[0].codec_context
        context.thread_count = 1
        context.options = options
        for _ in container.decode(video=0):
            pass


def decode_stills(stills):
    import cv2

    for path in stills.iterdir():
        cv2.imread(path)


def opencv(video):
    import cv2

    capture = cv2.VideoCapture(video, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    previous = None
    while (frame := capture.read()[1]) is not None:
        grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
        if previous is not None:
            cv2.mean(cv2.absdiff(grey, previous))
        previous = grey


def match_in_a_loop(table, network):
    """Let the flashes vote on one clock offset, and give each the stroke nearest in bearing."""
    from pyproj import Geod

    flashes, strokes = (pd.read_csv(path, parse_dates=["time"]) for path in (table, network))
    starts, times = ((it["time"] - DAY[0]).dt.total_seconds().values for it in (flashes, strokes))
    site = np.outer(STATIONS["west"][::-1], np.ones(len(times)))
    bearings = Geod(ellps="WGS84").inv(*site, strokes["longitude"], strokes["latitude"])[0]

    def misses(start, azimuth, reach):
        near = slice(*times.searchsorted([start - reach, start + reach]))
        return near, abs((bearings[near] - azimuth + 180) % 360 - 180)

    votes, seen = np.zeros(2401), [*zip(starts, flashes["azimuth"], strict=True)]
    for start, azimuth in seen:
        near, miss = misses(start, azimuth, 120)
        votes[((start - times[near][miss < 10] + 120) * 10).astype(int)] += 1
    offset = votes.argmax() / 10 - 120
    return [misses(start - offset, azimuth, 0.2)[1].argmin() for start, azimuth in seen]


def fit_each(*tables):
    """Fit each flash's place to its bearings."""
    from pyproj import Geod
    from scipy.optimize import least_squares

    earth, (north, east) = Geod(ellps="WGS84"), np.transpose([*STATIONS.values()])

    def misses(place, azimuths):
        return (earth.inv(east, north, *np.outer(place, [1, 1]))[0] - azimuths + 180) % 360 - 180

    for azimuths in np.transpose([pd.read_csv(path)["azimuth"] for path in tables]):
        least_squares(misses, [118.8, 32.1], args=[azimuths])


def links(video, folder, count):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for start in DAY[:count]:
        (folder / f"{start:%Y%m%d_%H%M%S}.avi").symlink_to(video)
    return folder


def fresh_table(folder):
    for path in folder.glob("batch.csv*"):
        path.unlink()
    return folder / "batch.csv"


def batch(files, *, until_first=False):
    """Run the command on two cores; give the seconds until its table appears, and its memory."""
    table, start, first, peak = fresh_table(files.parent), time.perf_counter(), np.nan, 0
    line = harness.xsky_command("lightning", files, "-o", table)
    with harness.cores(2), subprocess.Popen(line, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            if np.isnan(first) and table.exists():
                first = time.perf_counter() - start
                if until_first:
                    process.kill()
            with contextlib.suppress(IndexError):  # it has just ended
                peak = harness.megabytes(process.pid)
            time.sleep(0.05)
    assert until_first or process.returncode == 0
    return first, peak


def film(folder):
    """Simulate 4 s of each storm, and repeat its packets to make 30 s."""
    if (folder / "cube.zarr").exists():
        return
    from xsky.io.video.write import write_video
    from xsky.simulate.lightning import Flash, storm_frames

    flashes = [
        Flash(time=1, azimuth=-14, strokes=(0, 0.06, 0.2)),
        Flash(time=3, azimuth=7, kind="cloud", strokes=(0, 0.06, 0.2)),
    ]
    ahead = xsky.Directional(heading=0, field_of_view=60, tilt=15)
    upward = xsky.Fisheye(centre=(640, 512), radius=500, north=0, handedness="anticlockwise")
    for lens, codecs in (ahead, {"h264": "h264", "mjpeg": "mjpeg"}), (upward, {"fisheye": "h264"}):
        camera = xsky.Camera(lens=lens, width=1280, height=1024)
        camera.save(folder / f"{lens.kind}.toml")
        frames = list(storm_frames(camera, flashes, duration=4, noise=2.5))
        for name, codec in codecs.items():
            write_video(folder / f"{name}_4.avi", frames, codec=codec, options={"g": "50"})
            repeat(folder / f"{name}_4.avi", folder / f"{name}_30.avi", 1500)
    quiet = list(storm_frames(replace(camera, lens=ahead), [], duration=1, noise=2.5))
    for codec in "h264", "mjpeg":
        write_video(folder / "second.avi", quiet, codec=codec, options={"g": "50"})
        repeat(folder / "second.avi", folder / f"quiet_{codec}.avi", 1500)
    flash, camera = Flash(time=16, azimuth=0), xsky.Camera(lens=ahead, width=64, height=48)
    write_video(folder / "tiny.avi", storm_frames(camera, [flash], duration=30, fps=0.5), fps=0.5)
    xsky.write_cube(folder / "h264_4.avi", folder / "cube.zarr", camera=folder / "directional.toml")


def repeat(short, long, count):
    import av

    with av.open(short) as source, av.open(long, "w") as target:
        stream = target.add_stream_from_template(original := source.streams.video[0])
        stream.time_base = original.time_base
        packets = [(bytes(p), p.is_keyframe) for p in source.demux(original) if p.size]
        for number in range(count):
            data, is_keyframe = packets[number % len(packets)]
            packet = av.Packet(data)
            packet.stream, packet.time_base, packet.is_keyframe = (
                stream,
                stream.time_base,
                is_keyframe,
            )
            packet.pts = packet.dts = number
            target.mux(packet)


def tables(folder, count):
    """Write two stations' flashes, the first by a clock 7 s fast, and a network's strokes."""
    paths = [folder / f"{name}_{count}.csv" for name in (*STATIONS, "network")]
    if not paths[-1].exists():
        from pyproj import Geod

        rng = np.random.default_rng(0)
        gaps = 200 + rng.exponential(600, 5 * count)  # the stations see one stroke in five
        times = np.datetime64("2023-06-12", "ms") + gaps.cumsum().astype("m8[ms]")
        north, east = rng.normal((32.12, 118.8), 0.03, (5 * count, 2)).T
        for (name, site), offset, path in zip(STATIONS.items(), (7, 0), paths, strict=False):
            start = times[::5] + np.timedelta64(offset, "s")
            sites = np.outer(site[::-1], np.ones(count))
            azimuth = Geod(ellps="WGS84").inv(*sites, east[::5], north[::5])[0]
            columns = {
                "time": start,
                "end_time": start + np.timedelta64(120, "ms"),
                "azimuth": ((azimuth + rng.normal(0, 0.5, count)) % 360).round(2),
                "azimuth_uncertainty": 0.5,
            }
            place = {"station": name, "latitude": site[0], "longitude": site[1]}
            pd.DataFrame(columns | place).to_csv(path, index=False)
        strokes = {"time": times, "latitude": north.round(4), "longitude": east.round(4)}
        pd.DataFrame(strokes | {"peak_current": -30}).to_csv(paths[-1], index=False)
    return paths


def sunny_day(folder):
    if not (stills := folder / "sun").exists():
        from PIL import Image

        from xsky.simulate.sun import sunny_frames

        lens = xsky.Fisheye(centre=(483, 476), radius=450, north=20, handedness="anticlockwise")
        camera = xsky.Camera(lens=lens, width=960, height=960, **SITE)
        times = pd.date_range("2023-06-11 22:00", "2023-06-12 10:00", freq="30min")
        stills.mkdir()
        for when, rgb in zip(times, sunny_frames(camera, times.to_numpy()), strict=True):
            Image.fromarray(rgb).save(stills / f"{when:%Y%m%d_%H%M%S}.jpg", quality=90)
    return stills
