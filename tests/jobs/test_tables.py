"""Tables that users edit, and those that an earlier version wrote."""

import json
import zlib

import pandas as pd
import pytest

import xsky
from xsky.io.results import write_result


@pytest.fixture
def storm(archives, tmp_path):
    """An archive of which three videos are done."""
    archive = archives("lightning")
    for number in range(3):
        archive.put(tmp_path / "videos", number)
    xsky.find_lightning(tmp_path / "videos", tmp_path / "a.csv")
    return archive


def extend(storm, tmp_path, **reading):
    storm.put(tmp_path / "videos", 3)
    xsky.find_lightning(tmp_path / "videos", tmp_path / "a.csv")
    return pd.read_csv(tmp_path / "a.csv", **reading)


@pytest.mark.parametrize("dialect", [{}, {"sep": ";", "decimal": ","}])
def test_columns_edits_and_deletions_survive(storm, tmp_path, dialect):
    table = pd.read_csv(tmp_path / "a.csv").assign(Note=["a", "b", "=c, d"]).drop(index=1)
    table.loc[2, "kind"] = "doubtful"
    table.to_csv(tmp_path / "a.csv", index=False, **dialect)
    table = extend(storm, tmp_path, **dialect)
    assert table["source"].tolist() == [storm.names[number] for number in (0, 2, 3)]
    assert table["kind"].tolist() == ["channel", "doubtful", "channel"]
    assert table["Note"].fillna("").tolist() == ["a", "=c, d", ""]
    assert table["score"].dtype == float


def test_times_that_a_spreadsheet_has_rounded_are_restored(storm, tmp_path):
    table = pd.read_csv(tmp_path / "a.csv")
    rounded = table.assign(time=table["time"].str[14:21], end_time="6/12/2023 9:00 PM")
    rounded.to_csv(tmp_path / "a.csv", index=False, encoding="utf-8-sig")
    xsky.find_lightning(tmp_path / "videos", tmp_path / "a.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "a.csv"), table)
    assert extend(storm, tmp_path)["source"].tolist() == storm.names[:4]


def test_a_video_renamed_to_another_time_is_not_new(storm, tmp_path):
    for name in "20230612_220000.mp4", "20230612_230000.mp4":
        max((tmp_path / "videos").iterdir()).rename(tmp_path / "videos" / name)
        with pytest.warns(xsky.XskyWarning, match="under a new name|journal is missing"):
            assert xsky.find_lightning(tmp_path / "videos", tmp_path / "a.csv").count == 3
        (tmp_path / "a.csv.journal").unlink()


def test_another_zone_is_refused(archives, tmp_path):
    video = archives("lightning").put(tmp_path, 0)
    xsky.find_lightning(video, tmp_path / "a.csv", timezone="Asia/Shanghai")
    assert xsky.find_lightning(video, tmp_path / "a.csv", timezone="UTC+8").added == 0
    with pytest.raises(xsky.FileError, match="at another time"):
        xsky.find_lightning(video, tmp_path / "a.csv", timezone="UTC")


@pytest.mark.parametrize("suffix", [".csv", ".nc", ".zarr"])
def test_a_table_and_journal_of_the_first_release_are_extended(archives, tmp_path, suffix):
    archive, videos, table = archives("lightning"), tmp_path / "videos", tmp_path / f"a{suffix}"
    for number in range(3):
        archive.put(videos, number)
    events = xsky.open_camera(videos).sky.lightning_events()
    write_result(events.isel(event=[0, 2]), table)  # the user has deleted the second flash
    flashes = [
        {"time": time.value, "source": name, "source_frame": 20, "thumbnail": "AAAA"}
        for time, name in zip(archive.times[:3], archive.names, strict=False)
    ]
    lines = [
        json.dumps(line) for line in ({"format_version": 1}, {"events": flashes, "restart": None})
    ]
    journal = "".join(f"{zlib.crc32(line.encode()):08x} {line}\n" for line in lines)
    (tmp_path / f"a{suffix}.journal").write_text(journal)

    (videos / archive.names[0]).unlink()
    archive.put(videos, 3)
    with pytest.raises(xsky.FileError, match="of the camera 'camera', and not 'west'"):
        xsky.find_lightning(videos, table, camera=xsky.Camera(name="west"))
    for _ in range(2):
        batch = xsky.find_lightning(videos, table)
        assert batch.events.source.values.tolist() == [archive.names[n] for n in (0, 2, 3)]
        assert next(batch.thumbnails()) == b"\0\0\0"
    assert xsky.open_events(table).sizes["event"] == 3


def test_a_table_saved_during_a_run_is_not_overwritten(storm, tmp_path, monkeypatch):
    find = xsky.jobs.lightning.find_and_inspect

    def while_the_user_saves(*arguments):
        monkeypatch.undo()
        pd.read_csv(tmp_path / "a.csv").assign(seen=1).to_csv(tmp_path / "a.csv", index=False)
        return find(*arguments)

    monkeypatch.setattr(xsky.jobs.lightning, "find_and_inspect", while_the_user_saves)
    assert extend(storm, tmp_path)["seen"].fillna(0).tolist() == [1, 1, 1, 0]
