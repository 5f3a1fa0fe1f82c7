"""How much one import may hold."""

from services.errors import TooLarge

MEGABYTE = 1024 * 1024
MAX_ITEMS = 250_000
MAX_FILE_BYTES = 256 * MEGABYTE
# A sheet can grow as it is read: each item repeats the column names, and a workbook stores a repeated text once.
MAX_SHEET_CHARACTERS = 2 * MAX_FILE_BYTES
MAX_ROW_CHARACTERS = 16 * MEGABYTE
MAX_COLUMNS = 2_000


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
