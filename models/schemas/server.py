"""The server itself."""

from pydantic import Field

from models.schemas.base import Reply


class ServerActivity(Reply):
    work: dict[str, int] = Field(description="How much of each kind is running, in all environments.")
    uses_own_keys: bool = Field(description="Some model is called with a key from the server's environment.")
