"""The names and arguments that cross Temporal. They hold ids and counts only, never a user's content."""

from dataclasses import dataclass
from typing import Literal

ENGINE_QUEUE = "shipworthy"
MODEL_QUEUE = "shipworthy-models"

EXPERIMENT_WORKFLOW = "ExperimentWorkflow"
PACK_WORKFLOW = "RunWorkflow"
INVOKE_WORKFLOW = "InvokeWorkflow"
SCHEDULED_WORKFLOW = "ScheduledWorkflow"
PURGE_WORKFLOW = "PurgeWorkflow"
BUILDER_WORKFLOW = "BuilderWorkflow"
THEMES_WORKFLOW = "ThemesWorkflow"
GENERATION_WORKFLOW = "GenerationWorkflow"
SWEEP_WORKFLOW = "SweepWorkflow"
ROLLOUT_WORKFLOW = "RolloutWorkflow"
MONITOR_WORKFLOW = "MonitorWorkflow"

CANCEL_SIGNAL = "cancel"
DECIDED_SIGNAL = "decided"

PUBLISH = "publish"
CALL_AGENT = "call_agent"
INVOKE_AGENT = "invoke_agent"
JUDGE = "judge"
PURGE = "purge"
PROPOSE = "propose"
FIND_THEMES = "find_themes"
WRITE_CASES = "write_cases"
ABANDON = "abandon"
FINISH = "finish"
REFEREE = "referee"
WATCH_ROLLOUT = "watch_rollout"
SCORE_RUNS = "score_runs"
TICK_SCHEDULE = "take_turn"


def run_id(experiment_id: str, seq: int) -> str:
    """Also the id of the run's workflow, when it has one to itself."""
    return f"{experiment_id}-run-{seq + 1}"


@dataclass
class Invoke:
    run_id: str
    queue: str


@dataclass
class MonitorWork:
    monitor_id: int
    queue: str


@dataclass
class Plan:
    runs: int
    concurrency: int
    agent_queue: str
    judge_queue: str
    pack_size: int | None = None
    seconds_per_run: float | None = None
    children_per_history: int = 1000


@dataclass
class ExperimentInput:
    experiment_id: str
    # What one history hands to the next.
    plan: Plan | None = None
    next_run: int = 0


@dataclass
class Pack:
    """Runs `first` to `first + count - 1` of an experiment."""

    experiment_id: str
    first: int
    count: int
    agent_queue: str = ENGINE_QUEUE
    judge_queue: str = ENGINE_QUEUE
    # It has waited for a person's decision.
    resumed: bool = False

    @property
    def end(self) -> int:
        return self.first + self.count


@dataclass
class PackResult:
    # The experiment starts no more runs.
    halted: bool = False
    seconds_per_run: float | None = None
    # Runs that wait for a person's decision.
    held: int = 0


EndStatus = Literal["completed", "cancelled", "failed"]


@dataclass
class Ending:
    experiment_id: str
    status: EndStatus


@dataclass
class Tick:
    schedule_id: int
    # When it was due, in seconds since 1970.
    due: float
