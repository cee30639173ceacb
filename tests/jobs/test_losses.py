"""Ways in which rows, or a user's edits, could be lost or doubled."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr
from jobs.archives import delete_rows
from lightning.storms import glow, night, rgb
from typer.testing import CliRunner

import xsky
from xsky.cli import app
from xsky.io.growing.rows import restored_time
from xsky.io.growing.staging import StagedStore
from xsky.io.video.write import write_video
from xsky.jobs import cameras
from xsky.jobs.inputs import has_grown, new_inputs
from xsky.jobs.journal import Input, Journal
from xsky.jobs.lightning import LightningJob


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    ("name", "output"), [("clip.mp4", "a.csv"), ("20000101_000000.mp4", "a.nc")]
)
def test_rows_of_a_recording_that_is_written_over_are_set_aside(archives, tmp_path, name, output):
    contents = archives("lightning").contents
    video, output = tmp_path / name, tmp_path / output
    video.write_bytes(contents[0][0])
    xsky.find_lightning(video, output)
    read = pd.read_csv if output.suffix == ".csv" else xr.load_dataset
    earlier_ids = []
    for content in contents[1][1], contents[2][0]:
        earlier_ids.append(read(output)["row_id"].item())
        video.write_bytes(content)
        with pytest.warns(xsky.XskyWarning, match=r"written over.*\.replaced"):
            assert xsky.find_lightning(video, output).count == 1
    replaced = pd.read_csv(f"{output}.replaced")
    assert replaced["row_id"].tolist() == earlier_ids
    assert replaced["source_frame"].tolist() == [20, 20]


@pytest.mark.parametrize("size", [1000, 5 * 2**20])
def test_a_file_that_has_only_grown_is_told_from_one_written_over(tmp_path, size):
    path = tmp_path / "a.ts"
    path.write_bytes(b"a" * size)
    journal = Journal(tmp_path / "journal", "", afresh=True)
    (earlier,) = new_inputs([Input(str(path))], journal, "", sample=True)
    for start, expected in (b"a", True), (b"b", False):
        path.write_bytes(start * size + b"more")
        assert has_grown(earlier, Input(str(path)), sample=True) is expected


def test_stills_with_no_clock_do_not_replace_those_that_are_gone(archives, tmp_path):
    archive = archives("visibility")
    folder, output = tmp_path / "stills", tmp_path / "a.csv"
    folder.mkdir()
    for number, name in enumerate("ab"):
        (folder / f"{name}.png").write_bytes(archive.contents[number][0])
    archive.find(folder, output, frame_rate=1)
    before = output.read_text()
    for number, name in enumerate("ab"):
        (folder / f"{name}.png").unlink()
        (folder / f"new-{name}.png").write_bytes(archive.contents[number + 2][0])
    assert len(archive.find(folder, output, frame_rate=1).errors) == 2
    assert output.read_text() == before


def test_a_copy_under_another_zone_is_refused(archives, tmp_path):
    archive = archives("lightning")
    xsky.find_lightning(archive.put(tmp_path, 0), tmp_path / "a.csv", timezone="UTC+8")
    for folder in tmp_path / "copy", tmp_path:  # in another place, and then over the first
        with pytest.raises(xsky.FileError, match="at another time"):
            xsky.find_lightning(archive.put(folder, 0), tmp_path / "a.csv", timezone="UTC")


@pytest.mark.parametrize(
    "cell", ["2023-06-13 21:30:01", "6/13/2023 21:30", "2023-12-06 21:30", "2023-06-12 09:30:01"]
)
def test_a_corrected_date_or_hour_is_not_taken_for_rounding(cell):
    assert restored_time(cell, pd.Timestamp("2023-06-12 21:30:01.64").value) == cell


@pytest.mark.parametrize("cell", ["12.06.23 21:30", "2023/6/12 21:30:02", "6/12/2023 9:30 PM"])
def test_a_rounded_time_is_restored_in_any_spelling(cell):
    time = "2023-06-12 21:30:01.640"
    assert restored_time(cell, pd.Timestamp(time).value) == time


def test_a_users_column_may_be_called_event(archives, tmp_path):
    archive = archives("visibility")
    folder, output = tmp_path / "stills", tmp_path / "a.csv"
    archive.find(archive.put(folder, 1), output)
    pd.read_csv(output).assign(Event="sea fog").to_csv(output, index=False)
    archive.put(folder, 0)
    assert archive.find(folder, output).data["Event"].values.tolist() == ["", "sea fog"]


def test_a_store_that_a_killed_writer_had_moved_aside_is_extended(archives, tmp_path):
    archive = archives("grid")
    output = tmp_path / "a.zarr"
    archive.find(archive.put(tmp_path / "first", 0), output)
    aside = tmp_path / ".xsky-partial-a.zarr-killed" / "old"
    aside.mkdir(parents=True)
    output.rename(aside / output.name)
    shutil.rmtree(tmp_path / "first")
    assert archive.find(archive.put(tmp_path / "second", 1), output).count == 2


@pytest.mark.parametrize("is_publishing", [False, True])
def test_a_kill_leaves_no_map_half_remade(archives, tmp_path, monkeypatch, is_publishing):
    archive, output = archives("grid"), tmp_path / "a.zarr"
    before = archive.find(archive.put(tmp_path / "inputs", 0), output).data.load()
    changed = archive.put(tmp_path / "inputs", 0, version=1)
    after = archive.find(changed, tmp_path / "b.zarr").data

    def die(*arguments):
        # All of the new map has been written by now, and a reader sees none of it.
        xr.testing.assert_equal(xr.open_zarr(output).drop_vars("row_id"), before)
        raise Killed

    owner, step = (Path, "replace") if is_publishing else (StagedStore, "publish")
    monkeypatch.setattr(owner, step, die)
    with pytest.raises(Killed):
        archive.find(changed, output)
    monkeypatch.undo()
    changed.unlink()
    result = archive.find(archive.put(tmp_path / "inputs", 3), output).data
    xr.testing.assert_allclose(result.isel(time=[0]), after if is_publishing else before, rtol=1e-6)
    assert not list(tmp_path.glob(".xsky-partial*"))


def test_no_page_replaces_a_foreign_one(archives, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    video = archives("lightning").put(tmp_path, 0)
    Path("east.html").write_text("<p>Mine</p>")
    with pytest.raises(xsky.FileError, match="xsky did not write it"):
        xsky.find_lightning(video, "a.csv", report="east.html")
    with pytest.raises(xsky.FileError, match="xsky did not write it"):
        CliRunner().invoke(app, ["camera", str(video), "-o", "east.toml"], catch_exceptions=False)
    assert sorted(path.name for path in tmp_path.iterdir()) == [video.name, "east.html"]
    assert Path("east.html").read_text() == "<p>Mine</p>"


@pytest.mark.parametrize("options", [{}, {"every": None}])
def test_a_file_of_the_latest_reports_keeps_the_earlier_maps(archives, tmp_path, options):
    archive = archives("grid")
    latest, output = tmp_path / "latest.csv", tmp_path / "a.nc"
    stuck_station = b"\nOLD,2023-06-12 20:00:00,30.5,120.5,900"
    earlier = None
    for number in range(3):
        latest.write_bytes(archive.contents[number][0] + stuck_station)
        maps = archive.find(latest, output, **options).data.load()
        maps.close()
        assert archive.times[number] in maps.indexes["time"]
        if earlier is not None:
            xr.testing.assert_equal(maps.sel(time=earlier["time"]), earlier)
        earlier = maps.sel(time=archive.times[: number + 1])


@pytest.mark.parametrize(
    ("note", "encoding"), [("туман", "cp1251"), ("濃霧あり", "shift_jis"), ("大雾", "utf-8-sig")]
)
def test_notes_survive_in_any_encoding(archives, tmp_path, note, encoding):
    archive = archives("visibility")
    folder, output = tmp_path / "stills", tmp_path / "a.csv"
    archive.find(archive.put(folder, 0), output)
    pd.read_csv(output).assign(note=note).to_csv(output, index=False, encoding=encoding)
    archive.put(folder, 1)
    archive.find(folder, output)
    table = pd.read_csv(output, encoding=encoding)
    assert table["note"].fillna("").tolist() == [note, ""]
    assert pd.to_datetime(table["time"]).tolist() == archive.times[:2]


def delete_rows_and_journal(output, numbers):
    delete_rows(output, numbers)
    Path(f"{output}.journal").unlink()


def times_of(batch):
    return pd.DatetimeIndex(batch.data["time"].values).tolist()


@pytest.mark.filterwarnings("ignore:.*journal is missing")
@pytest.mark.parametrize(
    ("job", "suffix", "deleted"),
    [
        ("lightning", ".csv", [0, 2]),
        ("visibility", ".csv", [2]),
        ("grid", ".zarr", [2, 3]),
        ("clouds", ".nc", [0, 3]),
    ],
)
def test_deleted_rows_stay_deleted_with_no_journal(archives, tmp_path, job, suffix, deleted):
    archive, folder, output = archives(job), tmp_path / "inputs", tmp_path / f"a{suffix}"
    numbers = [0, 2, 3, 4] if suffix == ".csv" else [0, 2, 3]
    for number in numbers:
        archive.put(folder, number)
        if number != 0:
            archive.find(folder, output)
    delete_rows_and_journal(output, [numbers.index(number) for number in deleted])
    for number in 1, 4:  # a late input beside the deleted rows, and a new one
        archive.put(folder, number)
    expected = [time for number, time in enumerate(archive.times) if number not in deleted]
    for _ in range(2):
        assert times_of(archive.find(folder, output)) == expected
        Path(f"{output}.journal").unlink()


@pytest.mark.filterwarnings("ignore:.*journal is missing")
def test_a_clips_deleted_flash_stays_deleted_with_no_journal(archives, tmp_path):
    folder, output = tmp_path / "clips", tmp_path / "a.csv"
    folder.mkdir()
    for name, content in zip("abc", archives("lightning").contents, strict=False):
        (folder / f"{name}.mp4").write_bytes(content[0])
        if name == "c":
            delete_rows_and_journal(output, [0])
        sources = xsky.find_lightning(folder, output).events["source"].values.tolist()
    assert sources == ["b.mp4", "c.mp4"]
    delete_rows_and_journal(output, [0])
    assert xsky.find_lightning(folder, output).count == 1


def test_a_warning_says_that_the_last_rows_of_a_csv_may_come_back(archives, tmp_path):
    archive, folder, output = archives("visibility"), tmp_path / "inputs", tmp_path / "a.csv"
    for number in range(2):
        archive.put(folder, number)
    archive.find(folder, output)
    delete_rows_and_journal(output, [1])
    with pytest.warns(xsky.XskyWarning, match="last rows of .*a.csv, they may come back"):
        assert archive.find(folder, output).count == 2


@pytest.mark.filterwarnings("ignore:.*journal is missing")
def test_a_long_run_of_deleted_rows_stays_deleted(archives, tmp_path):
    archive, folder, output = archives("visibility"), tmp_path / "inputs", tmp_path / "a.csv"
    for number in range(5):
        archive.put(folder, number)
    archive.find(folder, output)
    delete_rows_and_journal(output, [0, 1, 2, 3])
    with pytest.warns(xsky.XskyWarning, match="rows beside them were deleted"):
        assert times_of(archive.find(folder, output)) == archive.times[4:]


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_a_growing_station_file_remakes_only_the_maps_that_it_changes(archives, tmp_path, suffix):
    archive, reports = archives("grid"), tmp_path / "reports.csv"
    hours = [content[0].partition(b"\n")[2] for content in archive.contents]
    late_report = b"S0,2023-06-12 22:05:00,30.55,120.15,60"
    text = b"\n".join([archive.contents[0][0], *hours[1:3]])
    for addition, added in (b"", 3), (b"\n" + hours[3], 1), (b"\n" + late_report, 1):
        text += addition
        reports.write_bytes(text)
        batch = archive.find(reports, tmp_path / f"a{suffix}", radii=30_000)
        assert batch.added == added
    archive.find(reports, tmp_path / f"b{suffix}", radii=30_000)
    grown, whole = (xr.load_dataset(tmp_path / f"{name}{suffix}") for name in "ab")
    xr.testing.assert_equal(grown["row_id"], whole["row_id"])
    xr.testing.assert_allclose(grown["visibility"], whole["visibility"], rtol=1e-6)


def test_maps_that_cannot_fit_are_refused_before_they_are_made(archives, tmp_path, monkeypatch):
    archive = archives("grid")
    for number in range(3):
        archive.put(tmp_path / "inputs", number)
    monkeypatch.setattr("xsky.io.results.free_bytes", lambda path: 500)
    with pytest.raises(xsky.FileError, match=r"a\.nc: there is no room for about"):
        archive.find(tmp_path / "inputs", tmp_path / "a.nc")
    assert not (tmp_path / "a.nc").exists()


@pytest.mark.parametrize("name", ["clip.avi", "20230612_213000.avi"])
def test_an_interrupted_video_goes_on_from_its_last_piece(tmp_path, monkeypatch, name):
    grey = night(900, size=(96, 64))
    for frame in 100, 298, 301, 500, 850:
        grey[frame] += glow(60, size=(96, 64))
    write_video(video := tmp_path / name, rgb(grey), fps=25)
    whole = xsky.find_lightning(video, tmp_path / "whole.csv")
    assert whole.count == 4

    monkeypatch.setattr(cameras.CameraJob, "_piece_end", lambda job, video, start: start + 300)
    rows_of, first_frames = LightningJob.rows_of, []

    def killed_once(job, frames):
        first_frames.append(int(frames["source_frame"][0]))
        if len(first_frames) == 3:
            raise Killed
        return rows_of(job, frames)

    monkeypatch.setattr(LightningJob, "rows_of", killed_once)
    with pytest.raises(Killed):
        xsky.find_lightning(video, tmp_path / "a.csv")
    assert len(pd.read_csv(tmp_path / "a.csv")) == 3
    xsky.find_lightning(video, tmp_path / "a.csv")
    assert first_frames[3:] == [first_frames[2]]
    assert first_frames[2] > 400
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()


def test_the_pieces_of_a_video_keep_the_trailing_mean(archives, tmp_path, monkeypatch):
    archive = archives("visibility")
    paths = [archive.put(tmp_path / "stills", number) for number in range(5)]
    frames = xsky.open_camera(paths)["image"].to_numpy().repeat(6, axis=0)
    write_video(video := tmp_path / "20230612_100000.avi", frames, fps=1)
    whole = archive.find(video, tmp_path / "whole.nc", every="7s").data
    monkeypatch.setattr(cameras.CameraJob, "_piece_end", lambda job, video, start: start + 10)
    xr.testing.assert_equal(archive.find(video, tmp_path / "a.nc", every="7s").data, whole)


def test_a_later_period_of_a_video_keeps_its_earlier_flashes(archives, tmp_path):
    archive, output = archives("lightning"), tmp_path / "a.csv"
    for number in range(2):
        archive.put(tmp_path / "videos", number)
    cut = "2023-06-12 21:00:03.2"
    assert archive.find(tmp_path / "videos", output, period=(None, cut)).count == 2
    assert archive.find(tmp_path / "videos", output, period=(cut, None)).count == 2
