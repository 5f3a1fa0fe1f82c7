"""A file's first items, to look at before anything is stored."""

from collections.abc import Iterable

from models.shapes.datasets import ItemContent
from models.shapes.imports import FilePreview, PreviewRow
from services.importing.limits import MEGABYTE
from services.importing.reading import Reading

MAX_ROWS = 1_000
_MAX_BYTES = 16 * MEGABYTE


def preview_file(reading: Reading, limit: int = MAX_ROWS) -> FilePreview:
    """Reads to the end, so that the total is right and a bad line further down shows now."""
    rows = preview_rows(item for item in reading if reading.total <= limit and reading.size <= _MAX_BYTES)
    return FilePreview(**dict(reading.report()), total=reading.total, rows=rows)


def preview_rows(items: Iterable[ItemContent]) -> list[PreviewRow]:
    return [
        PreviewRow(
            line=item.line,
            id=item.key,
            input=item.input,
            expected=item.expected,
            metadata=item.metadata,
            extras=item.extras,
        )
        for item in items
    ]
