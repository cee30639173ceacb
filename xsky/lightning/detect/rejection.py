"""The default second stage: physical rules that recognise things other than lightning.

Lightning takes too many forms to list, so a candidate is kept unless one of the rules matches it.

Every threshold was chosen by trial, on the real clips of docs/accuracy/lightning.md, their
recompressed copies, and simulated nuisances. Areas are shares of the sky, and levels are from 0 to
255.
"""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from xsky.core.checks import check_choice
from xsky.lightning.detect.appearance import Appearance
from xsky.lightning.detect.light_curve import LightCurve

_SMALL_AREA = 0.1
_LASTING_SECONDS = 0.15  # most of a stroke's light is over in 0.02 s
_DISTINCT_ROUNDNESS = 0.1

# Tiles per second, which is one and a half pictures. The fastest meteors, at 72 km/s and 100 km
# overhead, cross 40° in a second, and a sky camera sees at least 27°.
_METEOR_MAX_SPEED = 48

_LAMP_MIN_REDNESS = 5  # times the green or blue light
_LAMP_MIN_PEAK_LIGHT = 0.1  # share of what fills the sensor
_LAMP_MAX_RING_LIGHT = 0.2  # share of the peak
_LAMP_MIN_ROUNDNESS = 0.5  # 1 is a circle

_COLOURLESS_LEVELS = 0.25  # mean range of red, green and blue
_COLOURED_LEVELS = 0.8

_SLOW_RISE_OF_ONE_PULSE = 0.45  # share of the light that comes in one frame
_SLOW_RISE_OF_SEVERAL_PULSES = 0.25

_EXPOSURE_MAX_FADE = 0.3  # share of the rise that is gone one frame later
_EXPOSURE_MIN_AREA = 0.3
_EXPOSURE_MAX_UNEVENNESS = 0.35  # share of the mean gain

_STEADY_MIN_SECONDS = 0.5
_STEADY_MIN_FALL = 2  # times its own light, in one frame

_HARD_EDGE_SOFTNESS = 2  # times the area
# Shares of the light that moved. A rolling shutter makes at most half of a flash seem to move.
_MOVING_MIN_FRACTION = 0.52
_MOVING_MIN_FRACTION_WITH_HARD_EDGE = 0.25
_MOVING_MIN_LINE_FRACTION = 0.3

_DROP_MIN_SECONDS = 0.5
_DROP_MAX_FALL = 0.3  # share of the light that goes in one frame
_DROP_MAX_AREA = 0.03

_NIGHT_SKY_LEVEL = 80
_FIREWORK_MIN_WHITE_FRACTION = 0.005  # share of the pixels near the peak
_FIREWORK_MIN_DARKENED_FRACTION = 0.003  # share of the sky
_FIREWORK_MIN_LIGHT_REMAINING = 0.5  # share of the brightest frame's light
_FIREWORK_MIN_MOVED_LINE_FRACTION = 0.25

_FOREGROUND_MAX_BRIGHTNESS = 0.35  # share of the sky's level
_FOREGROUND_MIN_TEXTURE = 0.2  # share of the gain
_FOREGROUND_MIN_AREA = 0.01


class Candidate(NamedTuple):
    """What the rules know about something that passed the screen."""

    light_curve: LightCurve
    appearance: Appearance
    #: Whether a lightning channel was traced in it.
    has_channel: bool
    #: Whether that channel's look alone shows that it is lightning.
    is_certain_channel: bool
    #: Whether it is in stills, and not in video.
    is_still: bool


def find_objection(candidate: Candidate, rules: Iterable[str]) -> str:
    """Name the first of `rules` that a candidate matches, or give ""."""
    for name in rules:
        if RULES[name](candidate):
            return name
    return ""


def check_rules(names: str | Collection[str]) -> tuple[str, ...]:
    """Refuse any name that is not a rule's, and give the names in the rules' own order."""
    names = [names] if isinstance(names, str) else names
    for name in names:
        check_choice("A rule to skip", name, tuple(RULES))
    return tuple(name for name in RULES if name in names)


def is_lamp(appearance: Appearance) -> bool:
    """Beacons and aircraft strobes are deep red, or are a bright point with a round halo."""
    is_red = appearance.redness > _LAMP_MIN_REDNESS
    is_bright = appearance.peak_light > _LAMP_MIN_PEAK_LIGHT
    is_point = appearance.ring_light < _LAMP_MAX_RING_LIGHT
    is_round = appearance.roundness > _LAMP_MIN_ROUNDNESS
    return is_red or (is_bright and is_point and is_round)


def is_change_between_stills(candidate: Candidate) -> bool:
    """Between stills, anything may brighten. Only a channel's own look can prove lightning."""
    return candidate.is_still and not candidate.is_certain_channel


def is_meteor(candidate: Candidate) -> bool:
    """Meteors are travelling points that are slower than insects, and do not follow a road."""
    curve = candidate.light_curve
    could_be_meteor = curve.point_speed <= _METEOR_MAX_SPEED and not curve.is_point_on_ground
    return _is_travelling_point(candidate) and could_be_meteor


def _is_travelling_point(candidate: Candidate) -> bool:
    """Lightning stays where it is. The tip of a leader travels too, but its path is crooked."""
    return candidate.light_curve.travels and not candidate.is_certain_channel


def is_infrared_switch(candidate: Candidate) -> bool:
    """When a camera removes its infrared filter, the whole picture brightens and turns grey."""
    was_coloured = candidate.appearance.colour_before > _COLOURED_LEVELS
    is_colourless = candidate.appearance.colour < _COLOURLESS_LEVELS
    return was_coloured and is_colourless and not _is_small(candidate)


def rises_slowly(candidate: Candidate) -> bool:
    """Headlights brighten over many frames, while a flash gains much of its light in one."""
    curve = candidate.light_curve
    threshold = _SLOW_RISE_OF_ONE_PULSE if curve.pulse_count == 1 else _SLOW_RISE_OF_SEVERAL_PULSES
    is_lasting = curve.seconds >= _LASTING_SECONDS
    return is_lasting and curve.fastest_rise < threshold and _is_distinct(candidate)


def is_exposure_step(candidate: Candidate) -> bool:
    """Exposure steps brighten much of the picture evenly, once, and do not fade at once."""
    curve = candidate.light_curve
    is_one_lasting_pulse = curve.pulse_count == 1 and curve.seconds >= _LASTING_SECONDS
    is_steady = curve.immediate_fade < _EXPOSURE_MAX_FADE
    is_wide = candidate.appearance.area > _EXPOSURE_MIN_AREA
    is_even = candidate.appearance.unevenness < _EXPOSURE_MAX_UNEVENNESS
    return is_one_lasting_pulse and is_steady and is_wide and is_even


def is_steady_light(candidate: Candidate) -> bool:
    """Lamps that are switched on only seem to fade, when the camera darkens the whole picture."""
    curve = candidate.light_curve
    is_one_long_pulse = curve.pulse_count == 1 and curve.seconds >= _STEADY_MIN_SECONDS
    is_steady = curve.immediate_fade < _EXPOSURE_MAX_FADE
    return is_one_long_pulse and is_steady and curve.fastest_fall > _STEADY_MIN_FALL


def is_moving_object(candidate: Candidate) -> bool:
    """Insects, birds and running water are small, and darken one place as they brighten another."""
    curve = candidate.light_curve
    if _is_travelling_point(candidate) and not is_meteor(candidate):
        return True
    if not _is_small(candidate):
        return False
    if candidate.has_channel:
        line_moves = curve.moved_line_fraction > _MOVING_MIN_LINE_FRACTION
        return line_moves and curve.moved_fraction > _MOVING_MIN_FRACTION
    # A glow in the sky has soft edges, so less motion is enough to reject one with hard edges.
    if candidate.appearance.edge_softness < _HARD_EDGE_SOFTNESS:
        return curve.moved_fraction > _MOVING_MIN_FRACTION_WITH_HARD_EDGE
    return curve.moved_fraction > _MOVING_MIN_FRACTION


def is_raindrop(candidate: Candidate) -> bool:
    """Raindrops on the lens are small glows that stay for a long time, and fade slowly."""
    curve = candidate.light_curve
    is_small_glow = candidate.appearance.area < _DROP_MAX_AREA and not candidate.has_channel
    fades_slowly = curve.seconds >= _DROP_MIN_SECONDS and curve.fastest_fall < _DROP_MAX_FALL
    return is_small_glow and fades_slowly and _is_distinct(candidate)


def is_firework(candidate: Candidate) -> bool:
    """Fireworks burn at night before and after their peak, with sparks that move and go dark."""
    appearance = candidate.appearance
    curve = candidate.light_curve
    is_night = appearance.sky_level < _NIGHT_SKY_LEVEL
    already_burning = appearance.white_fraction > _FIREWORK_MIN_WHITE_FRACTION
    still_burning = curve.light_remaining > _FIREWORK_MIN_LIGHT_REMAINING
    sparks_go_dark = appearance.darkened_fraction > _FIREWORK_MIN_DARKENED_FRACTION
    sparks_move = curve.moved_line_fraction > _FIREWORK_MIN_MOVED_LINE_FRACTION
    return is_night and already_burning and still_burning and sparks_go_dark and sparks_move


def is_lit_foreground(candidate: Candidate) -> bool:
    """Torchlight on trees shows fine texture, on a surface that was much darker than the sky."""
    appearance = candidate.appearance
    was_dark = appearance.surface_level < _FOREGROUND_MAX_BRIGHTNESS * appearance.sky_level
    is_textured = appearance.texture > _FOREGROUND_MIN_TEXTURE
    return was_dark and is_textured and appearance.area > _FOREGROUND_MIN_AREA


def _is_small(candidate: Candidate) -> bool:
    return candidate.appearance.area < _SMALL_AREA


def _is_distinct(candidate: Candidate) -> bool:
    """Say whether the picture gained light on every side of the peak.

    If not, the candidate is faint among moving clouds, and its light curve is mostly theirs.
    """
    return candidate.appearance.roundness > _DISTINCT_ROUNDNESS


#: Each rule by its name, in the order in which they are tried.
RULES: dict[str, Callable[[Candidate], bool]] = {
    "damaged frame": lambda candidate: candidate.appearance.is_filled,
    "stills": is_change_between_stills,
    "meteor": is_meteor,
    "lamp": lambda candidate: is_lamp(candidate.appearance),
    "infrared switch": is_infrared_switch,
    "slow rise": rises_slowly,
    "exposure": is_exposure_step,
    "steady light": is_steady_light,
    "moving": is_moving_object,
    "drop": is_raindrop,
    "fireworks": is_firework,
    "lit foreground": is_lit_foreground,
}
#: The rules that apply with every model, because three grey frames cannot show what they test.
RULES_BEFORE_MODEL = ("damaged frame", "stills", "meteor")
