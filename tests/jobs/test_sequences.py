"""Whatever happens to the files and to the process, no row is lost and none is doubled."""

import os
import random
import shutil
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from jobs.archives import COUNT, GRID, START, delete_rows

import xsky
from xsky.io.growing.result import Result
from xsky.jobs.journal import Journal
from xsky.jobs.runner import Runner
from xsky.simulate.agri_files import window_over, write_level_1

#: Set XSKY_SEQUENCES for a longer search.
SEEDS = range(int(os.environ.get("XSKY_SEQUENCES", "3")))


class Killed(BaseException):
    pass


def times_in(path):
    """Read the result with no help from xsky."""
    if not path.exists():
        return []
    if path.suffix == ".csv":
        return pd.to_datetime(pd.read_csv(path)["time"]).tolist()
    with xr.open_zarr(path) if path.is_dir() else xr.open_dataset(path) as result:
        return pd.DatetimeIndex(result["time"].values).tolist()


def run_and_kill(archive, folder, output, rng):
    """Stop a run at one of its steps of writing. Nothing that follows may write."""
    steps_left = rng.randrange(8)

    def mortal(function):
        def call(*arguments, **options):
            nonlocal steps_left
            steps_left -= 1
            if steps_left < 0:
                raise Killed
            return function(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for owner, name in (
            (Result, "add"),
            (Result, "commit"),
            (Journal, "_write"),
            (Runner, "_commit"),
        ):
            patch.setattr(owner, name, mortal(getattr(owner, name)))
        patch.setattr("xsky.io.growing.arrays.consolidate", mortal(xsky.io.results.consolidate))
        archive.find(folder, output)


@pytest.mark.filterwarnings("ignore::xsky.XskyWarning")
@pytest.mark.parametrize("seed", SEEDS)
def test_any_sequence_loses_and_doubles_no_row(archive, seed, tmp_path):
    rng = random.Random(seed)
    folder = tmp_path / "inputs"
    output = tmp_path / f"result{archive.suffixes[seed % len(archive.suffixes)]}"
    waiting = rng.sample(range(COUNT), COUNT)
    paths, written, struck = {}, set(), set()
    for step in range(16):
        action = rng.choice(
            ["add", "add", "move", "copy", "edit", "delete", "forget", "strike", "kill", "run"]
        )
        if (action == "add" or not paths) and waiting:
            number = waiting.pop()
            paths[number] = archive.put(folder, number)
        if not paths:
            break
        number = rng.choice(list(paths))
        if action in ("move", "copy"):
            (folder / str(step)).mkdir()
            moved = paths[number].rename(folder / str(step) / paths[number].name)
            if action == "copy":  # as from another disk, with a new age
                moved.write_bytes(moved.read_bytes())
            paths[number] = moved
        elif action == "edit":
            archive.put(paths[number].parent, number, version=1)
        elif action == "delete" and len(paths) > 1:
            paths.pop(number).unlink()
        elif action == "forget":
            output.with_name(f"{output.name}.journal").unlink(missing_ok=True)
        elif action == "strike" and len(written - struck) > 1 and len(struck) < 2:
            # The manual's limits: not the last row, and not three in a row.
            position = rng.randrange(len(written - struck) - 1)
            struck.add(times_in(output)[position])
            delete_rows(output, [position])
        elif action == "kill":
            run_and_kill(archive, folder, output, rng)
        if action == "run" or step % 4 == 3:
            assert not archive.find(folder, output).errors
            written |= {archive.times[number] for number in paths}
        times = times_in(output)
        assert times == sorted(set(times)), f"doubled at step {step}"
        assert written - struck <= set(times) <= set(archive.times), f"lost at step {step}"
        assert struck.isdisjoint(times), f"came back at step {step}"
        written |= set(times)


@pytest.mark.filterwarnings("ignore:.*has been written over")
@pytest.mark.parametrize(
    ("job", "suffix"),
    [("lightning", ".zarr"), ("visibility", ".csv"), ("grid", ".zarr"), ("clouds", ".nc")],
)
def test_watching_gives_what_one_batch_would(archives, job, suffix, tmp_path):
    archive, folder = archives(job), tmp_path / "inputs"
    folder.mkdir()
    with closing(archive.watch(folder, tmp_path / f"watched{suffix}", interval=0)) as batches:
        for number in 1, 2, 4, 0, 3:  # the next, one after a gap, and two late ones
            archive.put(folder, number)
            assert not next(batches).errors
        archive.put(folder, 2, version=1)
        watched = next(batches).data.load()
    batch = archive.find(folder, tmp_path / f"batch{suffix}").data
    assert watched.sizes.get("event", watched.sizes.get("time")) == COUNT
    xr.testing.assert_allclose(watched, batch, rtol=1e-6)  # maps round in float32


def test_frames_given_one_at_a_time_keep_the_trailing_mean(archives, tmp_path):
    archive = archives("visibility")
    for number in range(COUNT):
        batch = archive.find(archive.put(tmp_path / "inputs", number), tmp_path / "a.nc")
    frames = xsky.open_camera(tmp_path / "inputs")
    expected = xsky.visibility.estimate(frames, archive.model).compute()
    xr.testing.assert_equal(batch.data, expected)
    alone = xsky.visibility.estimate(frames.isel(time=[-1]), archive.model)
    assert alone.visibility.values[0] > 1.1 * expected.visibility.values[-1]


def test_a_bad_file_is_named_and_the_rest_go_on(archive, tmp_path):
    folder = tmp_path / "inputs"
    paths = [archive.put(folder, number) for number in range(3)]
    paths[1].write_bytes(b"junk" * 100)
    (folder / "self").symlink_to("self")
    output = tmp_path / "a.zarr"
    batch = archive.find(folder, output)
    assert {error.path for error in batch.errors} == {str(paths[1]), str(folder / "self")}
    assert times_in(output) == [archive.times[0], archive.times[2]]
    assert list(batch.data) == sorted(batch.data)  # so that exports are the same on every run
    archive.put(folder, 1)
    assert archive.find(folder, output).count == 3


@pytest.mark.filterwarnings("ignore:.*has been written over")
@pytest.mark.parametrize(
    ("job", "suffix"),
    [("lightning", ".nc"), ("visibility", ".zarr"), ("grid", ".nc"), ("clouds", ".zarr")],
)
def test_edits_survive_in_netcdf_and_zarr(archives, job, suffix, tmp_path):
    archive, folder, output = archives(job), tmp_path / "inputs", tmp_path / f"a{suffix}"
    for number in range(3):
        archive.put(folder, number)
    archive.find(folder, output)
    result = xr.load_dataset(output)
    (dim,) = result["time"].dims
    edited = result.isel({dim: [0, 2]}).assign(checked=(dim, [7.0, 8.0])).drop_encoding()
    if suffix == ".nc":
        edited.to_netcdf(output)
    else:
        shutil.rmtree(output)
        edited.to_zarr(output, consolidated=False)
    archive.put(folder, 3)
    archive.put(folder, 2, version=1)
    result = archive.find(folder, output).data
    assert times_in(output) == [archive.times[number] for number in (0, 2, 3)]
    np.testing.assert_array_equal(result["checked"], [7, 8, np.nan])


@pytest.mark.parametrize("job", ["visibility", "grid"])
def test_watching_needs_no_file_to_outlive_its_turn(archives, tmp_path, job):
    archive, folder = archives(job), tmp_path / "inputs"
    options = {"window": "70min", "radii": 30_000} if job == "grid" else {}
    folder.mkdir()
    with closing(archive.watch(folder, tmp_path / "a.nc", interval=0, **options)) as batches:
        for number in range(3):
            path = archive.put(folder, number)
            next(batches)
            path.unlink()
    assert not list(tmp_path.glob(".*.recent"))
    paths = [archive.put(folder, number) for number in range(3)]
    batch = archive.find(paths, tmp_path / "b.nc", **options).data
    watched = xr.load_dataset(tmp_path / "a.nc").drop_vars("row_id")
    xr.testing.assert_allclose(watched, batch, rtol=1e-6)


def test_watched_maps_follow_the_defaults_of_all_the_reports(archives, tmp_path):
    archive, folder = archives("grid"), tmp_path / "inputs"
    folder.mkdir()
    with closing(xsky.watch_maps(folder, tmp_path / "a.zarr", step=0.1, interval=0)) as batches:
        for number in range(3):
            path = archive.put(folder, number)
            far_station = f"\nFAR,{archive.times[number]},31.9,121.9,700"
            path.write_text(path.read_text() + far_station * (number == 2))
            watched = next(batches).data.load()
    batch = xsky.make_maps(folder, tmp_path / "b.zarr", step=0.1).data
    assert watched["latitude"].max() > 31.9
    xr.testing.assert_allclose(watched, batch, rtol=1e-6)


def test_an_edit_is_kept_though_a_watcher_has_begun_to_start_afresh(
    archives, tmp_path, monkeypatch
):
    archive, folder, output = archives("grid"), tmp_path / "inputs", tmp_path / "a.nc"
    archive.put(folder, 0)
    commit = Runner._commit

    def edit_and_commit(runner):
        if runner._afresh:
            xr.load_dataset(output).assign(checked=("time", [7.0])).to_netcdf(output)
            monkeypatch.undo()
        commit(runner)

    with closing(xsky.watch_maps(folder, output, step=0.1, interval=0)) as batches:
        next(batches)
        path = archive.put(folder, 1)
        path.write_text(path.read_text() + f"\nFAR,{archive.times[1]},31.9,121.9,700")
        monkeypatch.setattr(Runner, "_commit", edit_and_commit)
        np.testing.assert_array_equal(next(batches).data["checked"], [7, np.nan])


def test_a_mistyped_option_is_refused(archive, tmp_path):
    with pytest.raises(TypeError, match="'radius'"):
        archive.find(archive.put(tmp_path, 0), tmp_path / "a.nc", radius=1000)


@pytest.mark.filterwarnings("ignore:The camera is uncalibrated")
def test_a_scene_is_learned_again_as_the_record_grows(archives, tmp_path, monkeypatch):
    monkeypatch.setattr("xsky.jobs.visibility._FRAMES_TO_LEARN", 1)
    archive, folder = archives("visibility"), tmp_path / "inputs"
    for numbers in (0, 1), (2, 3, 4):  # the fog comes first
        for number in numbers:
            archive.put(folder, number)
        series = xsky.find_visibility(folder, tmp_path / "a.nc").data
    xr.testing.assert_equal(series, xsky.visibility.estimate(xsky.open_camera(folder)).compute())


def test_the_files_of_a_satpy_reader_are_watched(tmp_path):
    folder, window = tmp_path / "scans", window_over(GRID)
    folder.mkdir()
    (folder / "notes.txt").write_text("not a scan")
    options = {"reader": "agri_fy4a_l1", "grid": GRID}
    with closing(xsky.watch_clouds(folder, tmp_path / "a.zarr", interval=0, **options)) as batches:
        for hours in 1, 0:
            write_level_1(folder, START + pd.Timedelta(hours=hours), window)
            watched = next(batches)
            assert not watched.errors
    batch = xsky.find_clouds(folder, tmp_path / "b.zarr", **options)
    assert batch.count == 2
    xr.testing.assert_equal(watched.data, batch.data)
