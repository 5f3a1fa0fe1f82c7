"""Conversations, as OpenAI chat messages."""

from datetime import datetime
from typing import Any, Literal

from pydantic import ConfigDict, Field

from models.shapes.base import Json, Label, Reply, Request


class _Open(Request):
    """Providers add fields of their own, and those are kept."""

    model_config = ConfigDict(extra="allow")


class CalledFunction(_Open):
    name: Label
    arguments: Json = None


class ChatToolCall(_Open):
    id: str | None = None
    function: CalledFunction


class ChatMessage(_Open):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Json = None
    tool_calls: list[ChatToolCall] | None = None
    tool_call_id: str | None = None


class NewConversation(Request):
    messages: list[ChatMessage] = Field(min_length=1, max_length=10_000)


class ConversationSummary(Reply):
    id: int
    session_id: str | None
    opening: str = Field(description="The start of what the person said first.")
    length: int = Field(description="Its number of messages.")
    tool_calls: str = Field(description="none, kept, or purged once they are 90 days old")
    created_at: datetime
    updated_at: datetime


class ListedConversation(ConversationSummary):
    agent: str


class ConversationView(ConversationSummary):
    messages: list[dict[str, Any]]
