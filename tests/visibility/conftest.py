import pytest
import xarray as xr

import xsky
from xsky.simulate.fog import fog_frames, fog_weather


@pytest.fixture(scope="session")
def meter():
    return fog_weather(xr.date_range("2021-04-08", periods=7 * 24, freq="h"), seed=3)


@pytest.fixture(scope="session")
def frames(meter):
    """A week by day and night. The first five days are for fitting."""
    night = ~meter.time.dt.hour.isin(range(6, 19))
    return fog_frames(meter, camera=xsky.Camera(name="north"), landmarks=False, night=night).load()


@pytest.fixture(scope="session")
def model(frames, meter):
    return xsky.visibility.fit(frames.isel(time=slice(120)), meter)


@pytest.fixture(scope="session")
def later(frames):
    return frames.isel(time=slice(120, None))
