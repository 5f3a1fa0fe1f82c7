"""An eval file as the server takes it, and what applying it made."""

from typing import Annotated

from pydantic import ConfigDict, Field

from models.enums import MonitorUnit
from models.schemas.agents import NewModel, VersionSpec, VersionView
from models.schemas.base import Label, Name, Reply, Request
from models.schemas.comparisons import SavedBaseline
from models.schemas.conversation_tests import NewTest
from models.schemas.evals import EvalChange, NewEvaluator, Require
from models.schemas.experiments import NewExperiment
from models.schemas.imports import Columns, ReadOptions
from models.schemas.monitors import MonitorSettings


class FileAgent(VersionSpec):
    name: Name


class DatasetFile(Request, ReadOptions):
    filename: Label
    content: str = Field(description="The file, gzipped, in base64.")
    columns: Columns | None = None


class FileRequire(Require):
    """A number may come as text, since that is how an eval file fills in `${NAME}`."""

    model_config = ConfigDict(strict=False)


class FileSettings(EvalChange):
    require: FileRequire | None = None


class FileEval(Request):
    name: Name
    dataset: Name | None = Field(default=None, description="A stored dataset, when there is no `file`.")
    file: DatasetFile | None = None
    capability: Name | None = None
    evaluators: list[NewEvaluator | Name] = Field(default=[], max_length=20, description="A name is a stored one.")
    settings: FileSettings = FileSettings()


class FileMonitor(MonitorSettings):
    """A number may come as text, as in `FileRequire`."""

    model_config = ConfigDict(strict=False)

    name: Name
    evaluators: list[NewEvaluator | Name] = Field(
        min_length=1, max_length=20, description="A name is one of the file's, or a stored one."
    )
    unit: MonitorUnit = Field(default="run", description="Whether it scores each run, or each whole session.")


class EvalFile(Request):
    origin: Label = Field(description="Tells this file from every other. It changes only what has its origin.")
    former_origins: list[Label] = Field(default=[], max_length=5, description="What these made becomes this file's.")
    project: Label | None = Field(default=None, description="What the pages call the file.")
    branch: Label | None = Field(default=None, description="Unless it is the main one. Nothing shared then changes.")
    agent: FileAgent
    models: list[NewModel] = []
    evals: list[FileEval] = Field(default=[], max_length=200)
    tests: list[NewTest] = Field(default=[], max_length=5000)
    monitors: list[FileMonitor] = Field(default=[], max_length=50)
    saved_versions: dict[Label, Label | None] = Field(
        default={},
        max_length=1000,
        description="By eval, the fingerprint that a saved report's baseline ran. They stand for the live version.",
    )
    saved_tests: list[Label] = Field(default=[], max_length=5000, description="The names of that report's tests.")


class NewFileExperiment(NewExperiment):
    saved_baseline: SavedBaseline | None = Field(default=None, description="Compare with this, not with a stored run.")
    no_regression: bool = Field(default=False, description="Require this too, whatever the eval does.")
    never_baseline: bool = Field(default=False, description="For a run that leaves out the file's other evals.")


class SelectionWanted(Request):
    evals: list[Name] | None = Field(default=None, max_length=200, description="Their stored names. By default all.")
    tests: bool = Field(default=True, description="Whether to look among the conversation tests too.")
    items: list[Annotated[str, Field(max_length=1000)]] = Field(
        default=[], max_length=10_000, description="Each a case's own id, the number of one without, or a test's name."
    )
    failed: bool = Field(default=False, description="In place of `items`: those whose latest result fell short.")


class Selected(Reply):
    evals: dict[str, list[int]] = Field(description="For each eval, what to start it with as `items`. May be empty.")
    tests: list[int]


class AppliedEval(Reply):
    name: str = Field(description="The stored name: the file's own, unless something else has that.")
    dataset: str
    evaluators: list[str] = Field(description="Their stored names, in the file's order.")
    origin: str | None = Field(description="That of the items which the file made.")
    notes: list[str] = Field(description="What the reader of the dataset file wants the user to know.")


class AppliedMonitor(Reply):
    name: str = Field(description="The stored name: the file's own, unless another monitor of the agent has that.")
    evaluators: list[str] = Field(description="Their stored names, in the file's order.")


class Applied(Reply):
    branch: str | None
    agent: str
    version: VersionView
    evals: list[AppliedEval]
    tests: list[int] = Field(description="The ids of the file's conversation tests.")
    monitors: list[AppliedMonitor] = Field(default=[], description="A branch stores none.")
    dropped: list[str] = Field(description="The live version's evals and tests that the file lacks, if it has another.")
    had_no_regression: bool = Field(description="The file that lacks them required it before.")
    snapshot: int = Field(description="Start experiments from this, to test exactly what was applied.")
    endpoint: int | None = Field(description="Where a branch gave a version another address: the one to try first.")
