"""A sheet's rows as a table: named columns, and rows of the same width."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from services.importing import limits
from services.importing.header import SAMPLE_ROWS, IsHeading, Row, find_header
from services.importing.notes import Notes
from services.importing.problems import bad_line, quoted


@dataclass(frozen=True, slots=True)
class Table:
    names: list[str]
    rows: Iterator[Row]


def read_table(rows: Iterator[Row], is_heading: IsHeading, notes: Notes, *, has_header: bool) -> Table | None:
    """None for a sheet with nothing in it. A column without a name is called `column N`."""
    sample = list(islice(rows, SAMPLE_ROWS))
    if not sample:
        return None
    if has_header:
        at = find_header(sample, is_heading)
        header, sample = sample[at], sample[at + 1 :]
        if at:
            notes.add(f"Line {header.line} was taken as the header, and the lines above it were left out")
        names = [name.strip() for name in header.cells[: header.width]]
    else:
        header, names = sample[0], [""] * max(row.width for row in sample)
    if len(names) > limits.MAX_COLUMNS:
        raise bad_line(header.line, f"there are more than {limits.MAX_COLUMNS:,} columns; remove some.")

    # The blank columns that people leave beside and within a table, and the row numbers that pandas writes.
    unused = [at for at, name in enumerate(names) if has_header and not name and not is_heading(_numbered(at))]
    index = 0 if unused[:1] == [0] and all(row.cells[0].strip().isdigit() for row in sample) else None
    kept = {at: name or _numbered(at) for at, name in enumerate(names) if at not in unused}
    for name, count in Counter(kept.values()).items():
        if count > 1:
            raise bad_line(header.line, f"{count} columns are called {quoted(name)}; rename all but one.", name)
    must_be_blank = [at for at in unused if at != index]
    return Table(list(kept.values()), _even_rows(chain(sample, rows), len(names), list(kept), must_be_blank))


def _numbered(position: int) -> str:
    return f"column {position + 1}"


def _even_rows(rows: Iterator[Row], width: int, kept: list[int], must_be_blank: list[int]) -> Iterator[Row]:
    for row in rows:
        cells = row.cells + [""] * (width - len(row.cells))
        for at in chain(must_be_blank, range(width, len(cells))):
            if cells[at].strip():
                problem = f"{quoted(cells[at])} is in column {at + 1}, which has no name in the header"
                raise bad_line(row.line, f"{problem}; name the column, or put quotes around a cell with a separator.")
        yield Row(row.line, [cells[at] for at in kept])
