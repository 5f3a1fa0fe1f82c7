"""A world: the user's own class, whose methods answer an agent's tool calls and whose attributes are its state."""

from typing import Annotated

from pydantic import AfterValidator, Field, model_validator

from models import jsontext
from models.schemas.base import Json, Label, Request

MAX_STATE_BYTES = 4 * 2**20
TOO_LARGE = f"A world's state may hold at most {MAX_STATE_BYTES // 2**20} MB of JSON"


def is_too_large(state: Json) -> bool:
    return jsontext.is_larger(MAX_STATE_BYTES, jsontext.dumps(state))


def _within_limit(state: dict[str, Json]) -> dict[str, Json]:
    if is_too_large(state):
        raise ValueError(TOO_LARGE)
    return state


State = Annotated[dict[str, Json], AfterValidator(_within_limit)]


class World(Request):
    """An eval file names only the class. The command that hosts it fills in the rest."""

    name: Label = Field(examples=["shop.py:Shop"])
    image: Label = Field(description="The hash of its code. Whatever hosts this image for the agent is called.")
    tools: list[Label] = Field(max_length=1000, description="Its public methods. Any other tool is refused.")

    @model_validator(mode="before")
    @classmethod
    def _not_a_bare_name(cls, given: Json) -> Json:
        if isinstance(given, str):
            raise ValueError("only an eval file can name a class. Here, copy the `world` of a test or eval that has it")
        return given
