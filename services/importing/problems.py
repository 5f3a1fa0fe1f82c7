"""The wording that the readers' messages share."""

from services.errors import Invalid


def bad_line(line: int, problem: str, field: str | None = None) -> Invalid:
    return Invalid(problem, field=field, line=line)


def quoted(text: str) -> str:
    """A user's text, short and printable enough for a message."""
    return repr(text if len(text) <= 60 else text[:60] + "…")


def listed(names: list[str]) -> str:
    return ", ".join(map(quoted, names[:10])) + (", …" if len(names) > 10 else "")
