"""The options that maps and their cross-validation share, checked and with defaults filled in."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xsky.core.errors import XskyError
from xsky.core.types import Duration, Nanoseconds
from xsky.gridding.cells import OUTSIDE, nearest_points
from xsky.gridding.deferred import Once
from xsky.gridding.geometry import Request
from xsky.gridding.ground import Terrain, TerrainLike
from xsky.gridding.guess import FirstGuess, Guess, GuessBlock
from xsky.gridding.observations import Observations, Readings
from xsky.gridding.scheme import Scheme, choose_radii
from xsky.gridding.snapshots import Pick, Snapshots, pick_snapshots
from xsky.gridding.sparse_times import has_enough_stations, nearby_times
from xsky.gridding.times import SECOND, Schedule, Times, analysis_times
from xsky.parallel.nodes import shared_array


class Options(TypedDict):
    """The options of `cressman` that `Settings.of` takes, for passing them on together."""

    variable: str | None
    times: "Times | None"
    every: Duration | None
    window: Duration | None
    pick: Pick
    radii: ArrayLike | None
    log: bool | None
    taper: bool | None
    first_guess: FirstGuess | None
    terrain: TerrainLike | None


class TimeBlock(NamedTuple):
    """Some consecutive maps, which are made together."""

    times: Nanoseconds
    #: The readings near their times. These may be lazy.
    readings: Readings
    #: Takes the readings, once computed, and picks one for each site and map.
    pick: Callable[[Readings], Snapshots]
    guess: GuessBlock | None

    def lazy_snapshots(self) -> Any:
        """Give what `pick` gives, as a Delayed. Blocks share the tasks of their readings."""
        from dask.delayed import delayed

        return delayed(self.pick)(Readings(*map(shared_array, self.readings)))


@dataclass(frozen=True)
class Settings:
    """What to analyse, when and how."""

    observed: Observations
    schedule: Schedule
    pick: Pick
    request: Request
    guess: Guess | None

    @classmethod
    def of(cls, ds: xr.Dataset, coords: xr.Dataset | None, options: Options) -> Self:
        """Check `cressman`'s options. With no grid `coords`, every site counts as inside."""
        pick, radii = options["pick"], options["radii"]
        log, taper, terrain = options["log"], options["taper"], options["terrain"]
        if pick not in ("nearest", "minimum"):
            raise XskyError(
                f"pick={pick!r} must be 'nearest' or 'minimum'. A mean would erase fog."
            )
        observed = Observations.of(ds, options["variable"])
        schedule = analysis_times(
            observed, times=options["times"], every=options["every"], window=options["window"]
        )
        sites = observed.sites
        if coords is None:
            find_cells = Once(partial(np.zeros, len(sites.name), np.intp))
        else:
            find_cells = Once(partial(nearest_points, coords, sites.latitude, sites.longitude))

        is_visibility = observed.name == "visibility"
        if log and not is_visibility:
            raise XskyError(
                f"log=True is for visibility. Take the logarithm of {observed.name!r} first."
            )
        # Given radii ask for the textbook analysis, which has none of xsky's additions.
        is_fog_scheme = radii is None and is_visibility
        regular = observed.network_sites()
        if radii is None:
            chosen_radii = choose_radii(sites.points(regular), find_cells()[regular] != OUTSIDE)
        scheme = Scheme.of(
            chosen_radii if radii is None else radii,
            log=is_fog_scheme if log is None else log,
            taper=radii is None if taper is None else taper,
            terrain=is_fog_scheme if terrain is None else terrain is not False,
            screen=is_fog_scheme,
        )

        guess = None
        if options["first_guess"] is not None:
            guess = Guess.of(options["first_guess"], observed, schedule.times, schedule.window)
        request = Request(
            sites=sites,
            find_cells=find_cells,
            regular_sites=regular,
            scheme=scheme,
            has_terrain=terrain is not False,
            terrain=None if terrain is None or isinstance(terrain, bool) else Terrain.of(terrain),
            guess_coords=guess.coords if guess else None,
        )
        return cls(observed, schedule, pick, request, guess)

    def blocks(self, size: int) -> Iterator[TimeBlock]:
        """Divide the maps into blocks of at most `size` times."""
        all_times, window, wanted = self.schedule
        min_value = 0 if self.observed.name == "visibility" else -np.inf
        pick = partial(pick_snapshots, window=window, pick=self.pick, min_value=min_value)
        for start in range(0, len(all_times), size):
            maps = slice(start, start + size)
            times = all_times[maps]
            guess = self.guess.block(maps, min_value) if self.guess else None
            if wanted is None:
                nearby = nearby_times(all_times, times)
                readings = self.observed.near(nearby, window)
                pick_block = partial(_pick_where_enough, pick, times, nearby, window)
            else:
                readings = self.observed.near(times, window)
                pick_block = partial(pick, times=times, wanted=wanted[maps])
            yield TimeBlock(times, readings, pick_block, guess)

    @property
    def window_text(self) -> str:
        """The window, as ``window=`` takes it."""
        return f"{math.ceil(self.schedule.window / SECOND)}s"

    def __str__(self) -> str:
        scheme = self.request.scheme
        radii = ", ".join(f"{radius:.10g}" for radius in scheme.radii)
        terrain = "..." if self.request.terrain else scheme.terrain
        guess = ", first_guess=..." if self.guess else ""
        return (
            f"variable={self.observed.name!r}, radii=[{radii}], log={scheme.log}, "
            f"taper={scheme.taper}, terrain={terrain}, window={self.window_text!r}, "
            f"pick={self.pick!r}{guess}"
        )


def _pick_where_enough(
    pick: Callable[..., Snapshots],
    times: Nanoseconds,
    nearby: Nanoseconds,
    window: int,
    readings: Readings,
) -> Snapshots:
    """Pick from readings that were lazy, at those `times` that prove to have enough stations."""
    wanted = has_enough_stations(readings, nearby, window)[nearby.searchsorted(times)]
    return pick(readings, times=times, wanted=wanted)
