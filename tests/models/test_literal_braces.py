"""What was stored when braces inside text were literal means the same, and hashes the same, after an upgrade."""

import json
from importlib import import_module
from pathlib import Path

from hypothesis import given

from models import migrations
from models.schemas.targets import target_of
from scoring.evaluators import build_evaluator, checks
from scoring.mapping import ItemMapping
from scoring.templates import Template, Text, meaning, meaning_of_body
from tests.support.scoring import braced_text, case

[SCRIPT] = Path(migrations.__file__).parent.glob("versions/*_literal_braces.py")
MIGRATION = import_module(f"models.migrations.versions.{SCRIPT.stem}")
OLD, NEW = "Dear {{ input }}", "Dear {{ '{{' }} input }}"


def documents(text):
    """Each kind of stored document, with `text` in its templates and OLD wherever there is none."""
    url = f"http://127.0.0.1:9/{text}"
    rules = {"checks": [{"name": OLD, "op": "equals", "path": f"output.{text}", "value": {text: [text]}}]}
    judge = {"model": "judge", "criteria": [{"name": OLD, "rubric": text}]}
    code = {"url": "http://127.0.0.1:9/{{x}}", "params": OLD}
    configs = {"assertion": rules, "ai_judge": judge, "code": code}
    return {
        "url": url,
        "configs": configs,
        "pinned": [{"name": kind, "kind": kind, "config": config} for kind, config in configs.items()],
        "mapping": {"input": {"whole": "{{ item.input }}", "inside": text}, "expected": "output"},
        "http": {"kind": "http", "url": url, "template": {"whole": "{{ input }}", "inside": text}},
        "config": {"models": {}, "prompts": {"system": text, "other": OLD}, "params": {}},
        "tools": [{"name": "lookup", "url": url, "description": OLD}],
        "test": {
            "checks": [
                {"op": "reply_omits", "value": text, "description": OLD},
                {"op": "ai_judge", "model": "judge", "rubric": text},
            ]
        },
    }


def rows_with(text):
    """(table, its other columns, its JSON columns). Agent and version 1 are `http`, and 2 `prompt`."""
    new, kept = documents(text), documents(OLD)
    prompt = {"target": {"kind": "prompt"}, "config": new["config"], "tools": new["tools"]}
    measures = {"mapping": new["mapping"], "evaluators": new["pinned"]}

    def draft(system, **parts):
        return {"draft": {"based_on": None, "parts": parts, "values": {"prompts.system": system}}}

    yield "datasets", {"name": "tests/1", "listed": False}, {}
    yield "datasets", {"name": "cases", "listed": True}, {}
    yield "items", {"dataset_id": 1, "id": 1, "added_in": 1}, {"input": [OLD], "expected": new["test"]}
    yield "items", {"dataset_id": 2, "id": 1, "added_in": 1}, {"expected": kept["test"]}
    yield "agents", {"name": "http", "live": 1}, draft(OLD, target=new["http"])
    yield "agents", {"name": "prompt", "live": 1}, draft(text, tools=new["tools"])
    yield "agent_versions", {"agent_id": 1, "number": 1}, {"target": new["http"], "config": kept["config"]}
    yield "agent_versions", {"agent_id": 2, "number": 1}, prompt
    yield "evals", {"agent_id": 1, "dataset_id": 2}, {"mapping": new["mapping"]}
    yield "snapshots", {"version_id": 1, "digest": "hash"}, {"evals": [measures]}
    for kind, config in new["configs"].items():
        yield "evaluators", {"name": kind, "kind": kind}, {"config": config}
    for number, config in ((1, kept["config"]), (2, new["config"])):
        owner = {"agent_id": number, "version_id": number}
        running = {"id": f"exp_{number}", "dataset_id": 2, "status": "running", **owner}
        yield "experiments", running, {"config": config, "override": config, **measures}
        yield "proposals", owner, {"override": config, "tests": [new["test"]]}
        yield "schedules", {"agent_id": number, "name": str(number)}, {"options": {"override": config}}


def test_every_stored_template_is_rewritten_and_nothing_else_is(old_database):
    database, url = old_database("0001"), documents(OLD)["url"]
    database.insert("environments", name="default")
    for table, columns, content in rows_with(OLD):
        owned = {} if table in ("items", "agent_versions") else {"environment_id": 1}
        database.insert(table, **owned, **columns, **content)
    database.insert("endpoints", agent_id=1, version_id=1, code=f"url {url}", url=url)
    database.insert("endpoints", agent_id=2, code=f"url {url}/evaluator", url=f"{url}/evaluator")

    database.upgrade("0004")

    expected = {}
    for table, _, content in rows_with(NEW):
        for column, value in content.items():
            expected.setdefault((table, column), []).append(value)
    for (table, column), values in expected.items():
        stored = [row[column] for row in database.rows(table)]
        assert [json.loads(text) for text in stored if text] == values, (table, column)
    new_url = documents(NEW)["url"]
    assert [(row["code"], row["url"]) for row in database.rows("endpoints")] == [
        (f"url {new_url}", new_url),
        (f"url {url}/evaluator", f"{url}/evaluator"),
    ]
    # Else the unchanged file, whose braces are now placeholders, would find the snapshot in which they are literal.
    assert database.rows("snapshots")[0]["digest"] != "hash"


def test_what_was_rewritten_hashes_as_it_did():
    old, new = documents(OLD), documents(NEW)
    for kind, config in new["configs"].items():
        assert build_evaluator(kind, config).hashed() == old["configs"][kind]
    for target in ("http", "prompt"):

        def content(of, target=target):
            own = (
                {"target": of["http"], "config": old["config"], "tools": [], "image": None} if target == "http" else {}
            )
            return {"target": {"kind": "prompt"}, "config": of["config"], "tools": of["tools"]} | own

        hashed = [target_of(each["target"]).hashed(each) for each in (content(new), content(old))]
        assert hashed[0] == content(old) != hashed[1]
    for before, after in zip(old["test"]["checks"], new["test"]["checks"], strict=True):
        assert checks.substance(after) == {name: value for name, value in before.items() if name != "description"}


def test_what_was_rewritten_does_what_it_did():
    new = documents(NEW)
    [score] = build_evaluator("assertion", new["configs"]["assertion"]).score(case({OLD: {OLD: [OLD]}}))
    assert score.passed is True
    assert ItemMapping(new["mapping"]).input_for(7, None, None) == {"whole": 7, "inside": OLD}


@given(braced_text)
def test_any_stored_text_keeps_its_meaning_and_its_hash(text):
    rewritten = MIGRATION._literal(text)
    assert (Text(rewritten, ()).fill({}), meaning(rewritten)) == (text, text)
    in_mapping = MIGRATION._mapping({"input": [text]})
    assert ItemMapping(in_mapping).input_for(7, None, None) == [text]
    if not MIGRATION._IN_A_REQUEST.fullmatch(text):
        body = MIGRATION._target({"template": {text: text}})["template"]
        assert Template(body, ()).fill({}) == meaning_of_body(body) == {text: text}
