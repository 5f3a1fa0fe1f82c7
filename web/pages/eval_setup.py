"""Set up an eval, in one page."""

from typing import Any

from fastapi import Response

from models.tables.agents import Agent
from models.tables.datasets import Dataset
from models.tables.registry import Model
from services.errors import Conflict
from web import choices, lookups
from web.visits import Visit, page_router

router = page_router("/agents/{name}/eval/new")


def _columns(side: str, schema: Any) -> list[dict[str, Any]]:
    """The grid's first columns: one for each field of the schema, or else one for the whole value."""
    fields = schema.get("properties") if isinstance(schema, dict) else None
    parts = [([name], part) for name, part in fields.items()] if fields else [([], schema)]
    return [{"side": side, "path": path, "isJson": not _is_text(part)} for path, part in parts]


def _is_text(schema: Any) -> bool:
    stated = schema.get("type", "string") if isinstance(schema, dict) else "string"
    return "string" in stated


def _file_field(schema: Any) -> str | None:
    """Where the input takes a file's id. An input without a schema may take anything."""
    fields = schema.get("properties", {}) if isinstance(schema, dict) else {"file_id": {}}
    return next((name for name in fields if name.endswith(("file_id", "file", "document"))), None)


@router.get("")
async def eval_setup_page(visit: Visit, name: str) -> Response:
    visit.require("edit")
    agent = await visit.caller.find(Agent, name)
    versions = await lookups.runnable_versions(visit.caller, agent)
    if not versions:
        raise Conflict(f"{name} has no version to test yet. Add one on its Deploy tab.")
    capabilities = {each["name"]: each for version in reversed(versions) for each in version.capabilities}
    capability = capabilities[visit.choice("capability", [*capabilities], versions[0].capabilities[0]["name"]) or ""]
    return visit.render(
        "evals/new.html",
        agent=agent,
        versions=[
            each for each in versions if capability["name"] in [offered["name"] for offered in each.capabilities]
        ],
        capabilities=list(capabilities),
        capability=capability["name"],
        columns=_columns("input", capability["input_schema"]) + _columns("expected", capability["output_schema"]),
        file_field=_file_field(capability["input_schema"]),
        datasets=await choices.names(visit, Dataset),
        models=await choices.names(visit, Model),
    )
