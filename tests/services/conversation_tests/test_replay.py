"""Tests that are saved from conversations."""

import json

import pytest

from tests.support.conversations import add_test, exchange, run_tests, says, tool_agent, turns_of
from tests.support.data import public_json
from tests.support.server import eventually

NO_DIVERGENCE = {"op": "no_divergence"}


def save(api, messages, *checks, **test):
    conversation = api.post("/agents/agent/conversations", messages=messages)["id"]
    return conversation, add_test(api, *checks, type="conversation", conversation=conversation, **test)


def own_recordings():
    user = exchange("I am Ada", "get_user_details", '{"user_id": "ada"}', '{"seats": ["4A"]}')
    # The same call has another answer the second time.
    seats = [exchange("Is 4B free?", "find_seat", '{"seat": "4B"}', answer)[:3] for answer in ("yes", "no")]
    return [[*user, *seats[0], *seats[1][1:], {"role": "assistant", "content": "It has just gone."}], user]


def airline_recordings():
    return [each["traj"] for each in public_json("tau-bench/gpt-4o-airline.json")]


@pytest.mark.parametrize(
    ("read", "conversations", "tool_calls", "first_user"),
    [(own_recordings, 2, 4, "ada"), (airline_recordings, 200, 1164, "mia_li_3668")],
)
def test_recordings_replay_without_diverging(api, serve, read, conversations, tool_calls, first_user):
    recordings = read()
    wrong_answers, tamper = [], []

    def repeats_the_recording(call, tools):
        messages = recordings[call["context"]["eval"]["recorded_holds"][0]["recording"]]
        turn = turns_of(messages)[len(call["messages"]) // 2]
        for message, following in zip(turn, [*turn[1:], None], strict=True):
            for made in message.get("tool_calls") or ():
                arguments = json.loads(made["function"]["arguments"])
                if tamper and "user_id" in arguments:
                    arguments["user_id"] = tamper.pop()
                if tools(made["function"]["name"], **arguments) != {"result": following["content"]}:
                    wrong_answers.append(made)
        return turn[-1]["content"] if turn[-1]["role"] == "assistant" else ""

    agent = tool_agent(serve, repeats_the_recording)
    api.add_agent(agent.url)
    for number, messages in enumerate(recordings):
        save(api, messages, NO_DIVERGENCE, recorded_holds=[{"recording": number}])

    experiment = run_tests(api)

    assert (experiment["summary"]["items_passed"], wrong_answers) == (conversations, [])
    assert sum(len(run["tool_calls"]) for run in api.runs(experiment)) == tool_calls

    tamper.append("someone_else")
    [run] = api.runs(run_tests(api, tests=[1]))

    [diverged] = [call for call in run["tool_calls"] if "divergence" in call]
    assert (run["outcome"], diverged["name"], agent.ran) == ("failed", "get_user_details", [])
    assert diverged["divergence"]["paths"] == ["/user_id"]
    assert diverged["divergence"]["nearest"]["arguments"] == {"user_id": first_user}


def test_hidden_fields_match_and_ignored_paths_do_not_count(api, serve, server):
    sent = {"to": "a@example.com", "body": "Reworded", "password": "hunter-replay"}
    api.add_agent(tool_agent(serve, lambda _, tools: tools("email", **sent).get("result", "")).url)
    messages = exchange("Mail it", "email", json.dumps(sent | {"body": "Hello"}), "sent", "It was sent.")
    _, test = save(api, [*messages, {"role": "user", "content": "Bye"}], NO_DIVERGENCE, says("sent"))

    def outcome():
        return api.runs(run_tests(api))[0]["outcome"]

    assert outcome() == "failed"
    assert api.patch(f"/agents/agent/tests/{test}", ignore=["email:/body"])["says"] == ["Mail it"]
    assert outcome() == "passed"
    sent["password"] = "another"
    assert outcome() == "failed"
    assert server.tables_holding("hunter-replay") == []


def test_a_hidden_answer_can_be_passed_on_under_another_name(api, serve):
    def behave(call, tools):
        issue = json.loads(tools("create")["result"])["key"]
        return tools("close", issue=issue)["result"] + call["context"]["eval"]["recorded_holds"][0]["key"]

    api.add_agent(tool_agent(serve, behave).url)
    messages = (
        exchange("Hi", "create", "{}", '{"key": "OPS-7"}')[:3]
        + exchange("", "close", '{"issue": "OPS-7"}', "closed ")[1:]
    )
    save(api, messages, NO_DIVERGENCE, recorded_holds=[{"key": "as asked", "decision": "approve"}])

    [run] = api.runs(run_tests(api))

    assert (run["outcome"], run["output"]) == ("passed", "closed as asked")


def test_a_check_that_the_recording_fails_is_refused(api):
    api.post("/agents", name="agent")
    conversation, test = save(api, exchange("Hi", "lookup", "{}", ""), says("done"))
    body = {"name": "t", "type": "conversation", "conversation": conversation, "checks": [says("dnoe")]}

    assert "itself fails" in api.refused(422, "POST", "/agents/agent/tests", body)["detail"]
    api.refused(422, "POST", f"/agents/agent/tests/{test}/checks", {"op": "tool_called", "tool": "lokup"})
    api.refused(422, "PATCH", f"/agents/agent/tests/{test}/checks/check-1-1", {"value": "dnoe"})


def test_a_test_outlives_the_purge_and_its_conversation(api, serve, server):
    api.add_agent(tool_agent(serve, lambda _, tools: tools("lookup")["result"]).url)
    conversation, test = save(api, exchange("Hi", "lookup", "{}", "found", "found"), NO_DIVERGENCE, says("found"))
    old, recent = run_tests(api), run_tests(api)
    aged = "now() - interval '91 days'"
    server.sql(f"UPDATE conversations SET updated_at = {aged} WHERE id = %s", conversation)
    server.sql(f"UPDATE tool_calls SET created_at = {aged} WHERE starts_with(run_id, %s)", old["id"])

    server.temporal(lambda client: client.get_schedule_handle("purge-tool-calls").trigger())

    path = f"/agents/agent/conversations/{conversation}"
    eventually(lambda: api.get(path)["tool_calls"] == "purged")
    assert [message["role"] for message in api.get(path)["messages"]] == ["user", "assistant"]
    assert [len(api.runs(each)[0]["tool_calls"]) for each in (old, recent)] == [0, 1]
    api.refused(422, "POST", "/agents/agent/tests", {"name": "t", "type": "conversation", "conversation": conversation})
    api.delete(path)
    assert api.get(f"/agents/agent/tests/{test}")["conversation_gone"]
    assert run_tests(api)["summary"]["items_passed"] == 1
