"""The review page in a browser, the verdicts that it saves, and the export of clips."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from lightning.storms import bolt, glow, night, rgb, spans
from PIL import Image
from typer.testing import CliRunner

import xsky
from xsky.cli import app
from xsky.export import flashes
from xsky.io.tables.verdicts import open_verdicts
from xsky.io.video.write import write_video
from xsky.jobs.lightning_export import export_flashes
from xsky.lightning.verdicts import verdict_keys

NAME = "=a,<b>_20230612_213000.mp4"


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Flashes at frame 20, and in two places at 100. At 60 a red lamp blinks."""
    grey = night(140)
    grey[20] += bolt(60)
    grey[100] += glow(25) + glow(130)
    pixels = rgb(grey)
    pixels[60, 30:70, 60:100, 0] = 255
    folder = tmp_path_factory.mktemp("videos")
    write_video(folder / NAME, pixels)
    return folder


def test_previews_read_each_frame_once(videos, monkeypatch):
    shrunk = []
    shrink = flashes._shrink
    monkeypatch.setattr(
        flashes, "_shrink", lambda *args, size: shrunk.append(1) or shrink(*args, size)
    )
    overlapping = [flashes.Span(first, first, first) for first in (20, 22, 24)]
    assert len(flashes.preview_clips(xsky.open_camera(videos).image, overlapping)) == 3
    assert len(shrunk) == len(range(17, 28))


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_verdicts_given_in_a_browser_correct_the_table_and_label_candidates(
    videos, tmp_path, browser_page
):
    table = tmp_path / "flashes.csv"
    run("lightning", videos, "-o", table)
    page = browser_page
    page.goto((tmp_path / "flashes.html").as_uri())
    page.wait_for_function("document.querySelector('video').currentTime > 0.2")
    assert page.locator("video").bounding_box()["height"] > 500
    assert page.inner_text("#origin") == f"{NAME}, frame 20"

    page.keyboard.press("a")
    assert page.inner_text("#judgement") == "xsky rejected it: lamp."
    for key in "ruar":  # a slip is undone, the lamp accepted, and the left glow rejected
        page.keyboard.press(key)
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    assert page.inner_text("#progress") == "3 of 4 reviewed. Not saved yet."
    with page.expect_download() as download:
        page.keyboard.press("s")
    saved = tmp_path / "downloads" / download.value.suggested_filename
    download.value.save_as(saved)
    page.reload()
    assert page.inner_text("#progress") == "3 of 4 reviewed."
    assert saved.name == "flashes.verdicts.csv"
    assert pd.read_csv(saved)["source"][0] == f"'{NAME}"

    run("lightning", videos, "-o", table, "--verdicts", saved)
    saved.unlink()
    for options in [], ["--overwrite", "--gap", "0.2"]:
        run("lightning", videos, "-o", table, *options)
        rows = pd.read_csv(table)
        assert rows["first_frame"].tolist() == [20, 60, 100]
        assert abs(rows["column"].iloc[-1] - 130) < 2
    candidates = xsky.open_candidates(table)
    np.testing.assert_array_equal(candidates.label, [1, 1, 0, np.nan])
    expected = xsky.open_camera(videos).sky.lightning_candidates().composite
    np.testing.assert_array_equal(candidates.composite, expected)


@pytest.mark.parametrize("suffix", [".csv", ".nc", ".zarr"])
@pytest.mark.parametrize("name", [NAME, "no_clock.mp4"])
def test_a_verdict_beside_the_table_can_be_reversed(videos, tmp_path, suffix, name):
    video = shutil.copy(videos / NAME, tmp_path / name)
    table, verdicts = tmp_path / f"a{suffix}", tmp_path / "a.verdicts.csv"
    keys = verdict_keys(xsky.open_camera(video).sky.lightning_candidates())
    keys.assign(label=[0, 1, 0, 0]).to_csv(verdicts, index=False)
    assert spans(xsky.find_lightning(video, table).events) == [(60, 60)]
    keys.assign(label=[1, 0, 0, 1]).to_csv(verdicts, index=False, sep=";", decimal=",")
    for _ in range(2):
        events = xsky.find_lightning(video, table, report=tmp_path / "a.html").events
        assert sorted(events.column.values.round(-1)) == [60, 130]


@pytest.mark.parametrize("copy", ["a.verdicts (1).csv", "a.verdicts(1).csv", "a.verdicts-2.csv"])
def test_a_later_download_overrules_a_verdict_on_the_flash_when_it_was_longer(
    videos, tmp_path, copy
):
    key = verdict_keys(xsky.open_camera(videos).sky.lightning_events()).iloc[[0]]
    key.assign(frame_count=7, label=1).to_csv(tmp_path / "a.verdicts.csv", index=False)
    os.utime(tmp_path / "a.verdicts.csv", (0, 0))
    key.assign(label=0).to_csv(tmp_path / copy, index=False)
    events = xsky.find_lightning(videos, tmp_path / "a.csv", report=tmp_path / "a.html").events
    assert spans(events) == [(100, 100)] * 2
    assert xsky.open_candidates(tmp_path / "a.csv").label[0] == 0


def test_the_verdicts_of_another_table_are_pointed_out(videos, tmp_path):
    path = tmp_path / "other.csv"
    path.write_text("source,source_frame,frame_count,seconds,column,label\nb.avi,20,1,0,60,0\n")
    with pytest.warns(xsky.XskyWarning, match="No verdict in .*other.csv"):
        xsky.find_lightning(videos, tmp_path / "a.csv", verdicts=path)


def test_an_accepted_flash_is_not_doubled_after_a_spreadsheet_rounds_its_time(videos, tmp_path):
    table = tmp_path / "a.csv"
    events = xsky.find_lightning(videos, table).events
    verdict_keys(events).assign(label=1).to_csv(tmp_path / "a.verdicts.csv", index=False)
    pd.read_csv(table).assign(time="2023-06-12 21:30", note="seen").to_csv(table, index=False)
    assert xsky.find_lightning(videos, table).events["note"].values.tolist() == ["seen"] * 3


def test_a_rejection_never_removes_the_flash_beside_it(videos, tmp_path):
    events = xsky.open_camera(videos).sky.lightning_events()
    verdicts = verdict_keys(events).iloc[[1]].assign(label=0)
    labels = xsky.lightning.apply_verdicts(events.isel(event=[0, 2]), verdicts).label
    assert labels.isnull().all()


def test_a_verdict_is_not_about_another_days_file_of_the_same_name(videos):
    events = xsky.open_camera(videos).sky.lightning_events()
    verdicts = verdict_keys(events).assign(label=0)
    clock_corrected = events.assign_coords(time=events.time + np.timedelta64(8, "h"))
    assert (xsky.lightning.apply_verdicts(clock_corrected, verdicts).label == 0).all()
    next_day = events.assign_coords(time=events.time + np.timedelta64(1, "D"))
    next_day = next_day.assign(column=events.column + 5)
    assert xsky.lightning.apply_verdicts(next_day, verdicts).label.isnull().all()


def test_a_spoilt_verdict_is_refused_by_its_line(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("source,source_frame,frame_count,seconds,column,label\na.avi,x,1,0,,1\n")
    with pytest.raises(xsky.FileError, match="line 2"):
        open_verdicts(path)


def test_a_rule_can_be_switched_off_in_the_command(videos, tmp_path):
    run("lightning", videos, "-o", tmp_path / "a.csv", "--skip-rule", "lamp")
    assert 60 in pd.read_csv(tmp_path / "a.csv")["first_frame"].tolist()


def test_each_flash_is_exported_whole_even_across_files(storm_files, tmp_path):
    xsky.find_lightning(storm_files, tmp_path / "a.csv")
    run("lightning-clips", tmp_path / "a.csv", storm_files, "-o", tmp_path / "clips")
    assert len(list((tmp_path / "clips").iterdir())) == 16
    frames = xsky.open_camera(storm_files)
    still = Image.open(tmp_path / "clips/20230612_213005_000080.png")
    event = xsky.open_events(tmp_path / "a.csv").isel(event=4)
    np.testing.assert_array_equal(still, frames.image[int(event.best_frame)])
    clip = xsky.open_camera(tmp_path / "clips/20230612_213000_000247.mp4")
    assert clip.image.shape == (27, 120, 160, 3)
    assert spans(clip.sky.lightning_events()) == [(10, 16)]

    count, errors = export_flashes(tmp_path / "a.csv", min(storm_files.iterdir()), tmp_path / "b")
    assert (count, len(errors)) == (4, 2)


@pytest.mark.parametrize(
    ("names", "options", "exported"),
    [
        (["20230612/213000.mp4", "20230613/213000.mp4"], {"pattern": "%Y%m%d/%H%M%S"}, 1),
        (["monday/clip.mp4", "tuesday/clip.mp4"], {}, 0),
    ],
)
def test_a_deleted_file_is_not_exported_from_another_of_its_name(
    tmp_path, names, options, exported
):
    footage = tmp_path / "footage"
    for name, frame in zip(names, (20, 50), strict=True):
        grey = night(80)
        grey[frame] += bolt(60)
        (footage / name).parent.mkdir(parents=True)
        write_video(footage / name, rgb(grey))
    xsky.find_lightning(footage, tmp_path / "a.csv", **options)
    (footage / names[0]).unlink()
    count, errors = export_flashes(tmp_path / "a.csv", footage, tmp_path / "out", **options)
    assert (count, len(errors)) == (exported, 1)
    assert not list(tmp_path.glob("out/*_000020.*"))


def test_an_export_never_shows_other_frames_than_the_flashs(videos, tmp_path):
    for folder in "east", "west":
        (tmp_path / folder).mkdir()
        shutil.copy(videos / NAME, tmp_path / folder / "clip.mp4")
    both = sorted(tmp_path.glob("*/clip.mp4"))
    event = xsky.open_camera(both[0]).sky.lightning_events().isel(event=[0])
    count, (error,) = export_flashes(event, both, tmp_path / "out")
    assert count == 0
    assert "several files have this name" in str(error)

    runs_on = event.assign(best_frame=event.best_frame + 125, last_frame=event.last_frame + 125)
    count, (error,) = export_flashes(runs_on, both[0], tmp_path / "out")
    assert count == 0
    assert "runs on into the next file" in str(error)

    with pytest.raises(xsky.XskyError, match=r"Flash 1 .* no number in 'best_frame'"):
        export_flashes(event.assign(best_frame=("event", [np.nan])), both[0], tmp_path / "out")
    assert export_flashes(event.isel(event=0), both[0], tmp_path / "out") == (1, [])
