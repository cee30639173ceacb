"""``xr.open_dataset(source, engine="xsky")``."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

if TYPE_CHECKING:
    from xsky.core.source import FrameSource


class CameraBackend(BackendEntrypoint):
    """Opens what `xsky.open_camera` opens, with the same options."""

    description = "Open sky cameras' videos, stills and cubes as frames"
    open_dataset_parameters = ("filename_or_obj", "drop_variables")

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        **options: Any,
    ) -> xr.Dataset:
        """Open frames, read only as they are indexed."""
        # xarray loads every engine whenever it opens anything, so this module stays light.
        from xsky.core.source import block_length
        from xsky.io.camera import open_frames

        ds = open_frames(filename_or_obj, _lazily_indexed, **options)
        image = ds["image"]
        chunks = block_length(image.shape[1:]), *image.shape[1:]
        image.encoding["preferred_chunks"] = dict(zip(image.dims, chunks, strict=True))
        return ds.drop_vars(drop_variables or (), errors="ignore")


class _FrameArray(BackendArray):
    def __init__(self, source: "FrameSource") -> None:
        self.source, self.shape, self.dtype = source, source.shape, source.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self.source.__getitem__)


def _lazily_indexed(source: "FrameSource") -> Any:
    return indexing.LazilyIndexedArray(_FrameArray(source))
