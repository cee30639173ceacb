"""The reasons not to trust a fitted model, as sentences for its user.

The thresholds here are rules of thumb with no published source.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from xsky.core.fog import FOG_LIMIT
from xsky.core.types import Floats
from xsky.visibility.haze import LIGHTS, MIN_LIGHT_FRAMES
from xsky.visibility.labels import Labels
from xsky.visibility.methods import Method
from xsky.visibility.quality import fault_names
from xsky.visibility.scoring import MIN_SKILL
from xsky.visibility.screening import Screened

_MIN_GOOD_FRACTION = 0.8  # of the frames
_REMEDY = "Fit it to a record with both fog and clear air"


def about_station(labels: Labels) -> Iterator[str]:
    """Say if the station's distance is unknown."""
    if np.isnan(labels.distance):
        name = labels.stations[0] or "unnamed"
        yield (
            f"The distance from the camera to station {name!r} is unknown, so the "
            "interval is widened as for a distant one. Give both positions, or distance= in "
            "metres: 0 for a meter beside the camera."
        )


def about_faults(screened: Screened) -> Iterator[str]:
    """Say if many frames were left out."""
    good = screened.good
    if good.mean() < _MIN_GOOD_FRACTION:
        faults = fault_names(screened.flags)
        yield f"{(~good).sum()} of {len(good)} frames were left out as faulty ({faults})."


def about_range(method: Method, metres: Floats, *, is_own_meter: bool) -> Iterator[str]:
    """Say if the labels lack either fog or clear air."""
    if has_fog_and_clear_air(metres):
        return
    yield f"The labels {_describe_range(method, metres)}. {_REMEDY}."
    if not is_own_meter and metres.min() >= FOG_LIMIT:
        yield "If the frames show a fog that the station did not have, it may be read as clear air."


def about_lights(
    method: Method, screened: Screened, fitted: NDArray[np.bool_], metres: Floats
) -> Iterator[str]:
    """Say if the day or the night has no labels, or alone lacks fog or clear air.

    `fitted` marks the screened frames that have `metres` as their labels.
    """
    for light, name in enumerate(LIGHTS):
        in_light = screened.good & (screened.lights == light)
        if in_light.sum() < MIN_LIGHT_FRAMES:
            continue
        own = metres[in_light[fitted]]
        if len(own) < MIN_LIGHT_FRAMES:
            yield (
                f"The model gives no metres by {name}, because fewer than {MIN_LIGHT_FRAMES} "
                f"frames of the {name} have a label. Label some, in fog and in clear air."
            )
        elif has_fog_and_clear_air(metres) and not has_fog_and_clear_air(own):
            yield f"By {name}, the labels {_describe_range(method, own)}. {_REMEDY} by {name}."


def about_skill(scores: dict[str, float]) -> Iterator[str]:
    """Say if the model is no better than a constant."""
    if scores and not scores["skill"] >= MIN_SKILL:
        yield (
            f"The model has no skill: its log error on held-out frames is "
            f"{scores['log_error']:.2f}, and a constant's is {scores['constant_log_error']:.2f}. "
            "Check both time zones, and that the meter measures the air that the camera sees."
        )


def has_fog_and_clear_air(metres: Floats) -> bool:
    """Say whether some labels lie on each side of the limit of fog."""
    return bool(metres.min() < FOG_LIMIT <= metres.max())


def _describe_range(method: Method, metres: Floats) -> str:
    beyond = "extrapolate beyond" if method.extrapolates else "answer within"
    return (
        f"run only from {metres.min():.0f} to {metres.max():.0f} m, and the model will {beyond} "
        "that range"
    )
