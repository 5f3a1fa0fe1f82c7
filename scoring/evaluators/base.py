"""What every evaluator is: a class with a config, which gives scores to a case.

A `Rule` works its scores out. A `Grader` calls a model or the user's code, through the `Calls` that it is handed.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, NotRequired, Protocol, TypeVar, get_args

from pydantic import AfterValidator, Field
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict

from scoring.errors import CallFailed, Config, Malformed, form, validated
from scoring.scores import Case, OwnMetric, Scale, Score
from scoring.text import shorten
from scoring.traces.evidence import NO_TRACE, TRACE_PARTS
from scoring.values import MISSING, digest, lookup, parse_path, show

MAX_NAME_LENGTH = 200
MAX_REASON_LENGTH = 1_000
# Its square must still be a float.
MAX_VALUE = 1e100
_CASE_PARTS = ("output", "expected", "input", "metadata", "trace")
REGISTRY: dict[str, "type[Evaluator[Any]]"] = {}

C = TypeVar("C", bound=Config)
Message = dict[str, Any]


def is_score_name(name: str) -> bool:
    return bool(name.strip()) and len(name) <= MAX_NAME_LENGTH and name.isprintable()


def _score_name(name: str) -> str:
    if not is_score_name(name):
        raise ValueError(f"A name is one line of 1 to {MAX_NAME_LENGTH} printable characters.")
    return name


ScoreName = Annotated[str, AfterValidator(_score_name)]
ModelName = Annotated[str, Field(min_length=1, max_length=500, title="Judge model"), form(widget="model")]


class _TracePath(str):
    """A path into the trace. An evaluator with one in its config needs the trace."""


def _case_path(path: str) -> str:
    root, *parts = parse_path(path, "")
    if root not in _CASE_PARTS:
        raise ValueError(f"A path starts with one of {', '.join(_CASE_PARTS)}, as output.ids does.")
    if root == "trace" and not (parts and parts[0] in TRACE_PARTS):
        raise ValueError(f"After trace comes one of {', '.join(TRACE_PARTS)}, as in trace.documents.")
    return _TracePath(path) if root == "trace" else path


CasePath = Annotated[str, AfterValidator(_case_path)]


def _is_path(field: FieldInfo) -> bool:
    return any(getattr(each, "func", None) is _case_path for each in field.metadata)


def value_in(case: Case, path: str) -> Any:
    """What lies at a `CasePath`, or MISSING."""
    root, *parts = path.split(".")
    if root != "trace":
        return lookup(getattr(case, root), parts)
    part = TRACE_PARTS[parts[0]](case.trace) if case.trace else None
    return MISSING if part is None else lookup(part, parts[1:])


class NumbersConfig(Config):
    """The config of an evaluator that gives numbers."""

    threshold: float | dict[str, float] | None = Field(
        default=None, description="A value that reaches it passes, and any other fails. One number, or one by score."
    )


class NamedEntry(Config):
    """An entry of a config's list that gives one score."""

    name: ScoreName = Field(title="Score name")


def require_distinct(entries: Sequence[NamedEntry], field: str) -> None:
    names = [entry.name for entry in entries]
    for index, name in enumerate(names):
        if name in names[:index]:
            raise Malformed(f"{field}.{index}.name", f"The name {show(name)} is used twice; give each its own.")


class PinnedEvaluator(TypedDict):
    """The copy of a stored evaluator that an experiment or a test's check keeps."""

    name: str
    kind: str
    version: int
    config: dict[str, Any]
    # For each model that it calls, a hash of what that name stood for when the experiment started.
    models: NotRequired[dict[str, str]]
    # In a trial: the config that was stored when the trial began.
    saved_config: NotRequired[dict[str, Any]]


@dataclass(frozen=True)
class UserCode:
    """Where a user's own function answers: at a URL, or wherever its image is hosted."""

    evaluator: str
    url: str | None
    image: str | None
    timeout: float
    patience: float


class ModelReply(NamedTuple):
    text: str | None
    # To add to a reason, if the model refused an option and was called without it.
    note: str = ""


class Calls(Protocol):
    """The calls that a grader can make. Each waits out rate limits, is counted in the cost, and raises CallFailed."""

    async def ask_model(self, model: str, messages: list[Message], **options: Any) -> ModelReply: ...

    async def embed(self, model: str, texts: list[str]) -> list[list[float]]: ...

    async def call_code(self, code: UserCode, request: dict[str, Any]) -> Any: ...


class Evaluator(ABC, Generic[C]):
    """Subclass `Rule[YourConfig]` or `Grader[YourConfig]`. The docstring describes the kind to users."""

    kind: ClassVar[str]
    # What the pages call it. A kind without one is for our own use.
    title: ClassVar[str] = ""
    config_class: ClassVar[type[Config]]
    makes_calls: ClassVar[bool]
    # Whether it reads `case.compared`, so that its scores depend on the eval's mapping.
    compares: ClassVar[bool] = False
    # Whether people can mark its verdicts right or wrong. It then has `rubrics`.
    is_judge: ClassVar[bool] = False
    # Whether it reads `case.opponent`. Its scores are then a comparison already, and the baseline needs none of them.
    is_relative: ClassVar[bool] = False
    # Whether it has a `true_class` for each item. Its one score's label is then the predicted class.
    classifies: ClassVar[bool] = False
    # Whether it is asked to `measure` an experiment, once all runs are scored.
    reads_all_runs: ClassVar[bool] = False
    # The keys of its config that only an admin may set.
    admin_only: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "kind" in vars(cls):
            REGISTRY[cls.kind] = cls
            cls.config_class = get_args(vars(cls)["__orig_bases__"][0])[0]

    def __init__(self, written: Any, name: str = "") -> None:
        """`written` is the config as JSON, and `name` the stored evaluator's. Raises Malformed."""
        self.written: dict[str, Any] = written
        self.config: C = validated(self.config_class, written)
        self.name = name
        # Whether it is given `case.trace`, which is loaded only then. `prepare` may set this.
        self.reads_trace = self._has_trace_path = any(type(value) is _TracePath for value in vars(self.config).values())
        self.prepare()
        thresholds, names = getattr(self.config, "threshold", None), self.score_names(None)
        for name in thresholds if isinstance(thresholds, dict) and names else ():
            if name not in names:
                raise Malformed(f"threshold.{name}", f"There is no such score; there are: {', '.join(names)}.")

    @property
    def own_name(self) -> str:
        """For a lone score. An eval file's evaluator is stored as NAME@... where NAME is taken."""
        return self.name.partition("@")[0] or self.kind

    def prepare(self) -> None:
        """Compile the config, and raise Malformed for what its class cannot check."""

    def refuse_ignored(self) -> None:
        """Raise Malformed for a setting that would have no effect. A stored config that has one still runs."""

    def score_names(self, expected: Any) -> list[str]:
        """The scores that an item with this expected answer will get, as far as they are known beforehand."""
        return [self.own_name]

    def needs_expected(self) -> bool:
        """Whether it has nothing to go by without an expected answer."""
        paths = [
            getattr(self.config, name) for name, field in self.config_class.model_fields.items() if _is_path(field)
        ]
        return any(path and path.split(".")[0] == "expected" for path in paths) if paths else self.compares

    def needs_trace(self, case: Case) -> bool:
        """Whether it cannot score this case without its trace. Scoring then waits for one."""
        return self._has_trace_path

    def lacks_trace(self, case: Case) -> bool:
        return self.reads_trace and not case.trace and self.needs_trace(case)

    def may_give(self, name: str) -> bool:
        """Whether a score or a metric of this name may come of it, beyond its `score_names`."""
        return False

    async def measure(self, runs: list[dict[str, Any]], calls: Calls) -> dict[str, OwnMetric]:
        """Figures of all runs together. It may let CallFailed through."""
        return {}

    def scale(self, name: str) -> Scale:
        """Of a score that has a value."""
        return Scale()

    def threshold(self, name: str) -> float | None:
        given = getattr(self.config, "threshold", None)
        return given.get(name) if isinstance(given, dict) else given

    def true_class(self, case: Case) -> str | None:
        """The class that the item belongs to. The case has no output."""
        return None

    def settled(self, scores: list[Score]) -> list[Score]:
        """With each value held to its scale, and to its threshold if it has one."""
        return [score if score.value is None else self._settle(score, score.value) for score in scores]

    def _settle(self, score: Score, value: float) -> Score:
        scale, threshold = self.scale(score.name), self.threshold(score.name)
        low, high = scale.bounds or (-MAX_VALUE, MAX_VALUE)
        if not low <= value <= high:
            return no_score(score.name, f"The value {value} is not within {low:g} to {high:g}.")
        if threshold is not None and score.passed is not False:
            # A share that is worked out in floats can end a hair short of a threshold that it equals.
            score.passed = round((threshold - value) if scale.lower_is_better else (value - threshold), 12) >= 0
        return score

    def summary(self) -> str:
        """What it checks, in a few words."""
        return ", ".join(self.score_names({}))

    def models(self) -> dict[str, str]:
        """The registered models that it calls, by the field of its config that names each."""
        return {}

    def rubrics(self) -> dict[str, str]:
        """For a judge: the question behind each score, as it was written."""
        return {}

    def user_code(self) -> UserCode | None:
        return None

    def hashed(self) -> Any:
        """The config, as far as it decides the scores. A change of this makes a new version."""
        return self.written

    def fingerprint(self, compared_path: str, models: Mapping[str, Any]) -> str:
        """A hash of all that decides its scores. `models` says what each registered name stands for."""
        outside = [*([compared_path] if self.compares else []), *map(models.get, self.models().values())]
        return digest([self.kind, self.hashed(), outside[0] if len(outside) == 1 else outside or None])

    def broken(self, cause: str, case: Case) -> list[Score]:
        """Its scores for a case that it could not score."""
        return [no_score(name, cause) for name in self.score_names(case.expected) or [self.own_name]]


class Rule(Evaluator[C]):
    makes_calls = False

    @abstractmethod
    def score(self, case: Case) -> list[Score]: ...

    def apply(self, case: Case) -> list[Score]:
        """Its settled scores, or broken ones if the case lacks a trace that it needs."""
        return self.broken(NO_TRACE, case) if self.lacks_trace(case) else self.settled(self.score(case))


class Grader(Evaluator[C]):
    makes_calls = True

    @abstractmethod
    async def grade(self, case: Case, calls: Calls) -> list[Score]:
        """It may let CallFailed through, which breaks all of its scores."""


async def scores_of(evaluator: Evaluator[Any], case: Case, calls: Calls) -> list[Score]:
    """Of either sort of evaluator."""
    if isinstance(evaluator, Rule):
        return evaluator.apply(case)
    assert isinstance(evaluator, Grader)
    if evaluator.lacks_trace(case):
        return evaluator.broken(NO_TRACE, case)
    try:
        return evaluator.settled(await evaluator.grade(case, calls))
    except CallFailed as failure:
        return evaluator.broken(str(failure), case)


def no_score(name: str, cause: str) -> Score:
    """A score that is missing because its evaluator failed."""
    return Score(name, None, shorten(cause, MAX_REASON_LENGTH), broke=True)
