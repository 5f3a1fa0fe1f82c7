"""Replace the body of `agent` with a call to your own code. It may be async."""


def agent(message: str) -> str:
    """Choose the team that should answer a customer."""
    return "billing" if any(word in message.lower() for word in ("invoice", "refund", "charged")) else "support"
