"""The first look at MJPEG saves decoding, and never changes the result."""

import dask
import numpy as np
import pytest
import xarray as xr
from lightning.storms import bolt, glow, night, rgb, spans

import xsky
from xsky.io.video import decode
from xsky.io.video.write import write_video

#: First and last frames. With three threads, the parts of the look meet at frames 600 and 1200.
FLASHES = [(500, 500), (1190, 1215), (1799, 1799)]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    grey = np.tile(night(100), (18, 1, 1))
    grey[:390] += 12  # the exposure steps down just where exact decoding begins
    grey[500] += bolt(60, peak=22)
    grey[1190:1216] += glow(100, peak=20)
    grey[1799] += glow(100)
    path = tmp_path_factory.mktemp("mjpeg") / "night.avi"
    write_video(path, rgb(grey), codec="mjpeg")
    return path


@pytest.fixture
def decoded(monkeypatch):
    """Collect the packets that are decoded exactly."""
    packets, original = [], decode.labelled_packet
    monkeypatch.setattr(
        decode, "labelled_packet", lambda *args: packets.append(args) or original(*args)
    )
    return packets


@pytest.fixture(scope="module")
def loaded(video):
    return xsky.open_camera(video).load()


@pytest.fixture(scope="module")
def exact(loaded):
    return loaded.sky.lightning_candidates()


@pytest.mark.parametrize("threads", [1, 3])
def test_candidates_are_those_of_exact_decoding(video, exact, decoded, threads):
    with dask.config.set(num_workers=threads):
        found = xsky.open_camera(video).sky.lightning_candidates()
    assert spans(found) == FLASHES
    xr.testing.assert_identical(found, exact)
    assert len(decoded) < 1500


def test_a_long_gap_joins_pulses_across_quiet_frames(video, loaded):
    with dask.config.set(num_workers=3):
        found = xsky.open_camera(video).sky.lightning_events(gap=12)
    assert spans(found) == [(500, 500), (1190, 1799)]
    xr.testing.assert_identical(found, loaded.sky.lightning_events(gap=12))


def test_quiet_frames_are_not_decoded_exactly(video, decoded):
    quiet = xsky.open_camera(video).isel(time=slice(520, 1150))
    assert not spans(quiet.sky.lightning_events())
    assert not decoded


def test_damage_among_quiet_frames_is_still_refused(video, tmp_path):
    data = bytearray(video.read_bytes())
    scan = data.index(b"\xff\xda", len(data) // 2)  # the start of one frame's compressed data
    data[scan + 40 : scan + 140] = b"\xff\x00" * 50
    (tmp_path / "damaged.avi").write_bytes(data)
    quiet = xsky.open_camera(tmp_path / "damaged.avi").isel(time=slice(520, 1150))
    with pytest.raises(xsky.XskyError, match="damaged"):
        quiet.sky.lightning_events()
