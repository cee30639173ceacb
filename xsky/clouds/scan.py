"""One satellite scan in NumPy arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyorbital.astronomy import cos_zen

from xsky.clouds.atmosphere import Atmosphere, Fields
from xsky.clouds.channels import is_solar
from xsky.core import sphere
from xsky.core.clouds import GROUND
from xsky.core.types import Floats, Indices

#: Far colder than any cloud, so anything lower is a fill value.
MIN_VALID_KELVINS = 100
_MIN_VALID_REFLECTANCE = -0.5  # noise can make a dark pixel a little negative
_MIN_PICTURE_SIDE = 3  # pixels
_USUAL_SPACING = 5000.0  # m between pixels, for which the rules about neighbours were made
_BATCH_SIZE = 32_768  # pixels, so that the arrays of a batch fit in the processor's cache

Arrays = dict[str, NDArray[Any]]
#: Some pixels of a flattened scan.
Selection = slice | Indices


@dataclass(frozen=True)
class Scan:
    """One satellite scan in NumPy arrays, with the ERA5 fields of its time.

    Parameters
    ----------
    fields
        The scene's variables, ``latitude``, ``longitude`` and ``surface_altitude``, which
        broadcast against each other.
    channels
        The wavelengths of those that are channels.
    time, satellite
        When, and from above which longitude (or NaN).
    era5
        ERA5's fields on their own ``latitude`` and ``longitude``, if any.
    shared
        What all the scans have in common, such as a model.
    """

    fields: Fields
    channels: dict[str, float]
    time: np.datetime64
    satellite: float
    era5: Fields = field(default_factory=dict)
    shared: Any = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape that the fields broadcast to."""
        return np.broadcast_shapes(*(each.shape for each in self.fields.values()))

    @property
    def is_picture(self) -> bool:
        """Whether the pixels have neighbours, as opposed to being sites."""
        return len(self.shape) == 2 and min(self.shape) >= _MIN_PICTURE_SIDE

    def coarseness(self) -> float:
        """Give how many times further apart than 5 km a picture's pixels are; at least 1."""
        latitude, longitude = (
            np.broadcast_to(self.fields[name], self.shape) for name in ("latitude", "longitude")
        )
        rows = np.linspace(0, self.shape[0] - 2, 9, dtype=int)[:, None]
        columns = np.linspace(0, self.shape[1] - 2, 9, dtype=int)
        diagonals = sphere.distance(
            latitude=latitude[rows, columns],
            longitude=longitude[rows, columns],
            to_latitude=latitude[rows + 1, columns + 1],
            to_longitude=longitude[rows + 1, columns + 1],
        )
        known = diagonals[np.isfinite(diagonals)]
        spacing = float(np.median(known)) / 2**0.5 if known.size else 0.0
        return max(spacing / _USUAL_SPACING, 1.0)

    def sun(self) -> Floats:
        """Give the cosine of the sun's zenith angle."""
        return np.broadcast_to(
            sun_cosine(self.time, self.fields["latitude"], self.fields["longitude"]), self.shape
        )

    def flat(self, name: str, where: Selection) -> Floats:
        """Give a field at some pixels, which `usable` chose."""
        whole = np.broadcast_to(self.fields[name], self.shape)
        return np.asarray(whole.reshape(-1)[where], np.float32)

    def channel(self, name: str, where: Selection) -> Floats:
        """Give a channel at some pixels, with NaN for any fill value that was left in it."""
        values = self.flat(name, where)
        lowest = _MIN_VALID_REFLECTANCE if is_solar(self.channels[name]) else MIN_VALID_KELVINS
        is_fill = values <= lowest
        return np.where(is_fill, np.float32("nan"), values) if is_fill.any() else values

    def usable(self, wanted: NDArray[np.bool_]) -> Selection:
        """Select the wanted pixels that have a position and a known ground."""
        has_position = np.isfinite(self.fields["latitude"] + self.fields["longitude"])
        usable = wanted & has_position & np.isfinite(self.fields[GROUND])
        if usable.all():
            return slice(None)  # indexing with a slice makes no copy
        return np.flatnonzero(usable)

    def atmosphere(self, where: Selection) -> Atmosphere:
        """Build the air above some pixels."""
        names = {"latitude", "longitude", GROUND, "air_temperature"} & self.fields.keys()
        pixels = {name: self.flat(name, where) for name in names}
        return Atmosphere.over(pixels, self.time, self.satellite, self.era5)

    def spread(self, values: NDArray[Any], where: Selection, fill: float) -> NDArray[Any]:
        """Put the values of some pixels back into the scan's shape, with `fill` elsewhere."""
        if isinstance(where, slice):  # `usable` chose every pixel
            return values.reshape(self.shape)
        whole = np.full(self.shape, fill, values.dtype)
        whole.reshape(-1)[where] = values
        return whole


def sun_cosine(time: np.datetime64, latitude: Floats, longitude: Floats) -> Floats:
    """Give the cosine of the sun's zenith angle, which is negative at night."""
    return np.asarray(cos_zen(time, longitude.astype(float), latitude.astype(float)), np.float32)


def batches(count: int, size: int = _BATCH_SIZE) -> Iterator[slice]:
    """Split some pixels into batches."""
    return (slice(start, start + size) for start in range(0, count, size))


def select(arrays: Fields, pixels: Selection) -> Arrays:
    """Give some pixels of each array."""
    return {name: values[pixels] for name, values in arrays.items()}
