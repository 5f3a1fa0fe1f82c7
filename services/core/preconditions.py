"""A save that rests on a stale read is refused, with what has changed.

An ETag is a short hash of each field that can be edited. So the server can name the fields that have changed since
a read without remembering the read, and it notices a change whichever way it was made: a form, a file or an import.
"""

from collections.abc import Callable, Sequence
from typing import Any

from pydantic import BaseModel

from models.schemas.accounts import PersonView, RoleChange
from models.schemas.agents import PARTS, AgentChange, AgentView, DraftView, ModelSettings, ModelView, VersionView
from models.schemas.annotations import JudgedScore
from models.schemas.conversation_tests import Check, TestChange, TestDetail, TestView
from models.schemas.datasets import DatasetChange, DatasetView, ItemChange, ItemView
from models.schemas.evals import EvalChange, EvaluatorChange, EvaluatorView, EvalView
from models.schemas.monitors import MonitorChange, MonitorView
from models.schemas.production import CollectRuleView, NewCollectRule
from models.schemas.rollouts import RolloutChange, RolloutView
from models.schemas.schedules import ScheduleChange, ScheduleView
from models.schemas.webhooks import WebhookChange, WebhookView
from models.tables.agents import Agent
from models.tables.evals import Evaluator
from models.tables.runs import StoredScore
from scoring.values import digest, json_equal
from services.core.errors import Conflict, DomainError

Fields = dict[str, Any]
HASH_LENGTH = 10


class Stale(DomainError):
    status = 412


def _set_by(change: type[BaseModel]) -> Callable[[Any], Fields]:
    """The fields that the request `change` can set. Secrets are in no view, and so are left out."""
    return lambda view: {name: getattr(view, name) for name in change.model_fields if hasattr(view, name)}


def _of_test(test: TestView) -> Fields:
    # A check is shown with its latest result, and a new result is no edit.
    checks = [{name: check[name] for name in check if name in Check.model_fields} for check in test.checks]
    return _set_by(TestChange)(test) | {"checks": checks}


def _of_draft(draft: DraftView) -> Fields:
    config = {f"config.{group}": draft.config[group] for group in sorted(draft.config)}
    return config | {part: getattr(draft, part) for part in PARTS}


# Everything that can be edited: its view or its row, and how to take the editable fields from it.
EDITABLE: dict[type, Callable[[Any], Fields]] = {
    Agent: _set_by(AgentChange),
    AgentView: _set_by(AgentChange),
    CollectRuleView: _set_by(NewCollectRule),
    DatasetView: _set_by(DatasetChange),
    DraftView: _of_draft,
    Evaluator: _set_by(EvaluatorChange),
    EvaluatorView: _set_by(EvaluatorChange),
    EvalView: _set_by(EvalChange),
    ItemView: _set_by(ItemChange),
    JudgedScore: lambda judged: {"should_pass": judged.mark and judged.mark.right == judged.passed},
    ModelView: _set_by(ModelSettings),
    MonitorView: _set_by(MonitorChange),
    PersonView: _set_by(RoleChange),
    RolloutView: _set_by(RolloutChange),
    ScheduleView: _set_by(ScheduleChange),
    StoredScore: lambda label: {"should_pass": label.passed},
    TestDetail: _of_test,
    TestView: _of_test,
    # Only its headers can be edited, and they are meant for the URL that was read.
    VersionView: lambda version: {"url": version.target.get("url")},
    WebhookView: _set_by(WebhookChange),
}


def editable_fields(view: Any) -> Fields:
    """A dict is taken to be those fields already."""
    return view if isinstance(view, dict) else {name: _plain(each) for name, each in EDITABLE[type(view)](view).items()}


def _plain(value: Any) -> Any:
    return value.model_dump(mode="json") if isinstance(value, BaseModel) else value


def _hashes(fields: Fields) -> list[str]:
    return [digest(value)[:HASH_LENGTH] for value in fields.values()]


def etag_of(fields: Fields) -> str:
    return "-".join(_hashes(fields))


def require_etag(view: Any, etags: Sequence[str]) -> None:
    """Refuse unless `view` still has one of these ETags. An empty one stands for a read that found nothing."""
    fields = editable_fields(view)
    if etag_of(fields) in etags:
        return
    read = dict(zip(fields, etags[0].split("-"), strict=False))
    changed = [name for name, now in zip(fields, _hashes(fields), strict=True) if read.get(name) != now] or list(fields)
    raise Stale(
        f"This has changed since you read it, in {', '.join(changed)}. Nothing was saved; read it again.",
        etag=etag_of(fields),
        changes=[{"field": name, "current": fields[name]} for name in changed],
    )


def require_unchanged(view: Any, basis: Any, error: str) -> None:
    """The same for an edit that the server itself has worked out, from `basis`, and saves later."""
    fields, before = editable_fields(view), editable_fields(basis)
    changes = [
        {"field": name, "before": before[name], "current": value}
        for name, value in fields.items()
        if not json_equal(value, before[name])
    ]
    if changes:
        raise Conflict(error, etag=etag_of(fields), changes=changes)
