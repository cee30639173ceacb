"""Results that grow: rows, or time steps, that are added to CSV, NetCDF or Zarr.

docs/formats/files.md describes what they hold.
"""

from pathlib import Path

from xsky.core.atomic import recover_abandoned
from xsky.io.growing.arrays import NetcdfResult, ZarrResult
from xsky.io.growing.result import Result
from xsky.io.growing.table import CsvResult

_FORMATS: dict[str, type[Result]] = {".csv": CsvResult, ".nc": NetcdfResult, ".zarr": ZarrResult}


def open_result(
    path: Path, dim: str, *, afresh: bool = False, in_time_order: bool = True
) -> Result:
    """Open a result along `dim`, in the format that its name says. It need not exist yet.

    With `afresh` it opens empty, and its first commit replaces what is at `path`.
    """
    return _FORMATS[path.suffix.lower()](path, dim, afresh=afresh, in_time_order=in_time_order)


def recover_result(path: Path) -> None:
    """Finish or undo what a killed writer left. Only a result's one writer may call this."""
    recover_abandoned(path)
    if path.suffix.lower() == ".zarr":
        from xsky.io.growing.staging import StagedStore

        StagedStore(path).recover()
