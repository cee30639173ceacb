"""Reading a file, local or remote, packed or not, as blocks of text."""

import codecs
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import PurePosixPath
from typing import IO

import fsspec
import numpy as np

from xsky.core.errors import FileError, XskyError
from xsky.core.types import PathLike
from xsky.io.paths import open_binary, size_and_stamp
from xsky.io.tables import workbooks

#: The most that one file may hold, once unpacked.
MAX_BYTES = 2**31
#: The most files in a zip.
MAX_MEMBERS = 10_000
#: How much is read at a time. This sets the memory that a large table needs.
BLOCK_BYTES = 2**22
#: How many lines from the top the header may stand.
HEADER_LINES = 100

_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
_PACKINGS = {b"\x1f\x8b": "gzip", b"BZh9": "bz2", b"\xfd7zXZ": "xz"}
NETCDF = "NetCDF or HDF5"
# How files that are not text begin.
_SIGNATURES = {
    NETCDF: rb"CDF[\x01\x02\x05]|\x89HDF",
    "BUFR": rb".{0,500}BUFR...[\x02-\x04]",
    "GRIB": rb"GRIB...[\x01\x02]",
    "MICAPS 4": rb"mdfs.\x00",
    "Parquet": rb"PAR1\x15",
    "PDF": rb"%PDF-",
    "a picture": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\x00",
    "a video": rb"....ftyp|RIFF....AVI |\x1a\x45\xdf\xa3",
    "a RAR or 7z archive": rb"Rar!\x1a|7z\xbc\xaf",
    "an Office document": rb"\xd0\xcf\x11\xe0",
    "a web page": rb"\s*<(?i:!doctype html|html)",
}


@dataclass(frozen=True, eq=False)
class Document:
    """A file, a member of a zip, or a workbook's sheet."""

    #: Its name, for messages.
    path: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    encoding: str | None = None
    #: Its size as a file of its own (else zero), which decides how its lines are split.
    stored_bytes: int = 0

    @cached_property
    def start(self) -> bytes:
        """The first bytes, which show the format."""
        with self._reading() as file:
            return file.read(512)

    @cached_property
    def binary_format(self) -> str | None:
        """The name of the format, if it is a well-known one that is not a text table."""
        for name, signature in _SIGNATURES.items():
            if re.match(signature, self.start, re.DOTALL):
                return name
        return None

    @cached_property
    def top(self) -> list[str]:
        """The first lines, among which a header may stand."""
        text = next(self.text_blocks(2**17), "")
        return text.split("\n", HEADER_LINES)[:HEADER_LINES]

    def read_bytes(self) -> bytes:
        """Return all the bytes."""
        return b"".join(self._byte_blocks(BLOCK_BYTES))

    def read_text(self) -> str:
        """Return all the text."""
        return "".join(self.text_blocks())

    def text_blocks(self, size: int | None = None) -> Iterator[str]:
        """Yield the text in blocks of whole lines, with line feeds between the lines."""
        return (block.decode() for block in self.utf8_blocks(size))

    def utf8_blocks(self, size: int | None = None) -> Iterator[bytes]:
        """Yield the blocks of `text_blocks` in UTF-8. Most tables then need no decoding."""
        if self.binary_format:
            cause = f"it is {self.binary_format}, and not a text table"
            raise FileError(self.path, cause, "Leave it out, or save its table as CSV.")
        unfinished = b""
        for number, recoded in enumerate(self._recoded_blocks(size or BLOCK_BYTES)):
            text = unfinished + (recoded if number else recoded.removeprefix(codecs.BOM_UTF8))
            unfinished = b""
            if text.endswith(b"\r"):  # its line feed may be in the next block
                text, unfinished = text.rstrip(b"\r"), b"\r"
            if b"\r" in text:
                text = _with_line_feeds(text)
            if b"\0" in text:
                text = text.replace(b"\0", b"")
            end = text.rfind(b"\n") + 1
            unfinished = text[end:] + unfinished
            if end:
                yield text[:end]
        if unfinished:
            yield unfinished.replace(b"\r", b"") + b"\n"

    def _recoded_blocks(self, size: int) -> Iterator[bytes]:
        """Convert the bytes to UTF-8. The first block that is not ASCII settles the encoding."""
        decoder = None
        try:
            for data in self._byte_blocks(size):
                if decoder is None and (self.encoding or not data.isascii() or b"\0" in data):
                    decoder = codecs.getincrementaldecoder(self.encoding or _encoding_of(data))()
                text = decoder.decode(data).encode(errors="replace") if decoder else data
                is_last = len(data) < size
                yield text + b"\n" if is_last and not text.endswith(b"\n") else text
            if decoder:
                decoder.decode(b"", final=True)
        except (UnicodeError, LookupError):
            remedy = "If it is a text file, name its encoding, such as encoding='gbk'."
            cause = f"it is not {self.encoding or 'plain'} text"
            raise FileError(self.path, cause, remedy) from None

    def _byte_blocks(self, size: int) -> Iterator[bytes]:
        """Yield the bytes in blocks that end with a line, so that no character is cut."""
        total = 0
        with self._reading() as file:
            while True:
                data = file.read(size)
                if not data:
                    return
                data += _rest_of_line(file)
                if len(data) % 2 and b"\0" in data[:100]:  # UTF-16 has pairs of bytes
                    data += file.read(1)
                total += len(data)
                _check_size(self.path, total)
                yield data

    @contextmanager
    def _reading(self) -> Iterator[IO[bytes]]:
        try:
            with self.open() as file:
                yield file
        except XskyError:
            raise
        except Exception as error:  # each decompressor has exceptions of its own
            raise FileError(self.path, f"it cannot be read ({error})", "Copy it again.") from None


def read_texts(path: PathLike, encoding: str | None = None) -> list[str]:
    """Return a text file's whole content, or each of a workbook's sheets as CSV."""
    return [document.read_text() for document in open_documents(path, encoding)]


def open_documents(path: PathLike, encoding: str | None = None) -> list[Document]:
    """Open a file as documents: itself, a zip's members or a workbook's sheets."""
    size, _ = size_and_stamp(path)
    _check_size(str(path), size)
    document = _unpacked(Document(str(path), partial(open_binary, path), encoding, size))
    if _is_workbook(document) or not document.start.startswith(b"PK\x03\x04"):
        return _sheets(document)
    archive = _open_zip(document.path, document.read_bytes())
    documents = []
    for name in sorted(archive.namelist()):
        is_hidden = any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(name).parts)
        if not name.endswith("/") and not is_hidden:
            member = Document(f"{path}/{name}", partial(archive.open, name), encoding)
            documents += _sheets(_unpacked(member))
    if not documents:
        raise FileError(path, "it is an empty zip", "Download it again.")
    return documents


def from_text(path: str, text: str) -> Document:
    """Make a document of text that is already in memory."""
    return Document(path, partial(io.BytesIO, text.encode(errors="replace")), "utf-8")


def _is_workbook(document: Document) -> bool:
    return document.path.lower().endswith(workbooks.SUFFIXES)


def _sheets(document: Document) -> list[Document]:
    if not _is_workbook(document):
        return [document]
    data = document.read_bytes()
    if data.startswith(b"PK"):
        _open_zip(document.path, data)
    sheets = workbooks.read_sheets(document.path, data) or [""]
    return [from_text(document.path, text) for text in sheets]


def _open_zip(path: str, data: bytes) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except Exception as error:  # a damaged directory can raise nearly anything
        raise FileError(path, f"it is a damaged zip ({error})", "Copy it again.") from None
    members = archive.infolist()
    _check_size(path, sum(member.file_size for member in members))
    if len(members) > MAX_MEMBERS:
        cause = f"it holds more than the limit of {MAX_MEMBERS:,} files"
        raise FileError(path, cause, "Unzip it, and give the folder.")
    return archive


def _unpacked(document: Document) -> Document:
    packings = [name for start, name in _PACKINGS.items() if document.start.startswith(start)]
    if document.path.lower().endswith(".bz2"):
        packings = ["bz2"]
    if not packings:
        return document

    @contextmanager
    def open_unpacked() -> Iterator[IO[bytes]]:
        with document.open() as file:
            yield fsspec.compression.compr[packings[0]](file, mode="r")

    return replace(document, open=open_unpacked)


def _with_line_feeds(text: bytes) -> bytes:
    """End lines with line feeds alone. Bulletins have two carriage returns, and old Macs one."""
    characters = np.frombuffer(text, np.uint8)
    if (characters[1:][characters[:-1] == ord("\r")] == ord("\n")).all():  # Windows, quickly
        return text.replace(b"\r", b"")
    return text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _rest_of_line(file: IO[bytes]) -> bytes:
    """Read on to the next line feed, if one is near. Remote files' `readline` takes no limit."""
    rest = bytearray()
    while len(rest) < 2**14 and not rest.endswith(b"\n"):
        byte = file.read(1)
        if not byte:
            break
        rest += byte
    return bytes(rest)


def _encoding_of(data: bytes) -> str:
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=100)
    # Accented names in UTF-8 are valid GBK too, but other text is hardly ever valid UTF-8.
    is_utf_8 = b"\0" not in data and any("utf_8" in item.could_be_from_charset for item in matches)
    return "utf_8" if is_utf_8 else matches[0].encoding


def _check_size(path: str, size: int) -> None:
    if size > MAX_BYTES:
        cause = f"it holds more than the limit of {MAX_BYTES / 2**30:g} GiB"
        raise FileError(path, cause, "Split it, and give every part.")
