"""From a file's bytes to its format and, for text, its encoding."""

import codecs
import gzip
import io
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import BinaryIO, TextIO

from services.core.errors import Invalid
from services.datasets.importing import problems
from services.datasets.importing.problems import MEGABYTE, bad_line, quoted

_BY_START = {b"PK\x03\x04": "xlsx", b"PAR1": "parquet"}
_BY_SUFFIX = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".yaml": "yaml",
    ".yml": "yaml",
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".parquet": "parquet",
}
_UNREADABLE = (".xls", ".xlsb", ".ods", ".numbers", ".xml", ".pdf", ".zip")
_JSON_START = re.compile(r'\s*(\[\s*[{\]]|\{\s*["}])')
_SAMPLE_BYTES = 200_000


@contextmanager
def unpacked(file: BinaryIO) -> Iterator[BinaryIO]:
    """The file's content: itself, unless it is gzipped."""
    file.seek(0)
    is_packed = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    if not is_packed:
        yield file
        return
    with tempfile.TemporaryFile() as content:
        try:
            with gzip.GzipFile(fileobj=file, mode="rb") as packed:
                while chunk := packed.read(MEGABYTE):
                    problems.check_file_size(content.tell() + len(chunk))
                    content.write(chunk)
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise Invalid("The gzipped file is damaged or cut short; make it again.") from None
        yield content


def format_of(file: BinaryIO, filename: str) -> str | None:
    """None for text that only its content can tell."""
    suffix = PurePath(filename.lower().removesuffix(".gz")).suffix
    if suffix in _UNREADABLE:
        raise Invalid(f"A {suffix} file cannot be imported; save it as CSV, xlsx or JSONL.", field="filename")
    file.seek(0)
    return _BY_START.get(file.read(4)) or _BY_SUFFIX.get(suffix)


def looks_like_json(text: TextIO) -> bool:
    """`[urgent] Where is my order?` does not."""
    return bool(_JSON_START.match(text.read(1000)))


def encoding_of(file: BinaryIO) -> str:
    start = _first_not_utf8(file)
    if start is None:
        return "utf-8"
    file.seek(max(start - _SAMPLE_BYTES // 2, 0))
    sample = file.read(_SAMPLE_BYTES)
    read = sample.decode("utf-8", "replace")
    # UTF-8 with a few stray bytes is refused at their line. Any other encoding would garble all the rest of it.
    if len(re.findall("[^\0-\x7f\ufffd]", read)) > read.count("\ufffd") and b"\0" not in sample:
        return "utf-8"
    import chardet  # Slow to import.

    return (chardet.detect(sample)["encoding"] or "utf-8").lower()


def _first_not_utf8(file: BinaryIO) -> int | None:
    file.seek(0)
    if b"\0" in file.read(4):  # UTF-16 of plain letters is valid UTF-8.
        return 0
    file.seek(0)
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        while chunk := file.read(_SAMPLE_BYTES):
            decoder.decode(chunk)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return _offset_of(error, file)
    return None


def _offset_of(error: UnicodeDecodeError, file: BinaryIO) -> int:
    return file.tell() - len(error.object) + error.start


@contextmanager
def decoded(file: BinaryIO, encoding: str) -> Iterator[TextIO]:
    file.seek(0)
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        text = io.TextIOWrapper(file, encoding=codec, newline="")
    except (LookupError, ValueError):
        raise Invalid(f"{quoted(encoding)} is not an encoding; try utf-8 or windows-1252.", "encoding") from None
    try:
        yield text
    except UnicodeError as error:
        line = _line_at(file, _offset_of(error, file)) if isinstance(error, UnicodeDecodeError) else 1
        advice = 'choose its `encoding`, or save the file as UTF-8 (in Excel, "CSV UTF-8")'
        raise bad_line(line, f"the text is not {encoding}; {advice}.") from None
    finally:
        if not file.closed:
            text.detach()  # The file is the caller's to close.


def _line_at(file: BinaryIO, offset: int) -> int:
    file.seek(0)
    sizes = (min(MEGABYTE, offset - start) for start in range(0, offset, MEGABYTE))
    return 1 + sum(file.read(size).count(b"\n") for size in sizes)
