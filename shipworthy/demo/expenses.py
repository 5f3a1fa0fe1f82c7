"""A small agent that reads the amount, currency and category from a note about an expense."""

import re
from typing import Any

from shipworthy import Context, capability, step

CURRENCIES = {"USD": r"\$|usd|dollar", "EUR": r"€|eur", "GBP": r"£|gbp|pound"}
CATEGORIES = {
    "travel": r"taxi|train|flight|bus|parking|hotel",
    "meals": r"lunch|dinner|breakfast|coffee|pizza",
    "software": r"licen[cs]e|subscription|hosting|domain",
}
NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?"
MONEY = "|".join(CURRENCIES.values())
# The ways to find the amount, of which the param `amount` names one.
AMOUNTS = {
    "first_number": f"({NUMBER})",
    "last_number": rf"({NUMBER})\D*$",
    "beside_currency": rf"(?:{MONEY}) ?({NUMBER})|({NUMBER}) ?(?:{MONEY})",
}


@capability(params={"amount": "first_number"})
def read_expense(note: str, context: Context) -> dict[str, Any]:
    text = note.lower()
    return {
        "amount": find_amount(text, context.config.params["amount"]),
        "currency": find_currency(text),
        "category": choose_category(text),
    }


@step
def find_amount(text: str, way: str) -> float | None:
    found = re.search(AMOUNTS[way], text)
    return float(found[found.lastindex or 0].replace(",", "")) if found else None


@step
def find_currency(text: str) -> str | None:
    return _first_match(CURRENCIES, text)


@step
def choose_category(text: str) -> str:
    return _first_match(CATEGORIES, text) or "other"


def _first_match(patterns: dict[str, str], text: str) -> str | None:
    return next((name for name, pattern in patterns.items() if re.search(pattern, text)), None)
