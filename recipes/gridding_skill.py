"""How well fog is found between real stations, and the fit of the probability's coefficients.

    python recipes/gridding_skill.py [fit] [cells] [gridpp]

It always scores the defaults at withheld stations. The words add further tables:

fit     Fit the coefficients to all seven sets, and score each set with a fit to the other six.
cells   Read the predictions from the cells of maps at 0.1 degrees. This takes a few minutes.
gridpp  Score gridpp's optimal interpolation of the same reports.
"""

import itertools
import sys
import warnings

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import minimize
from scipy.special import xlogy

import xsky
from xsky.core.fog import FOG_LIMIT
from xsky.gridding.probability import Coefficients, Predictors
from xsky.gridding.scores import probability_scores
from xsky.gridding.settings import Options, Settings
from xsky.gridding.validation import make_folds
from xsky.gridding.withholding import predict

#: The means are over these sets. The others are fitted and scored too.
MAIN_SETS = ["Germany", "France", "China"]
WITHHELD = ["station", "visibility"]
HUMIDITY = ["air_temperature", "dew_point_temperature"]
CELL_DEGREES = 0.1
#: The summits in these sets were seen on a few humid nights. Without this limit, and with no
#: humidity to say otherwise, every high summit would be in fog on every day.
MAX_SUMMIT_WITHOUT_HUMIDITY = 2.0


def within(reports, west, east, south, north):
    longitude, latitude = reports.longitude.values, reports.latitude.values
    inside = (longitude >= west) & (longitude <= east) & (latitude >= south) & (latitude <= north)
    return reports.isel(report=inside)


def first_of_each(reports):
    return reports.isel(report=np.sort(np.unique(reports.station, return_index=True)[1]))


def open_sets():
    folder = xsky.fetch_dataset("stations")
    french = xsky.open_stations(folder / "synop.202412.csv", positions=folder / "postesSynop.csv")
    micaps = xsky.open_stations(folder / "20020402.000")
    metars = xsky.open_stations(folder / "metars.cache.2014-12-18.csv")
    is_chinese = micaps.station.str.match(r"5\d{4}$").values
    return {
        "Germany": xsky.open_stations(folder / "result_20131112.bufr"),
        "France": within(french, -6, 10, 41, 52),
        "China": first_of_each(micaps.isel(report=is_chinese)),
        "USA": first_of_each(within(metars, -125, -66, 24, 50)),
        "Europe": first_of_each(within(metars, -12, 45, 35, 70)),
        "World": first_of_each(micaps.isel(report=~is_chinese)),
        "USA 1993": xsky.open_stations(folder / "SFC_obs.csv"),
    }


def skill(observed, probability):
    is_fog, probability = np.asarray(observed) < FOG_LIMIT, np.asarray(probability)
    scores = probability_scores(is_fog, probability)
    is_known = ~np.isnan(probability)
    return {
        "Brier": float(scores["brier_skill"]),
        "CSI": float(scores["fog_probability_csi"]),
        "fog / expected": is_fog[is_known].sum() / probability[is_known].sum(),
    }


def show(title, rows):
    """Print scores given by what is withheld and by set, with the mean of the main sets."""
    table = pd.DataFrame(rows).T.unstack(0).swaplevel(axis=1).sort_index(axis=1)
    table.loc["mean"] = table.loc[MAIN_SETS].mean()
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def score_defaults(sets):
    results, rows = {}, {}
    for withhold, (name, reports) in itertools.product(WITHHELD, sets.items()):
        result = results[withhold, name] = reports.sky.cross_validate(withhold=withhold)
        rows[withhold, name] = skill(result.observed, result.fog_probability)
        if withhold == "station":
            rows[withhold, name]["CSI, 1 km"] = float(result.fog_csi)
            rows[withhold, name]["log error"] = float(result.log_error)
            is_uncertain = (result.fog_probability > 0.05) & (result.fog_probability < 0.5)
            uncertain = result.isel(report=is_uncertain.values)
            rows[withhold, name]["the same, from 0.05 to 0.5"] = float(
                (uncertain.observed < FOG_LIMIT).sum() / uncertain.fog_probability.sum()
            )
            print(
                f"{name}: {result.sizes['report']} reports, {int(result.suspect.sum())} suspect, "
                f"{int((result.observed < FOG_LIMIT).sum())} of fog"
            )
    show("The defaults, at the stations", rows)
    for withhold in WITHHELD:
        parts = [results[withhold, name] for name in MAIN_SETS]
        is_fog = np.concatenate([part.observed < FOG_LIMIT for part in parts])
        pooled = probability_scores(is_fog, np.concatenate([p.fog_probability for p in parts]))
        print(f"\nReliability, {withhold} withheld")
        for name in "bin_probability", "bin_fog_frequency", "bin_count":
            print(name, pooled[name].values.round(3).tolist())
    return results


def withheld_predictors(reports, withhold):
    """Return the reports that have a prediction, and the predictors for them."""
    options = dict.fromkeys(Options.__annotations__) | {"pick": "nearest"}
    settings = Settings.of(reports, None, options)
    found = predict(settings, make_folds(reports, settings, 10, withhold))
    reached = ~np.isnan(found.predicted)
    return found.observed[reached], Predictors(*found.predictors[reached].T)


def fit(samples, max_summit=None):
    """Maximise the likelihood. Each sample weighs the same, however many fog reports it has."""

    def loss(numbers):
        total = 1e-4 * np.sum(numbers**2)  # keeps the dryness at 0 where there is no humidity
        for observed, predictors in samples:
            is_fog = observed < FOG_LIMIT
            chance = predictors.probability(Coefficients(*numbers), Coefficients(*numbers))
            chance = chance.clip(1e-9, 1 - 1e-9)
            total -= np.sum(xlogy(is_fog, chance) + xlogy(~is_fog, 1 - chance)) / is_fog.sum()
        return total

    free = None, None
    bounds = Coefficients(free, free, free, summit=(0, max_summit), low_cloud=free, excess=free)
    return Coefficients(*minimize(loss, [-4, 3, 0, 0, 0, 0], bounds=bounds).x.round(2).tolist())


def score_fits(sets):
    humid, dry = {}, {}
    for name, reports in sets.items():
        dry[name] = withheld_predictors(reports.drop_vars(HUMIDITY), "station")
        for withhold in WITHHELD:
            humid[withhold, name] = withheld_predictors(reports, withhold)
    print("\nWith humidity:", fit(list(humid.values())))
    print("Without:", fit(list(dry.values()), MAX_SUMMIT_WITHOUT_HUMIDITY))

    rows = {}
    for name in sets:
        with_humidity = fit([sample for key, sample in humid.items() if key[1] != name])
        without = fit(
            [sample for key, sample in dry.items() if key != name], MAX_SUMMIT_WITHOUT_HUMIDITY
        )
        samples = {key: humid[key, name] for key in WITHHELD} | {"no humidity": dry[name]}
        for key, (observed, predictors) in samples.items():
            rows[key, name] = skill(observed, predictors.probability(with_humidity, without))
    show("Each set scored with coefficients fitted to the other six", rows)


def score_cells(sets, results):
    rows = {}
    for withhold, name in itertools.product(WITHHELD, MAIN_SETS):
        reports, result = sets[name], results[withhold, name]
        grid = xsky.Grid.around(
            latitude=reports.latitude, longitude=reports.longitude, step=CELL_DEGREES
        )
        probability = np.full(result.sizes["report"], np.nan)
        for fold in np.unique(result.fold):
            in_fold = result.fold.values == fold
            is_kept = ~np.isin(reports.station, result.station.values[in_fold])
            if withhold == "station":
                rest = reports.isel(report=is_kept)
            else:
                rest = reports.assign(visibility=reports.visibility.where(is_kept))
            field = rest.sky.cressman(grid).fog_probability.compute()
            cells = {dim: xr.Variable("report", result[dim].values[in_fold]) for dim in field.dims}
            probability[in_fold] = field.sel(cells, method="nearest")
        rows[withhold, name] = skill(result.observed, probability)
    show("The defaults, read from the maps' cells", rows)


def interpolate_optimally(reports, result, horizontal, ratio):
    """Interpolate 1 for fog and 0 for none, from a background of that time's share of fog."""
    import gridpp

    gridpp.set_omp_threads(1)
    structure = gridpp.BarnesStructure(horizontal, 200)
    altitudes = pd.Series(reports.altitude.values, reports.station.values).groupby(level=0).min()
    places = np.array([result.latitude, result.longitude, altitudes[result.station.values]])
    time, fold = result.time.values, result.fold.values
    is_fog = (result.observed.values < FOG_LIMIT).astype(float)
    probability = np.empty(len(time))
    for one_time in np.unique(time):
        rows = np.flatnonzero(time == one_time)
        for one_fold in np.unique(fold[rows]):
            withheld, rest = rows[fold[rows] == one_fold], rows[fold[rows] != one_fold]
            background = is_fog[rest].mean()
            probability[withheld] = gridpp.optimal_interpolation(
                gridpp.Points(*places[:, withheld]),
                np.full(len(withheld), background),
                gridpp.Points(*places[:, rest]),
                is_fog[rest],
                np.full(len(rest), ratio),
                np.full(len(rest), background),
                structure,
                30,
            )
    return probability.clip(0, 1)


def score_gridpp(sets, results):
    rows = {}
    for horizontal, ratio, name in itertools.product([50e3, 100e3, 200e3], [0.5, 2.0], MAIN_SETS):
        result = results["station", name]
        probability = interpolate_optimally(sets[name], result, horizontal, ratio)
        label = f"{horizontal / 1000:g} km, ratio {ratio:g}"
        rows[label, name] = skill(result.observed, probability)
    show("gridpp's optimal interpolation, with a vertical scale of 200 m", rows)


def main(words):
    warnings.simplefilter("ignore", xsky.XskyWarning)
    sets = open_sets()
    results = score_defaults(sets)
    if "fit" in words:
        score_fits(sets)
    if "gridpp" in words:
        score_gridpp(sets, results)
    if "cells" in words:
        score_cells(sets, results)


if __name__ == "__main__":
    main(sys.argv[1:])
