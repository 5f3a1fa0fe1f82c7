"""A tiny classifier. Replace the body of `agent` with a call to your own."""

WORDS = {"billing": ("invoice", "refund", "charged"), "shipping": ("parcel", "deliver")}


def agent(message: str) -> str:
    """Choose the team that should answer a customer."""
    return next((team for team, words in WORDS.items() if any(word in message.lower() for word in words)), "support")
