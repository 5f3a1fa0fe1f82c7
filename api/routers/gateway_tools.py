"""The gateway's tool routes."""

from typing import Any

from api.exact import make_router
from api.gateway_auth import CurrentAttempt
from api.params import PathId
from models.shapes.gateway import ToolAnswer, ToolOutcome, ToolRequest
from services.gateway import journal, tools

router = make_router("Gateway", "/gateway")


@router.post("/tools", response_model=ToolAnswer)
async def call_tool(attempt: CurrentAttempt, body: ToolRequest) -> dict[str, Any]:
    """Ask before running any tool, and run it only if the answer says so."""
    return await tools.call_tool(attempt, body.name, body.arguments, body.requires_approval)


@router.post("/tools/{call}/result")
async def report_tool_result(attempt: CurrentAttempt, call: PathId, body: ToolOutcome) -> dict[str, Any]:
    await journal.settle(attempt, call, {"result": body.result} if body.error is None else {"error": body.error})
    return {}
