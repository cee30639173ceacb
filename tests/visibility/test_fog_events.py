import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conventions import assert_cf
from hypothesis import given
from hypothesis import strategies as st

import xsky
from xsky.visibility import fog_events, fog_hours, score_events


def hourly(*metres, station="a"):
    times = xr.date_range("2021-01-01 20:00", periods=len(metres), freq="h")
    return xr.DataArray(list(metres), {"time": times}, name="visibility").assign_coords(
        station=station
    )


def rows(events):
    """Give each event's first and last hour, its lowest metres, and which ends were seen."""
    start, end = (
        (events[name].values - np.datetime64("2021-01-01T20")) // np.timedelta64(1, "h")
        for name in ("time", "end_time")
    )
    others = (events[name].values for name in ("lowest_visibility", "onset_seen", "clearance_seen"))
    return list(zip(start, end, *others, strict=True))


def test_events_by_hand():
    meter = hourly(500, 3000, 1100, 900, 1100, 200, np.nan, 1200, 1000, 999)
    assert rows(fog_events(meter)) == [
        (0, 1, 500, False, True),
        (3, 7, 200, True, True),
        (9, 9, 999, True, False),
    ]
    assert len(fog_events(meter, clear_above=1000).event) == 4
    assert rows(fog_events(meter, threshold=300)) == [(5, 7, 200, True, True)]
    assert rows(fog_events(meter, min_duration="2h")) == [(3, 7, 200, True, True)]
    in_km = (meter / 1000).assign_attrs(units="km")
    assert rows(fog_events(in_km, threshold=300)) == [(5, 7, 200, True, True)]


def test_a_gap_is_neither_fog_nor_a_clearance():
    meter = hourly(5000, 300, 400, *[np.nan] * 30, 200, 5000)
    assert rows(fog_events(meter)) == [(1, 2, 300, True, False), (33, 34, 200, False, True)]
    assert rows(fog_events(meter, max_gap="2D")) == [(1, 34, 200, True, True)]
    hours = fog_hours(meter)
    np.testing.assert_equal(hours.fog_hours.values, [[1, np.nan, 1]])
    assert hours.observed_hours.values.tolist() == [[2, 0, 1]]


def test_days_begin_at_the_midnight_of_the_zone():
    meter = hourly(5000, 300, 300, 300, 300, 5000)
    assert fog_hours(meter).fog_hours.values.tolist() == [[3, 1]]
    assert fog_hours(meter, timezone="UTC+2").fog_hours.values.tolist() == [[1, 3]]


@given(st.lists(st.sampled_from([200, 900, 1100, 5000, np.nan]), min_size=2, max_size=30))
def test_order_and_layout_change_nothing_and_hours_add_up(metres):
    first, second = hourly(5000, *metres), hourly(300, *metres[::-1], station="b")
    both = xr.concat([first, second], "station")
    reports = both.stack(report=["station", "time"]).reset_index("report").to_dataset()
    shuffled = reports.isel(report=np.random.default_rng(0).permutation(both.size))
    events = fog_events(both)
    xr.testing.assert_identical(fog_events(shuffled), events)
    assert rows(events.isel(event=events.station == "a")) == rows(fog_events(first))
    total = events.duration.sum() / np.timedelta64(1, "h")
    assert fog_hours(both).fog_hours.sum() == pytest.approx(float(total))


@pytest.mark.parametrize("metres", [(5000, 300, 5000), (5000, 5000)])
def test_events_follow_cf_even_if_there_are_none(metres):
    assert_cf(fog_events(hourly(*metres)))


def test_frames_that_were_not_judged_are_not_reported_as_free_of_fog():
    with pytest.raises(xsky.XskyError, match="nothing is known about fog"):
        fog_events(hourly(np.nan, np.nan))
    with pytest.raises(xsky.XskyError, match="clear_above"):
        fog_events(hourly(500), clear_above=900)


def test_timing_scores_by_hand():
    meter = hourly(5000, 300, 300, 300, 300, 5000, 5000, 300, 5000, 5000, 5000, 5000)
    camera = hourly(5000, 5000, 300, 300, 5000, 5000, 5000, 5000, 5000, 5000, 300, 5000)
    series = xr.Dataset(
        dict.fromkeys(["visibility", "visibility_lower", "visibility_upper"], camera)
    )
    scores = score_events(series, meter)
    np.testing.assert_equal(scores.onset_error.values, [60, np.nan])
    np.testing.assert_equal(scores.clearance_error.values, [-60, np.nan])
    assert (scores.event_recall, scores.false_events, scores.mean_onset_error) == (0.5, 1, 60)


def test_a_real_year_at_lucknow_has_its_fog_on_winter_mornings(data):
    events = fog_events(xsky.open_stations(data / "stations/isd/VILK"))
    local = pd.DatetimeIndex(events.time) + pd.Timedelta("5h30min")
    assert 40 < len(local) < 200
    assert local.month.isin([11, 12, 1, 2]).mean() > 0.7
    assert ((local.hour < 9) | (local.hour >= 19)).mean() > 0.75


def test_two_frames_of_a_blind_camera_do_not_cover_the_hours_between_them():
    metres = hourly(5000, *[np.nan] * 11, 5000, *[np.nan] * 11, 300)
    series = xr.Dataset({"visibility": metres, "quality_flag": metres.isnull() * 8})
    assert fog_hours(series).observed_hours.sum() == 0
    assert fog_hours(series).fog_hours.isnull().all()
    assert rows(fog_events(series)) == [(24, 24, 300, False, False)]
    twice_daily_meter = metres.to_dataset()
    assert fog_hours(twice_daily_meter).observed_hours.sum() == 24


def test_a_station_that_seldom_reports_is_not_in_fog_for_weeks():
    times = pd.to_datetime(["2022-01-01", "2022-02-01", "2022-03-01"])
    events = fog_events(xr.DataArray([9000, 300, 9000], {"time": times}))
    assert events.duration.values.tolist() == [0]
    assert not events.onset_seen.item()
    assert not events.clearance_seen.item()
