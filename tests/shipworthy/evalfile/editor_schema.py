"""Writes the eval file's JSON Schema: `make schema`.

The file's own schema leaves to the server what the server checks. An editor has no server, so the schema takes those
parts from the API's schemas.
"""

import json
from typing import Literal

from pydantic import Field
from pydantic.json_schema import GenerateJsonSchema

from models.schemas.agents import Capability, NewModel
from models.schemas.conversation_tests import NewTest
from models.schemas.eval_files import FileMonitor
from models.schemas.evals import NewEvaluator, Require
from models.schemas.targets import Tool
from scoring.simulated_user import UserSettings
from shipworthy.evalfile import schema
from tests.support.data import ROOT

PATH = ROOT / "shipworthy" / "starter" / "shipworthy.schema.json"
WORLD = Field(default=None, description="Your own class, whose methods answer tool calls.", examples=["shop.py:Shop"])


class ProvidersTool(Tool):
    """A tool as OpenAI or Anthropic defines it."""

    name: str | None = None
    type: Literal["function"] | None = None
    function: Tool | None = None
    input_schema: dict | None = None


class AgentPart(schema.AgentPart):
    capabilities: list[str | Capability] | None = None
    tools: list[Tool | ProvidersTool] | None = None


class EvalPart(schema.EvalPart):
    evaluators: list[NewEvaluator | schema.PythonEvaluator | str] = Field(min_length=1)
    require: Require = Field(default_factory=Require)
    user: UserSettings | None = None
    world: schema.Function | schema.PythonWorld | None = WORLD


class FileTest(NewTest):
    world: schema.Function | schema.PythonWorld | None = WORLD


class MonitorPart(FileMonitor):
    """Scores a sample of the agent's production runs."""

    evaluators: list[NewEvaluator | schema.PythonEvaluator | str] = Field(min_length=1)


class EvalFile(schema.FileSpec):
    """A Shipworthy eval file."""

    agent: AgentPart
    models: list[NewModel] = Field(default_factory=list)
    evals: list[EvalPart] = Field(default_factory=list)
    tests: list[FileTest] = Field(default_factory=list)
    monitors: list[MonitorPart] = Field(default_factory=list)


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema):
        return False


def text():
    schema = EvalFile.model_json_schema(schema_generator=_WithoutTitles)
    ways = ("python", "command", "url", "prompt")
    schema["$defs"]["AgentPart"]["oneOf"] = [{"required": [way]} for way in ways]
    return json.dumps({"$schema": _WithoutTitles.schema_dialect, **schema}, indent=1) + "\n"


if __name__ == "__main__":
    PATH.write_text(text())
