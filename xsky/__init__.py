"""Lightning events, visibility maps and 3D clouds from cameras, stations and satellites.

Importing xsky registers the ``.sky`` accessor. Everything else is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from xsky import accessor as accessor
from xsky.core.version import VERSION

if TYPE_CHECKING:
    from xsky import calibration, clouds, lightning, simulate, visibility
    from xsky.calibration import calibrate_from_landmark, calibrate_from_sun
    from xsky.core.camera import Camera
    from xsky.core.errors import FileError, XskyError, XskyWarning
    from xsky.core.grid import Grid
    from xsky.core.lens import Directional, Fisheye
    from xsky.core.regions import Landmark, Mask
    from xsky.gridding import combine_reports
    from xsky.io.agri import open_agri
    from xsky.io.camera import open_camera
    from xsky.io.cube.write import write_cube
    from xsky.io.datasets import fetch_dataset
    from xsky.io.era5 import open_era5
    from xsky.io.events import open_events
    from xsky.io.network import open_network
    from xsky.io.stations import open_stations
    from xsky.io.strokes import open_strokes
    from xsky.learning import load_model
    from xsky.lightning.merge import merge_events
    from xsky.lightning.triangulate import triangulate
    from xsky.workflows.lightning import find_lightning
    from xsky.workflows.lightning_candidates import export_candidates, open_candidates
    from xsky.workflows.lightning_watch import watch_lightning

__version__ = VERSION
__all__ = [
    "Camera",
    "Directional",
    "FileError",
    "Fisheye",
    "Grid",
    "Landmark",
    "Mask",
    "XskyError",
    "XskyWarning",
    "calibrate_from_landmark",
    "calibrate_from_sun",
    "calibration",
    "clouds",
    "combine_reports",
    "export_candidates",
    "fetch_dataset",
    "find_lightning",
    "lightning",
    "load_model",
    "merge_events",
    "open_agri",
    "open_camera",
    "open_candidates",
    "open_era5",
    "open_events",
    "open_network",
    "open_stations",
    "open_strokes",
    "simulate",
    "triangulate",
    "visibility",
    "watch_lightning",
    "write_cube",
]

_HOMES = {
    "Camera": "core.camera",
    "Directional": "core.lens",
    "FileError": "core.errors",
    "Fisheye": "core.lens",
    "Grid": "core.grid",
    "Landmark": "core.regions",
    "Mask": "core.regions",
    "XskyError": "core.errors",
    "XskyWarning": "core.errors",
    "calibrate_from_landmark": "calibration",
    "calibrate_from_sun": "calibration",
    "combine_reports": "gridding",
    "export_candidates": "workflows.lightning_candidates",
    "fetch_dataset": "io.datasets",
    "find_lightning": "workflows.lightning",
    "load_model": "learning",
    "merge_events": "lightning.merge",
    "open_agri": "io.agri",
    "open_camera": "io.camera",
    "open_candidates": "workflows.lightning_candidates",
    "open_era5": "io.era5",
    "open_events": "io.events",
    "open_network": "io.network",
    "open_stations": "io.stations",
    "open_strokes": "io.strokes",
    "triangulate": "lightning.triangulate",
    "watch_lightning": "workflows.lightning_watch",
    "write_cube": "io.cube.write",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"xsky.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"xsky.{name}")
    raise AttributeError(f"module 'xsky' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
