"""The closed sets of values that columns hold. A CHECK constraint guards each, so a new value needs a migration."""

from typing import Literal

from scoring.documents.prompts import DropReason as DropReason

# Accounts.
Role = Literal["viewer", "member", "admin", "builder"]
LinkKind = Literal["first", "invitation", "reset", "sign-in"]

# Agents and workers.
DeploymentAction = Literal["first", "promote", "publish", "rollback"]
RelayCallState = Literal["queued", "sent", "answered", "withdrawn", "lost"]
WorkerRole = Literal["engine", "model", "stopping"]

# Datasets. Only a user's are listed; the other purposes are those of the features that keep one for themselves.
DatasetPurpose = Literal["user", "tests", "branch_cases", "branch_tests", "fill", "trial"]
CollectWhen = Literal["decided", "edited", "low_score", "bad_feedback"]
CollectTo = Literal["candidates", "draft"]
CollectedStatus = Literal["candidate", "accepted", "rejected"]

# Cases from documents. An unanswerable question is `checking` until the documents have been searched for its answer.
GenerationCallKind = Literal["answerable", "unanswerable", "check"]
ProposedCaseStatus = Literal["checking", "proposed", "dropped", "accepted", "discarded"]

# Conversations and Builder.
ToolCallRetention = Literal["none", "kept", "purged"]
ProposalKind = Literal["tests", "fix"]
ProposalStatus = Literal["drafting", "ready", "failed", "accepted", "dismissed"]

# Experiments and their runs.
ExperimentKind = Literal["eval", "tests", "fill", "trial"]
Derivation = Literal["rescore", "retry"]
ExperimentStatus = Literal["running", "completed", "cancelled", "failed"]
StopReason = Literal["cancelled", "max_cost", "cost_unknown", "settled", "failed", "raced"]
Verdict = Literal["better", "worse", "undecided"]
RunState = Literal["pending", "held", "answered", "done"]
Outcome = Literal["passed", "failed", "scored", "incomplete", "asked", "error", "no_scores"]
Fault = Literal["agent", "judge", "platform"]

# Runs of either kind.
RunStatus = Literal["running", "waiting", "completed", "failed", "cancelled"]
ScoreSource = Literal["evaluator", "person", "end_user"]
HoldStatus = Literal["pending", "decided", "cancelled"]
HoldDecision = Literal["approve", "reject", "edit"]

# Production.
RunSource = Literal["invoked", "reported", "trace"]
Grain = Literal["hour", "day"]
DeliveryStatus = Literal["pending", "delivered", "failed"]

# Monitors.
MonitorUnit = Literal["run", "session"]
MonitoredOutcome = Literal["passed", "failed", "scored", "incomplete", "no_scores", "error", "skipped"]
SkipReason = Literal["cost_limit", "cost_unknown", "too_late", "erased"]
MonitorResult = Literal["passed", "failed", "scored", "unscored", "broken", "error", "skipped"]
BackfillStatus = Literal["running", "completed", "cancelled", "stopped"]

# Alerts and rollouts.
Watched = Literal["scores", "errors", "cost", "duration", "scoring"]
IncidentKind = Literal[Watched, "rollout"]
RolloutStatus = Literal["running", "passed", "promoted", "rolled_back", "cancelled"]
