"""Reading rows a few megabytes at a time, however large each is. Postgres knows a text's length without reading it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Row, Table, func, literal

from models.tables.base import JsonText
from services.core.database import Session, sql

# Parsed, JSON can take thirty times the memory of its text.
PART_BYTES = 4 * 2**20


def bytes_in(*columns: str) -> str:
    """The size of these text columns, in SQL."""
    return " + ".join(f"coalesce(octet_length({column}), 0)" for column in columns)


def bytes_of_json(table: Table) -> ColumnElement[int] | None:
    """The size of a row's JSON columns; None if the table has none."""
    sizes = [func.coalesce(func.octet_length(each), 0) for each in table.c if isinstance(each.type, JsonText)]
    return sum(sizes, literal(0)) if sizes else None


def parts(sizes: Iterable[Sequence[Any]], most_bytes: int | None = PART_BYTES) -> Iterator[list[Any]]:
    """From pairs of a key and a size: the keys in order, in lists that end with the one that reaches `most_bytes`."""
    part, total = [], 0
    for key, size in sizes:
        part.append(key)
        if most_bytes is not None and (total := total + size) >= most_bytes:
            yield part
            part, total = [], 0
    if part:
        yield part


def first_part(sizes: Iterable[Sequence[Any]], most_bytes: int | None) -> list[Any]:
    return next(parts(sizes, most_bytes), [])


async def read_part(
    db: Session, query: str, order: str, size: str, limit: int, most_bytes: int | None, **values: Any
) -> tuple[Sequence[Row[Any]], bool]:
    """The query's first rows, up to `limit` or to the one that reaches `most_bytes`, and whether any follow them.

    `order` and `size` are SQL over the query's columns, which it calls `found`. Each row has two more, at its end.
    """
    bounded = f"""
        SELECT * FROM (
            SELECT *, sum({size}) OVER so_far AS bytes_so_far, lead(true) OVER so_far AS is_followed
            FROM ({query} LIMIT :limit + 1) found
            WINDOW so_far AS (ORDER BY {order} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
        ) found WHERE coalesce(bytes_so_far, 0) < :most_bytes ORDER BY {order} LIMIT :limit
    """
    rows = (await sql(db, bounded, **values, limit=limit, most_bytes=most_bytes or 2**62)).all()
    return rows, bool(rows and rows[-1].is_followed)
