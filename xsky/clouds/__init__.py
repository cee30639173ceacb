"""Cloud top, base and cover from satellite scans."""

from xsky.clouds.labels import pair, score
from xsky.clouds.params import cloud_params
from xsky.clouds.planning import plan_route
from xsky.clouds.routes import cloud_at, distance_in_cloud, route_section
from xsky.clouds.training import fit

__all__ = [
    "cloud_at",
    "cloud_params",
    "distance_in_cloud",
    "fit",
    "pair",
    "plan_route",
    "route_section",
    "score",
]
