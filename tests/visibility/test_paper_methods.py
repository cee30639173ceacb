import numpy as np
import pytest
import torch
import xarray as xr
from scipy import ndimage

import xsky
from xsky.camera.source import ArrayFrame
from xsky.simulate.fog import fog_frames
from xsky.visibility import Quality, fit, score
from xsky.visibility.methods.regression import RegressionMethod, contrast
from xsky.visibility.methods.strips import is_night, strip_histograms
from xsky.visibility.methods.uresnet import ExtinctionNet
from xsky.visibility.view import View

QUICK = {
    "tiles": {},
    "regression": {},
    "strips": {"epochs": 1, "max_frames": 10},
    "uresnet": {"epochs": 1, "size": 16},
}


@pytest.fixture(scope="module")
def days(meter):
    return fog_frames(meter, landmarks=False).load()


@pytest.mark.parametrize("method", QUICK)
def test_nothing_under_a_mask_matters_even_after_saving(days, meter, method, tmp_path):
    camera = xsky.Camera(masks=[xsky.Mask(kind="overlay", box=(3, 30, 60, 41))])
    plain = days.isel(time=slice(24))
    marked = plain.copy(deep=True)
    marked.image.values[:, 30:41, 3:60] = (20 * np.log(meter.values[:24]))[:, None, None, None]
    first, second = (
        fit(camera.attach(ds), meter, method=method, **QUICK[method]) for ds in (plain, marked)
    )
    assert first.token == second.token
    second.save(tmp_path / "model")
    # The model brings its mask to frames that have none.
    expected = plain.isel(time=slice(4)).sky.visibility(first).load()
    assert expected.visibility.notnull().all()
    xr.testing.assert_identical(
        marked.isel(time=slice(4)).sky.visibility(tmp_path / "model"), expected
    )


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("regression", {}),
        ("regression", {"regions": [(0, 10, 64, 40), (64, 10, 128, 40)]}),
        ("strips", {"epochs": 4, "max_frames": 30, "batch_size": 3}),
        ("uresnet", {"epochs": 8, "size": 16, "batch_size": 8}),
    ],
)
def test_each_method_halves_the_error_of_a_constant(days, meter, method, options):
    model = fit(days.isel(time=slice(120)), meter, method=method, **options)
    scores = score(days.isel(time=slice(120, None, 2)).sky.visibility(model), meter)
    assert scores.log_error < 0.5 * abs(np.log(scores.observed / scores.observed.median())).mean()
    assert scores.estimate.min() >= 0.999 * meter.min()


def test_strips_have_a_network_for_each_light(frames, days, meter):
    model = fit(frames, meter, method="strips", epochs=1, max_frames=44)
    assert {"day", "night"} <= model.training.keys()
    night = [is_night(strip_histograms(frame)) for frame in frames.image.values[:24]]
    assert night == [not 6 <= hour < 19 for hour in range(24)]
    by_day = fit(days, meter, method="strips", **QUICK["strips"])
    grey = days.isel(time=[0]).assign(image=lambda ds: ds.image.copy(data=ds.image[..., [1, 1, 1]]))
    assert grey.sky.visibility(by_day).quality_flag == Quality.UNFAMILIAR


def test_contrast_is_the_mean_squared_difference_from_eight_neighbours():
    grey = np.random.default_rng(0).integers(256, size=(9, 11), dtype="u1")
    expected = ndimage.generic_filter(grey * 1.0, lambda v: ((v - v[4]) ** 2).sum() / 8, 3)
    np.testing.assert_allclose(contrast(grey)[1:-1, 1:-1], expected[1:-1, 1:-1])


@pytest.mark.parametrize("shape", [(16, 17), (101, 250)])
def test_a_fitted_regression_measures_its_own_tiles_as_the_fit_did(shape):
    frame = ArrayFrame(np.random.default_rng(0).integers(256, size=(*shape, 3), dtype="u1"))
    view, method = View(np.arange(shape[1]), np.arange(shape[0])), RegressionMethod()
    chosen = method.extractor({"regions": np.arange(144)})(view, frame, None)
    np.testing.assert_allclose(chosen, method.extract(view, frame, None), rtol=1e-5)


def test_strip_histograms_count_each_strips_pixels():
    rgb = np.random.default_rng(0).integers(256, size=(512, 50, 3), dtype="u1")
    shares = np.bincount(rgb[20:22].max(axis=2).ravel(), minlength=256) / 100
    np.testing.assert_allclose(strip_histograms(rgb)[10, :, 2], 255 * np.sqrt(shares), atol=0.51)


def test_uresnet_applies_koschmieders_law_at_five_percent():
    network = ExtinctionNet().eval()
    torch.nn.init.zeros_(network.layers[-1].weight)
    torch.nn.init.constant_(network.layers[-1].bias, np.log(0.01))
    assert network.layers(torch.zeros(1, 3, 32, 32)).shape == (1, 1, 32, 32)
    assert network(torch.zeros(1, 32, 32, 3)).item() == pytest.approx(299.573, rel=1e-5)
