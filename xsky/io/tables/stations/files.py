"""Finding the tables of stations in a file of any format."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from xsky.io.lazy import reading
from xsky.io.tables import series
from xsky.io.tables.formats import bufr, dwd, metar, micaps
from xsky.io.tables.layouts import Layout
from xsky.io.tables.sources import Found, Request, find_tables, from_frame
from xsky.io.tables.table import Table
from xsky.io.tables.texts import NETCDF, Document, open_documents

_REMEDY = (
    "Head the columns station, time, latitude, longitude and visibility (m), "
    'or name them, as in columns={"visibility": "HEADING"}.'
)


def open_files(
    paths: Sequence[str], request: Request, encoding: str | None, zone: str | None, period: Any
) -> Iterator[Found]:
    """Yield each table of stations in some files. The options are those of `open_stations`."""
    # DWD's notes stand beside its reports, in a zip or unzipped.
    tables = [path for path in paths if not dwd.is_metadata(path)] or paths
    notes = [item for path in sorted(set(paths) - set(tables)) for item in open_documents(path)]
    unzipped = dwd.read_metadata(notes)
    for path in tables:
        if path.lower().endswith(".zarr"):
            yield from_frame(path, series.read_saved_rows(path), request)
            continue
        documents = open_documents(path, encoding)
        reports = [item for item in documents if not dwd.is_metadata(item.path)] or documents
        for found in _open_documents(reports, request, period):
            if found.layout.title == dwd.TITLE:
                is_zip = len(reports) < len(documents)
                metadata = dwd.read_metadata(documents) if is_zip else unzipped
                yield dwd.apply_metadata(found, metadata, zone, period)
            else:
                yield found


def _open_documents(documents: list[Document], request: Request, period: Any) -> Iterator[Found]:
    texts = []
    for document in documents:
        found = _open_format(document, request, period)
        if found:
            yield found
        else:
            texts.append(document)
    if texts:
        yield from find_tables(texts, request, _REMEDY)


def _open_format(document: Document, request: Request, period: Any) -> Found | None:
    """Open a document whose format needs code. Return None for any other."""
    path = document.path
    if document.binary_format == "BUFR":
        table = Table.from_frame(path, bufr.read_bufr(path, document.read_bytes()))
        return Found(table, Layout("SYNOP in BUFR", timezone="UTC", ten_km=["9999"]))
    if document.binary_format == "MICAPS 4":
        return micaps.read_micaps_4(path, document.read_bytes())
    if document.binary_format == NETCDF:
        return from_frame(path, series.read_saved_rows(path), request)
    if document.binary_format == "Parquet":
        with reading(path, "Export it again."):
            frame = pd.read_parquet(io.BytesIO(document.read_bytes()))
        return from_frame(path, frame, request)
    if document.binary_format:
        return None
    if micaps.is_micaps(document.top):
        return micaps.read_micaps(path, document.read_text())
    if metar.is_metar(document, request):
        return metar.read_metar(document, period)
    return None
