"""What a member's eval file may not say: nothing in it may make the server call an address, or use a key."""

from collections.abc import Iterator

from models.shapes.applying import EvalFile
from services.caller import Caller
from services.errors import Forbidden


def check_role(caller: Caller, file: EvalFile) -> None:
    if caller.role != "admin":
        for field, message in _for_admins(file):
            raise Forbidden(message, field)


def _for_admins(file: EvalFile) -> Iterator[tuple[str, str]]:
    target = file.agent.target
    if file.models:
        yield "models", "Only an admin may register a model. Have that done once, and leave `models` out of the file."
    if target.kind == "http" and (target.url or target.headers):
        message = "Only an admin may give the server a URL or a key. Use python:, command: or a url: on 127.0.0.1."
        yield f"agent.{'url' if target.url else 'headers'}", message
    for index, tool in enumerate(file.agent.tools):
        if tool.url or "headers" in tool.model_fields_set:
            yield f"agent.tools.{index}", "Only an admin may give a tool a URL or a key."
