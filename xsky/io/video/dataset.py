"""The layout of a dataset of frames."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from xsky.camera.camera import Camera
from xsky.camera.frames import BANDS, DIMS
from xsky.core.cf import describe
from xsky.core.clock import mark


def frames_dataset(
    image: Any,
    times: NDArray[Any],
    *,
    utc: bool,
    source: ArrayLike,
    source_frame: ArrayLike,
    camera: Camera | None,
    white_level: float | None = None,
) -> xr.Dataset:
    """Label an array (time, y, x, band) of frames.

    `source` and `source_frame` give each frame's file name, and its number in that file.
    ``y`` and ``x`` hold pixel numbers and the full size, so directions stay right after a crop.
    `white_level` is the scale by which deep pictures were brought to 8 bits.
    """
    _, height, width, _ = image.shape
    ds = xr.Dataset(
        {"image": (DIMS, image, {"long_name": "camera frame"})},
        {
            "time": times,
            "y": ("y", np.arange(height), {"long_name": "pixel row, from the top", "units": "1"}),
            "x": ("x", np.arange(width), {"long_name": "pixel column", "units": "1"}),
            "band": ("band", np.array(BANDS, object), {"long_name": "colour"}),
            "source": ("time", np.asarray(source, object)),
            "source_frame": ("time", np.asarray(source_frame, np.int32)),
        },
    )
    ds["y"].attrs["full_size"] = height
    ds["x"].attrs["full_size"] = width
    ds = describe(mark(ds, utc), title="Camera frames", call="open_camera()", kind="frames")
    if white_level is not None:
        ds.attrs["white_level"] = float(white_level)
    return camera.attach(ds) if camera else ds
