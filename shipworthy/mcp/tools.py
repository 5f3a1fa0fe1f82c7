"""What a coding agent can do. Each method is a tool, and its docstring is what the model reads."""

import os
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from shipworthy.client import Client
from shipworthy.client.transport import Transport, given, path
from shipworthy.errors import ShipworthyError
from shipworthy.home import home
from shipworthy.mcp import summaries
from shipworthy.mcp.summaries import PAGE, Json, pick

Outcome = Literal["failed", "error", "asked", "incomplete", "no_scores", "scored", "passed"]
Cursor = Annotated[str | None, Field(description="The `next` of the page before.")]
Version = Annotated[int | None, Field(description="A version's number; by default the live one.")]
MaxCost = Annotated[float | None, Field(description="Stop once it has cost this much, in USD.")]
Endpoint = Annotated[int | None, Field(description="The id that `shipworthy agent serve` printed, if it printed one.")]
# Even if every character needs an escape, one piece of a prompt fits in a reply.
PIECE = summaries.MOST_CHARACTERS // 7
_NOT_PASSED: tuple[Outcome, ...] = ("failed", "error", "asked", "incomplete", "no_scores")


class Override(BaseModel):
    """New values for keys that the config has. Each replaces the whole value; other keys stay as they are."""

    model_config = ConfigDict(extra="forbid")

    models: dict[str, str] = {}
    prompts: dict[str, str] = {}
    params: dict[str, Any] = {}


class Tools:
    READING = (
        "list_agents",
        "list_experiments",
        "list_tests",
        "read_config",
        "group_failures",
        "read_failures",
        "read_item",
        "read_trace",
        "compare_traces",
        "wait",
        "get_verdict",
    )
    ACTING = ("run_eval", "run_tests", "cancel", "propose_tests")

    @cached_property
    def _server(self) -> Transport:
        """Found at the first call that needs it, so the server may start after the coding agent does."""
        return builder_connection()

    def forget_server(self) -> None:
        """A local server may come back on another port."""
        vars(self).pop("_server", None)

    def _get(self, *route: str | int, **query: Any) -> Json:
        return dict(self._server.request("GET", path(*route), **query))

    def list_agents(self, cursor: Cursor = None) -> Json:
        """Start here: the agents, each with its live version and its evals."""
        page, evals = self._get("agents", limit=PAGE, cursor=cursor), list(self._server.pages("/evals"))
        agents = {each["name"]: {"name": each["name"], "live": each["live"], "evals": []} for each in page["items"]}
        for each in evals:
            if each["agent"] in agents:
                agents[each["agent"]]["evals"].append(pick(each, "name", "dataset", "evaluators"))
        return {"next": page["next"], "agents": list(agents.values())}

    def list_experiments(self, agent: str, cursor: Cursor = None) -> Json:
        """An agent's experiments and test runs, newest first."""
        page = self._get("experiments", agent=agent, limit=PAGE, cursor=cursor)
        return {"next": page["next"], "experiments": [summaries.experiment_line(each) for each in page["items"]]}

    def list_tests(self, agent: str, cursor: Cursor = None) -> Json:
        """An agent's conversation tests. Of a held-out one you get only its latest result."""
        page = self._get("agents", agent, "tests", limit=PAGE, cursor=cursor)
        tests = [
            pick(test, "id", "name", "sealed", "type", "says", "user", "tools")
            | {"checks": [check["label"] for check in test["checks"]], "latest": (test["latest"] or {}).get("result")}
            for test in page["items"]
        ]
        return {"next": page["next"], "tests": tests}

    def read_config(self, agent: str, version: Version = None, prompt: str | None = None, offset: int = 0) -> Json:
        """A version's models, prompts, params and tools. If a prompt was cut, name it to read it piece by piece."""
        found = self._get("agents", agent, *(("versions", version) if version else ("live",)))
        if prompt is None:
            return pick(found, "version", "status", "config", "tools", "capabilities")
        prompts = found["config"]["prompts"]
        if prompt not in prompts:
            raise ShipworthyError(f"There is no prompt {prompt!r}; the prompts are: {', '.join(prompts) or 'none'}.")
        end = offset + PIECE
        return {"next_offset": end if end < len(prompts[prompt]) else None, "text": prompts[prompt][offset:end]}

    def group_failures(self, experiment: str) -> Json:
        """Why runs did not pass, by cause, the largest first. Give a group's `id` to `read_failures` for its runs."""
        found = self._get("experiments", experiment, "failures")
        shown = ("id", "title", "message", "runs", "items", "examples", "out_of", "other_items", "other_out_of")
        groups = {kind: [pick(each, *shown) for each in found[kind]] for kind in ("groups", "metadata")}
        return pick(found, "runs", "finished") | groups

    def read_failures(
        self,
        experiment: str,
        outcome: Annotated[Outcome | None, Field(description="By default the first that any run has.")] = None,
        change: Annotated[Literal["broken", "fixed"] | None, Field(description="Since the baseline.")] = None,
        cursor: Cursor = None,
        group: Annotated[str | None, Field(description="A group's `id`, from `group_failures`.")] = None,
    ) -> Json:
        """Runs that did not pass, with input, expected answer, output and reasons. Held-out tests are only counted."""
        counts = summaries.experiment_brief(self._get("experiments", experiment))["outcomes"]
        if outcome is None and change is None and group is None:
            outcome = next((each for each in _NOT_PASSED if each in counts), _NOT_PASSED[0])
        only = {"outcome": outcome, "change": change, "group": group}
        page = self._get("experiments", experiment, "runs", **only, limit=PAGE, cursor=cursor)
        return {"next": page["next"], "outcomes": counts, "runs": [summaries.run_brief(run) for run in page["items"]]}

    def read_item(self, experiment: str, item_id: int) -> Json:
        """Every repeat of one item or test in detail, with its tool calls and transcript."""
        runs = self._get("experiments", experiment, "runs", item=item_id)["items"]
        return {
            "runs": [
                summaries.run_brief(run, "metadata", "transcript", "tool_calls", "state_changes", "notes")
                for run in runs
            ]
        }

    def read_trace(
        self,
        run: Annotated[str, Field(description="A run's `id`, from `read_failures` or `read_item`.")],
        step: Annotated[str | None, Field(description="A step's `id`, to read that step in full.")] = None,
        offset: Annotated[int, Field(ge=0)] = 0,
    ) -> Json:
        """What the agent did in one run, step by step. A step in full has its prompt, tool calls and documents."""
        if step is not None:
            return summaries.span_brief(self._get("runs", run, "spans", step))
        return summaries.trace_brief(self._get("runs", run, "trace"), offset)

    def compare_traces(
        self,
        run: str,
        baseline: Annotated[str | None, Field(description="A run or an experiment; by default the baseline.")] = None,
    ) -> Json:
        """Why an item broke: the first step at which this run differs from the baseline's run of the same item."""
        return summaries.traces_compared(self._get("runs", run, "trace", "compare", **{"with": baseline}))

    def run_eval(
        self,
        name: str,
        override: Override | None = None,
        version: Version = None,
        repeats: int | None = None,
        max_cost: MaxCost = None,
        endpoint: Endpoint = None,
    ) -> Json:
        """Start an eval, to try an override or, without one, to make a baseline. Nothing goes live. Then `wait`."""
        options = {"version": version, "repeats": repeats, "max_cost": max_cost, "endpoint": endpoint}
        return self._start(path("evals", name, "experiments"), override, options)

    def run_tests(
        self,
        agent: str,
        override: Override | None = None,
        tests: Annotated[list[int] | None, Field(description="Ids; by default all.")] = None,
        version: Annotated[int | None, Field(description="By default the agent's draft.")] = None,
        repeats: int | None = None,
        max_cost: MaxCost = None,
        endpoint: Endpoint = None,
    ) -> Json:
        """Start a run of an agent's conversation tests, the held-out ones too. Then `wait`."""
        options = {"tests": tests, "version": version, "repeats": repeats, "max_cost": max_cost, "endpoint": endpoint}
        return self._start(path("agents", agent, "test-runs"), override, options)

    def _start(self, route: str, override: Override | None, options: Json) -> Json:
        body = given(**options)
        body |= {"override": override.model_dump()} if override else {}
        return summaries.experiment_line(self._server.request("POST", route, body))

    def wait(self, experiment: str, seconds: Annotated[float, Field(ge=0, le=50)] = 45) -> Json:
        """An experiment's figures, as soon as it ends. While its status is `running`, call this again."""
        return summaries.experiment_brief(self._get("experiments", experiment, wait=seconds))

    def get_verdict(
        self,
        experiment: str,
        baseline: Annotated[
            str | None, Field(description="By default the live version's; for tests, the last run.")
        ] = None,
    ) -> Json:
        """Better, worse or undecided against the baseline. For a test run: which tests fail, and what changed."""
        found, other = self._get("experiments", experiment), {"with": baseline}
        if found["status"] == "running":
            raise ShipworthyError(f"{experiment} is still running; call `wait` first.")
        if found["kind"] == "tests":
            return summaries.report_brief(self._get("agents", found["agent"], "test-runs", experiment, **other))
        return summaries.verdict_brief(self._get("experiments", experiment, "compare", **other))

    def cancel(self, experiment: str) -> Json:
        """Stop an experiment. The runs that have finished are kept."""
        return summaries.experiment_line(
            self._server.request("POST", path("experiments", experiment, "cancel"), safe=True)
        )

    def propose_tests(self, agent: str, tests: list[Json]) -> Json:
        """Offer conversation tests; a person accepts or dismisses them. Each looks like this:

        {"name": "refunds once", "type": "simulated", "says": ["Refund order 7."],
         "tools": [{"name": "find_order", "when": {"id": "7"}, "result": {"amount": 40}}],
         "checks": [{"op": "tool_count", "tool": "refund", "count": 1}]}

        A scripted tool has `result` or `error`. The ops, with their fields: reply_contains, reply_omits, max_tokens,
        max_rounds (value); tool_called, tool_not_called (tool); tool_order (first, then); tool_sent (tool, path,
        value); tool_count (tool, count); no_divergence.
        """
        proposal = self._server.request("POST", path("agents", agent, "proposals"), {"tests": tests})
        return pick(proposal, "id", "status", "message") | {"tests": [test["name"] for test in proposal["tests"]]}


def builder_connection() -> Transport:
    """A connection with a builder's token, since any other role can read held-out tests."""
    client = Client()
    if not os.environ.get("SHIPWORTHY_TOKEN"):
        client = Client(token=_local_builder_token(client))
    if (role := client.http.request("GET", "/me")["role"]) != "builder":
        raise ShipworthyError(
            f"SHIPWORTHY_TOKEN has the role {role}, which can read held-out tests. "
            "Use one from `shipworthy tokens create coding-agent --role builder`."
        )
    return client.http


def _local_builder_token(admin: Client) -> str:
    """The home's token for coding agents. It is made once, so that revoking it has effect.

    It is made again when the admin token is newer, since that may belong to another database.
    """
    kept = home() / "builder-token"
    if not kept.exists() or kept.stat().st_mtime < (home() / "token").stat().st_mtime:
        token = admin.tokens.create("coding-agent", "builder")["token"]
        kept.touch(mode=0o600)
        kept.write_text(token)
    return kept.read_text().strip()
