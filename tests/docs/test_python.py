"""The examples in Python. Those that are agents answer real runs, through a stand-in that calls them."""

import asyncio

import shipworthy
from tests.support.manual import examples
from tests.support.production import decide, invoke
from tests.support.server import eventually
from tests.support.stand_ins import echo


def answering_with(function):
    """A stand-in's behaviour: `function(input, context)` as an agent in an endpoint of the user's own."""

    def reply(call):
        with shipworthy.serving(call) as context:
            try:
                return {"output": function(call["input"], context)}
            except shipworthy.Hold as hold:
                return {"hold": {"key": hold.key, "question": hold.question, "item": hold.item}}

    return lambda call: asyncio.to_thread(reply, call)


@examples(agent="sdk.md#the-python-sdk", run="sdk.md#the-python-sdk:2")
def test_the_sdks_agent(agent, run, project, terminal):
    my_model = """
async def my_model(model, system, question):
    from types import SimpleNamespace
    return SimpleNamespace(text=f"{model}: {system}", input_tokens=900, output_tokens=80)
"""
    project.write(agent.runnable() + my_model, cases=[{"input": "Why?", "expected": "gpt-5.4-mini: Answer briefly."}])
    terminal.follow(run)


@examples(script="sdk.md#the-client")
def test_the_client(script, python, api, serve, tmp_path, capsys):
    api.add_eval(serve(echo).url, [])
    (tmp_path / "more.csv").write_text("Question,Answer\nright,right\nwrong,other\n")
    python(script)
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["wrong"] * 3


@examples(script="sdk.md#the-client:2")
def test_an_edit_with_an_etag(script, python, api):
    api.add_dataset([{"input": "Where?", "expected": " Oslo "}])
    python(script)
    assert api.get("/datasets/cases/items/1")["expected"] == "Oslo"


@examples(tools="tools.md#in-python")
def test_tools(tools, python, api, support):
    def search(query):
        return f"found {query}"

    def send_email(to):
        return "sent"

    made = python(tools, search=search, send_email=send_email)
    assert made["tools"][0]("it") == "found it"  # Outside a run.

    support.behave = answering_with(lambda given, _: [made["find_order"]("7"), asyncio.run(made["refund"]("7", 40))])
    waiting = invoke(api, "Refund order 7.", "support")
    assert waiting["status"] == "waiting"
    assert [call["name"] for call in decide(api, waiting, "approve")["tool_calls"]] == ["find_order", "refund"]


@examples(asking="production.md#holds")
def test_a_hold(asking, python, api, support):
    support.behave = answering_with(python(asking, shipworthy=shipworthy, pay_back=lambda order: order)["refund"])
    waiting = invoke(api, {"amount": 40}, "support")
    assert decide(api, waiting, "edit", item={"amount": 30})["output"] == {"amount": 30}


@examples(remembering="production.md#memory")
def test_memory(remembering, python, api, support):
    support.behave = answering_with(lambda _, context: bool(python(remembering, context=context)))
    assert invoke(api, "Hello", "support")["status"] == "completed"
    assert [(each["key"], each["value"]) for each in api.every("/agents/support/memory")] == [("last-order/ann", 7)]


@examples(add="files.md#files", post="files.md#files:2", reading="files.md#in-the-agent")
def test_files(add, post, reading, terminal, project, python, api, support):
    api.add_dataset([], "cards")
    (project.folder / "cards").mkdir()
    (project.folder / "cards" / "one.jpg").write_bytes(b"one")
    (project.folder / "card.jpg").write_bytes(b"another")
    terminal.follow(add, post)
    items = api.every("/datasets/cards/items")
    assert [item["metadata"]["filename"] for item in items] == ["one.jpg", "card.jpg"]

    read_card = python(reading, shipworthy=shipworthy, my_model=bytes.decode)["read_card"]
    support.behave = answering_with(lambda given, context: read_card(**given, context=context))
    assert invoke(api, items[1]["input"], "support")["output"] == "another"


@examples(watching="production.md#report-runs", session="production.md#report-runs:2")
def test_the_reporter(watching, session, python, api):
    made = python(watching, shipworthy=shipworthy)
    made["answer"]("Where is order 7?")
    python(
        session, reporter=made["reporter"], question="Refund it.", chat_id="a", order={}, edited_order={}, reply="Done."
    )
    assert made["reporter"].flush(60)
    assert {run["output"] for run in api.every("/runs")} == {"On its way.", "Done."}


@examples(reading="shipping.md#the-live-config-in-production")
def test_the_live_config(reading, python, api, support):
    api.patch("/agents/support/draft", config={"models": {"main": "published"}})
    api.post("/agents/support/publish")
    answer = python(reading, my_model=lambda model, question: model)["answer"]
    eventually(lambda: answer("Why?") == "published")
