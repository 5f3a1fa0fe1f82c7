"""Things that a user should know about a file that was nevertheless read."""

MAX_NOTES = 100


class Notes:
    """Each note is kept once, with the first line that it concerns and how often it came up."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[int | None, int]] = {}

    def add(self, text: str, line: int | None = None) -> None:
        if text in self._seen or len(self._seen) < MAX_NOTES:
            first, count = self._seen.get(text, (line, 0))
            self._seen[text] = (first, count + 1)

    def sentences(self) -> list[str]:
        return [f"{text}{_where(first, count)}." for text, (first, count) in self._seen.items()]


def _where(first: int | None, count: int) -> str:
    if first is None:
        return ""
    return f" (line {first})" if count == 1 else f" ({count:,} times, first at line {first})"
