"""The default second stage, on simulated scenes."""

import numpy as np
import pytest
from lightning.storms import bolt, dataset, glow, night, spans

import xsky
from xsky.simulate.nuisances import NUISANCES
from xsky.simulate.trials import LIGHTNING, trial

# A scene of each nuisance, and what the second stage says of it; nothing, if the screen stops it.
REASONS = {
    "headlights": (3, {"slow rise"}),
    "insects": (1000, {"moving"}),
    "birds": (5, set()),
    "rain": (9, {"drop"}),
    "aircraft": (0, {"lamp"}),
    "meteors": (13, set()),
    "beacons": (3, {"lamp"}),
    "shake": (12, set()),
    "exposure": (5, {"exposure"}),
    "infrared": (0, {"infrared switch"}),
    "fireballs": (0, {"meteor"}),
    "codec": (0, set()),
}


@pytest.mark.parametrize("nuisance", NUISANCES)
def test_each_nuisance_is_rejected(nuisance):
    seed, reasons = REASONS[nuisance]
    ds = trial(nuisance, seed)
    assert np.ptp(ds.image.values[..., 0], axis=0).max() > 15
    assert set(xsky.lightning.lightning_candidates(ds).objection.values) == reasons
    if reasons:
        assert not spans(ds.sky.lightning_events())


@pytest.mark.parametrize("subject", LIGHTNING)
def test_each_kind_of_lightning_is_kept(subject):
    events = trial(subject, 100).sky.lightning_events()
    assert events.sizes["event"] == 1
    assert 0.85 < events.time.item() / 1e9 < 1.15
    assert subject != "faint" or events.kind.item() == "channel"


def test_a_flickering_sheet_is_no_change_of_exposure():
    grey = night(80)
    grey[[20, 21, 25, 26, 30]] *= 2
    assert spans(dataset(grey).sky.lightning_events()) == [(20, 30)]


def test_a_beacon_that_blinks_in_a_flash_neither_hides_nor_moves_it():
    grey = night(100)
    y, x = np.ogrid[:120, :160]
    grey[[20, 21, 60, 61]] += 1500 / (1 + np.hypot(x - 30, y - 60) ** 1.4 * 3)
    grey[64] += glow(120, width=25, peak=25)
    candidates = xsky.lightning.lightning_candidates(dataset(grey))
    assert candidates.objection.values.tolist() == ["lamp", "lamp", ""]
    assert abs(candidates.column[2] - 120) < 3


def test_the_edge_of_a_drifting_cloud_is_no_channel():
    grey = night(60)
    for frame, picture in enumerate(grey):
        picture[: 10 + frame // 2 * 2, :70] += 120
    grey[30] += glow(120, row=90, width=16)
    events = dataset(grey).sky.lightning_events()
    assert events.kind.values.tolist() == ["glow"]


def test_elevation_and_uncertainty():
    grey = night(90)
    grey[20] += bolt(80)
    grey[60] += glow(80, row=30, width=20)
    lens = xsky.Directional(heading=0, field_of_view=60, tilt=20)
    events = xsky.Camera(lens=lens).attach(dataset(grey)).sky.lightning_events()
    focal = 80 / np.tan(np.pi / 6)
    truth = 20 + np.degrees(np.arctan((59.5 - np.array([100, 30])) / focal))
    np.testing.assert_allclose(events.elevation, truth, atol=1)
    channel, wide = events.azimuth_uncertainty.values
    assert 2 < channel < 2.2 < 3 < wide < 5  # a lens described by hand is good to 2 degrees
    bare = dataset(grey).sky.lightning_events()
    assert bare.elevation.isnull().all()
    assert bare.azimuth_uncertainty.isnull().all()
