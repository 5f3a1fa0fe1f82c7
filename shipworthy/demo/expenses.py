"""A small agent that reads the amount, currency and category from a note about an expense."""

import re
from typing import Any

from shipworthy import Context, capability

CURRENCIES = {"USD": r"\$|usd|dollar", "EUR": r"€|eur", "GBP": r"£|gbp|pound"}
CATEGORIES = {
    "travel": r"taxi|train|flight|bus|parking|hotel",
    "meals": r"lunch|dinner|breakfast|coffee|pizza",
    "software": r"licen[cs]e|subscription|hosting|domain",
}
NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?"
MONEY = "|".join(CURRENCIES.values())


@capability(params={"amount": "first_number"})
def read_expense(note: str, context: Context) -> dict[str, Any]:
    """With the param `amount` set to `beside_currency`, it skips numbers that are not money."""
    text = note.lower()
    pattern = rf"(?:{MONEY}) ?({NUMBER})|({NUMBER}) ?(?:{MONEY})"
    found = re.search(pattern if context.config.params["amount"] == "beside_currency" else f"({NUMBER})", text)
    return {
        "amount": float(found[found.lastindex or 0].replace(",", "")) if found else None,
        "currency": _first_match(CURRENCIES, text),
        "category": _first_match(CATEGORIES, text) or "other",
    }


def _first_match(patterns: dict[str, str], text: str) -> str | None:
    return next((name for name, pattern in patterns.items() if re.search(pattern, text)), None)
