"""Cron expressions, as Temporal reads them."""

from datetime import datetime

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_MONTHS = [
    "",
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_WEEKDAYS = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"]


def expressions_of(cron: str) -> list[str]:
    """In cron, a day of the month and a weekday each suffice. Temporal wants both, so it gets one rule for each."""
    fields = cron.split()
    if len(fields) != 5 or fields[2][0] in "*?" or fields[4][0] in "*?":
        return [cron]
    minute, hour, day, month, weekday = fields
    return [f"{minute} {hour} {day} {month} *", f"{minute} {hour} * {month} {weekday}"]


def names_time(cron: str, local: datetime) -> bool:
    """For an expression that Temporal has accepted."""
    return (local.second, local.microsecond) == (0, 0) and any(
        _matches(each, local) for each in expressions_of(_SHORTHANDS.get(cron, cron))
    )


def _matches(expression: str, local: datetime) -> bool:
    minute, hour, day, month, weekday = expression.lower().split()
    return (
        local.minute in _values(minute, 0, 59)
        and local.hour in _values(hour, 0, 23)
        and local.day in _values(day, 1, 31)
        and local.month in _values(month, 1, 12, _MONTHS)
        and local.isoweekday() % 7 in {each % 7 for each in _values(weekday, 0, 7, _WEEKDAYS)}
    )


def _values(field: str, least: int, most: int, names: list[str] | None = None) -> set[int]:
    def number(text: str) -> int:
        return int(text) if text.isdecimal() else [name.startswith(text) for name in names or ()].index(True)

    found: set[int] = set()
    for part in field.split(","):
        span, _, step = part.partition("/")
        first, _, last = (f"{least}-{most}" if span == "*" else span).partition("-")
        end = number(last) if last else most if step else number(first)
        found.update(range(number(first), end + 1, int(step or 1)))
    return found
