"""Keep braces literal wherever they were, now that placeholders are filled inside text.

Hashes need no change: text without placeholders hashes the same however its braces are spelled.
"""

import json
import re
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

# What is now read as a placeholder, or refused as a slip.
_NOW_SPECIAL = re.compile(r"""\{\{(?:\s*(?:'[^']*'|"[^"]*")\s*\}\}|[^{}]*\}\}|\{?\s*[^\W\d])""")
# Until now, only a whole string could be a placeholder. In a mapping, it also had to start with `item`.
_IN_A_REQUEST = re.compile(r"\{\{[^{}]*\}\}")
_IN_A_MAPPING = re.compile(r"\{\{\s*item\.[^{}]*\}\}")

_TEST_DATASETS = "SELECT id FROM datasets WHERE NOT listed AND starts_with(name, 'tests/')"


def upgrade() -> None:
    _endpoints()
    prompt_versions = _prompt_versions()
    _rewrite("agent_versions", "target", lambda row, target: _target(target))
    _rewrite("agent_versions", "tools", lambda row, tools: _tools(tools))
    _rewrite("agent_versions", "config", _for_prompts(lambda row: row.id in prompt_versions.values()))
    _rewrite("agents", "draft", lambda row, draft: _draft(row, draft, prompt_versions))
    _rewrite("evaluators", "config", lambda row, config: _config(row.kind, config))
    _rewrite("evals", "mapping", lambda row, mapping: _mapping(mapping))

    of_a_prompt_version = _for_prompts(lambda row: row.version_id in prompt_versions.values())
    _rewrite("experiments", "mapping", lambda row, mapping: _mapping(mapping))
    _rewrite("experiments", "evaluators", lambda row, pinned: _pinned(pinned))
    _rewrite("experiments", "config", of_a_prompt_version)
    _rewrite("experiments", "override", of_a_prompt_version)
    _rewrite("proposals", "override", of_a_prompt_version)
    _rewrite("proposals", "tests", lambda row, tests: [_test(test) for test in tests])
    _rewrite("schedules", "options", lambda row, options: _schedule(row, options, prompt_versions))

    tests = _rewrite("items", "expected", lambda row, test: _test(test), f"dataset_id = ANY(ARRAY({_TEST_DATASETS}))")
    plans = _rewrite("snapshots", "evals", lambda row, evals: [_plan(plan) for plan in evals])
    # A snapshot is found by a hash of its file. The same file now means something else, so it must not find this one.
    forget = "UPDATE snapshots SET digest = digest || ' literal' WHERE id = ANY(:ids) OR (:tests AND test_ids <> '[]')"
    _run(forget, ids=[row.id for row in plans], tests=bool(tests))


def _run(query: str, **values: Any) -> sa.CursorResult[Any]:
    return op.get_bind().execute(sa.text(query), values)


def _rewrite(table: str, column: str, change: Callable[[Any, Any], Any], where: str = "true") -> list[Any]:
    """Gives `change` each row, and its JSON in `column`, that has braces there. Returns the rows that changed."""
    changed = []
    for row in _run(f"SELECT ctid::text AS place, * FROM {table} WHERE {where} AND strpos({column}, '{{{{') > 0").all():
        before = json.loads(getattr(row, column))
        if (after := change(row, before)) != before:
            text = json.dumps(after, separators=(",", ":"))
            _run(f"UPDATE {table} SET {column} = :text WHERE ctid = CAST(:place AS tid)", text=text, place=row.place)
            changed.append(row)
    return changed


def _literal(node: Any, kept: re.Pattern[str] | None = None) -> Any:
    """JSON in which nothing is a placeholder, except for the strings that `kept` matches whole."""
    if isinstance(node, dict):
        return {_literal(key): _literal(child, kept) for key, child in node.items()}
    if isinstance(node, list):
        return [_literal(child, kept) for child in node]
    if not isinstance(node, str) or not _NOW_SPECIAL.search(node) or (kept and kept.fullmatch(node)):
        return node
    return node.replace("{{", "{{ '{{' }}")


def _at(holder: Any, key: str, change: Callable[[Any], Any] = _literal) -> Any:
    """A copy of an object with `change` applied to one of its values, if it has that one."""
    return holder | {key: change(holder[key])} if holder and holder.get(key) is not None else holder


def _each(change: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda entries: [change(entry) for entry in entries]


def _target(target: Any) -> Any:
    return _at(_at(target, "url"), "template", lambda template: _literal(template, _IN_A_REQUEST))


def _tools(tools: Any) -> Any:
    return [_at(tool, "url") for tool in tools]


def _instructions(config: Any) -> Any:
    return _at(config, "prompts", lambda prompts: _at(prompts, "system"))


def _for_prompts(is_of_a_prompt_agent: Callable[[Any], bool]) -> Callable[[Any, Any], Any]:
    """The prompts of any other agent go to its own code, as they are."""
    return lambda row, config: _instructions(config) if is_of_a_prompt_agent(row) else config


def _prompt_versions() -> dict[tuple[int, int], int]:
    """Their ids, by agent and number."""
    rows = _run("SELECT id, agent_id, number, target FROM agent_versions WHERE strpos(target, '\"prompt\"') > 0")
    return {(row.agent_id, row.number): row.id for row in rows if json.loads(row.target)["kind"] == "prompt"}


def _draft(agent: Any, draft: Any, prompt_versions: dict[tuple[int, int], int]) -> Any:
    target = draft["parts"].get("target")
    is_prompt = target["kind"] == "prompt" if target else (agent.id, draft["based_on"] or agent.live) in prompt_versions
    draft = _at(draft, "parts", lambda parts: _at(_at(parts, "target", _target), "tools", _tools))
    if not is_prompt:
        return draft
    return _at(draft, "values", lambda values: _at(values, "prompts.system"))


def _schedule(schedule: Any, options: Any, prompt_versions: dict[tuple[int, int], int]) -> Any:
    live = _run("SELECT live FROM agents WHERE id = :id", id=schedule.agent_id).scalar()
    is_prompt = (schedule.agent_id, options.get("version") or live) in prompt_versions
    return _at(options, "override", _instructions) if is_prompt else options


def _mapping(mapping: Any) -> Any:
    return _at(mapping, "input", lambda template: _literal(template, _IN_A_MAPPING))


def _config(kind: str, config: Any) -> Any:
    if kind == "assertion":
        return _at(config, "checks", _each(lambda check: _at(_at(check, "path"), "value")))
    if kind == "ai_judge":
        return _at(config, "criteria", _each(lambda criterion: _at(criterion, "rubric")))
    return config


def _pinned(evaluators: Any) -> Any:
    return [each | {"config": _config(each["kind"], each["config"])} for each in evaluators]


def _plan(plan: Any) -> Any:
    return _at(_at(plan, "mapping", _mapping), "evaluators", _pinned)


def _test(test: Any) -> Any:
    return _at(test, "checks", _each(lambda check: _at(_at(check, "value"), "rubric")))


def _endpoints() -> None:
    """An endpoint of a version without an image is found by that version's URL. Those of evaluators are not filled."""
    versions = _run("SELECT agent_id, target FROM agent_versions WHERE strpos(target, '{{') > 0")
    own = {(row.agent_id, f"url {json.loads(row.target).get('url')}") for row in versions}
    query = "SELECT id, agent_id, code, url FROM endpoints WHERE agent_id IS NOT NULL AND strpos(code || url, '{{') > 0"
    for row in _run(query).all():
        by_url = (row.agent_id, row.code) in own
        if by_url or row.code.startswith("image "):
            code = _literal(row.code) if by_url else row.code
            update = "UPDATE endpoints SET code = :code, url = :url WHERE id = :id"
            _run(update, code=code, url=_literal(row.url), id=row.id)
