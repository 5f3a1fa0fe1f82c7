"""Rows from a Parquet file, as JSON values. A row's number stands in for its line."""

import math
from decimal import Decimal
from typing import Any, BinaryIO

import pyarrow
import pyarrow.parquet

from services.core.errors import Invalid
from services.datasets.importing import problems
from services.datasets.importing.json_rows import JsonRows
from services.datasets.importing.problems import Notes

_BATCH_ROWS = 64


def read_parquet(file: BinaryIO, notes: Notes) -> JsonRows:
    try:
        table = pyarrow.parquet.ParquetFile(file)
        if table.metadata.num_rows > problems.MAX_ITEMS:
            raise problems.too_many_items()
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        problems.check_sheet_size(sum(group.total_byte_size for group in groups))
        names = [name for name in table.schema_arrow.names if not name.startswith("__index_level_")]
        batches = table.iter_batches(_BATCH_ROWS, columns=names, use_threads=False)
        rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="strict"))
        for line, row in enumerate(rows, 1):
            yield line, _as_json(row, line, notes)
    except (pyarrow.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise Invalid("The file is not readable as Parquet; save it again, or as JSONL.") from error


def _as_json(value: Any, line: int, notes: Notes) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {str(key): _as_json(each, line, notes) for key, each in value.items()}
    if isinstance(value, list):
        return [_as_json(each, line, notes) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        notes.add("Binary values, such as images, were left empty; add those as documents", line)
        return None
    # A decimal as text keeps every digit, and its zeros. Dates and times read as a workbook's do.
    return f"{value:f}" if isinstance(value, Decimal) else str(value)
