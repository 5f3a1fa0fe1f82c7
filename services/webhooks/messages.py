"""What a chat shows of an event. A Slack incoming webhook reads these fields, and other receivers need not."""

from collections.abc import Mapping
from html import escape
from typing import Any
from urllib.parse import quote

from models.tables.accounts import Environment
from runtime.settings import settings
from scoring.text import shorten
from services.core.database import Session

# Slack takes 3,000 characters in a block, and escaping can make five of one.
LONGEST = 600


async def page_url(db: Session, environment_id: int, *parts: object) -> str:
    environment = await db.get_one(Environment, environment_id)
    path = "/".join(quote(str(part), safe="") for part in (environment.name, *parts))
    return f"{settings().public_url.rstrip('/')}/e/{path}"


def for_chat(event: str, data: Mapping[str, Any]) -> dict[str, Any]:
    """Users name agents and scores, so the words go in as plain text: they can mention nobody, and link nowhere."""
    words = data.get("text") or " ".join(str(each) for each in (event, data.get("agent"), data.get("id")) if each)
    text = escape(shorten(words, LONGEST), quote=False)
    message: dict[str, Any] = {"text": text, "mrkdwn": False, "parse": "none"}
    if "text" in data:
        link = f"<{escape(data['url'], quote=False)}|Open in Shipworthy>"
        shown = [{"type": "plain_text", "text": text, "emoji": False}, {"type": "mrkdwn", "text": link}]
        message["blocks"] = [{"type": "section", "text": each} for each in shown]
    return message
