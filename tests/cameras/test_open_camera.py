import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from footage import decoded, pictures, record, recorder_folder
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image, ImageOps

import xsky
from xsky.core.clock import clock_of, require_same_clock, require_utc
from xsky.io.video.names import time_in_name


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return recorder_folder(tmp_path_factory.mktemp("recorder"))


def stills(folder, names, **options):
    for name, picture in zip(names, pictures(len(names)), strict=True):
        Image.fromarray(picture).save(folder / name, **options)


@pytest.mark.parametrize(
    ("name", "pattern", "time"),
    [
        ("20230612_213005.avi", None, "2023-06-12 21:30:05"),
        ("cam01_20230612213005_001.avi", None, "2023-06-12 21:30:05"),
        ("192.168.1.64_01_20230612213005123_TIMING.jpg", None, "2023-06-12 21:30:05.123"),
        ("2023-06-12T21-30-05.25.png", None, "2023-06-12 21:30:05.25"),
        ("2023-06-12 21.30.05.jpg", None, "2023-06-12 21:30:05"),
        ("2023年06月12日21时30分05秒.avi", None, "2023-06-12 21:30:05"),
        ("20230612_213005.264", None, "2023-06-12 21:30:05"),
        ("2020-02-01-08-03.jpg", None, "2020-02-01 08:03"),
        ("EHTW_201503240815.jpg", None, "2015-03-24 08:15"),
        ("20230612T213005Z.mp4", None, "2023-06-12 21:30:05Z"),
        ("/a/20230612/213005.avi", "%Y%m%d/%H%M%S", "2023-06-12 21:30:05"),
        ("cam_12-06-23_x_2130.avi", "%d-%m-%y_*_%H%M", "2023-06-12 21:30"),
        ("2023163.2130.avi", "%Y%j.%H%M", "2023-06-12 21:30"),
        ("1686605405.jpg", "%s", "2023-06-12 21:30:05Z"),
        ("Screen 2023-06-12 at 9.30.05 PM.png", None, "2023-06-12 21:30:05"),
        ("2023.06.12.21.30.05.avi", None, "2023-06-12 21:30:05"),
        ("/a/2023-06-12/21-30-05.mp4", None, "2023-06-12 21:30:05"),
        ("2023-6-2_21-30-05.avi", None, "2023-06-02 21:30:05"),
        ("20230612_213005_123.jpg", None, "2023-06-12 21:30:05.123"),
        ("20230612_133005UTC.avi", None, "2023-06-12 13:30:05Z"),
        ("20230612T213005+0800.avi", None, "2023-06-12 13:30:05Z"),
        ("20230612_213005_UTC+8.avi", None, "2023-06-12 13:30:05Z"),
        ("20230612_213005-2135.avi", None, "2023-06-12 21:30:05"),
        ("Wolf_20160530_094400_UTCp1.jpg", None, "2016-05-30 09:44"),
        ("2023-06-12_09-30-05-PM.mp4", None, "2023-06-12 21:30:05"),
        ("2023-06-12 09.30.05 p.m..mp4", None, "2023-06-12 21:30:05"),
        ("2023-06-12_9-30-05_pm.mp4", None, "2023-06-12 21:30:05"),
        ("2023-06-12 12.30.05 AM.mp4", None, "2023-06-12 00:30:05"),
        ("20230612_213005_AM.mp4", None, "2023-06-12 21:30:05"),
        ("20230612_093005_pmu.mp4", None, "2023-06-12 09:30:05"),
        ("XX0001_20230612_213005_813537_video.mkv", None, "2023-06-12 21:30:05.813537"),
        ("FF_XX0001_20230612_213005_813_0012345.fits", None, "2023-06-12 21:30:05.813"),
        ("20230612_213005_213505.mp4", None, "2023-06-12 21:30:05"),
        ("20230612_213005_640x480.jpg", None, "2023-06-12 21:30:05"),
        ("20230612_213005_720p.mp4", None, "2023-06-12 21:30:05"),
        ("Roof - 2022-06-03 - 21.05.12-0500.mp4", None, "2022-06-04 02:05:12Z"),
        ("/2023-06-12/001/dav/21/21.30.05-21.30.07[M][0@0][0].dav", None, "2023-06-12 21:30:05"),
        ("/a/A230612_213005_213007.265", None, "2023-06-12 21:30:05"),
        ("East - 11-24-2021, 10.15.40pm.mp4", "%m-%d-%Y, %I.%M.%S%p", "2021-11-24 22:15:40"),
        ("1-4-2021 9.15.40 PM.mp4", "%m-%d-%Y %H.%M.%S", "2021-01-04 21:15:40"),
        ("12Jun2023_2130+0200.mp4", "%d%b%Y_%H%M%z", "2023-06-12 19:30Z"),
        ("20230612T213005Z-20230612T213105Z.mp4", None, "2023-06-12 21:30:05Z"),
        ("20230612T213005Z-east.mp4", None, "2023-06-12 21:30:05Z"),
        ("20230612-213005-UTC-east.mp4", None, "2023-06-12 21:30:05Z"),
        ("20230612_213005UT.fits", None, "2023-06-12 21:30:05Z"),
        ("20230612T213005+08.mp4", None, "2023-06-12 13:30:05Z"),
        ("2023-06-12T21_30_05+05_30.mp4", None, "2023-06-12 16:00:05Z"),
        ("2023-06-12T21-30-05-05-00.mp4", None, "2023-06-13 02:30:05Z"),
        ("20230612_213005_UTC+530.mp4", None, "2023-06-12 16:00:05Z"),
        ("20230612_213005_GMT-10_01.mp4", None, "2023-06-13 07:30:05Z"),
        ("2023-06-12 09.30.05 下午.png", None, "2023-06-12 21:30:05"),
        ("2023-06-12 下午9.30.05.png", "%Y-%m-%d %p%I.%M.%S", "2023-06-12 21:30:05"),
        ("2023-6-12_21-3-5.jpg", "%Y-%m-%d_%H-%M-%S", "2023-06-12 21:03:05"),
        ("2023-06-12_21-30-05_01.jpg", None, "2023-06-12 21:30:05"),
        ("2023-06-12 9.30p.m..jpg", None, "2023-06-12 21:30"),
        ("2023-06-12_0930pm.jpg", None, "2023-06-12 21:30"),
        ("2023-6-12_21-30-5.jpg", None, None),
        ("2023-06-12_01_21-30-05.mp4", None, None),
        ("2023-06-12_21.30-21.35.mp4", None, None),
        ("20230612_1920x1080.mp4", None, None),
        ("20230612_1440p.mp4", None, None),
        ("20230612_1000fps.mp4", None, None),
        ("20230612_0630nm_12.png", None, None),
        ("2023-06-12 09-30-05 (PM).jpg", None, "2023-06-12 21:30:05"),
        ("cam_01_02_2023_06_12_21_30.jpg", None, "2023-06-12 21:30"),
        ("PM10_20230612_093005.jpg", None, "2023-06-12 09:30:05"),
        ("20230612_093005_01_PM.jpg", None, None),
        ("2023-06-12_09-30-05P.jpg", None, None),
        ("12-06-2023_10-11-05-12.jpg", None, None),
        ("190612101505.jpg", None, None),
        ("IMG_20230612_0001.jpg", None, None),
        ("20230612_01_2130.avi", None, None),
        ("/a/20230612_2130/0001.jpg", None, None),
        ("20231399_213005.avi", None, None),
        ("01-02-2023_2130.avi", None, None),
    ],
)
def test_times_in_names(name, pattern, time):
    assert time_in_name(name, pattern) == (time and pd.Timestamp(time))


def test_gaps_between_files_stay_gaps(files):
    ds = xsky.open_camera(files[0].parent)
    offsets = np.add.outer([0, 2000, 10_000], 40 * np.arange(50)).ravel().astype("m8[ms]")
    assert_array_equal(ds.time, np.datetime64("2023-06-12T21:30") + offsets)
    assert_array_equal(ds.image, decoded(*files))
    assert ds.source.values.tolist() == [file.name for file in files for _ in range(50)]


def test_a_folder_a_glob_and_a_shuffled_list_agree(files):
    ds = xsky.open_camera(files[0].parent)
    for source in f"{files[0].parent}/*.avi", files[::-1], [*files, files[1]]:
        xr.testing.assert_identical(xsky.open_camera(source), ds)


def test_linked_folders_are_followed_once(files, tmp_path):
    (tmp_path / "day").symlink_to(files[0].parent)
    (tmp_path / "loop").symlink_to(tmp_path)
    for source in tmp_path, tmp_path / "*/*.avi":
        assert xsky.open_camera(source).sizes["time"] == 150


def test_a_date_that_was_not_understood_is_pointed_out(tmp_path):
    stills(tmp_path, ["20230612_cam1_213005.png", "20230612_cam1_223005.png"])
    with pytest.warns(xsky.XskyWarning, match="pattern="):
        xsky.open_camera(tmp_path)


def test_a_file_replaced_after_opening_is_not_read(tmp_path):
    ds = xsky.open_camera(record(tmp_path / "a.mp4"))
    record(tmp_path / "a.mp4", frames=pictures(seed=1))
    with pytest.raises(xsky.FileError, match="changed since it was opened"):
        ds.load()


def test_joined_cameras_do_not_share_one_description(files):
    east, west = (xsky.open_camera(files[0], camera=xsky.Camera(name=n)) for n in ("east", "west"))
    both = xr.concat([east, west], "time", coords="different", compat="equals")
    for frames in both, both.isel(time=slice(50, None)):
        with pytest.raises(xsky.XskyError, match="several cameras"):
            xsky.Camera.of(frames)


def test_the_engine_never_gives_two_sets_of_files_one_dask_name(tmp_path):
    recorder_folder(tmp_path, (5,))
    earlier = xr.open_dataset(f"{tmp_path}/*.avi", engine="xsky", chunks={})
    recorder_folder(tmp_path, (0,))
    with pytest.raises(xsky.XskyError, match="would confuse"):
        xr.open_dataset(f"{tmp_path}/*.avi", engine="xsky", chunks={})
    assert earlier.sizes["time"] == 50


def test_urls(files):
    fsspec.filesystem("memory").put([str(file) for file in files], "/recorder/")
    xr.testing.assert_identical(xsky.open_camera("memory://recorder"), xsky.open_camera(files))


def test_clocks(files, tmp_path):
    written, utc = xsky.open_camera(files), xsky.open_camera(files, timezone="Asia/Shanghai")
    assert_array_equal(written.time - np.timedelta64(8, "h"), utc.time)
    by_camera = xsky.open_camera(files, camera=xsky.Camera(timezone="UTC+8"))
    assert_array_equal(by_camera.time, utc.time)
    bare = xsky.open_camera(record(tmp_path / "storm.mp4"))
    assert [clock_of(ds) for ds in (written, utc, bare)] == ["unzoned", "utc", "elapsed"]
    assert require_same_clock(written, written) is False
    for mix in (
        lambda: clock_of(xr.concat([utc, written], "time")),
        lambda: require_same_clock(utc, written),
        lambda: require_utc(written, "The sun"),
    ):
        with pytest.raises(xsky.XskyError, match="timezone="):
            mix()


def test_an_hour_that_daylight_saving_repeats_is_not_guessed(tmp_path):
    stills(tmp_path, ["20231029_023000.png"])
    with pytest.raises(xsky.XskyError, match="daylight-saving"):
        xsky.open_camera(tmp_path, timezone="Europe/Berlin")


def test_creation_time_is_used_only_on_request(tmp_path):
    path = record(tmp_path / "a.mp4", metadata={"creation_time": "2024-01-02T03:04:05Z"})
    assert clock_of(xsky.open_camera(path)) == "elapsed"
    ds = xsky.open_camera(path, start="metadata")
    assert (ds.time[0], clock_of(ds)) == (np.datetime64("2024-01-02T03:04:05"), "utc")


def test_start_dates_files_that_follow_on_in_natural_order(tmp_path):
    paths = [record(tmp_path / f"part{n}.mp4", frames=pictures(25, seed=n)) for n in (2, 10)]
    ds = xsky.open_camera(tmp_path, start="2023-06-12 21:30+08:00")
    assert_array_equal(ds.time, pd.date_range("2023-06-12 13:30", periods=50, freq="40ms"))
    assert_array_equal(ds.image, decoded(*paths))


def test_two_cameras_in_one_glob_are_refused_by_name(tmp_path):
    record(tmp_path / "east_20230612_213000.avi")
    record(tmp_path / "west_20230612_213001.avi")
    with pytest.raises(xsky.FileError, match=r"west_20230612_213001.*east_20230612_213000"):
        xsky.open_camera(tmp_path)


def test_one_frame_too_many_is_not_an_overlap(tmp_path):
    times = xsky.open_camera(recorder_folder(tmp_path, (0, 2, 4), count=51)).indexes["time"]
    assert times.is_unique
    assert times.is_monotonic_increasing
    assert times[-1] == pd.Timestamp("2023-06-12 21:30:06")


@pytest.mark.parametrize(
    "period",
    [
        ("2023-06-12 21:30:01", "2023-06-12 21:30:02"),
        ("2023-06-12 21:30:03.5", None),
        (None, pd.Timestamp("2023-06-12 21:30:02")),
        ("2023-06-12", "2023-06-12"),
    ],
)
def test_period_selects_as_sel_does(files, period):
    expected = xsky.open_camera(files).sel(time=slice(*period))
    xr.testing.assert_identical(xsky.open_camera(files, period=period), expected)


def test_period_opens_no_file_outside_it(tmp_path):
    files = recorder_folder(tmp_path, (0, 2))
    for name in "20230611_213000.avi", "20230613_000000.avi":
        (tmp_path / name).write_text("not a video")
    ds = xsky.open_camera(tmp_path, period=("2023-06-12 21:30:00", "2023-06-12"))
    assert set(ds.source.values) == {file.name for file in files}
    with pytest.raises(xsky.XskyError, match="no frames from 2022-01-01"):
        xsky.open_camera(tmp_path, period="2022")


@pytest.mark.parametrize("pattern", [None, "%Y%m%d_%H%M%S"])
def test_period_dates_only_nearby_names_but_finds_a_long_video(tmp_path, monkeypatch, pattern):
    for day in pd.date_range("2023-01-01", "2023-05-30").union(pd.date_range("2023-07", periods=9)):
        (tmp_path / f"{day:%Y%m%d}_120000.avi").touch()
    record(tmp_path / "20230601_000000.avi")  # a frame every eight hours, for twenty days
    dated = []
    monkeypatch.setattr(
        "xsky.io.video.dating.time_in_name", lambda *name: dated.append(name) or time_in_name(*name)
    )
    ds = xsky.open_camera(tmp_path, period="2023-06-12", pattern=pattern, frame_rate=3 / 86400)
    assert ds.source_frame.values.tolist() == [33, 34, 35]
    assert len(dated) <= 3


def test_an_unreadable_file_is_an_error_or_on_request_a_warning(tmp_path):
    files = recorder_folder(tmp_path)
    files[1].write_text("not a video")
    with pytest.raises(xsky.FileError, match=files[1].name):
        xsky.open_camera(tmp_path)
    with pytest.warns(xsky.XskyWarning, match=files[1].name):
        ds = xsky.open_camera(tmp_path, errors="skip")
    assert_array_equal(ds.image, decoded(files[0], files[2]))


def test_another_size_or_a_name_without_a_time_is_refused(tmp_path):
    recorder_folder(tmp_path, (0,))
    (small,) = recorder_folder(tmp_path, (5,), size=(48, 32))
    with pytest.raises(xsky.FileError, match=rf"{small.name}: its frames are 48x32"):
        xsky.open_camera(tmp_path)
    small.rename(tmp_path / "copy.avi")
    with pytest.raises(xsky.FileError, match=r"copy\.avi: its name has no time"):
        xsky.open_camera(tmp_path)


@pytest.mark.parametrize("suffix", ["JPG", "png", "bmp", "tif", "webp"])
def test_stills_equal_pillows_reading(tmp_path, suffix):
    names = [f"2020-02-01-08-0{minute}.{suffix}" for minute in (0, 3, 9)]
    stills(tmp_path, names)
    (tmp_path / f"._{names[0]}").write_text("left by macOS")
    (tmp_path / "labels.csv").write_text("time,visibility")
    ds = xsky.open_camera(tmp_path)
    assert ds.time.dt.minute.values.tolist() == [0, 3, 9]
    assert_array_equal(ds.image, [np.array(Image.open(tmp_path / name)) for name in names])


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_exif_gives_time_zone_and_orientation(tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.Exif).update(
        {
            ExifTags.Base.DateTimeOriginal: "2023:06:12 21:30:05",
            ExifTags.Base.SubsecTimeOriginal: "25",
            ExifTags.Base.OffsetTimeOriginal: "+08:00",
        }
    )
    name = f"IMG_0001.{suffix}"
    stills(tmp_path, [name], exif=exif)
    ds = xsky.open_camera(tmp_path)
    assert (ds.time[0], clock_of(ds)) == (np.datetime64("2023-06-12T13:30:05.25"), "utc")
    assert_array_equal(ds.image[0], ImageOps.exif_transpose(Image.open(tmp_path / name)))


def test_undated_stills_need_a_rate_to_be_given_a_clock(tmp_path):
    stills(tmp_path, ["1.png", "2.png"])
    with pytest.raises(xsky.FileError, match="frame_rate="):
        xsky.open_camera(tmp_path, start="2023-06-12")
    ds = xsky.open_camera(tmp_path, start="2023-06-12", frame_rate=1 / 60)
    assert ds.time[1] == np.datetime64("2023-06-12T00:01")


def test_a_truncated_still_is_named_and_never_half_grey(tmp_path):
    stills(tmp_path, ["a.jpg"])
    path = tmp_path / "a.jpg"
    path.write_bytes(path.read_bytes()[:-600])
    with pytest.raises(xsky.FileError, match=r"a\.jpg: the picture is truncated"):
        xsky.open_camera(path).load()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"timezone": "Beijing"}, "not a time zone"),
        ({"start": "teatime"}, "not a time"),
        ({"period": 7}, "not a date"),
        ({"pattern": "%H%M"}, "must spell out a date"),
        ({"pattern": "%d.%m.%Y"}, "finds no time"),
        ({"pattern": "%Y%m%d%"}, "finds no time"),
        ({"start": "9999-12-31"}, "not a time"),
        ({"frame_rate": 10**400}, "frame_rate is 1000"),
        ({"frame_rate": 0}, "frame_rate is 0"),
        ({"camera": xsky.Camera(width=10, height=10)}, "described for 10x10"),
    ],
)
def test_bad_options(files, options, message):
    with pytest.raises(xsky.XskyError, match=message):
        xsky.open_camera(files, **options)


@pytest.mark.parametrize("suffix", ["nc", "zarr"])
def test_frames_save_unaided(files, tmp_path, suffix):
    camera = xsky.Camera(name="南京", latitude=32, longitude=118.8)
    ds, path = (
        xsky.open_camera(files, camera=camera)[{"time": [0, 1, 120]}],
        tmp_path / f"a.{suffix}",
    )
    ds.to_netcdf(path) if suffix == "nc" else ds.to_zarr(path, consolidated=False)
    back = xr.load_dataset(path, **({} if suffix == "nc" else {"consolidated": False}))
    xr.testing.assert_equal(back.reset_coords(drop=True), ds.reset_coords(drop=True))
    assert xsky.Camera.of(back) == camera.sized(96, 64)
    assert clock_of(back) == "unzoned"
