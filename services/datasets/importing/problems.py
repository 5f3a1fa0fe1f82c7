"""How much one import may hold, and the errors and notes that a reader gives about a file."""

from services.core.errors import Invalid, TooLarge

MEGABYTE = 1024 * 1024
MAX_ITEMS = 250_000
MAX_FILE_BYTES = 256 * MEGABYTE
# A sheet can grow as it is read: each item repeats the column names, and a workbook stores a repeated text once.
MAX_SHEET_CHARACTERS = 2 * MAX_FILE_BYTES
# Room for the largest item when JSON escapes all of its letters.
MAX_ROW_CHARACTERS = 32 * MEGABYTE
MAX_COLUMNS = 2_000
MAX_NOTES = 100


def check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TooLarge(f"The file is larger than {MAX_FILE_BYTES // MEGABYTE} MB; split it and send each part.")


def check_sheet_size(characters: int) -> None:
    if characters > MAX_SHEET_CHARACTERS:
        raise TooLarge(f"The sheet's items come to over {MAX_SHEET_CHARACTERS // MEGABYTE} MB; import it in parts.")


def too_many_items() -> TooLarge:
    return TooLarge(f"The file has more than {MAX_ITEMS:,} items; split it and import each part.")


def row_too_long(line: int) -> TooLarge:
    return TooLarge(f"the row is larger than {MAX_ROW_CHARACTERS // MEGABYTE} MB; shorten it.", line=line)


def bad_line(line: int, problem: str, field: str | None = None) -> Invalid:
    return Invalid(problem, field=field, line=line)


def quoted(text: str) -> str:
    """A user's text, short and printable enough for a message."""
    return repr(text if len(text) <= 60 else text[:60] + "…")


def listed(names: list[str]) -> str:
    return ", ".join(map(quoted, names[:10])) + (", …" if len(names) > 10 else "")


class Notes:
    """Each note is kept once, with the first line that it concerns and how often it came up."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[int | None, int]] = {}

    def add(self, text: str, line: int | None = None) -> None:
        if text in self._seen or len(self._seen) < MAX_NOTES:
            first, count = self._seen.get(text, (line, 0))
            self._seen[text] = (first, count + 1)

    def add_assertion(self, kind: str, line: int) -> None:
        self.add(f"The promptfoo assertion {quoted(kind)} was not imported; add an evaluator for it", line)

    def sentences(self) -> list[str]:
        return [f"{text}{_where(first, count)}." for text, (first, count) in self._seen.items()]


def _where(first: int | None, count: int) -> str:
    if first is None:
        return ""
    return f" (line {first})" if count == 1 else f" ({count:,} times, first at line {first})"
