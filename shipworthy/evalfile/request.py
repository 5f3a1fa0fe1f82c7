"""From an eval file to the request that applies it, and from the server's errors back to a line of the file."""

from __future__ import annotations

import base64
import gzip
import re
from typing import TYPE_CHECKING, Any

from shipworthy.client import Client
from shipworthy.errors import ApiError
from shipworthy.evalfile.loader import NOT_A_NUMBER, EvalFile
from shipworthy.evalfile.schema import EvalPart, SweepPart
from shipworthy.hosting.placeholders import has_fixed_host, placeholders_in
from shipworthy.sdk.config import merge_config

if TYPE_CHECKING:
    from shipworthy.client import schemas
    from shipworthy.reports.results import SavedReport

# Levels that the request has and the file does not, and the names that pydantic gives to a union's sides.
_NOT_IN_THE_FILE = re.compile(r"\.(target|settings|file|NewEvaluator)\b")


def apply(
    client: Client,
    file: EvalFile,
    declared: dict[str, Any],
    branch: str | None = None,
    saved: SavedReport | None = None,
) -> schemas.Applied:
    """Sends the file to the server. `declared` is what a hosted agent's code declares; the file overrides it."""
    body: dict[str, Any] = {
        "origin": file.origins[0],
        "former_origins": file.origins[1:],
        "project": file.project,
        "branch": branch,
        "agent": _agent(file, declared),
        "models": file.spec.models,
        "evals": [_eval(file, part) for part in file.spec.evals],
    }
    if saved:
        body |= {"saved_versions": saved.versions, "saved_tests": saved.tests}
    if file.spec.tests:
        body["tests"] = file.spec.tests
    if file.spec.monitors:
        body["monitors"] = [part.model_dump() for part in file.spec.monitors]
    try:
        return client.apply(body)
    except ApiError as error:
        for field, message in error.fields.items():
            plainer = NOT_A_NUMBER + "." if message.startswith("Input should be a valid number") else message
            raise file.document.error(_NOT_IN_THE_FILE.sub("", field), plainer) from None
        raise


def _agent(file: EvalFile, declared: dict[str, Any]) -> dict[str, Any]:
    agent = file.spec.agent
    content = declared | agent.model_dump(include={"name", "image", "tools"}, exclude_none=True)
    if agent.capabilities is not None:
        content["capabilities"] = [{"name": each} if isinstance(each, str) else each for each in agent.capabilities]
    config = merge_config(declared.get("config", {}), agent.config.model_dump())
    # A hosted or relayed agent's address and keys stay on this machine.
    target = {key: value for key, value in _target(file).items() if not (declared and key in ("url", "headers"))}
    if declared and agent.url and (placeholders := placeholders_in(agent.url, agent.headers or {})):
        if not has_fixed_host(agent.url):
            raise file.document.error("agent.url", "a placeholder may stand in the path or the query only.")
        target["relayed_placeholders"] = placeholders
    return content | {"target": target, "config": config}


def _target(file: EvalFile) -> dict[str, Any]:
    agent = file.spec.agent
    given = agent.model_dump(include={"url", "headers", "output_path", "timeout", "patience"}, exclude_none=True)
    if agent.prompt is None:
        return {"kind": "http", **given, "template": agent.template}
    if not isinstance(agent.prompt, dict):
        raise file.document.error("agent.prompt", "this must be a mapping of fields.")
    settings = {
        key: file.text(value, f"agent.prompt.{key}") if isinstance(value, dict) and "file" in value else value
        for key, value in agent.prompt.items()
    }
    return {"kind": "prompt", **given, **settings}


def _eval(file: EvalFile, part: EvalPart) -> dict[str, Any]:
    body = part.model_dump(include={"name", "capability", "evaluators"})
    body["settings"] = part.model_dump(
        include={"title", "mapping", "repeats", "live_tools", "world", "user", "require", "goal"}
    )
    data = file.dataset_file(part)
    if data is None:
        return body | {"dataset": part.dataset}
    content = base64.b64encode(gzip.compress(data.read_bytes(), compresslevel=3)).decode()
    how = part.model_dump(include={"columns", "sheet", "header", "header_row", "encoding", "separator"})
    return body | {"file": {"filename": part.dataset, "content": content, **how}}


def sweep_of(file: EvalFile, index: int) -> dict[str, Any]:
    """The request for the `sweep` of the eval at this place, with its prompts read and named after their files."""
    part, place = file.spec.evals[index].sweep or SweepPart(), f"evals.{index}.sweep"
    body: dict[str, Any] = part.model_dump(exclude_none=True) | {"labels": {}}
    for key, values in part.grid.items():
        if key.startswith("prompts."):
            body["grid"][key] = [file.text(value, f"{place}.grid") for value in values]
            if all(isinstance(value, dict) for value in values):
                body["labels"][key] = [value["file"] for value in values]
    for at, variant in enumerate(body["variants"]):
        prompts = variant["override"].get("prompts", {})
        texts = {
            key: file.text(value, f"{place}.variants.{at}.override.prompts.{key}") for key, value in prompts.items()
        }
        files = [f"{key}={value['file']}" for key, value in prompts.items() if isinstance(value, dict)]
        if files and len(files) == sum(map(len, variant["override"].values())):
            variant.setdefault("label", ", ".join(files)[:200])
        variant["override"]["prompts"] = texts
    return body
