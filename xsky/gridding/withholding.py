"""Predicting each report from an analysis that was made without its fold."""

from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xsky.core.types import Floats, Indices, Nanoseconds
from xsky.gridding.geometry import SiteGeometry
from xsky.gridding.guess import GuessBlock
from xsky.gridding.observations import Readings
from xsky.gridding.probability import Predictors
from xsky.gridding.settings import Settings
from xsky.gridding.snapshots import Snapshots
from xsky.parallel.cluster import compute

Withhold = Literal["station", "visibility"]

#: How many analyses (one for each time and fold) are made together and share their distances.
#: It is a rule of thumb that trades memory for speed.
_ANALYSES_AT_ONCE = 50


class Folds(NamedTuple):
    """Each site's fold, whether it is scored, and how much of it is withheld."""

    fold: Indices
    scored: NDArray[np.bool_]
    withhold: Withhold


class Predictions(NamedTuple):
    """Withheld reports, and what was predicted for each. The last two are for visibility."""

    time: Nanoseconds
    site: Indices
    observed: Floats
    predicted: Floats
    suspect: NDArray[np.bool_]
    #: (report, field of `Predictors`)
    predictors: Floats

    @property
    def fog_probability(self) -> Floats:
        """The probability of fog, which is unknown wherever the visibility is, as on a map."""
        probability = Predictors(*self.predictors.T).probability()
        return np.where(np.isnan(self.predicted), np.nan, probability)


def predict(settings: Settings, folds: Folds) -> Predictions:
    """Predict the reports of the scored sites, a block of times in each Dask task."""
    is_visibility = settings.observed.name == "visibility"
    predict_block = partial(_predict_block, SiteGeometry(settings.request), folds, is_visibility)
    fold_count = len(np.unique(folds.fold[folds.scored]))
    blocks = list(settings.blocks(max(1, _ANALYSES_AT_ONCE // fold_count)))
    if len(blocks) == 1:  # too little work to be worth a scheduler
        block = blocks[0]
        readings = Readings(*map(np.asarray, block.readings))
        return predict_block(block.times, block.pick(readings), block.guess)

    from dask.delayed import delayed

    task = delayed(predict_block, traverse=False)
    parts = compute(*(task(each.times, each.lazy_snapshots(), each.guess) for each in blocks))
    return Predictions(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _predict_block(
    geometry: SiteGeometry,
    folds: Folds,
    is_visibility: bool,
    times: Nanoseconds,
    snapshots: Snapshots,
    guess: GuessBlock | None,
) -> Predictions:
    """Analyse some times once for each fold, with that fold's weights set to zero."""
    sites, values, weights, depression, cloud_base = snapshots
    fold, scored = folds.fold[sites], folds.scored[sites]
    background = geometry.guess_at_stations(guess, snapshots)
    predicted = np.full(values.shape, np.nan)
    predictors = np.full((*values.shape, len(Predictors._fields)), np.nan)
    all_folds = np.unique(fold[scored])
    for start in range(0, len(all_folds), _ANALYSES_AT_ONCE):
        some_folds = all_folds[start : start + _ANALYSES_AT_ONCE]
        withheld = (fold[:, None] == some_folds) & scored[:, None]  # (station, fold)
        station, its_fold = np.nonzero(withheld)
        # To the analysis, each pair of a fold and a time is one more time.
        repeats, shape = (1, len(some_folds)), (len(sites), len(some_folds), len(times))
        hidden = withheld.repeat(len(times), axis=1)
        hidden_humidity = hidden & (folds.withhold == "station")
        rest = Snapshots(
            sites=sites,
            values=np.tile(values, repeats),
            weights=np.where(hidden, 0, np.tile(weights, repeats)),
            depression=np.where(hidden_humidity, np.nan, np.tile(depression, repeats)),
            cloud_base=np.tile(cloud_base, repeats),
        )
        rest_background = None if background is None else np.tile(background, repeats)
        analysis = geometry.analysis(rest, rest_background)
        network = analysis.network
        tiled_background = network.to_places(rest_background)
        analysed = network.from_places(analysis(network.places, tiled_background))
        predicted[station] = analysed.reshape(shape)[station, its_fold]
        if is_visibility:
            around = geometry.neighbourhood(rest)
            for index, tiled in enumerate(around(around.network.places, tiled_background)):
                found = network.from_places(tiled).reshape(shape)
                predictors[station, :, index] = found[station, its_fold]

    suspect = geometry.suspects(snapshots)
    time, station = np.nonzero((weights.T > 0) & scored)
    return Predictions(
        time=times[time],
        site=sites[station],
        observed=values[station, time],
        predicted=predicted[station, time],
        suspect=suspect[station, time],
        predictors=predictors[station, time],
    )
