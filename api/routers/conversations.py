"""An agent's conversations."""

from api.auth import Member, Reader
from api.exact import make_router
from api.params import Paged, PathId
from models.shapes.base import Page
from models.shapes.conversations import ConversationSummary, ConversationView, ListedConversation, NewConversation
from models.tables.agents import Agent
from services import conversations

router = make_router("Conversations", "/agents/{agent}/conversations")


@router.post("", status_code=201)
async def create_conversation(caller: Member, agent: str, body: NewConversation) -> ConversationSummary:
    return conversations.summary(await conversations.create_conversation(caller, await caller.find(Agent, agent), body))


@router.get("")
async def list_conversations(caller: Reader, agent: str, paging: Paged) -> Page[ListedConversation]:
    return await conversations.list_conversations(caller, await caller.find(Agent, agent), paging)


@router.get("/{conversation}")
async def get_conversation(caller: Reader, agent: str, conversation: PathId) -> ConversationView:
    found = await conversations.find_conversation(caller, await caller.find(Agent, agent), conversation)
    return conversations.view(found)


@router.delete("/{conversation}", status_code=204)
async def delete_conversation(caller: Member, agent: str, conversation: PathId) -> None:
    """Erases the content of its session's runs too. Tests saved from it keep their copies until they are removed."""
    await conversations.delete_conversation(caller, await caller.find(Agent, agent), conversation)
