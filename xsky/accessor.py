"""The ``.sky`` accessor on datasets."""

from importlib import import_module
from types import MethodType
from typing import Any

import xarray as xr


class _Method:
    """Binds the function of the same name in `module` to the dataset, importing it on first use.

    The function's own signature and docstring are therefore what ``help`` shows.
    """

    def __init__(self, module: str) -> None:
        self.module = module

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, accessor: "SkyAccessor | None", owner: type) -> Any:
        function = getattr(import_module(self.module), self.name)
        return function if accessor is None else MethodType(function, accessor._dataset)


@xr.register_dataset_accessor("sky")
class SkyAccessor:
    """xsky's methods on frames and on its results."""

    def __init__(self, dataset: xr.Dataset) -> None:
        self._dataset = dataset

    # On frames
    panorama = _Method("xsky.core.panorama")
    composite = _Method("xsky.lightning")
    lightning_score = _Method("xsky.lightning")
    lightning_candidates = _Method("xsky.lightning")
    lightning_events = _Method("xsky.lightning")
    visibility = _Method("xsky.visibility")

    # On events
    match_strokes = _Method("xsky.lightning.strokes")

    # On reports and maps
    cressman = _Method("xsky.gridding")
    cross_validate = _Method("xsky.gridding")
    compare_cameras = _Method("xsky.gridding")

    # On satellite scenes and clouds
    cloud_params = _Method("xsky.clouds")
    outlines = _Method("xsky.render.meshes")
    particles = _Method("xsky.render.meshes")
    volume = _Method("xsky.render.meshes")
    cloud_at = _Method("xsky.clouds")
    route_section = _Method("xsky.clouds")
    distance_in_cloud = _Method("xsky.clouds")
    plan_route = _Method("xsky.clouds")
    fly_through = _Method("xsky.render.flight")
    view = _Method("xsky.render.viewer")

    # On maps and clouds
    render = _Method("xsky.render.scenes")
    to_vtk = _Method("xsky.render.vtk")

    # On anything
    plot = _Method("xsky.render.plot")
