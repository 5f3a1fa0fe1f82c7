"""The secrets of tools that we call ourselves."""

from sqlmodel import Field, SQLModel

from models.tables.base import reference


class ToolHeaders(SQLModel, table=True):
    """They belong to a name and a URL together, so moving a tool never sends its key to another host."""

    __tablename__ = "tool_headers"

    agent_id: int = reference("agents", primary_key=True)
    # A digest of the tool's name and URL.
    tool: str = Field(primary_key=True)
    sealed: str | None = None
