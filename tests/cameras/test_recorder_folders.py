"""Folders and files as recorders really leave them. Whatever opens must also go into a cube."""

import os
import shutil
import struct
import subprocess
import threading
import wave
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import av
import cv2
import numpy as np
import pandas as pd
import pytest
import tifffile
from footage import decoded, pictures, record, recorder_folder
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import xsky
from xsky.io.video.streams import recording_command


def stills(folder, names, size=(96, 64)):
    for name, picture in zip(names, pictures(len(names), size), strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / name)


def seconds(ds):
    return (ds.time - ds.time[0]).values / np.timedelta64(1, "s")


def open_with_cube(source, tmp_path, **options):
    """Open frames, and check that a cube of the same files has the same pixels and times."""
    ds = xsky.open_camera(source, **options).load()
    xsky.write_cube(source, tmp_path / ".cube.zarr", **options)
    cube = xsky.open_camera(tmp_path / ".cube.zarr")
    assert_array_equal(cube.image, ds.image)
    assert_array_equal(cube.time, ds.time)
    return ds


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mxf", "mpeg2video"), ("a.nut", "ffv1"), ("a.y4m", "rawvideo"), ("a.ivf", "libvpx")],
)
def test_other_containers(tmp_path, name, codec):
    path = record(tmp_path / name, codec, {}, frames=pictures(20))
    ds = open_with_cube(tmp_path, tmp_path)
    assert_array_equal(ds.image, decoded(path))
    assert_allclose(seconds(ds), np.arange(20) / 25)


def test_hxvt_wrapping(tmp_path):
    options = {"x265-params": "keyint=8:bframes=0:log-level=none"}
    plain = record(tmp_path / "a.hevc", "libx265", options, frames=pictures(20))
    data = b"HXVT" + struct.pack("<III", 96, 64, 0)
    with av.open(str(plain)) as container:
        for number, packet in enumerate(packet for packet in container.demux() if packet.size):
            kind = 1 if packet.is_keyframe else 2
            data += b"HXVF" + struct.pack("<III", packet.size, 80 * number, kind) + bytes(packet)
    (tmp_path / "a.265").write_bytes(data)
    ds = open_with_cube(tmp_path / "a.265", tmp_path)
    assert_array_equal(ds.image, decoded(plain))
    assert_allclose(seconds(ds), np.arange(20) * 0.08)


def test_a_sound_recording_is_not_called_damaged(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "w") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(8000))
    with pytest.raises(xsky.FileError, match="only sound"):
        xsky.open_camera(tmp_path / "a.wav")


def test_a_repeated_timestamp_moves_only_that_frame(tmp_path):
    source = record(tmp_path / "a.mkv", options={"bf": "0"})
    with av.open(str(source)) as old, av.open(str(tmp_path / "b.mkv"), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in [packet for packet in old.demux() if packet.size]:
            if packet.pts in (400, 2360):
                packet.pts = packet.dts = packet.pts - 40
            packet.stream = stream
            new.mux(packet)
    ds = open_with_cube(tmp_path / "b.mkv", tmp_path)
    assert_array_equal(ds.image, decoded(source))
    assert_allclose(seconds(ds), np.arange(60) / 25)


@pytest.mark.parametrize("second_size", [(48, 32), (192, 128)])
def test_joined_streams_whose_size_and_clock_change(tmp_path, second_size):
    first = record(tmp_path / "a.ts", frames=pictures(30))
    grey = [np.full((*second_size[::-1], 3), 8 * level, np.uint8) for level in range(30)]
    second = record(tmp_path / "b.ts", frames=grey)
    (tmp_path / "c.ts").write_bytes(first.read_bytes() + second.read_bytes())
    with pytest.warns(xsky.XskyWarning, match="changes size from 96x64"):
        ds = open_with_cube(tmp_path / "c.ts", tmp_path)
    assert_array_equal(ds.image[:30], decoded(first))
    assert_allclose(ds.image[30:].mean(["y", "x", "band"]), 8 * np.arange(30), atol=3)
    assert_allclose(seconds(ds), np.arange(60) / 25)


@pytest.mark.parametrize("odd", [0, 2])
def test_a_still_of_another_size_costs_only_itself(tmp_path, odd):
    names = [f"20230612_210{minute}00.png" for minute in range(5)]
    stills(tmp_path, names)
    stills(tmp_path, [names.pop(odd)], size=(200, 120))
    with pytest.warns(xsky.XskyWarning, match="200x120"):
        ds = open_with_cube(tmp_path, tmp_path, errors="skip")
    assert ds.source.values.tolist() == names


@pytest.mark.parametrize("last_count", [1, 5, 40])
def test_a_short_last_segment_is_not_an_overlap(tmp_path, last_count):
    recorder_folder(tmp_path, (0,), count=65)
    recorder_folder(tmp_path, (2,), count=last_count)
    ds = open_with_cube(tmp_path, tmp_path)
    assert ds.sizes["time"] == 65 + last_count
    assert (np.diff(seconds(ds)) > 0).all()


def deep_frames(bits, shape=(32, 48)):
    """A dim night whose one bright frame alone shows how many bits there are."""
    frames = np.random.default_rng(0).integers(2**bits // 8, size=(6, *shape)).astype(np.uint16)
    frames[3, 4] = 2**bits - 1
    return frames


def as_rgb8(frames, bits):
    rgb = frames if frames.ndim == 4 else np.stack([frames] * 3, axis=-1)
    return rgb >> (bits - 8)


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("shape", [(32, 48), (32, 48, 3)])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_deep_pictures_share_one_scale(tmp_path, suffix, shape, bits):
    frames = deep_frames(bits, shape)
    for day, frame in enumerate(frames, 11):
        bgr = frame[..., ::-1] if frame.ndim == 3 else frame
        cv2.imwrite(str(tmp_path / f"202306{day}_213000.{suffix}"), bgr)
    assert_array_equal(open_with_cube(tmp_path, tmp_path).image, as_rgb8(frames, bits))
    first_day = xsky.open_camera(tmp_path, period="2023-06-11")
    assert_array_equal(first_day.image, as_rgb8(frames, bits)[:1])
    assert first_day.attrs["white_level"] == 2**bits


def test_a_cube_keeps_its_scale_and_a_camera_can_set_one(tmp_path):
    frames = deep_frames(12)
    for number in 3, 4:
        path = tmp_path / f"20230612_21300{number}.png"
        cv2.imwrite(str(path), frames[number])
        xsky.write_cube(path, tmp_path / "a.zarr")
    assert_array_equal(xsky.open_camera(tmp_path / "a.zarr").image, as_rgb8(frames[3:5], 12))
    ds = xsky.open_camera(path, camera=xsky.Camera(white_level=4096))
    assert_array_equal(ds.image, as_rgb8(frames[4:5], 12))
    with pytest.warns(xsky.XskyWarning, match="values above 100"):
        xsky.open_camera(path, camera=xsky.Camera(white_level=100)).load()


def deep_stills(folder, numbers):
    """Write some of the 12-bit frames, of which only frame 3 needs more than 10 bits."""
    folder.mkdir(exist_ok=True)
    for number in numbers:
        cv2.imwrite(str(folder / f"20230612_21300{number}.png"), deep_frames(12)[number])
    return folder


def test_a_cube_refuses_pictures_that_its_scale_would_clip(tmp_path):
    cube = tmp_path / "a.zarr"
    xsky.write_cube(deep_stills(tmp_path / "night", [0, 1]), cube)
    dawn = deep_stills(tmp_path / "dawn", [2, 3, 4])
    with pytest.raises(xsky.XskyError, match=r"213003.png.*ends at 1024.*white_level = 4096"):
        xsky.write_cube(dawn, cube, errors="skip")
    with pytest.raises(xsky.FileError, match="white level is 4096, but the cube's is 1024"):
        xsky.write_cube(xsky.open_camera(dawn), cube)
    assert xsky.open_camera(cube).sizes["time"] == 2

    camera = xsky.Camera(white_level=4096)  # the remedy
    xsky.write_cube(tmp_path / "night", tmp_path / "b.zarr", camera=camera)
    xsky.write_cube(dawn, tmp_path / "b.zarr")
    assert_array_equal(
        xsky.open_camera(tmp_path / "b.zarr").image, as_rgb8(deep_frames(12)[:5], 12)
    )


def test_a_new_cube_allows_for_a_bright_picture_outside_the_sample(tmp_path, monkeypatch):
    monkeypatch.setattr("xsky.io.video.white_level._MAX_VALUES", 1)
    xsky.write_cube(deep_stills(tmp_path / "in", range(6)), tmp_path / "a.zarr")
    assert_array_equal(xsky.open_camera(tmp_path / "a.zarr").image, as_rgb8(deep_frames(12), 12))


def test_a_bright_picture_outside_the_sample_is_never_clipped(tmp_path, monkeypatch):
    monkeypatch.setattr("xsky.io.video.white_level._MAX_VALUES", 1)
    folder = deep_stills(tmp_path / "in", range(6))
    remedy = r"213003.png is brighter.*xsky.Camera\(white_level=4096\)"
    with pytest.raises(xsky.XskyError, match=remedy):
        xsky.open_camera(folder).load()
    with pytest.raises(xsky.XskyError, match=remedy):
        xsky.find_lightning(folder, tmp_path / "a.csv")


def test_the_sample_is_decoded_once_and_gives_the_same_frames(tmp_path, monkeypatch):
    ds = xsky.open_camera(deep_stills(tmp_path, range(6)))
    with monkeypatch.context() as patch:
        patch.delattr(cv2, "imreadmulti")
        assert_array_equal(ds.image, as_rgb8(deep_frames(12), 12))
    assert_array_equal(ds.image, as_rgb8(deep_frames(12), 12))


def blank_stills(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        cv2.imwrite(str(folder / name), np.zeros((16, 16), np.uint8))
    return folder


def test_four_digits_that_may_be_a_counter(tmp_path):
    day = blank_stills(tmp_path / "20230612", "20230612_0001.png", "20230612_0002.png")
    with pytest.raises(xsky.FileError, match=r"0001 in.*counter.*'%Y%m%d_%H%M'.*start="):
        xsky.open_camera(day)
    assert seconds(xsky.open_camera(day, pattern="%Y%m%d_%H%M"))[1] == 60
    assert seconds(xsky.open_camera(day, start="2023-06-12 21:00", frame_rate=2))[1] == 0.5

    blank_stills(tmp_path / "20230611", "20230611_2359.png")  # the day before shows a clock
    assert xsky.open_camera(day).time[0] == np.datetime64("2023-06-12T00:01")
    blank_stills(day, "20230612_0060.png")
    with pytest.warns(xsky.XskyWarning, match="gets no clock"):
        assert xsky.open_camera(day).time.dtype.kind == "m"


def test_twelve_digits_whose_year_may_have_two_digits(tmp_path):
    blank_stills(tmp_path, "200612101505.png")
    with pytest.raises(xsky.FileError, match="pattern='%y%m%d%H%M%S'"):
        xsky.open_camera(tmp_path)
    ds = xsky.open_camera(tmp_path, pattern="%y%m%d%H%M%S")
    assert ds.time == np.datetime64("2020-06-12T10:15:05")
    blank_stills(tmp_path, "200612251505.png")  # no day has an hour 25
    assert xsky.open_camera(tmp_path).time[0] == np.datetime64("2006-12-10T15:05")


def test_a_job_refuses_pictures_that_its_scale_would_clip(tmp_path):
    folder, table = tmp_path / "in", tmp_path / "a.csv"
    xsky.find_lightning(deep_stills(folder, [0, 1, 2]), table)
    with pytest.raises(xsky.XskyError, match=r"ends at 1024.*white_level = 4096"):
        xsky.find_lightning(deep_stills(folder, [3, 4]), table)
    xsky.find_lightning(folder, table, camera=xsky.Camera(white_level=4096), overwrite=True)


def test_deep_video(tmp_path):
    frames = deep_frames(10)
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", rate=25, width=48, height=32, pix_fmt="gray16le")
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray16le")))
        container.mux(stream.encode())
    assert_array_equal(open_with_cube(tmp_path, tmp_path).image, as_rgb8(frames, 10))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float32", "float64"])
def test_a_tiff_stack_with_a_thumbnail(tmp_path, dtype):
    frames = np.concatenate([deep_frames(8)] * 3)
    path = tmp_path / "20230612_213000.tif"
    values = frames / 256 if "float" in dtype else frames
    tifffile.imwrite(path, values.astype(dtype), photometric="minisblack", compression="zlib")
    tifffile.imwrite(path, np.zeros((8, 8), np.uint8), append=True)
    ds = open_with_cube(path, tmp_path, frame_rate=50)
    assert_array_equal(ds.image, as_rgb8(frames, 8))
    assert_allclose(seconds(ds), np.arange(18) / 50)
    with pytest.raises(xsky.FileError, match=r"stack of 18 frames.*frame_rate="):
        xsky.open_camera(path)


def test_other_ways_to_store_a_tiff(tmp_path):
    frames = deep_frames(10)
    tifffile.imwrite(tmp_path / "block.tif", frames, imagej=True, truncate=True)
    cv2.imwritemulti(str(tmp_path / "lzw.tif"), list(frames))
    for name in "block.tif", "lzw.tif":
        assert_array_equal(xsky.open_camera(tmp_path / name).image, as_rgb8(frames, 10))
    tifffile.imwrite(tmp_path / "rgb.tif", frames[3:], photometric="rgb", planarconfig="separate")
    colour = xsky.open_camera(tmp_path / "rgb.tif").image[0]
    assert_array_equal(colour.transpose("band", ...), frames[3:] >> 2)


def test_a_transport_stream_may_have_a_header_or_padding_but_not_a_cut(tmp_path):
    data = record(tmp_path / "a.ts", frames=pictures(10)).read_bytes()
    for sound in b"header" + data, data + bytes(1001):
        (tmp_path / "b.ts").write_bytes(sound)
        assert_array_equal(xsky.open_camera(tmp_path / "b.ts").image, decoded(tmp_path / "a.ts"))
    (tmp_path / "b.ts").write_bytes(data[:-51])
    with pytest.raises(xsky.FileError, match="truncated"):
        xsky.open_camera(tmp_path / "b.ts")


@pytest.mark.parametrize("suffix", ["fits", "fit.gz"])
def test_fits_frames_are_dated_by_their_headers(tmp_path, suffix):
    from astropy.io import fits

    frames = deep_frames(12)
    for minute, frame in enumerate(frames):
        header = fits.Header({"DATE-OBS": f"2023-06-12T21:3{minute}:05.5"})
        fits.writeto(tmp_path / f"light{minute}.{suffix}", frame, header)
    ds = open_with_cube(tmp_path, tmp_path)
    assert_array_equal(ds.image, as_rgb8(frames, 12))
    assert_array_equal(ds.time, pd.date_range("2023-06-12 21:30:05.5", periods=6, freq="min"))
    assert ds.time_is_utc.all()


def test_fits_cubes_colours_and_row_order(tmp_path):
    from astropy.io import fits

    frames = deep_frames(10)
    fits.writeto(tmp_path / "stack.fits", frames, fits.Header({"ROWORDER": "BOTTOM-UP"}))
    stack = xsky.open_camera(tmp_path / "stack.fits")
    assert_array_equal(stack.image, as_rgb8(frames, 10)[:, ::-1])
    fits.writeto(tmp_path / "rgb.fits", frames[3:])
    colour = xsky.open_camera(tmp_path / "rgb.fits")
    assert_array_equal(colour.image[0].transpose("band", ...), frames[3:] >> 2)
    mosaic = np.tile(np.array([[800, 400], [400, 200]], np.uint16), (8, 8))
    fits.writeto(tmp_path / "raw.fits", mosaic, fits.Header({"BAYERPAT": "RGGB"}))
    assert xsky.open_camera(tmp_path / "raw.fits").image[0, 8, 8].values.tolist() == [200, 100, 50]


@pytest.mark.filterwarnings("error::xsky.XskyWarning")
def test_thumbnails_and_other_extras_are_passed_over(tmp_path):
    night = tmp_path / "previews" / "20230612"
    names = ["image-20230612220000.jpg", "image-20230612220100.jpg"]
    stills(night, names)
    extras = [f"thumbnails/{names[0]}", f"@eaDir/{names[0]}/SYNOPHOTO_THUMB_M.jpg", "latest.jpg"]
    extras += ["keogram/keogram-20230612.jpg", "startrails-20230612.jpg", f"#recycle/{names[1]}"]
    stills(night, extras, size=(48, 32))
    record(night / "allsky-20230612.mp4", frames=pictures(5))
    for source in tmp_path, night, f"{night}/**/*.jpg":
        assert xsky.open_camera(source).source.values.tolist() == names
    assert xsky.open_camera(night / "thumbnails").sizes["x"] == 48


@pytest.mark.parametrize(
    "spelling",
    [
        "20240309_18221{second}-{shot:02}.jpg",
        "20240309_18221{second}_{shot:03}.jpg",
        "20240309_18221{second} ({shot}).jpg",
        "20240309_18221{second}_{serial:06}.jpg",
        "{serial:05}_20240309_18221{second}.jpg",
    ],
)
def test_stills_numbered_within_a_second(tmp_path, spelling):
    names = [spelling.format(second=n // 4, shot=n % 4 + 8, serial=n + 98) for n in range(8)]
    stills(tmp_path, names)
    ds = open_with_cube(tmp_path, tmp_path)
    assert ds.source.values.tolist() == names
    assert_array_equal(ds.time, pd.date_range("2024-03-09 18:22:10", periods=8, freq="250ms"))


@pytest.mark.parametrize(
    "spelling", ["{}00_{:03}.jpg", "{}00_{:04}.jpg", "{}00_{:06}.jpg", "night_{}-{}.jpg"]
)
@pytest.mark.parametrize("hours", [[21], [21, 23]])
def test_stills_numbered_from_the_start_of_a_session(tmp_path, spelling, hours):
    names = [spelling.format(f"20230612_{hour}00", n) for hour in hours for n in range(1, 12)]
    stills(tmp_path, names)
    with pytest.raises(xsky.FileError, match=r"first picture in its series.*frame_rate="):
        xsky.open_camera(tmp_path)
    ds = open_with_cube(tmp_path, tmp_path, frame_rate=0.1)
    assert ds.source.values.tolist() == names
    assert_array_equal(seconds(ds), [3600 * (h - 21) + 10 * n for h in hours for n in range(11)])
    assert xsky.write_cube(tmp_path, tmp_path / ".cube.zarr", frame_rate=0.1).frames == 0


def test_a_second_time_in_the_names_is_not_a_counter(tmp_path):
    stills(tmp_path, [f"20230612_210000_20230612_213{minute}05.jpg" for minute in range(3)])
    with pytest.raises(xsky.FileError, match="pattern="):
        xsky.open_camera(tmp_path)
    assert_array_equal(seconds(xsky.open_camera(tmp_path, pattern="%Y%m%d_%H%M%S.")), [0, 60, 120])


@pytest.mark.parametrize("spelling", ["5451{}_{}.jpg", "{1}_{0}.jpg", "{1}_00{0}.jpg"])
def test_cameras_that_are_known_by_numbers_are_not_merged(tmp_path, spelling):
    times = "20240309_181000", "20240309_182000", "20240309_183000"
    stills(tmp_path, [spelling.format(camera, time) for camera in (1, 2) for time in times])
    with pytest.raises(xsky.FileError, match="two cameras"):
        xsky.open_camera(tmp_path)


@pytest.mark.parametrize("spelling", ["cam{}_20240309_182210.jpg", "20240309_182210_cam{}.jpg"])
def test_stills_of_two_cameras_are_still_refused(tmp_path, spelling):
    stills(tmp_path, [spelling.format(number) for number in (1, 2)])
    with pytest.raises(xsky.FileError, match="two cameras"):
        xsky.open_camera(tmp_path)


@pytest.mark.parametrize(
    "names",
    [("GH010007", "GH020007", "GH010008"), ("GOPR0007", "GP010007", "GOPR0008", "GP010008")],
)
def test_gopro_chapters(tmp_path, names):
    for name in names:
        record(tmp_path / f"{name}.MP4", frames=pictures(1))
    assert xsky.open_camera(tmp_path).source.values.tolist() == [f"{name}.MP4" for name in names]


@pytest.mark.parametrize("spelling", ["{}.jpg", "sky_{}000.jpg", "front-{}.000000-x1.jpg"])
def test_unix_times(tmp_path, spelling):
    stills(tmp_path, [spelling.format(1686605405 + 60 * minute) for minute in range(3)])
    ds = xsky.open_camera(tmp_path)
    assert_array_equal(ds.time, pd.date_range("2023-06-12 21:30:05", periods=3, freq="min"))
    assert ds.time_is_utc.all()


@pytest.mark.parametrize(
    "name",
    [
        "12-06-2023 21.30.05.jpg",
        "230612_213005.jpg",
        "1806122130.jpg",
        "12Jun2023.jpg",
        "2023061245.jpg",
        "2023-06-12_01_21-30-05.jpg",
        "20230612/213005.jpg",
        "stock-1686605405-640.jpg",
    ],
)
def test_a_time_that_was_not_read_is_pointed_out(tmp_path, name):
    stills(tmp_path, [name])
    with pytest.warns(xsky.XskyWarning, match="seems to have a time"):
        assert xsky.open_camera(tmp_path).time.dtype.kind == "m"


AUTUMN = pd.date_range("2023-10-28 23:50", periods=7, freq="25min", tz="UTC")


def autumn_names(prefix=""):
    times = AUTUMN.tz_convert("Europe/Berlin")
    return [f"{prefix.format(n)}{time:%Y%m%d_%H%M%S}.jpg" for n, time in enumerate(times)]


def test_the_repeated_hour_is_resolved_by_serial_numbers(tmp_path):
    stills(tmp_path, autumn_names("{}_"))
    ds = open_with_cube(tmp_path, tmp_path, timezone="Europe/Berlin")
    assert_array_equal(ds.time, AUTUMN.tz_convert(None))


def test_the_repeated_hour_is_resolved_by_when_files_were_written(tmp_path):
    names = autumn_names()
    stills(tmp_path, names)
    for name, time in zip(names, AUTUMN, strict=True):
        os.utime(tmp_path / name, (time.timestamp(), time.timestamp() + 2))
    ds = xsky.open_camera(tmp_path, timezone="Europe/Berlin")
    assert ds.source.values.tolist() == names
    assert_array_equal(ds.time, AUTUMN.tz_convert(None))


def test_copied_files_of_the_repeated_hour_alone_are_left_out(tmp_path):
    names = autumn_names()
    stills(tmp_path, names)  # they are written in a plausible order, but all at once
    with pytest.warns(xsky.XskyWarning, match="daylight-saving") as warnings:
        ds = xsky.open_camera(tmp_path, timezone="Europe/Berlin")
    assert ds.source.values.tolist() == [names[0], names[-1]]
    assert len(warnings) == 5


def test_a_stream_gets_a_command_that_hides_its_password():
    options = "-fflags nobuffer -rtsp_transport tcp -i rtsp://127.0.0.1:1/live "
    with pytest.raises(xsky.XskyError, match=options):
        xsky.open_camera("rtsp://127.0.0.1:1/live")
    with pytest.raises(xsky.XskyError, match="--watch") as error:
        xsky.open_camera("rtsp://admin:sesame@127.0.0.1:1/live")
    assert "sesame" not in str(error.value)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")
def test_the_command_records_files_that_open_in_utc(tmp_path):
    source = record(tmp_path / "a.ts")
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:2.4,\na.ts\n#EXT-X-ENDLIST\n"
    (tmp_path / "live.m3u8").write_text(playlist)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        command = recording_command(f"http://127.0.0.1:{web.server_port}/live.m3u8")
        environment = {"PATH": os.environ["PATH"], "TZ": "Asia/Shanghai"}
        subprocess.run(command, shell=True, cwd=tmp_path, env=environment, check=True)
        web.shutdown()
    ds = xsky.open_camera(tmp_path / "recordings")
    assert_array_equal(ds.image, decoded(source))
    age = pd.Timestamp.now("UTC") - ds.indexes["time"][0].tz_localize("UTC")
    assert pd.Timedelta(0) < age < pd.Timedelta("10min")
