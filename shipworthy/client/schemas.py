"""The API's replies as typed dicts. Do not edit: `make schema` writes this from the OpenAPI schema.

A thing that was read or saved on its own, not in a list, has an `etag`. Pass it to the call that edits it.
"""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypedDict


class Accepted(TypedDict):
    id: int
    kind: str
    status: str
    proposed_by: str
    model: str | None
    tests: list[dict[str, Any]]
    override: dict[str, Any] | None
    source_id: str | None
    experiment_id: str | None
    message: str | None
    created_at: str
    test_ids: list[int]


class AcceptedCases(TypedDict):
    added: int
    item_ids: list[int]


class AddedItems(TypedDict):
    ids: list[int]


class AgentView(TypedDict):
    name: str
    former_names: list[str]
    archived: bool
    deleted: bool
    live: int | None
    previous: int | None
    require_passing_tests: bool
    requests_per_minute: int | None
    created_at: str
    etag: NotRequired[str]


class Agreement(TypedDict):
    criteria: list[CriterionAgreement]


class AlertView(TypedDict):
    name: str
    agent: str
    monitor: str | None
    watch: list[Literal["scores", "errors", "cost", "duration", "scoring"]]
    scores: list[str]
    figures: list[FigureView]
    open_incidents: int
    webhooks: int
    created_by: str
    created_at: str
    checked_at: str


class AlignedStep(TypedDict):
    baseline: TraceStep | None
    step: TraceStep | None
    differs: list[
        Literal[
            "added",
            "removed",
            "model",
            "instructions",
            "input",
            "parameters",
            "error",
            "tool_calls",
            "documents",
            "output",
        ]
    ]


class Applied(TypedDict):
    branch: str | None
    agent: str
    version: VersionView
    evals: list[AppliedEval]
    tests: list[int]
    monitors: list[AppliedMonitor]
    dropped: list[str]
    had_no_regression: bool
    snapshot: int
    endpoint: int | None


class AppliedEval(TypedDict):
    name: str
    dataset: str
    evaluators: list[str]
    origin: str | None
    notes: list[str]


class AppliedMonitor(TypedDict):
    name: str
    evaluators: list[str]


class AppliedTests(TypedDict):
    ids: list[int]
    changed: int


class AuditVerdict(TypedDict):
    passed: bool | None
    reason: str


class BackfillEstimate(TypedDict):
    runs: int
    cost: float | None
    max_cost: float | None
    message: str


class BackfillView(TypedDict):
    id: int
    agent: str
    monitor: str
    since: str
    until: str
    sample: float
    max_cost: float | None
    status: Literal["running", "completed", "cancelled", "stopped"]
    stop_reason: Literal["cost_limit", "cost_unknown", "too_late", "erased"] | None
    runs: int
    done: int
    matched: int
    cost: float
    created_by: str
    created_at: str
    finished_at: str | None


class Bin(TypedDict):
    low: float
    high: float
    runs: int


class Canary(TypedDict):
    id: str
    version: int
    share: float
    config: dict[str, Any]


class CandidateView(TypedDict):
    id: int
    run: str
    input: Any
    expected: Any
    metadata: Any
    recorded_holds: list[Any]
    tools: list[Any]
    problems: list[str]
    created_at: str


class Cell(TypedDict):
    passed: int
    out_of: int
    no_score: int
    rate: float | None
    interval: list[float] | None
    difference: float | None
    text: str


class CheckChange(TypedDict):
    test_id: int
    test: str
    check_id: str | None
    description: str
    before: str | None
    after: str | None
    edited: bool


class CheckResult(TypedDict):
    id: str
    description: str
    result: str
    passed: int
    runs: int
    summary: str
    reason: str | None


class CollectRuleView(TypedDict):
    agent: str
    capability: str
    when: str
    score: str | None
    below: float | None
    to: str
    etag: NotRequired[str]


class Column(TypedDict):
    id: str
    status: str
    partial: bool
    branch: str | None
    sample: int | None
    selected_from: int | None
    version: int
    image: str | None
    override: dict[str, Any] | None
    variant: str
    dataset_version: int | None
    repeats: int
    ran_at: str
    age_seconds: float
    saved: bool
    gate: Gate | None
    same_evaluators: bool
    items_passed: Cell
    scores: dict[str, Cell]
    numbers: dict[str, NumberCell]
    cost_per_item: float | None
    p95_duration: float | None


class ColumnReport(TypedDict):
    name: str
    to: str
    type: str | None
    example: str


class Comparison(TypedDict):
    verdict: Literal["better", "worse", "undecided"]
    difference: float | None
    interval: list[float] | None
    pairs: int
    fixed: int
    broken: int
    items_needed: int | None
    rate: float | None
    baseline_rate: float | None
    goal: Goal | None
    goal_verdict: Literal["better", "worse", "undecided"]
    items_verdict: Literal["better", "worse", "undecided"]
    worse_scores: list[str]
    message: str
    notes: list[str]
    experiment: Side
    baseline: Side
    partial: bool
    test: Literal["interval", "sequential"]
    scores: dict[str, Difference]
    means: dict[str, Difference]
    metrics: dict[str, Difference]
    preferences: dict[str, Preference]
    usage: dict[str, Difference]
    left_out: dict[str, int]
    changed_evaluators: list[str]


class ConfusionCell(TypedDict):
    expected: str
    predicted: str
    runs: int


class ConfusionTable(TypedDict):
    score: str
    expected: list[str]
    predicted: list[str]
    runs: list[list[int]]


class ConversationSummary(TypedDict):
    id: int
    session_id: str | None
    opening: str
    length: int
    tool_calls: str
    created_at: str
    updated_at: str


class ConversationView(TypedDict):
    id: int
    session_id: str | None
    opening: str
    length: int
    tool_calls: str
    created_at: str
    updated_at: str
    messages: list[dict[str, Any]]


class CorrectedRate(TypedDict):
    score: str
    queue: str
    runs: int
    since: str | None
    until: str | None
    judge_rate: float
    rate: float
    interval: list[float]
    labels: int
    skipped: int
    labels_rate: float
    labels_interval: list[float]
    labels_to_halve: int
    needs_more_runs: bool
    message: str


class CreatedEnvironment(TypedDict):
    name: str
    token: str


class CreatedWebhook(TypedDict):
    name: str
    url: str
    events: list[str]
    problem: str | None
    created_at: str
    secret: str


class CriterionAgreement(TypedDict):
    marks: int
    agreed: int
    agreement: float | None
    interval: list[float] | None
    kappa: float | None
    false_passes: int
    should_fail: int
    false_fails: int
    should_pass: int
    criterion: str
    version: int
    rubric: str
    sampled: Figures
    disputed: int


class DatasetVersionView(TypedDict):
    version: int
    items: int
    created_at: str


class DatasetView(TypedDict):
    name: str
    former_names: list[str]
    archived: bool
    deleted: bool
    project: str | None
    item_schema: Any
    items: int
    version: int | None
    changed: bool
    created_at: str
    etag: NotRequired[str]


class DeliveryView(TypedDict):
    id: int
    message_id: str
    event: str
    payload: Any
    status: Literal["pending", "delivered", "failed"]
    attempts: int
    last_attempt_at: str | None
    last_result: str | None
    next_attempt_at: str | None
    created_at: str


class Dependent(TypedDict):
    kind: Literal[
        "agent", "eval", "evaluator", "dataset", "schedule", "monitor", "test", "experiment", "run", "rollout"
    ]
    name: str
    agent: str | None
    message: str


class Dependents(TypedDict):
    in_use_by: list[Dependent]
    erased: list[str]
    kept: list[str]


class DeploymentView(TypedDict):
    version: int
    replaced: int | None
    action: str
    by: str
    created_at: str


class Difference(TypedDict):
    verdict: Literal["better", "worse", "undecided"]
    difference: float | None
    interval: list[float] | None
    pairs: int
    fixed: int
    broken: int
    items_needed: int | None
    rate: float | None
    baseline_rate: float | None


class DraftView(TypedDict):
    based_on: int
    changes: list[str]
    version: int | None
    fingerprint: str
    image: str | None
    target: dict[str, Any]
    capabilities: list[dict[str, Any]]
    config: dict[str, Any]
    tools: list[dict[str, Any]]
    etag: NotRequired[str]


class Drain(TypedDict):
    calls: int


class Dropped(TypedDict):
    reason: Literal[
        "not_found", "too_short", "unsupported", "gives_away", "duplicate", "answerable", "unchecked", "unreadable"
    ]
    title: str
    count: int


class EndpointView(TypedDict):
    id: int
    url: str
    expires_at: str | None


class Estimate(TypedDict):
    runs: int
    cost: float | None
    agent_cost: float | None
    judge_cost: float | None
    user_cost: float | None
    seconds: float | None
    based_on: str | None
    message: str


class EvalView(TypedDict):
    name: str
    former_names: list[str]
    archived: bool
    deleted: bool
    project: str | None
    title: str | None
    agent: str
    capability: str
    dataset: str
    evaluators: list[str]
    mapping: dict[str, Any] | None
    repeats: int
    live_tools: bool
    world: dict[str, Any] | None
    user: dict[str, Any] | None
    require: dict[str, Any] | None
    goal: str | None
    created_at: str
    etag: NotRequired[str]


class EvaluatorVersionView(TypedDict):
    version: int
    kind: str
    config: dict[str, Any]
    created_by: str | None
    created_at: str


class EvaluatorView(TypedDict):
    name: str
    former_names: list[str]
    archived: bool
    deleted: bool
    project: str | None
    kind: str
    version: int
    config: dict[str, Any]
    created_at: str
    etag: NotRequired[str]


class ExperimentReport(TypedDict):
    tally: list[Phrase]
    verdict: VerdictText | None
    no_baseline: str | None
    tables: list[FigureTable]
    confusion: list[ConfusionTable]
    facts: list[str]


class ExperimentRunView(TypedDict):
    id: str
    item_id: int
    item_key: str | None
    repeat: int
    input: Any
    expected: Any
    metadata: Any
    output: Any
    error: ExperimentsRunError | None
    scores: dict[str, ScoreView]
    tool_calls: list[dict[str, Any]]
    hold: dict[str, Any] | None
    usage: list[dict[str, Any]]
    notes: list[str]
    transcript: list[dict[str, Any]]
    simulation: Simulation | None
    rounds: int | None
    state: dict[str, Any] | None
    state_changes: list[dict[str, Any]]
    sealed: bool
    duration: float | None
    time_to_first_token: float | None
    cost: float | None
    judge_tokens: int
    user_tokens: int
    outcome: str | None
    experiment: str
    agent: str
    version: int
    capability: str
    status: Literal["running", "waiting", "completed", "failed", "cancelled"]
    holds: list[dict[str, Any]]


class ExperimentView(TypedDict):
    id: str
    kind: str
    status: str
    stop_reason: str | None
    partial: bool
    message: str | None
    eval: str | None
    branch: str | None
    sample: int | None
    selected_from: int | None
    selection: str | None
    agent: str
    version: int
    image: str | None
    capability: str
    override: dict[str, Any] | None
    variant: str
    sweep: str | None
    judged_against: str | None
    dataset: str | None
    dataset_version: int | None
    evaluators: list[PinnedEvaluator]
    user: dict[str, Any] | None
    repeats: int
    concurrency: int
    seed: int
    max_cost: float | None
    stop_early: bool
    started_by: str
    created_at: str
    finished_at: str | None
    workflow_url: str | None
    source: str | None
    derived_by: str | None
    spent: Spent
    warnings: list[str]
    summary: Summary
    require: dict[str, Any] | None
    gate: Gate | None
    verdict: Literal["better", "worse", "undecided"] | None
    barred: bool
    accepted_by: str | None


class ExperimentsRunError(TypedDict):
    code: str
    fault: str
    message: str
    traceback: str | None


class FailureGroup(TypedDict):
    id: str
    kind: Literal["error", "score", "low", "unscored", "asked", "metadata", "theme"]
    name: str
    title: str
    message: str | None
    runs: int
    items: int
    examples: list[str]


class Failures(TypedDict):
    runs: int
    finished: int
    groups: list[FailureGroup]
    metadata: list[MetadataGroup]


class FeedbackStored(TypedDict):
    stored: int
    waiting: int


class FeedbackSummary(TypedDict):
    items: list[FeedbackTotals]
    waiting: int


class FeedbackTotals(TypedDict):
    agent: str
    name: str
    count: int
    passed: int
    failed: int
    rate: float | None
    interval: list[float] | None
    values: int
    mean: float | None
    comments: int


class FeedbackView(TypedDict):
    id: int | None
    run: str | None
    source: Literal["evaluator", "person", "end_user"]
    by: str | None
    name: str
    passed: bool | None
    value: float | None
    label: str | None
    reason: str
    expected: Any
    settles: bool
    created_at: str
    agent: str
    version: int | None
    question: str


class FigureChange(TypedDict):
    verdict: Literal["better", "worse", "undecided"]
    before: str
    after: str
    difference: str
    interval: str
    fixed: int
    broken: int


class FigureEvidence(TypedDict):
    name: str
    kind: Literal["errors", "rate", "mean"]
    finding: Literal["worse", "within", "undecided"]
    pairs: int
    canary: float | None
    live: float | None
    difference: float | None
    interval: list[float] | None
    at_worst: float | None
    by_run: float | None
    by_rank: bool


class FigureRow(TypedDict):
    name: str
    text: str
    passed: int | None
    out_of: int | None
    histogram: list[Bin]
    note: str
    interval: str
    no_score: int
    change: FigureChange | None


class FigureTable(TypedDict):
    kind: Literal["scores", "means", "preferences", "metrics", "classes", "labels", "usage"]
    subject: str
    measure: str
    unit: str
    changes: list[str]
    rows: list[FigureRow]


class FigureView(TypedDict):
    name: str
    kind: Literal["scores", "errors", "cost", "duration", "scoring"]
    values: int
    usual: float | None
    text: str
    moved: bool


class Figures(TypedDict):
    marks: int
    agreed: int
    agreement: float | None
    interval: list[float] | None
    kappa: float | None
    false_passes: int
    should_fail: int
    false_fails: int
    should_pass: int


class FilePreview(TypedDict):
    format: str
    encoding: str | None
    sheet: str | None
    sheets: list[str]
    header_row: int | None
    first_lines: list[SheetLine]
    shape: str
    with_expected: int
    skipped: int
    columns: list[ColumnReport]
    ignored_keys: list[str]
    notes: list[str]
    questions: list[Question]
    total: int
    rows: list[PreviewRow]


class FileView(TypedDict):
    id: str
    filename: str
    size: int
    created_at: str


class Fit(TypedDict):
    items: int
    misfits: int
    needs_fix: list[Misfit]
    next: str | None
    version: int
    status: str


class FrozenTest(TypedDict):
    agent: str
    id: int | None
    test: dict[str, Any]
    left_out: list[str]


class Gate(TypedDict):
    result: Literal["passed", "failed", "inconclusive"]
    checks: list[GateCheck]


class GateCheck(TypedDict):
    name: str
    verdict: Literal["passed", "failed", "inconclusive"]
    detail: str
    names: str


class GenerationEstimate(TypedDict):
    model: str
    documents: int
    questions: int
    unanswerable: int
    calls: int
    cost: float | None
    message: str


class GenerationView(TypedDict):
    id: int
    dataset: str
    status: Literal["running", "completed", "cancelled", "failed"]
    message: str | None
    model: str
    documents: list[int]
    questions: int
    calls: int
    finished: int
    proposed: int
    accepted: int
    discarded: int
    dropped: list[Dropped]
    cost: float | None
    max_cost: float | None
    started_by: str
    created_at: str


class GivenScore(TypedDict):
    id: int | None
    run: str | None
    source: Literal["evaluator", "person", "end_user"]
    by: str | None
    name: str
    passed: bool | None
    value: float | None
    label: str | None
    reason: str
    expected: Any
    settles: bool
    created_at: str


class Goal(TypedDict):
    kind: Literal["scores", "means", "metrics", "preferences"]
    name: str
    value: float | None
    interval: list[float] | None
    lower_is_better: bool
    text: str


class HoldView(TypedDict):
    id: int
    agent: str
    run_id: str
    test: bool
    experiment_id: str | None
    test_id: int | None
    key: str
    question: str
    item: Any
    status: str
    decision: str | None
    edited: Any
    note: str | None
    decided_by: str | None
    decided_at: str | None
    created_at: str


class Identity(TypedDict):
    name: str
    role: str
    environment: str


class ImportResult(TypedDict):
    format: str
    encoding: str | None
    sheet: str | None
    sheets: list[str]
    header_row: int | None
    first_lines: list[SheetLine]
    shape: str
    with_expected: int
    skipped: int
    columns: list[ColumnReport]
    ignored_keys: list[str]
    notes: list[str]
    questions: list[Question]
    id: int | None
    imported: int
    added: int
    updated: int
    unchanged: int
    duplicates: int | None
    preview: bool
    rows: list[PreviewRow]
    replacements: list[Replacement]


class ImportView(TypedDict):
    id: int
    filename: str
    added: int
    updated: int
    created_at: str
    undone_at: str | None


class IncidentView(TypedDict):
    id: int
    agent: str
    alert: str | None
    rollout: str | None
    monitor: str | None
    kind: Literal["scores", "errors", "cost", "duration", "scoring", "rollout"]
    figure: str | None
    status: Literal["open", "ended"]
    message: str
    before: float | None
    after: float | None
    runs: list[str]
    created_at: str
    ended_at: str | None
    ending: str | None


class InvitationView(TypedDict):
    id: int
    name: str
    role: str
    expires_at: str


class IssuedLink(TypedDict):
    url: str
    expires_at: str


class IssuedToken(TypedDict):
    id: int
    name: str
    role: str
    owner: str | None
    created_at: str
    revoked_at: str | None
    token: str


class ItemKeys(TypedDict):
    items: list[str]
    must_pass: list[str]


class ItemSource(TypedDict):
    dataset: str
    item: int
    run: str


class ItemView(TypedDict):
    id: int
    key: str | None
    input: Any
    expected: Any
    metadata: Any
    recorded_holds: list[Any]
    tools: list[Any]
    world_state: dict[str, Any]
    must_pass: bool
    etag: NotRequired[str]


class JudgedScore(TypedDict):
    experiment: str | None
    run: str
    item_id: int | None
    score: str
    criterion: str
    version: int
    rubric: str
    input: Any
    expected: Any
    output: Any
    passed: bool
    reason: str
    mark: MarkView | None
    marks: list[MarkView]
    etag: NotRequired[str]


class LabelQuestion(TypedDict):
    name: str
    rubric: str
    scale: list[int] | None
    choices: list[str] | None


class LabelQueueDetail(TypedDict):
    name: str
    experiment: str | None
    agent: str
    monitor: str | None
    filter: dict[str, Any]
    is_random_sample: bool
    rubric: list[dict[str, Any]]
    instructions: str
    labels_per_run: int
    runs: int
    drawn_from: int
    done: int
    yours: int
    created_by: str
    created_at: str
    disputed: int
    agreement: list[PeoplesAgreement]
    people: list[Labeller]
    corrected: list[CorrectedRate]


class LabelQueueView(TypedDict):
    name: str
    experiment: str | None
    agent: str
    monitor: str | None
    filter: dict[str, Any]
    is_random_sample: bool
    rubric: list[dict[str, Any]]
    instructions: str
    labels_per_run: int
    runs: int
    drawn_from: int
    done: int
    yours: int
    created_by: str
    created_at: str


class LabelledRun(TypedDict):
    position: int
    status: Literal["open", "agreed", "disputed", "settled"]
    run: str | None
    labels: list[PersonsLabel]


class Labeller(TypedDict):
    name: str
    runs: int
    pairs: int
    agreed: int


class Latency(TypedDict):
    mean: float
    p50: float
    p95: float
    p99: float


class ListedConversation(TypedDict):
    id: int
    session_id: str | None
    opening: str
    length: int
    tool_calls: str
    created_at: str
    updated_at: str
    agent: str


class MarkView(TypedDict):
    id: int
    right: bool
    sampled: bool
    marked_by: str
    marked_at: str
    settles: bool
    overruled: bool


class Matrix(TypedDict):
    eval: str
    dataset: str
    scores: list[str]
    numbers: list[str]
    columns: list[Column]


class Measures(TypedDict):
    runs: int
    errors: int
    latency: Latency | None
    input_tokens: int
    output_tokens: int
    cost: float | None
    unpriced: int


class MemoryView(TypedDict):
    key: str
    value: Any
    updated_at: str


class MetadataGroup(TypedDict):
    id: str
    kind: Literal["error", "score", "low", "unscored", "asked", "metadata", "theme"]
    name: str
    title: str
    message: str | None
    runs: int
    items: int
    examples: list[str]
    value: Any
    out_of: int
    other_items: int
    other_out_of: int


class Metric(TypedDict):
    value: float | None
    interval: list[float] | None
    lower_is_better: bool
    problem: str | None
    of_class: str | None


class Metrics(TypedDict):
    since: str
    until: str
    interval: Literal["hour", "day"]
    total: Measures
    by_agent: list[NamedMeasures]
    by_model: list[NamedMeasures]
    series: list[TimedMeasures]


class Misfit(TypedDict):
    item_id: int
    problems: list[str]


class ModelView(TypedDict):
    name: str
    former_names: list[str]
    archived: bool
    deleted: bool
    model: str
    api_base: str | None
    has_credentials: bool
    input_price: float | None
    cached_input_price: float | None
    output_price: float | None
    requests_per_minute: int | None
    created_at: str
    etag: NotRequired[str]


class MonitorCounts(TypedDict):
    scored: int
    unscored: int
    broken: int
    errors: int
    skipped: int
    skipped_for: dict[str, int]


class MonitorFilter(TypedDict):
    capability: str | None
    version: int | None
    source: Literal["invoked", "reported", "trace"] | None
    user: str | None
    metadata: list[str]
    q: str | None


class MonitorScores(TypedDict):
    monitor: str
    agent: str
    unit: Literal["run", "session"]
    since: str
    until: str
    interval: Literal["hour", "day"]
    counts: MonitorCounts
    scores: list[MonitoredScore]


class MonitorView(TypedDict):
    name: str
    agent: str
    evaluators: list[str]
    sample: float
    filter: MonitorFilter
    daily_cost_limit: float | None
    unit: Literal["run", "session"]
    idle_seconds: int
    paused: bool
    counts: MonitorCounts
    waiting: int
    waiting_since: str | None
    last_scored_at: str | None
    cost_today: float
    skipping: Literal["cost_limit", "cost_unknown", "too_late", "erased"] | None
    backfill: int | None
    created_by: str
    created_at: str
    etag: NotRequired[str]


class MonitoredScore(TypedDict):
    name: str
    evaluator: str
    range: list[float]
    lower_is_better: bool | None
    series: list[ScoreSeries]


class NamedMeasures(TypedDict):
    runs: int
    errors: int
    latency: Latency | None
    input_tokens: int
    output_tokens: int
    cost: float | None
    unpriced: int
    name: str


class NextRun(TypedDict):
    run: RunToLabel | None
    skipped: int


class NumberCell(TypedDict):
    value: float | None
    interval: list[float] | None
    lower_is_better: bool | None
    difference: float | None
    is_gain: bool | None
    text: str
    with_interval: str


class Obstacle(TypedDict):
    id: int
    name: str
    reason: str
    failed: bool


class PairedItem(TypedDict):
    item_id: int
    change: Literal["fixed", "broken", "same"] | None
    runs: list[RunView]
    baseline_runs: list[RunView]


class PeoplesAgreement(TypedDict):
    criterion: str
    runs: int
    pairs: int
    agreed: int
    agreement: float | None
    alpha: float | None


class PersonView(TypedDict):
    id: int
    name: str
    email: str
    role: str
    tokens: int
    created_at: str
    etag: NotRequired[str]


class PersonsLabel(TypedDict):
    by: str
    answers: dict[str, Any]
    comment: str
    expected: Any
    settles: bool
    created_at: str


class Phrase(TypedDict):
    text: str
    kind: Literal["plain", "strong", "user"]


class PinnedEvaluator(TypedDict):
    name: str
    kind: str
    version: int


class Preference(TypedDict):
    verdict: Literal["better", "worse", "undecided"]
    difference: float | None
    interval: list[float] | None
    pairs: int
    fixed: int
    broken: int
    items_needed: int | None
    rate: float | None
    baseline_rate: float | None
    wins: int
    ties: int
    losses: int
    inconsistent: int


class PreviewRow(TypedDict):
    line: int | None
    id: str | None
    input: Any
    expected: Any
    metadata: Any
    extras: dict[str, Any]


class ProductionRunError(TypedDict):
    code: str
    message: str
    traceback: str | None


class ProductionRunView(TypedDict):
    id: str
    agent: str
    version: int | None
    capability: str
    source: Literal["invoked", "reported", "trace"]
    key: str | None
    session: str | None
    user: str | None
    conversation_deleted: bool
    status: Literal["running", "waiting", "completed", "failed", "cancelled"]
    started_at: str
    finished_at: str | None
    duration: float | None
    time_to_first_token: float | None
    input: Any
    question: str
    output: Any
    error: ProductionRunError | None
    usage: list[dict[str, Any]]
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    holds: list[dict[str, Any]]
    tool_calls: list[dict[str, Any]]
    scores: dict[str, ScoreView]
    metadata: Any


class ProposalView(TypedDict):
    id: int
    kind: str
    status: str
    proposed_by: str
    model: str | None
    tests: list[dict[str, Any]]
    override: dict[str, Any] | None
    source_id: str | None
    experiment_id: str | None
    message: str | None
    created_at: str


class ProposedAnswer(TypedDict):
    item_id: int
    input: Any
    expected: Any
    problem: str | None


class ProposedCaseView(TypedDict):
    id: int
    status: Literal["checking", "proposed", "dropped", "accepted", "discarded"]
    question: str
    answer: str
    answerable: bool
    passage: str | None
    document: str
    page: int | None
    heading: str | None
    reason: (
        Literal[
            "not_found", "too_short", "unsupported", "gives_away", "duplicate", "answerable", "unchecked", "unreadable"
        ]
        | None
    )
    detail: str | None
    item_id: int | None


class ProposedSchema(TypedDict):
    item_schema: Any


class Question(TypedDict):
    about: Literal["header", "answer", "replace"]
    text: str
    columns: list[str]
    likely: bool


class Readiness(TypedDict):
    required: bool
    ready: bool
    message: str
    tests: list[Obstacle]
    unmet_gates: list[str]


class Regression(TypedDict):
    comparison: Comparison | None
    no_baseline: str | None
    broken: list[int]
    must_pass: list[int]


class RelayAdvice(TypedDict):
    needed: bool
    may_share: bool


class Replacement(TypedDict):
    before: PreviewRow
    after: PreviewRow


class Reported(TypedDict):
    ids: list[str | None]
    stored: int


class RolloutView(TypedDict):
    canary_traffic: Traffic
    live_traffic: Traffic
    unversioned_runs: int
    figures: list[FigureEvidence]
    runs: list[str]
    id: str
    agent: str
    version: int
    live: int
    share: float
    monitor: str
    max_drop: float
    promote: bool
    status: Literal["running", "passed", "promoted", "rolled_back", "cancelled"]
    message: str
    created_by: str
    created_at: str
    checked_at: str | None
    finished_at: str | None
    etag: NotRequired[str]


class RunBrief(TypedDict):
    id: str
    repeat: int
    outcome: str
    out_of_turns: bool


class RunToLabel(TypedDict):
    position: int
    input: Any
    expected: Any
    output: Any
    compared: Any
    tool_calls: list[dict[str, Any]]
    questions: list[LabelQuestion]
    yours: PersonsLabel | None


class RunView(TypedDict):
    id: str
    item_id: int
    item_key: str | None
    repeat: int
    input: Any
    expected: Any
    metadata: Any
    output: Any
    error: ExperimentsRunError | None
    scores: dict[str, ScoreView]
    tool_calls: list[dict[str, Any]]
    hold: dict[str, Any] | None
    usage: list[dict[str, Any]]
    notes: list[str]
    transcript: list[dict[str, Any]]
    simulation: Simulation | None
    rounds: int | None
    state: dict[str, Any] | None
    state_changes: list[dict[str, Any]]
    sealed: bool
    duration: float | None
    time_to_first_token: float | None
    cost: float | None
    judge_tokens: int
    user_tokens: int
    outcome: str


class Sample(TypedDict):
    version: int
    seed: int
    items: list[JudgedScore]


class SavedBaseline(TypedDict):
    id: str
    branch: str | None
    version: int
    image: str | None
    fingerprint: str | None
    repeats: int
    ran_at: str
    scoring: dict[str, str]
    items: list[SavedItems]
    must_pass: list[str]
    no_regression: bool
    later: ItemKeys | None
    measures: SavedMeasures | None


class SavedItems(TypedDict):
    runs: list[SavedRun]
    pair_keys: list[str]


class SavedMeasures(TypedDict):
    endings: str
    values: dict[str, list[float | None]]
    scales: dict[str, SavedScale]
    ranges: dict[str, list[float]]
    labels: dict[str, list[str | None]]
    classes: dict[str, list[str | None]]
    own_metrics: dict[str, SavedMetric]


class SavedMetric(TypedDict):
    value: float | None
    draws: list[float | None]
    lower_is_better: bool
    problem: str | None


class SavedOutputs(TypedDict):
    dataset: str
    added: int
    updated: int
    kept: int
    no_answer: int
    changed_since: int


class SavedRun(TypedDict):
    outcome: Literal["passed", "failed", "scored", "incomplete", "asked", "error", "no_scores"]
    fault: Literal["agent", "judge", "platform"] | None
    scores: dict[str, bool | None]
    unreached: bool
    measured: list[str]


class SavedScale(TypedDict):
    bounds: list[float] | None
    lower_is_better: bool | None
    is_declared: bool
    is_preference: bool


class ScheduleView(TypedDict):
    name: str
    agent: str
    eval: str | None
    cron: str
    time_zone: str
    paused: bool
    options: dict[str, Any]
    next_run: str | None
    last_experiment: str | None
    last_status: Literal["running", "completed", "cancelled", "failed"] | None
    last_gate: Gate | None
    last_verdict: Literal["better", "worse", "undecided"] | None
    problem: str | None
    created_by: str
    created_at: str
    etag: NotRequired[str]


class SchemaFit(TypedDict):
    items: int
    misfits: int
    needs_fix: list[Misfit]
    next: str | None


class ScoreFigures(TypedDict):
    passed: int
    failed: int
    broke: int
    rate: float | None
    interval: list[float] | None
    values: int
    mean: float | None
    mean_interval: list[float] | None


class ScorePoint(TypedDict):
    passed: int
    failed: int
    broke: int
    rate: float | None
    interval: list[float] | None
    values: int
    mean: float | None
    mean_interval: list[float] | None
    start: str


class ScoreSeries(TypedDict):
    version: int | None
    evaluator_version: int
    total: ScoreFigures
    points: list[ScorePoint]


class ScoreSummary(TypedDict):
    passed: int
    failed: int
    scored: int
    no_score: int
    rate: float | None
    interval: list[float] | None
    mean: float | None
    mean_interval: list[float] | None
    range: list[float] | None
    lower_is_better: bool | None
    is_preference: bool
    histogram: list[Bin]
    labels: dict[str, int]


class ScoreView(TypedDict):
    passed: bool | None
    reason: str
    source: Literal["evaluator", "person", "end_user"]
    evaluator: str | None
    broke: bool
    value: float | None
    label: str | None
    other_run: str | None


class Selected(TypedDict):
    evals: dict[str, list[int]]
    tests: list[int]


class ServedVersion(TypedDict):
    version: int
    status: Literal["live", "previous", "candidate", "retired"]
    fingerprint: str
    image: str | None
    target: dict[str, Any]
    capabilities: list[dict[str, Any]]
    config: dict[str, Any]
    tools: list[dict[str, Any]]
    created_by: str
    created_at: str
    rollout: Canary | None


class ServerActivity(TypedDict):
    work: dict[str, int]
    uses_own_keys: bool


class SheetLine(TypedDict):
    line: int
    text: str


class Side(TypedDict):
    id: str
    status: str
    partial: bool
    branch: str | None
    sample: int | None
    selected_from: int | None
    version: int
    image: str | None
    override: dict[str, Any] | None
    variant: str
    dataset_version: int | None
    repeats: int
    ran_at: str
    age_seconds: float
    saved: bool


class Simulation(TypedDict):
    turns: int
    ended: Literal["done", "out_of_turns"] | None
    unsent: str
    audit: dict[str, AuditVerdict]


class Slice(TypedDict):
    value: Any
    items: int
    items_passed: int
    items_passed_rate: float | None
    items_passed_interval: list[float] | None
    flaky: int
    scores: dict[str, ScoreSummary]
    metrics: dict[str, Metric]
    numbers: dict[str, NumberCell]
    text: str
    interval_text: str


class Slices(TypedDict):
    key: str
    slices: list[Slice]
    values: int


class SourceDocumentView(TypedDict):
    id: int
    name: str
    characters: int
    pages: int | None
    pages_without_text: int
    created_at: str


class SpanEvent(TypedDict):
    name: str
    at: str
    attributes: dict[str, Any]


class SpanView(TypedDict):
    id: str
    parent: str | None
    name: str
    kind: Literal["agent", "model", "tool", "retriever", "embedding", "guardrail", "step", "other"]
    duration: float
    error: str | None
    answered_by: str | None
    evaluator: str | None
    started_at: str
    input: Any
    chat: bool
    output: Any
    tool_calls: list[dict[str, Any]]
    reasoning: str | None
    parameters: dict[str, Any]
    documents: list[dict[str, Any]]
    usage: dict[str, Any] | None
    attributes: dict[str, Any]
    events: list[SpanEvent]


class Spent(TypedDict):
    agent_calls: int
    cost: float | None


class StepDifference(TypedDict):
    aspect: Literal[
        "added", "removed", "model", "instructions", "input", "parameters", "error", "tool_calls", "documents", "output"
    ]
    row: int
    message: str
    before: Any
    after: Any


class Summary(TypedDict):
    runs: int
    finished: int
    items: int
    items_finished: int
    items_passed: int
    items_passed_rate: float | None
    items_passed_interval: list[float] | None
    run_pass_rate: float | None
    run_pass_interval: list[float] | None
    flaky: int
    unreached: int
    outcomes: dict[str, int]
    faults: dict[str, int]
    scores: dict[str, ScoreSummary]
    metrics: dict[str, Metric]
    confusion: dict[str, list[ConfusionCell]]
    goal: Goal | None
    pass_k: dict[str, float]
    cost: float | None
    cost_per_item: float | None
    known_cost: float
    runs_without_cost: int
    input_tokens: int | None
    output_tokens: int | None
    tokens_per_item: float | None
    p95_duration: float | None
    p95_time_to_first_token: float | None
    judge_tokens: int
    judge_cost: float | None
    user_tokens: int
    user_cost: float | None
    out_of_turns: int
    spoiled: int
    override_use: dict[str, str]
    refused_settings: list[str]


class SweepView(TypedDict):
    id: str
    status: Literal["running", "completed", "cancelled", "failed"]
    message: str
    eval: str | None
    agent: str
    version: int
    branch: str | None
    goal: str
    lower_is_better: bool
    race: bool
    best: list[dict[str, Any]]
    variants: list[VariantView]
    items: int
    runs: int
    agent_calls: int
    cost: float | None
    max_cost: float | None
    started_by: str
    created_at: str
    finished_at: str | None


class TestDetail(TypedDict):
    id: int
    name: str
    held_out: bool
    sealed: bool
    type: Literal["simulated", "conversation", "live"] | None
    says: list[str]
    user: dict[str, Any] | None
    tools: list[dict[str, Any]]
    world: dict[str, Any] | None
    state: dict[str, Any]
    ignore: list[str]
    recorded_holds: list[Any]
    checks: list[dict[str, Any]]
    conversation: int | None
    conversation_gone: bool
    origin: str | None
    changed: bool
    latest: TestResult | None
    outdated: bool
    recording: list[dict[str, Any]] | None
    recent: list[TestResult]
    etag: NotRequired[str]


class TestReport(TypedDict):
    id: str
    kind: str
    status: str
    stop_reason: str | None
    partial: bool
    message: str | None
    eval: str | None
    branch: str | None
    sample: int | None
    selected_from: int | None
    selection: str | None
    agent: str
    version: int
    image: str | None
    capability: str
    override: dict[str, Any] | None
    variant: str
    sweep: str | None
    judged_against: str | None
    dataset: str | None
    dataset_version: int | None
    evaluators: list[PinnedEvaluator]
    user: dict[str, Any] | None
    repeats: int
    concurrency: int
    seed: int
    max_cost: float | None
    stop_early: bool
    started_by: str
    created_at: str
    finished_at: str | None
    workflow_url: str | None
    source: str | None
    derived_by: str | None
    spent: Spent
    warnings: list[str]
    summary: Summary
    require: dict[str, Any] | None
    gate: Gate | None
    verdict: Literal["better", "worse", "undecided"] | None
    barred: bool
    accepted_by: str | None
    result: str
    totals: dict[str, int]
    models: list[str]
    tests: list[TestResult]
    compared_with: str | None
    not_compared: int
    changes: list[CheckChange]


class TestResult(TypedDict):
    test_id: int
    name: str
    experiment_id: str
    version: int
    override: bool
    created_at: str
    result: str
    error: str | None
    refusal: str | None
    runs: list[RunBrief]
    checks: list[CheckResult]


class TestRunView(TypedDict):
    id: str
    kind: str
    status: str
    stop_reason: str | None
    partial: bool
    message: str | None
    eval: str | None
    branch: str | None
    sample: int | None
    selected_from: int | None
    selection: str | None
    agent: str
    version: int
    image: str | None
    capability: str
    override: dict[str, Any] | None
    variant: str
    sweep: str | None
    judged_against: str | None
    dataset: str | None
    dataset_version: int | None
    evaluators: list[PinnedEvaluator]
    user: dict[str, Any] | None
    repeats: int
    concurrency: int
    seed: int
    max_cost: float | None
    stop_early: bool
    started_by: str
    created_at: str
    finished_at: str | None
    workflow_url: str | None
    source: str | None
    derived_by: str | None
    spent: Spent
    warnings: list[str]
    summary: Summary
    require: dict[str, Any] | None
    gate: Gate | None
    verdict: Literal["better", "worse", "undecided"] | None
    barred: bool
    accepted_by: str | None
    result: str
    totals: dict[str, int]


class TestView(TypedDict):
    id: int
    name: str
    held_out: bool
    sealed: bool
    type: Literal["simulated", "conversation", "live"] | None
    says: list[str]
    user: dict[str, Any] | None
    tools: list[dict[str, Any]]
    world: dict[str, Any] | None
    state: dict[str, Any]
    ignore: list[str]
    recorded_holds: list[Any]
    checks: list[dict[str, Any]]
    conversation: int | None
    conversation_gone: bool
    origin: str | None
    changed: bool
    latest: TestResult | None
    outdated: bool
    etag: NotRequired[str]


class Themes(TypedDict):
    status: Literal["running", "completed", "cancelled", "failed"]
    message: str | None
    model: str
    failures: int
    runs: int
    finished: int
    themes: list[FailureGroup]
    without_theme: int
    cost: float | None
    started_by: str
    created_at: str


class ThemesEstimate(TypedDict):
    model: str
    runs: int
    calls: int
    cost: float | None
    message: str


class TimedMeasures(TypedDict):
    runs: int
    errors: int
    latency: Latency | None
    input_tokens: int
    output_tokens: int
    cost: float | None
    unpriced: int
    start: str


class TokenView(TypedDict):
    id: int
    name: str
    role: str
    owner: str | None
    created_at: str
    revoked_at: str | None


class ToolAnswer(TypedDict):
    result: Any
    error: str | None
    run: bool
    call: int | None
    arguments: Any
    hold: Any


class TraceComparison(TypedDict):
    run: str
    baseline_run: str
    message: str
    first_difference: StepDifference | None
    first_effect: StepDifference | None
    rows: list[AlignedStep]


class TraceStep(TypedDict):
    id: str
    parent: str | None
    name: str
    kind: Literal["agent", "model", "tool", "retriever", "embedding", "guardrail", "step", "other"]
    duration: float
    error: str | None
    answered_by: str | None
    evaluator: str | None
    depth: int
    offset: float
    gist: str
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None


class TraceView(TypedDict):
    run: str
    duration: float
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    steps: list[TraceStep]


class Traffic(TypedDict):
    runs: int
    errors: int
    scored: int
    missing: int


class Trial(TypedDict):
    id: str
    evaluator: str
    config: dict[str, Any]
    saved_config: dict[str, Any] | None
    evaluator_etag: str
    status: str
    message: str | None
    cases: int
    finished: int
    spent: Spent
    criteria: list[TriedCriterion]
    disagreements: list[JudgedScore]


class TriedCriterion(TypedDict):
    criterion: str
    before: Figures
    after: Figures
    fixed: int
    broken: int
    no_score: int
    cause: str | None


class UndoneImport(TypedDict):
    removed: int
    restored: int
    kept: int


class VariantView(TypedDict):
    experiment: str
    name: str
    override: dict[str, Any]
    rank: int | None
    best: bool
    beaten_by: str | None
    standing: str
    status: Literal["running", "completed", "cancelled", "failed"]
    items: int
    missing: int
    value: float | None
    interval: list[float] | None
    text: str
    interval_text: str
    cost_per_item: float | None
    p95_duration: float | None


class VerdictText(TypedDict):
    result: Literal["better", "worse", "undecided"]
    paragraph: list[Phrase]
    lead: str
    scope: list[Phrase]
    findings: list[list[Phrase]]
    difference: str | None
    ends: list[str]
    notes: list[str]


class VersionView(TypedDict):
    version: int
    status: Literal["live", "previous", "candidate", "retired"]
    fingerprint: str
    image: str | None
    target: dict[str, Any]
    capabilities: list[dict[str, Any]]
    config: dict[str, Any]
    tools: list[dict[str, Any]]
    created_by: str
    created_at: str
    etag: NotRequired[str]


class WebhookView(TypedDict):
    name: str
    url: str
    events: list[str]
    problem: str | None
    created_at: str
    etag: NotRequired[str]
