"""Finding a sheet's header, which may stand below a title."""

from collections.abc import Callable
from typing import NamedTuple

SAMPLE_ROWS = 30


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """Up to the last cell that holds something; 0 for a blank row."""
        width = len(self.cells)
        while width and not self.cells[width - 1].strip():
            width -= 1
        return width


IsHeading = Callable[[str], bool]


def count_headings(row: Row, is_heading: IsHeading) -> int:
    return sum(is_heading(cell.strip()) for cell in row.cells if 0 < len(cell) < 200)


def find_header(rows: list[Row], is_heading: IsHeading) -> int:
    """The header's position among a sheet's first rows that are not blank."""
    headings = [count_headings(row, is_heading) for row in rows]
    for at, row in enumerate(rows):
        if row.width > 1 and headings[at] and _could_be_title(rows[:at], row, headings[at]):
            return at
        if row.width > 1 and headings[at]:
            break
    if headings[0]:
        return 0
    # No name is familiar, so only the layout can tell.
    for at, row in enumerate(rows[1:-1], 1):
        above = max(earlier.width for earlier in rows[:at])
        is_lone_title = above == 1 and all(len(later.cells) >= row.width for later in rows[at:])
        if above < row.width and (is_lone_title or _follows_gap(rows[:at], row)):
            return at
    return 0


def _could_be_title(above: list[Row], header: Row, headings: int) -> bool:
    if all(_filled(row) < _filled(header) for row in above):
        return True
    return headings > 1 and _follows_gap(above, header)


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _follows_gap(above: list[Row], row: Row) -> bool:
    previous = above[-1]
    return row.line > previous.line + 1 + sum(cell.count("\n") for cell in previous.cells)
