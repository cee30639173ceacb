"""Cloud top, base and cover from satellite scans."""

from xsky.clouds.params import cloud_params

__all__ = ["cloud_params"]
