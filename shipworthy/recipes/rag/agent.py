"""A tiny retriever. Put your own in its place, and keep the shape of what it returns."""

import re
from typing import Any

import shipworthy

DOCUMENTS = {
    "delivery": "Delivery is free. A parcel arrives within three days.",
    "returns": "You can send anything back within 30 days. Returns are free.",
    "refunds": "Refunds are paid to your card a week after we get the parcel.",
    "payment": "You can pay with a card or by bank transfer.",
    "account": "Change your password, or close the account, under Settings.",
    "warranty": "The warranty lasts two years, and covers broken zips.",
    "sizes": "Our jackets run small, so take the larger of two sizes.",
    "care": "Wash jackets at 30 degrees, and do not tumble them.",
}


def terms(text: str, matching: str) -> set[str]:
    length = {"none": 0, "stems": 4}.get(matching)
    return {word[:length] for word in re.findall(r"\w{4,}", text.lower())}


def agent(question: str, context: shipworthy.Context) -> dict[str, Any]:
    matching = context.config.params["matching"]
    ids = sorted(DOCUMENTS, key=lambda name: -len(terms(question, matching) & terms(DOCUMENTS[name], matching)))[:3]
    return {"answer": DOCUMENTS[ids[0]], "ids": ids, "context": [DOCUMENTS[name] for name in ids]}
