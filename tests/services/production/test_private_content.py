"""What a deleted conversation said stays gone, and an invoked run's secret fields are its agent's and its caller's."""

import json
from datetime import UTC, datetime, timedelta

from tests.support.conversations import add_test, says
from tests.support.production import decide, invoke, report, run
from tests.support.server import eventually
from tests.support.traces import CHAIN, LLM, export, json_span

CONVERSATIONS = "/agents/agent/conversations"


def said_in(api, conversation):
    return [message["content"] for message in api.get(f"{CONVERSATIONS}/{conversation['id']}")["messages"]]


def test_a_deleted_conversation_does_not_come_back_with_its_sessions_next_run(api, server):
    text = "quagga-deleted"
    details = {"tool_calls": [{"name": "note", "result": text}], "holds": [{"item": text, "decision": "approve"}]}
    first = run(1, session="s", input=text, output=text, metadata=text, duration=2, **details)
    report(api, first, run(2, session="s", input=text, error=text), run(3, session="other"))
    [deleted] = [each for each in api.every(CONVERSATIONS) if each["session_id"] == "s"]

    api.delete(f"{CONVERSATIONS}/{deleted['id']}")
    report(api, first, run(4, session="s"))

    assert [said_in(api, each) for each in api.every(CONVERSATIONS)] == [["q4", "a4"], ["q3", "a3"]]
    assert server.tables_holding(text) == []
    assert [each["conversation_deleted"] for each in api.every("/runs", session="s")] == [False, True, True]
    assert api.get("/metrics")["total"]["runs"] == 4


def test_an_invoked_agent_is_not_told_the_deleted_turns(api, serve, server):
    def behave(call):
        asks = call["input"] != "Hello" and not call["context"]["holds"]
        return {"hold": {"key": "k", "question": call["input"], "item": 1}} if asks else {"output": "Done."}

    api.add_agent((agent := serve(behave)).url)
    decide(api, invoke(api, "tapir-deleted", session="s"), "approve")

    api.delete(f"{CONVERSATIONS}/{api.every(CONVERSATIONS)[0]['id']}")
    invoke(api, "Hello", session="s")

    assert agent.calls[-1]["messages"] == [{"role": "user", "content": "Hello"}]
    assert server.tables_holding("tapir-deleted") == []


def test_a_resent_span_does_not_bring_a_deleted_conversation_back(api, server):
    root = json_span(1, None, CHAIN | {"shipworthy.agent": "agent", "output.value": "dugong-deleted"})
    api.post("/agents", name="agent")
    export(api, root)
    [conversation] = eventually(lambda: api.every(CONVERSATIONS))
    api.delete(f"{CONVERSATIONS}/{conversation['id']}")
    assert server.tables_holding("dugong-deleted") == []

    export(api, root, json_span(2, 1, LLM))

    eventually(lambda: not server.tables_holding("dugong-deleted"))
    assert (api.every(CONVERSATIONS), [each["output"] for each in api.every("/runs")]) == ([], [None])


def test_a_session_stays_held_out_after_its_conversation_is_deleted(api):
    builder = api.as_role("builder")
    report(api, run(1, session="s", output="The code is 4711."), run(2, session="other"))
    [source] = [each for each in api.every(CONVERSATIONS) if each["session_id"] == "s"]
    held = add_test(api, says("4711"), type="conversation", conversation=source["id"], held_out=True)

    api.delete(f"{CONVERSATIONS}/{source['id']}")
    report(api, run(3, session="s", output="As I said, the code is 4711."))
    sequel = api.every(CONVERSATIONS)[0]
    add_test(api, says("4711"), name="sequel", type="conversation", conversation=sequel["id"])

    assert [each["session_id"] for each in builder.every(CONVERSATIONS)] == ["other"]
    builder.refused(404, "GET", f"{CONVERSATIONS}/{sequel['id']}")
    assert "4711" not in json.dumps([builder.get(f"/agents/agent/tests/{test}") for test in (held, held + 1)])
    assert api.get(f"/agents/agent/tests/{held}")["conversation_gone"]


def test_an_invoked_runs_secret_fields_reach_only_its_agent_and_its_caller(api, serve, server):
    given, answer = {"user": "ann", "password": "in-plain-sight"}, {"state": "in", "access_token": "out-plain-sight"}

    def behave(call):
        return {"output": answer} if call["context"]["holds"] else {"hold": {"key": "k", "question": "?", "item": 1}}

    api.add_agent((agent := serve(behave)).url)
    api.post("/datasets", name="cases"), api.post("/datasets", name="collected")
    api.put("/datasets/collected/collect-rule", agent="agent", when="decided", to="draft")
    request = {"params": {"wait": 60}, "headers": {"Idempotency-Key": "once"}}
    done = decide(api, api.ok("POST", "/agents/agent/runs", {"input": given}, **request), "approve")
    item = api.post("/datasets/cases/runs", run=done["id"])

    assert [call["input"] for call in agent.calls] == [given, given]
    assert (done["input"], done["output"]) == (given, answer)
    assert api.ok("POST", "/agents/agent/runs", {"input": given}, **request)["output"] == answer
    api.refused(409, "POST", "/agents/agent/runs", {"input": given | {"password": "another"}}, **request)
    assert (item["input"]["user"], item["input"]["password"][:8], item["expected"]["state"]) == (
        "ann",
        "[hidden:",
        "in",
    )
    others = [api.as_role(role).get(f"/runs/{done['id']}") for role in ("viewer", "builder", "member", "admin")]
    assert [each["input"] for each in (*others, *api.every("/runs"))] == [item["input"]] * 5
    assert [each["expected"] for each in api.every("/datasets/collected/items")] == [others[0]["output"]]
    assert server.tables_holding("plain-sight") == []


def test_a_sessions_agent_gets_the_earlier_turns_with_their_secret_fields(api, serve, server):
    given, answer = {"user": "ann", "password": "first-turn-secret"}, {"api_key": "first-turn-secret"}
    api.add_agent((agent := serve(lambda call: {"output": answer})).url)

    invoke(api, given, session="s"), invoke(api, given, session="s")

    assert [json.loads(message["content"]) for message in agent.calls[1]["messages"]] == [given, answer, given]
    assert server.tables_holding("first-turn-secret") == []


def test_a_run_that_was_stored_as_it_came_is_shown_and_copied_hidden(api, serve, server):
    api.add_agent(serve(lambda call: {"output": 1}).url)
    api.post("/datasets", name="cases")
    old = invoke(api, 1)["id"]
    as_released = "UPDATE production_runs SET input = %s, token_id = NULL WHERE id = %s"
    server.sql(as_released, json.dumps({"password": "hunter22"}), old)

    shown = api.as_role("viewer").get(f"/runs/{old}"), api.post("/datasets/cases/runs", run=old)

    assert [each["input"]["password"][:8] for each in shown] == ["[hidden:"] * 2


def test_an_upgrade_keeps_deleted_conversations_deleted_and_finds_each_tests_session(old_database):
    database, long_ago = old_database("0001"), datetime.now(UTC) - timedelta(days=2)
    owner = {"environment_id": database.insert("environments", name="default")["id"]}
    agent = {"agent_id": database.insert("agents", name="agent", **owner)["id"]}
    said = {name: [{"role": "user", "content": name}] for name in ("kept", "unrelated", "came back", "deleted")}
    conversations = {}
    for session in said:
        turn = {"id": session, "session": session, "status": "completed", "created_at": long_ago, "input": '"q"'}
        database.insert("production_runs", **turn, **owner, **agent)
        if session != "deleted":
            made = database.insert("conversations", session_id=session, messages=said[session], **owner, **agent)
            conversations[session] = made["id"]
    for number, (session, source) in enumerate([("kept", conversations["kept"]), ("came back", 98), ("deleted", 99)]):
        saved = {"created_at": long_ago + timedelta(days=1), "recording": {"transcript": said[session]}}
        database.insert("agent_tests", id=number, conversation_id=source, **saved, **agent)

    database.upgrade("0003")

    assert [test["session_id"] for test in database.rows("agent_tests")] == ["kept", "came back", None]
    runs = database.rows("production_runs")
    assert [(each["id"], each["input"]) for each in runs if each["conversation_deleted"]] == [("deleted", '"q"')]
