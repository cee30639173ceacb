import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xsky
from xsky import XskyError, XskyWarning
from xsky.core.clock import mark
from xsky.simulate.fog import fog_frames, fog_weather
from xsky.visibility import fit, score
from xsky.visibility.detail import Detail
from xsky.visibility.haze import add_haze, haze_features, tile_features
from xsky.visibility.labels import find_labels
from xsky.visibility.memory import EXTINCTION_MEAN

SITE = xsky.Camera(name="north", latitude=31, longitude=121)


def reports(**stations):
    """Each station is given as (degrees north of the camera, readings)."""
    parts = [
        readings.assign_coords(station=name, latitude=31.0 + north, longitude=121.0)
        .swap_dims(time="report")
        .to_dataset(name="visibility")
        for name, (north, readings) in stations.items()
    ]
    return xr.concat(parts, "report", coords="all")


def test_follows_the_truth_on_unseen_days_and_nights(model, later, meter):
    scores = score(later.sky.visibility(model), meter)
    assert scores.log_error < 0.2
    assert scores.fog_accuracy > 0.95
    assert 0.65 < scores.coverage <= 1
    assert scores.flagged == 0
    assert model.scores["log_error"] == pytest.approx(float(scores.log_error), abs=0.1)


def test_validation_does_not_reward_remembering_neighbours():
    # The labels are noise that lasts a day, and so is the picture: there is nothing to learn.
    rng, times = np.random.default_rng(0), xr.date_range("2021", periods=120, freq="2h")
    seen, told = (xr.DataArray(rng.lognormal(7, 1.2, 10).repeat(12), {"time": times}) for _ in "ab")
    frames = fog_frames(seen).load()
    for method in "haze", "tiles":
        with pytest.warns(XskyWarning, match="no skill"):
            assert fit(frames, told, method=method).scores["log_error"] > 0.7
    # Only "tiles" is free to learn that hazier frames have clearer labels.
    assert fit(frames, told, method="tiles", hold_out="random").scores["log_error"] < 0.3


def test_memory_is_chosen_only_for_a_meter_that_lags():
    times = xr.date_range("2021", periods=150, freq="3min", unit="ns")
    air = xr.DataArray(np.random.default_rng(0).lognormal(7, 0.3, 150), {"time": times})
    lagging = air.copy(data=1 / (EXTINCTION_MEAN.matrix(times.asi8, 600) @ (1 / air.values)))
    frames = fog_frames(air).load()
    assert fit(frames, air).preprocessing["memory_seconds"] == 0
    model = fit(frames[{"time": slice(100)}], lagging)
    assert model.preprocessing["memory_seconds"] == 600
    alone = fit(frames[{"time": slice(100)}], lagging, memory="0min")
    with_memory, without = (
        score(frames.sky.visibility(each).isel(time=slice(100, None)), lagging).log_error
        for each in (model, alone)
    )
    assert with_memory < 0.8 * without


def test_wrong_labels_and_dead_frames_do_not_spoil_a_fit(frames, later, meter):
    spoilt, wrong = frames.isel(time=slice(120)).copy(deep=True), meter.copy()
    spoilt.image[5::20], wrong[::17] = 0, 80
    model = fit(spoilt, wrong[::-1])
    assert model.training["faulty_frames"] == 6
    assert score(later.sky.visibility(model), meter).log_error < 0.3


def behind_veils(frames, model, seed):
    """Read frames behind ever thicker haze, of a random brightness for each, as (veil, time)."""
    rng = np.random.default_rng(seed)
    pixels = frames.image.to_numpy()
    levels = rng.uniform(0.7, 0.95, len(pixels))
    airlight = np.float32([np.quantile(*pair) for pair in zip(pixels[:, ::4], levels, strict=True)])
    airlight = airlight.reshape(-1, 1, 1, 1)
    estimates = []
    for transmission in 1, 0.9, 0.75, 0.6, 0.4:
        veiled = (airlight + transmission * (pixels - airlight)).round().astype("u1")
        hazy = frames.assign(image=frames.image.copy(data=veiled))
        estimates.append(hazy.sky.visibility(model).visibility.values)
    assert np.isfinite(estimates).mean() > 0.9
    return np.array(estimates)


def test_added_haze_never_reads_as_clearer_air_whatever_the_labels_say(frames, later, meter):
    # Between 1 and 5 km these labels rise with haze, which a regression alone would learn.
    misleading = meter.where((meter < 1000) | (meter > 5000), 5e6 / meter)
    model = fit(frames.isel(time=slice(120)), misleading, memory="0min")
    estimates = behind_veils(later, model, seed=0)
    assert np.nanmax(estimates / np.fmin.accumulate(estimates)) == 1


@pytest.mark.parametrize("name", ["debilt", "highway"])
def test_haze_added_to_real_frames_never_reads_as_clearer_air(data, name):
    frames = xsky.open_camera(data / name / "frames")
    metres = pd.read_csv(data / name / "labels.csv").iloc[:, 2].to_numpy(float)
    step = len(metres) // 70
    frames, metres = frames.isel(time=slice(None, None, step)).load(), metres[::step]
    observed = xr.DataArray(metres, frames.time.coords)
    model = fit(frames.isel(time=slice(0, None, 2)), observed, memory="0min")
    estimates = behind_veils(frames.isel(time=slice(1, None, 6)), model, seed=0)
    assert np.nanmax(estimates / np.fmin.accumulate(estimates)) == 1


def test_a_veil_on_the_features_is_a_veil_on_the_picture():
    rng = np.random.default_rng(0)
    picture = np.linspace(20, 170, 160)[:, None] + rng.uniform(0, 60, (160, 240))
    plain, veiled = (
        haze_features(Detail(grey.round().astype("u1"))) for grey in (picture, picture / 2 + 110)
    )
    # Against the mean brightness, the picture keeps this much of its detail.
    kept = 0.5 * (picture.mean() + 8) / (picture.mean() / 2 + 118)
    expected = add_haze(plain, -np.log([kept]))
    np.testing.assert_allclose(tile_features(expected), tile_features(veiled[None]), atol=0.3)


def test_thinning_a_long_record_keeps_its_rare_fog(meter):
    rare = meter.clip(min=2000)
    rare[[7, 8, 9]] = 300
    model = fit(fog_frames(rare), rare, max_frames=30)
    assert (model.training["frames"], model.training["metres"][0]) == (30, 300)


def test_nearby_meters_count_only_when_they_agree(frames, meter):
    other = (1.21 * meter).where(meter.time.dt.hour >= 6, 5 * meter)
    other["time"] = other.time - np.timedelta64(7, "m")
    given = reports(a=(0.1, meter), b=(-0.1, other), far=(2, 9 * meter))
    labels = find_labels(SITE.attach(frames), given, tolerance="5min", radius=50_000)
    assert labels.stations in (("a", "b"), ("b", "a"))
    assert labels.positions.tolist() == np.flatnonzero(meter.time.dt.hour >= 6).tolist()
    np.testing.assert_allclose(labels.metres, 1.1 * meter[labels.positions])


def test_nearby_meters_give_a_wider_interval_than_the_cameras_own(frames, later, meter):
    first, nearby = (
        SITE.attach(frames.isel(time=slice(120))),
        {"a": (0.1, meter), "b": (0.2, meter)},
    )
    models = fit(first, reports(own=(0.001, meter), **nearby)), fit(first, reports(**nearby))
    assert [model.training["stations"] for model in models] == [["own"], ["a", "b"]]
    own, borrowed = (later.sky.visibility(model).load() for model in models)
    assert score(borrowed, meter).log_error < 0.2
    assert (borrowed.visibility_upper > own.visibility_upper).all()
    assert (borrowed.visibility_lower < own.visibility_lower).all()


def test_one_station_is_enough_and_its_distance_widens_the_interval(frames, later, meter):
    first = SITE.attach(frames.isel(time=slice(120)))
    unplaced = reports(airport=(np.nan, meter))
    with pytest.warns(XskyWarning, match="distance from the camera to station 'airport'"):
        unknown = fit(first, unplaced)
    near, far = (fit(first, reports(airport=(north, meter))) for north in (0.05, 0.4))
    widths = []
    for model in fit(first, unplaced, distance=0), near, unknown, far:
        series = later.sky.visibility(model).load()
        assert score(series, meter).log_error < 0.2
        widths.append(float((series.visibility_upper / series.visibility_lower).median()))
    assert (np.diff(widths) > 0.5).all()


def test_a_distribution_is_enough_whatever_its_times(frames, later, meter):
    first = frames.isel(time=slice(120))
    shuffled = xr.DataArray(np.random.default_rng(0).permutation(meter[:120]))
    model = fit(first, shuffled, pairing="distribution")
    assert model.token == fit(first, meter[:120], pairing="distribution").token
    scores = score(later.sky.visibility(model), meter)
    assert scores.log_error < 0.5
    assert scores.fog_accuracy > 0.85
    assert model.scores == {}  # nothing was paired, so nothing was measured


def test_a_distribution_with_fog_is_not_forced_on_frames_with_none(meter):
    with pytest.raises(XskyError, match="hardly changes"):
        fit(fog_frames(xr.full_like(meter[:30], 20_000)), meter, pairing="distribution")


def test_twenty_chosen_frames_are_enough(frames, later, meter):
    first = frames.isel(time=slice(120))
    chosen = xsky.visibility.frames_to_label(first.isel(time=slice(None, None, -1)))
    labels = meter.sel(time=chosen.time)
    assert len(set(labels.time.values)) == 20
    assert labels.min() < 200
    assert labels.max() > 10_000
    assert 5 < labels.time.dt.hour.isin(range(6, 19)).sum() < 15
    assert score(later.sky.visibility(fit(first, labels)), meter).log_error < 0.35


def test_scoring_the_frames_of_the_fit_says_so(model, frames, meter):
    with pytest.warns(XskyWarning, match="fitted to 50% of these frames"):
        score(frames.isel(time=slice(110, 130)).sky.visibility(model), meter)


def test_reports_that_cannot_label_are_refused(frames, meter):
    placed, two = SITE.attach(frames), reports(a=(0.1, meter), b=(0.2, meter))
    for ds, given, message in [
        (frames, two, "latitude and longitude"),
        (placed, reports(a=(1, meter)), r"'a', is 111.2 km from the camera"),
        (placed, reports(a=(0.1, meter), b=(0.2, 3 * meter)), "never agree"),
        (placed, two.assign(is_camera=two.station != ""), "Every observation is missing"),
    ]:
        with pytest.raises(XskyError, match=message):
            fit(ds, given)


@pytest.mark.parametrize(("lowest", "zero"), [(1000, 50), (20, 20)])
def test_a_reading_of_zero_is_dense_fog_however_coarse_the_meter(frames, meter, lowest, zero):
    readings = meter[:3].copy(data=[0, lowest, 9000])
    assert find_labels(frames, readings, tolerance="0s").metres.tolist() == [zero, lowest, 9000]


def test_clocks(frames, meter):
    def positions(ds, observed):
        return find_labels(ds, observed, tolerance="1min").positions.tolist()

    unzoned = mark(frames, False)
    assert positions(unzoned, meter[:2]) == [0, 1]  # neither states a zone
    local = pd.DatetimeIndex(["2021-04-08 11:00"], tz="Asia/Shanghai")
    assert positions(frames, xr.DataArray([500.0], {"time": local})) == [3]
    for ds, observed in (unzoned, mark(meter, True)), (frames, mark(meter, False)):
        with pytest.raises(XskyError, match="timezone="):
            positions(ds, observed)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda m: m.values, {}, "Observations must be"),
        (lambda m: m.assign_attrs(units="km"), {}, "in 'km'"),
        (lambda m: (m / 1000).drop_attrs(), {}, "look like kilometres"),
        (lambda m: m.where(m > 500, -9999), {}, "missing-value codes"),
        (lambda m: m * np.nan, {}, "Every observation is missing"),
        (lambda m: m[:4], {}, "Only 4 frames have a label"),
        (lambda m: fog_weather(m.time + np.timedelta64(20, "m")), {}, "Check both time zones"),
        (lambda m: m, {"method": "magic"}, "magic"),
        (lambda m: m, {"pairing": "rank"}, "rank"),
        (lambda m: m, {"pairing": "distribution", "method": "tiles"}, "needs method='haze'"),
        (lambda m: m[:4], {"pairing": "distribution"}, "only 4 observations"),
        (lambda m: m, {"radius": "5km"}, "radius is '5km'"),
        (lambda m: m, {"seed": -1}, "seed is -1"),
        (lambda m: m, {"epochs": 3}, "no option 'epochs'"),
    ],
)
def test_bad_input_is_explained(frames, meter, change, options, message):
    with pytest.raises(XskyError, match=message):
        fit(frames, change(meter), **options)


@pytest.mark.parametrize("fault", ["has no fog", "seldom reports"])
def test_a_farther_station_does_not_remove_the_nearest_ones_labels(frames, meter, fault):
    farther = meter.clip(min=3000) if fault == "has no fog" else meter[::10]
    given = reports(a=(0.02, meter), b=(0.4, farther))
    with pytest.warns(XskyWarning, match="'a' is used alone"):
        labels = find_labels(SITE.attach(frames), given, tolerance="5min")
    np.testing.assert_array_equal(labels.metres, meter)


def test_a_station_beyond_the_usual_radius_can_be_scored(model, later, meter):
    series, far = SITE.attach(later).sky.visibility(model).load(), reports(a=(0.7, meter))
    with pytest.raises(XskyError, match="larger radius="):
        score(series, far)
    assert score(series, far, radius=100_000)["count"] == later.sizes["time"]
    assert xsky.visibility.score_events(series, far, radius=100_000).false_events == 0


def test_the_error_says_that_it_is_the_observations_that_need_a_zone(frames, meter):
    with pytest.raises(XskyError, match=r"observations' zone.*--labels-timezone"):
        find_labels(frames, mark(meter, False), tolerance="5min")
