"""The batch and its command."""

import inspect
import shutil
import subprocess
import sys

import cv2
import filelock
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conventions import assert_cf
from lightning.storms import STORM, bolt, glow, night, rgb, spans

import xsky
from xsky.camera.lens import Directional
from xsky.io.results import to_table
from xsky.io.video.write import write_video
from xsky.jobs import cameras, footage, lightning
from xsky.jobs.lightning import find_lightning
from xsky.plot import lightning_report

CAMERA = xsky.Camera(name="north", timezone="UTC+8", lens=Directional(heading=0, field_of_view=60))


@pytest.fixture(scope="module")
def expected(storm_files):
    return xsky.open_camera(storm_files, camera=CAMERA).sky.lightning_events()


def test_files_and_cubes_give_the_accessors_table(storm_files, expected, tmp_path):
    xsky.write_cube(storm_files, tmp_path / "cube.zarr", camera=CAMERA)
    for source, options in (storm_files, {"camera": CAMERA}), (tmp_path / "cube.zarr", {}):
        batch = find_lightning(source, tmp_path / "a.nc", overwrite=True, **options)
        xr.testing.assert_equal(xr.load_dataset(tmp_path / "a.nc").drop_vars("row_id"), expected)
        assert [jpeg[:2] for jpeg in batch.thumbnails()] == [b"\xff\xd8"] * len(STORM)


def test_a_cube_written_afresh_is_scanned_afresh(storm_files, tmp_path):
    ds, counts = xsky.open_camera(storm_files).isel(time=slice(100)), []
    for frames in ds.assign(image=ds.image * 0), ds:
        cube = tmp_path / "cube.zarr"
        shutil.rmtree(cube, ignore_errors=True)
        xsky.write_cube(frames, cube, codec="zstd")
        counts.append(find_lightning(cube, tmp_path / "a.csv").events.sizes["event"])
    assert counts[0] == 0 < counts[1] == ds.sky.lightning_events().sizes["event"]


def test_a_period_gives_the_accessors_table(storm_files, tmp_path):
    period = "2023-06-12 21:30:06", "2023-06-12 21:30:11"
    events = find_lightning(storm_files, tmp_path / "a.csv", period=period).events
    xr.testing.assert_equal(
        events, xsky.open_camera(storm_files, period=period).sky.lightning_events()
    )
    assert spans(events) == [(30, 70), (198, 201)]


@pytest.mark.parametrize("late", [1, 2])
def test_a_file_that_comes_later_takes_its_place(storm_files, expected, tmp_path, late):
    files = sorted(storm_files.iterdir())
    find_lightning(files[:late] + files[late + 1 :], tmp_path / "a.csv", camera=CAMERA)
    xr.testing.assert_equal(
        find_lightning(files, tmp_path / "a.csv", camera=CAMERA).events, expected
    )
    with pytest.raises(xsky.FileError, match=r"gap 0.3, and not with gap 0.05.*overwrite"):
        find_lightning(files, tmp_path / "a.csv", camera=CAMERA, gap=0.05)
    with pytest.raises(xsky.FileError, match="camera north"):
        find_lightning(files, tmp_path / "a.csv")
    assert (
        find_lightning(files, tmp_path / "a.csv", gap=0.05, overwrite=True).count == len(STORM) + 3
    )


@pytest.mark.parametrize("options", [{}, {"start": "2023-06-12 21:30"}])
def test_it_resumes_from_wherever_the_journal_was_cut(
    storm_files, expected, tmp_path, options, monkeypatch
):
    monkeypatch.setattr(cameras, "_FIRST_BATCH", 1)  # so that each file is a batch
    videos = shutil.copytree(storm_files, tmp_path / "videos")
    for number, file in enumerate(sorted(videos.iterdir()) if options else ()):
        file.rename(videos / f"part{number}.avi")
    output = tmp_path / "a.csv"
    whole = find_lightning(videos, output, camera=CAMERA, **options)
    xr.testing.assert_equal(whole.events.drop_vars("source"), expected.drop_vars("source"))
    journal, table = whole.journal.path.read_bytes(), output.read_bytes()
    for cut in np.linspace(0, len(journal), 4, dtype=int):
        whole.journal.path.write_bytes(journal[:cut])
        assert find_lightning(videos, output, camera=CAMERA, **options).added == 0
        assert output.read_bytes() == table


def test_damage_inside_a_video_costs_only_the_frames_near_it(storm_files, tmp_path, monkeypatch):
    monkeypatch.setattr(cameras, "_LOST_FRAMES", 70)
    find, first = lightning.find_and_inspect, min(storm_files.iterdir())

    def failing(frames, *arguments):
        if ((frames.source == first.name) & (frames.source_frame == 200)).any():
            raise xsky.FileError(first, "it is damaged", "Copy it again.")
        return find(frames, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(lightning, "find_and_inspect", failing)
        batch = find_lightning(storm_files, tmp_path / "a.csv")
    assert [error.path for error in batch.errors] == [str(first)]
    assert batch.events.source_frame.values[:3].tolist() == [0, 60, 130]
    assert spans(find_lightning(storm_files, tmp_path / "a.csv").events) == STORM


def test_a_file_that_could_not_be_read_is_tried_again(storm_files, expected, tmp_path, monkeypatch):
    opener, second = footage.open_clip, str(sorted(storm_files.iterdir())[1])

    def away(file, frame_rate):
        if file.path == second:
            raise xsky.FileError(file.path, "its disk is away", "Wait.")
        return opener(file, frame_rate)

    with monkeypatch.context() as patch:
        patch.setattr(footage, "open_clip", away)
        for _ in range(2):
            assert len(find_lightning(storm_files, tmp_path / "a.csv", camera=CAMERA).errors) == 1
    batch = find_lightning(storm_files, tmp_path / "a.csv", camera=CAMERA)
    assert not batch.errors
    xr.testing.assert_equal(batch.events, expected)


def test_nothing_readable_is_not_a_night_without_lightning(storm_files, tmp_path):
    (tmp_path / "a.avi").write_text("not a video")
    (tmp_path / "b.avi").touch()
    with pytest.raises(xsky.FileError, match=r"a\.avi: .* other 1"):
        find_lightning(tmp_path, tmp_path / "out.csv")
    with pytest.raises(xsky.XskyError, match="no frames in this period"):
        find_lightning(storm_files, tmp_path / "out.csv", period="2023-06-13")
    assert not list(tmp_path.glob("out*"))


def test_results_follow_the_cf_conventions(storm_files, expected):
    frames = xsky.open_camera(min(storm_files.iterdir())).isel(time=slice(50, 70))
    unclocked = frames.assign_coords(time=frames.time - frames.time[0])
    for result in (
        expected,
        expected.isel(event=[]),
        unclocked.sky.lightning_candidates(),
        frames.sky.lightning_score(),
    ):
        assert_cf(result)


def test_a_second_writer_is_refused(storm_files, tmp_path):
    with (
        filelock.FileLock(tmp_path / ".a.csv.lock"),
        pytest.raises(xsky.FileError, match="another"),
    ):
        find_lightning(storm_files, tmp_path / "a.csv")


def test_unrelated_clips_are_each_their_own_recording(tmp_path):
    for name, size, level in ("a", (160, 120), 40), ("b", (160, 120), 90), ("c", (96, 128), 30):
        grey = night(30, size=size, level=level)
        grey[12] += glow(50, size=size)
        write_video(tmp_path / f"clips/{name}.mp4", rgb(grey), fps=25)
    for _ in range(2):
        events = find_lightning(tmp_path / "clips", tmp_path / "a.csv").events
        assert events.source.values.tolist() == ["a.mp4", "b.mp4", "c.mp4"]
        assert spans(events) == [(12, 12)] * 3
    assert pd.read_csv(tmp_path / "a.csv")["time"].tolist() == [0.48] * 3
    assert [label.get_text() for label in events.sky.plot().get_yticklabels()][-1] == "c.mp4"
    plt.close("all")


def test_stills_are_one_recording_and_a_damaged_one_is_left_out(tmp_path):
    grey = night(130)
    grey[[20, 100]] += bolt(60)
    for minute, picture in enumerate(rgb(grey)):
        cv2.imwrite(tmp_path / f"20230612_{10 + minute // 60}{minute % 60:02}00.png", picture)
    damaged = tmp_path / "20230612_105000.png"
    damaged.write_bytes(damaged.read_bytes()[:2000])
    batch = find_lightning(tmp_path / "*.png", tmp_path / "a.csv")
    assert batch.events.source.values.tolist() == ["20230612_102000.png", "20230612_114000.png"]
    assert [error.path for error in batch.errors] == [str(damaged)]


def test_the_command_names_bad_files_and_does_the_rest(storm_files, tmp_path):
    videos = shutil.copytree(storm_files, tmp_path / "videos")
    _, second, _ = sorted(videos.iterdir())
    second.write_bytes(second.read_bytes()[:9000])
    (videos / "20230612_213100.avi").write_text("not a video")
    shutil.copy(min(videos.iterdir()), videos / "20230612_213001_other_camera.avi")
    CAMERA.save(tmp_path / "north.toml")
    command = [sys.executable, "-m", "xsky", "lightning", "videos", "--camera", "north.toml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    lines = done.stderr.strip().splitlines()
    assert [line.split()[2].rpartition("_21")[2] for line in lines] == [
        "3001_other_camera.avi:",
        "3005.avi:",
        "3100.avi:",
    ]
    table = pd.read_csv(tmp_path / "lightning.csv")
    assert table["source_frame"].tolist()[:4] == [0, 60, 130, 247]
    assert table["source_frame"].tolist()[-2:] == [120, 249]
    page = (tmp_path / "lightning.html").read_text("utf-8")
    assert page.count("data:image/jpeg") == len(table)
    assert "20230612_213100.avi" in page


def test_the_commands_gap_is_the_librarys():
    from xsky.cli.lightning import lightning as command

    assert inspect.signature(command).parameters["gap"].default == lightning.DEFAULT_GAP


def test_a_long_report_shows_the_strongest_flashes(storm_files, tmp_path, monkeypatch):
    monkeypatch.setattr(lightning_report, "MAX_THUMBNAILS", 2)
    batch = find_lightning(storm_files, tmp_path / "a.csv")
    text, pictures = lightning_report.report_sections(batch.events, batch.thumbnails())[-1].parts
    strongest = sorted(np.argsort(batch.events.score.values)[-2:])
    assert [int(picture.caption.split(".")[0]) for picture in pictures] == strongest
    assert "Only the 2" in text


def test_plots_keep_north_whole(storm_files, expected):
    timeline = expected.sky.plot()
    assert np.ptp(timeline.get_ylim()) < 80
    rose = timeline.figure.axes[0]
    assert sum(bar.get_height() for bar in rose.patches) == expected.azimuth.count()
    assert expected.isel(event=1).sky.plot().get_title("left") == "1 flash"
    assert expected.isel(event=slice(0)).sky.plot().get_title("left") == "0 flashes"
    score = xsky.open_camera(min(storm_files.iterdir())).sky.lightning_score()
    assert len(score.sky.plot().lines[0].get_ydata()) == 250
    plt.close("all")


def test_a_table_that_a_spreadsheet_has_saved(expected, tmp_path):
    table = to_table(expected).assign(**{"my note/2": "fine"}).rename(columns=str.upper)
    path = tmp_path / "a.csv"
    table.to_csv(path, index=False)
    opened = xsky.open_events(path)
    assert opened["MY_NOTE_2"][0] == "fine"
    np.testing.assert_array_equal(opened.time, expected.time)
    assert_cf(opened)
    table.to_csv(path, index=False, date_format="%Y/%m/%d %H:%M")
    with pytest.raises(xsky.FileError, match="rounded"):
        xsky.open_events(path)
