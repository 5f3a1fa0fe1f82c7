"""Conversations, the tests made of them, their runs, the publish requirement and Builder's proposals."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from models.schemas.base import Id, Json, Label, Name, Reply, Request
from models.schemas.datasets import ScriptEntry
from models.schemas.experiments import ExperimentView, RunOptions
from models.schemas.worlds import State, World
from scoring.simulated_user import SimulatedUser

TestType = Literal["simulated", "conversation", "live"]


class _Open(Request):
    """Providers add fields of their own, and those are kept."""

    model_config = ConfigDict(extra="allow")


class CalledFunction(_Open):
    name: Label
    arguments: Json = None


class ChatToolCall(_Open):
    id: str | None = None
    function: CalledFunction


class ChatMessage(_Open):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Json = None
    tool_calls: list[ChatToolCall] | None = None
    tool_call_id: str | None = None


class NewConversation(Request):
    messages: list[ChatMessage] = Field(min_length=1, max_length=10_000)


class ConversationSummary(Reply):
    id: int
    session_id: str | None
    opening: str = Field(description="The start of what the person said first.")
    length: int = Field(description="Its number of messages.")
    tool_calls: str = Field(description="none, kept, or purged once they are 90 days old")
    created_at: datetime
    updated_at: datetime


class ListedConversation(ConversationSummary):
    agent: str


class ConversationView(ConversationSummary):
    messages: list[dict[str, Any]]


class Check(Request):
    """Each `op` takes its own few of these fields."""

    op: str = Field(default="", examples=["reply_contains"], description="It cannot be changed once it is saved.")
    id: str | None = Field(default=None, description="Of the saved check that this one replaces.")
    description: Annotated[str, Field(max_length=500)] | None = None
    value: Json = None
    tool: Label | None = None
    path: str | None = None
    count: int | None = None
    first: Label | None = None
    then: Label | None = None
    rubric: str | None = None
    model: Label | None = None
    evaluator: Name | None = Field(default=None, description="A stored evaluator, to score the last reply.")
    expected: Json = Field(default=None, description="The right answer, for an evaluator that needs one.")


class _Editable(Request):
    says: list[str] = Field(default=[], max_length=200, description="What the person says, message by message.")
    user: SimulatedUser | None = Field(default=None, description="In place of `says`: a model plays the person.")
    tools: list[ScriptEntry] = Field(default=[], max_length=1000, description="What a simulated test's tools answer.")
    world: World | None = Field(default=None, description="Answers the tool calls that the script does not.")
    state: State = Field(default={}, description="What its world starts from.")
    ignore: list[str] = Field(default=[], max_length=100, description="For a replay: `/body` or `send_email:/body`.")
    recorded_holds: list[dict[str, Json]] = Field(default=[], description="Decisions that the agent may reuse.")
    checks: list[Check] = Field(default=[], max_length=100)
    held_out: bool = Field(default=False, description="Builder then learns only whether it passed.")


class NewTest(_Editable):
    name: Label
    type: TestType
    conversation: Id | None = None


class TestChange(_Editable):
    """Only the fields that are given change."""

    name: Label = "unchanged"


class TestFile(Request):
    origin: Label = Field(description="Names the file. Tests that it made before and no longer lists are removed.")
    tests: list[NewTest] = Field(max_length=5000)


class AppliedTests(Reply):
    ids: list[int]
    changed: int


class CheckResult(Reply):
    id: str
    description: str
    result: str = Field(description="passed, failed, unscored or unfinished")
    passed: int
    runs: int
    summary: str = Field(examples=["Passed 2 of 3"])
    reason: str | None = Field(description="Why it failed, or gave no score.")


class RunBrief(Reply):
    id: str
    repeat: int
    outcome: str
    out_of_turns: bool = Field(default=False, description="Its simulated user was not done after its last turn.")


class TestResult(Reply):
    """One test in one test run. The transcripts are in `GET /experiments/{experiment_id}/runs?item={test_id}`."""

    test_id: int
    name: str
    experiment_id: str
    version: int
    override: bool
    created_at: datetime
    result: str = Field(description="passed, failed, unscored or unfinished")
    error: str | None = None
    refusal: str | None = Field(default=None, description="Why a tool call was refused, in a run that did not pass.")
    runs: list[RunBrief] = []
    checks: list[CheckResult] = []


class TestView(Reply):
    """For the role `builder`, a held-out test is `sealed`: it has its id and its results, and nothing else."""

    id: int
    name: str
    held_out: bool
    sealed: bool = False
    type: TestType | None = None
    says: list[str] = []
    user: dict[str, Any] | None = None
    tools: list[dict[str, Any]] = Field(default=[], description="The script, or the recorded calls.")
    world: dict[str, Any] | None = None
    state: dict[str, Any] = Field(default={}, description="What its world starts from.")
    ignore: list[str] = []
    recorded_holds: list[Json] = []
    checks: list[dict[str, Any]] = Field(default=[], description="Each with `label`, `changed`, `status` and `latest`.")
    conversation: int | None = None
    conversation_gone: bool = False
    origin: str | None = None
    changed: bool = Field(default=False, description="It was edited after its latest run.")
    latest: TestResult | None = Field(default=None, description="On the version under test, if it has run there.")
    outdated: bool = Field(default=False, description="It has not run there, so `latest` is of another version.")


class TestDetail(TestView):
    recording: list[dict[str, Any]] | None = Field(default=None, description="Its own copy of the conversation.")
    recent: list[TestResult] = []


class Freezing(Request):
    name: Label | None = Field(default=None, description="By default the user's first message.")
    save: bool = Field(default=True, description="False only gives the test, as for an eval file.")


class FrozenTest(Reply):
    agent: str
    id: int | None = Field(description="Null unless it was saved.")
    test: dict[str, Any] = Field(description="As `POST /agents/{agent}/tests` takes it.")
    left_out: list[str] = Field(description="The eval's evaluators that could not become checks.")


class NewTestRun(RunOptions):
    version: Id | None = Field(default=None, description="By default the agent's draft.")
    tests: Annotated[list[Id], Field(min_length=1, max_length=10_000)] | None = None
    repeats: int = Field(default=1, ge=1, le=5)


class CheckChange(Reply):
    test_id: int
    test: str
    check_id: str | None = Field(description="Null where only the test's result is known.")
    description: str
    before: str | None
    after: str | None
    edited: bool = Field(description="The check or its test read differently in the two runs.")


class TestRunView(ExperimentView):
    result: str = Field(description="passed, failed, unscored or unfinished")
    totals: dict[str, int] = Field(description="Tests by result.")


class TestReport(TestRunView):
    models: list[str] = Field(description="Those that answered, as far as the agent said.")
    tests: list[TestResult]
    compared_with: str | None
    not_compared: int = Field(description="How many of its tests the other run does not have.")
    changes: list[CheckChange]


class Obstacle(Reply):
    id: int
    name: str
    reason: str
    failed: bool = Field(description="It failed, rather than lacks a result. False for a sealed test.")


class Readiness(Reply):
    required: bool
    ready: bool
    message: str
    tests: list[Obstacle]
    unmet_gates: list[str] = Field(description="Evals whose gate it ran and did not pass. They do not decide `ready`.")


class TestsWanted(Request):
    model: Name | None = Field(default=None, description="By default the agent's own, or the only registered one.")
    version: Id | None = Field(default=None, description="By default the agent's draft.")


class FixWanted(Request):
    model: Name | None = None
    test_run: Label | None = Field(default=None, description="By default the latest.")


class NewProposal(Request):
    tests: list[NewTest] = Field(min_length=1, max_length=100)


class Acceptance(Request):
    only: list[int] | None = Field(default=None, description="Which of the proposed tests, from 0. By default all.")


class ProposalView(Reply):
    id: int
    kind: str = Field(description="tests or fix")
    status: str = Field(description="drafting, ready, failed, accepted or dismissed")
    proposed_by: str
    model: str | None
    tests: list[dict[str, Any]]
    override: dict[str, Any] | None
    source_id: str | None
    experiment_id: str | None = Field(description="The test run that tries a fix.")
    message: str | None
    created_at: datetime


class Accepted(ProposalView):
    test_ids: list[int]
