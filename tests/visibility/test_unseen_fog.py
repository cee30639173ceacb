"""A model whose labels hold no fog, in one light or in both, gives no false all-clear."""

import dataclasses
import runpy
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from xsky import XskyError, XskyWarning
from xsky.simulate.fog import fog_frames
from xsky.visibility import Quality, fit, fog_hours
from xsky.visibility.health import CameraState, health_table
from xsky.visibility.lamplight import Lamplight, light_features

RECIPES = Path(__file__).parents[2] / "recipes"


@pytest.fixture(scope="module")
def night(meter):
    return ~meter.time.dt.hour.isin(range(6, 19))


@pytest.mark.parametrize("is_night", [False, True])
@pytest.mark.parametrize("lowest", [600, 5000])
def test_beyond_its_labels_more_haze_is_never_clearer_and_the_interval_widens(
    meter, lowest, is_night
):
    mild = meter[meter > lowest]
    model = fit(fog_frames(mild, night=is_night), mild)
    ladder = meter[:24].copy(data=np.geomspace(2 * lowest, 60, 24))
    series = fog_frames(ladder, night=is_night).sky.visibility(model).load()

    declined = series.visibility.isnull()
    assert (series.quality_flag[declined] == Quality.POSSIBLE_FOG).all()
    assert ((ladder[declined] < lowest) & (ladder[declined] > 1000)).all()
    judged = series.visibility[~declined]
    assert (judged <= 1.1 * np.minimum.accumulate(judged.values)).all()

    in_fog, truth = series.isel(time=ladder < 400), ladder[ladder < 400]
    assert (in_fog.fog_probability > 0.6).all()
    assert (abs(np.log(in_fog.visibility / truth)) < np.log(4)).all()
    width = series.visibility_upper / series.visibility_lower
    assert width[-1] > 2 * width[0]


def test_fog_by_day_does_not_stand_in_for_fog_by_night(frames, meter, night):
    labelled = ~night | (meter > 1500)
    with pytest.warns(XskyWarning, match="By night, the labels run only from"):
        model = fit(frames, meter[labelled])
    dense = night & (meter < 400)
    series = frames.isel(time=dense).sky.visibility(model).load()
    assert dense.sum() > 10
    assert (series.visibility < 1000).all()
    inside = (series.visibility_lower < meter[dense]) & (meter[dense] < series.visibility_upper)
    assert inside.mean() > 0.7


@pytest.mark.parametrize("unlabelled", ["day", "night"])
def test_a_light_with_no_labels_gets_no_metres(frames, meter, night, unlabelled, tmp_path):
    labelled = night if unlabelled == "day" else ~night
    with pytest.warns(XskyWarning, match=f"no metres by {unlabelled}"):
        fit(frames, meter[labelled]).save(tmp_path / "north.xsky")
    series = frames.sky.visibility(tmp_path / "north.xsky").load()
    assert (series.quality_flag[~labelled] == Quality.UNFAMILIAR).all()
    assert series.visibility[labelled].notnull().all()


def test_a_long_record_of_daytime_labels_still_notices_its_nights(frames, meter, night):
    with pytest.warns(XskyWarning, match="no metres by night"):
        fit(frames, meter[~night], max_frames=60)


@pytest.mark.parametrize("method", ["haze", "tiles"])
def test_a_light_whose_labels_are_all_fog_is_named(frames, meter, night, method):
    with pytest.warns(XskyWarning, match="By night, the labels run only from"):
        fit(frames, meter[~night | (meter < 800)], method=method)


@pytest.mark.parametrize("options", [{"distance": 30_000}, {"pairing": "distribution"}])
def test_a_distant_station_with_no_fog_does_not_vouch_for_a_dense_one(frames, meter, options):
    with pytest.warns(XskyWarning, match="a fog that the station did not have"):
        model = fit(frames, meter.clip(min=3000), **options)
    series = frames.sky.visibility(model).load()
    assert not (series.visibility[meter < 300] >= 1000).any()
    assert series.visibility[meter > 8000].notnull().all()


def test_the_mean_of_ten_minutes_does_not_hide_a_fog_beyond_the_labels(meter):
    clear = meter[meter > 5000]
    model = fit(fog_frames(clear), clear, memory="10min")
    # Each hour has nine clear frames, and then one that is hazier than in the hour before.
    metres = np.full((12, 10), 20_000.0)
    metres[:, -1] = np.geomspace(3000, 1000, 12)
    minutes = (60 * np.arange(12)[:, None] + np.arange(10)).ravel().astype("m8[m]")
    air = xr.DataArray(metres.ravel(), {"time": np.datetime64("2021-05-01", "ns") + minutes})
    hazy = fog_frames(air).sky.visibility(model).isel(time=slice(9, None, 10)).load()
    assert ((hazy.visibility > 1000 / 1.5) & (hazy.visibility < 1000)).any()
    assert not (hazy.visibility >= 1000).any()


def test_a_mean_that_holds_an_extrapolated_fog_keeps_its_wide_interval(meter):
    clear = meter[meter > 5000]
    model = fit(fog_frames(clear), clear, memory="10min")
    metres = np.r_[np.full(3, 500.0), np.full(15, 15_000.0)]
    air = xr.DataArray(metres, {"time": xr.date_range("2021-05-01", periods=18, freq="min")})
    series = fog_frames(air).sky.visibility(model).load()
    ten_minutes = 1 / (1 / air).rolling(time=10, min_periods=1).mean()
    inside = (series.visibility_lower < ten_minutes) & (ten_minutes < series.visibility_upper)
    assert inside[:10].all()
    assert series.visibility_upper[-1] < 1.5 * series.visibility_lower[-1]


def test_health_and_hours_of_fog_tell_of_a_possible_fog(meter):
    clear = meter[meter > 5000]
    model = fit(fog_frames(clear), clear)
    thickening = meter[:12].copy(data=np.r_[np.full(11, 15_000.0), 3000])
    series = fog_frames(thickening).sky.visibility(model).load()
    health = health_table([CameraState("north", series, model, [], has_failed=False)], None)
    assert health.status.item() == "possible fog"
    with pytest.warns(XskyWarning, match="flagged possible_fog"):
        fog_hours(series)


def test_a_model_that_lacks_its_curves_is_refused(model, later):
    arrays = {name: array for name, array in model.arrays.items() if "method.night" not in name}
    with pytest.raises(XskyError, match="Fit it again"):
        later.sky.visibility(dataclasses.replace(model, arrays=arrays)).load()


def test_a_few_fogs_that_the_meter_missed_are_no_evidence_of_clear_air(meter):
    told = meter.clip(min=3000)
    air = told.copy()
    air[[20, 70, 120, 150]] = 200
    model = fit(fog_frames(air), told)
    series = fog_frames(xr.full_like(meter[:6], 300)).sky.visibility(model)
    assert not (series.visibility >= 1000).any()


def test_a_distribution_with_no_fog_gives_no_all_clear_in_fog(meter):
    clear = meter.clip(min=8000)
    model = fit(fog_frames(clear), clear, pairing="distribution")
    foggy = meter[:12].copy(data=np.geomspace(900, 100, 12))
    assert not (fog_frames(foggy).sky.visibility(model).visibility >= 1000).any()


def test_readings_at_the_top_of_a_meters_range_are_read_as_that(meter):
    capped = meter.clip(max=5000)
    model = fit(fog_frames(meter[:120]), capped)
    later = meter[120:]
    series = fog_frames(later[later > 8000]).sky.visibility(model)
    assert np.median(series.visibility.values) >= 4950


def test_tiles_that_never_saw_fog_do_not_call_it_clear(meter):
    clear = meter[:60].clip(min=5000)
    with pytest.warns(XskyWarning, match="both fog and clear air"):
        model = fit(fog_frames(clear), clear, method="tiles")
    series = fog_frames(xr.full_like(meter[:3], 200)).sky.visibility(model)
    assert (series.quality_flag == Quality.UNFAMILIAR).all()
    assert series.visibility.isnull().all()


@pytest.fixture
def recipe(data, monkeypatch):
    monkeypatch.syspath_prepend(RECIPES)
    return runpy.run_path(RECIPES / "visibility_unseen_fog.py")


@pytest.mark.parametrize(("name", "most_missed"), [("debilt", 1), ("highway", 3)])
def test_real_fog_is_found_or_flagged(recipe, name, most_missed):
    _, *trial = next(recipe["trials"](name))
    counts = recipe["count"](*trial)
    assert counts["missed"] <= most_missed
    assert counts["found"] > counts["dense fog"] / 2


def test_a_few_real_frames_of_dusk_do_not_vouch_for_the_night(recipe):
    site = recipe["open_site"]("debilt")
    by_day = site.frames.sel(time=slice("2015-10-09T06:00", "2015-10-09T18:30"))
    model = fit(by_day, site.observed)
    foggy_night = site.frames.sel(time=slice("2015-10-09T04:20"))
    # The meter has fog in all of these frames, but a few show almost none of it.
    assert (foggy_night.sky.visibility(model).visibility >= 1000).mean() < 0.2


def test_a_real_night_behind_a_bright_veil_is_still_a_night(recipe):
    frames = recipe["open_site"]("vancouver").frames.sel(time=slice("2016-11-01", "2016-11-07"))
    pictures = frames.image.mean("band").to_numpy()
    plain, veiled = (
        np.stack([light_features(picture.astype("u1")) for picture in each])
        for each in (pictures, 0.3 * pictures + 140)
    )
    lamplight = Lamplight.learn(plain)
    is_night = lamplight.is_night(plain)
    assert 5 < is_night.sum() < len(plain) / 2
    assert lamplight.is_night(veiled[is_night]).mean() > 0.7
    assert not lamplight.is_night(veiled[~is_night]).any()


def test_a_real_night_fog_that_the_distant_airport_did_not_have(recipe):
    # The pictures of the next dawns show these fogs. The airport reported over 24 km.
    foggy_nights = np.array(["2016-12-03T14", "2016-12-03T15", "2016-12-30T15"], "M8[ns]")
    site = recipe["open_site"]("vancouver")
    autumn = site.observed.sel(time=slice("2016-11-01", "2016-11-30"))
    model = fit(site.frames.sel(time=autumn.time), autumn)
    assert (site.frames.sel(time=foggy_nights).sky.visibility(model).visibility < 1000).all()
