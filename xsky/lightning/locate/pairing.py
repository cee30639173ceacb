"""Finding the strokes that agree with each of a camera's flashes, in time and in bearing."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from xsky.core.geodesy import geodesic
from xsky.core.sphere import distance
from xsky.core.types import Floats, Indices
from xsky.lightning.locate.coincidence import CandidatePairs, count_within, pairs_within
from xsky.lightning.locate.flashes import AGREEMENT_SIGMAS, Flashes

# These distances are rules of thumb. recipes/bearings_study.py tests them on real strokes.
_DEFAULT_LOCATION_ERROR = 1000.0  # metres, for a network that does not state its error
_GLOW_DISPLACEMENT = 2000.0  # metres between a stroke and the middle of the cloud that it lights
_USUAL_RANGE = 30_000.0  # metres beyond which a camera is less and less likely to see a flash

# A quick first filter uses distances on a sphere, which are within 1% of the true ones.
_SPHERE_MARGIN = 1.01
# Seconds. A network that writes whole seconds has dropped the fraction, so the true time of such
# a stroke may be this much later.
_TRUNCATION = 1.0
_NO_SITE = -1


class Pairs(NamedTuple):
    """Pairs of a flash and a stroke that might belong to it, as indices."""

    flash: Indices
    stroke: Indices
    #: -2 times the log of the pair's likelihood, so lower is better.
    cost: Floats

    def select(self, rows: NDArray[Any]) -> "Pairs":
        """Give some of the pairs."""
        return Pairs(self.flash[rows], self.stroke[rows], self.cost[rows])


def stroke_column(strokes: xr.Dataset, name: str) -> NDArray[Any]:
    """Give a variable of the strokes, or NaN if the network does not report it."""
    if name in strokes.variables:
        return strokes[name].to_numpy()
    return np.full(strokes.sizes["stroke"], np.nan)


class Pairing:
    """Pairs one station's flashes with the strokes in its range, at any offset of its clock."""

    def __init__(
        self, flashes: Flashes, strokes: xr.Dataset, stroke_times: Floats, max_range: float
    ) -> None:
        self._flashes = flashes
        self._earliest = flashes.start - flashes.tolerance
        self._latest = flashes.end + flashes.tolerance
        self._max_range = max_range
        # A camera may have been moved. A site is held as latitude + i longitude.
        places = flashes.latitude + 1j * flashes.longitude
        self._sites, self._site_of_flash = np.unique(places, return_inverse=True)

        # In this class, a stroke's index counts only those in range, in order of time.
        nearby = _strokes_in_range(flashes, strokes, max_range)
        self._nearby = nearby[np.argsort(stroke_times[nearby], kind="stable")]
        self._times = stroke_times[self._nearby]
        self._latitude = stroke_column(strokes, "latitude")[self._nearby]
        self._longitude = stroke_column(strokes, "longitude")[self._nearby]
        stated_error = stroke_column(strokes, "location_error")[self._nearby]
        self._location_error = np.nan_to_num(stated_error, nan=_DEFAULT_LOCATION_ERROR)
        nanoseconds = stroke_column(strokes, "time")[self._nearby].astype("M8[ns]").view(np.int64)
        self._truncation = np.where(nanoseconds % 10**9 == 0, _TRUNCATION, 0.0)

        # Geodesics are slow, so each stroke's last one is kept, with the site that it is from.
        self._last_site = np.full(len(nearby), _NO_SITE)
        self._last_geodesic = np.empty((2, len(nearby)))

    def check_size(self, max_offset: float) -> None:
        """Refuse a search that may have to compare too many pairs."""
        count_within(self._times, self._earliest - max_offset, self._latest + max_offset)

    def candidates(self, flashes: Indices, lowest: float, highest: float) -> CandidatePairs:
        """Give the pairs of some flashes that may coincide at the offsets between two limits."""
        return self._with_times(self._near_in_time(flashes, lowest, highest))

    def coinciding(self, offsets: Floats) -> Pairs:
        """Give the pairs that coincide at each flash's offset, with indices of all the strokes."""
        flashes = np.flatnonzero(~np.isnan(offsets))
        pairs = self._near_in_time(flashes, offsets[flashes], offsets[flashes])
        pairs = pairs.select(self._with_times(pairs).coincide(offsets))
        return pairs._replace(stroke=self._nearby[pairs.stroke])

    def _near_in_time(
        self, flashes: Indices, lowest: Floats | float, highest: Floats | float
    ) -> Pairs:
        low = self._earliest[flashes] - highest - _TRUNCATION
        high = self._latest[flashes] - lowest
        in_flashes, stroke = pairs_within(self._times, low, high)
        return self._agreeing(flashes[in_flashes], stroke)

    def _with_times(self, pairs: Pairs) -> CandidatePairs:
        time = self._times[pairs.stroke]
        truncation = self._truncation[pairs.stroke]
        return CandidatePairs(
            flash=pairs.flash,
            low=self._earliest[pairs.flash] - time - truncation,
            high=self._latest[pairs.flash] - time,
            onset=self._flashes.start[pairs.flash] - time - truncation / 2,
        )

    def _agreeing(self, flash: Indices, stroke: Indices) -> Pairs:
        """Keep the pairs that are in range and whose bearings agree, and give each a cost.

        A flash with no bearing agrees with every stroke in range.
        """
        flashes = self._flashes
        # A stroke is in many pairs, so each line of sight from a site to it is worked on once.
        site_count = len(self._sites)
        line_of_pair, line_codes = pd.factorize(stroke * site_count + self._site_of_flash[flash])
        stroke_of_line, site_of_line = np.divmod(line_codes, site_count)
        azimuth, metres = self._geodesics(site_of_line, stroke_of_line)

        # The variance of a line's bearing, in square degrees. Row 0 is for glows, 1 for channels.
        channel_error = self._location_error[stroke_of_line]
        glow_error = np.hypot(channel_error, _GLOW_DISPLACEMENT)
        line_variance = np.degrees(np.arctan2([glow_error, channel_error], metres)) ** 2
        in_range = metres <= self._max_range
        line_variance[:, ~in_range] = np.nan  # so that these fail the comparison below
        kind = flashes.is_channel[flash].astype(int)
        error = np.sqrt(flashes.error[flash] ** 2 + line_variance[kind, line_of_pair])

        difference = azimuth[line_of_pair] - flashes.azimuth[flash]
        difference -= 360 * np.round(difference / 360)  # into -180° to 180°
        past_edge = np.maximum(flashes.left[flash] - difference, difference - flashes.right[flash])
        past_edge = np.fmax(past_edge, 0)  # also 0 if the flash has no bearing
        kept = np.flatnonzero(past_edge <= AGREEMENT_SIGMAS * error)

        # docs/methods/bearings.md gives this formula.
        bearing_cost = (difference[kept] / error[kept]) ** 2 + 2 * np.log(error[kept])
        range_cost = 4 * np.log1p((metres / _USUAL_RANGE) ** 2)
        cost = np.nan_to_num(bearing_cost) + range_cost[line_of_pair[kept]]
        return Pairs(flash[kept], stroke[kept], cost)

    def _geodesics(self, site: Indices, stroke: Indices) -> Floats:
        """Give the azimuths, and the metres, from sites to strokes."""
        result = self._last_geodesic[:, stroke]
        new = np.flatnonzero(self._last_site[stroke] != site)
        azimuth, metres, _ = geodesic(
            latitude=self._sites.real[site[new]],
            longitude=self._sites.imag[site[new]],
            to_latitude=self._latitude[stroke[new]],
            to_longitude=self._longitude[stroke[new]],
        )
        result[:, new] = azimuth, metres
        kept_strokes, first_line = np.unique(stroke[new], return_index=True)
        self._last_site[kept_strokes] = site[new[first_line]]
        self._last_geodesic[:, kept_strokes] = result[:, new[first_line]]
        return result


def _strokes_in_range(flashes: Flashes, strokes: xr.Dataset, max_range: float) -> Indices:
    """Give the strokes that might be within `max_range` of a camera, which may have been moved."""
    site = {"latitude": flashes.latitude[0], "longitude": flashes.longitude[0]}
    moved = distance(**site, to_latitude=flashes.latitude, to_longitude=flashes.longitude).max()
    metres = distance(
        **site,
        to_latitude=stroke_column(strokes, "latitude"),
        to_longitude=stroke_column(strokes, "longitude"),
    )
    return np.flatnonzero(metres < _SPHERE_MARGIN * max_range + moved)
