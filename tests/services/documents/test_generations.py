"""From documents to proposed cases, and from those to items."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from activities import contracts
from scoring.documents.prompts import NO_ANSWER
from services.documents.writing import AT_ONCE
from tests.support.documents import (
    GENERATIONS,
    add_document,
    add_writer,
    cases_of,
    facts,
    generate,
    kind_of,
    pdf,
    writer,
)
from tests.support.server import eventually
from tests.support.stand_ins import chat_reply, echo, gated, model_error

ITEMS = "/datasets/cases/items"


def reasons(generation):
    return {each["reason"]: each["count"] for each in generation["dropped"]}


def test_cases_are_priced_written_and_added_only_when_accepted(api, serve):
    model = add_writer(api, serve)
    add_document(api, "a.md", f"# Prices\n\n{facts(1, 2)}")
    scan = add_document(api, "b.pdf", pdf([], ["Part 3 costs 1003 euros, with all of its screws."]))
    assert (scan["pages"], scan["pages_without_text"]) == (2, 1)
    estimate = api.post(f"{GENERATIONS}/estimate", count=4, unanswerable=0.25)
    assert (estimate["questions"], estimate["unanswerable"], estimate["calls"], model.calls) == (4, 1, 4, [])

    generation = generate(api, count=4, unanswerable=0.25)

    assert (generation["status"], generation["proposed"], generation["finished"]) == ("completed", 4, 4)
    assert generation["cost"] == pytest.approx(4 * 0.00011) and estimate["cost"] > 0
    assert all(call["response_format"]["json_schema"]["strict"] for call in model.calls)
    assert api.every(ITEMS) == []
    with ThreadPoolExecutor() as pool:
        accepted = list(pool.map(lambda _: api.post(f"/generations/{generation['id']}/accept")["added"], range(2)))
    assert sorted(accepted) == [0, 4]
    items = {item["input"]: item for item in api.every(ITEMS)}
    assert items["What does part 3 cost?"]["expected"] == "1003 euros"
    assert items["What does part 3 cost?"]["metadata"] == {
        "written_by": "model",
        "model": "judge",
        "answerable": True,
        "document": "b.pdf",
        "page": 2,
        "passage": "Part 3 costs 1003 euros, with all of its screws.",
    }
    assert items["What does part 1 cost?"]["metadata"]["heading"] == "Prices"
    assert [item["expected"] for item in items.values() if not item["metadata"]["answerable"]] == [NO_ANSWER]
    assert api.send("GET", "/datasets/cases/export").text.count('"written_by":"model"') == 4

    agent = serve(echo)
    api.add_agent(agent.url)
    api.post("/evals", name="answers", agent="agent", dataset="cases")
    slices = api.get(f"/experiments/{api.run(pack_size=10)['id']}/slices", by="written_by")
    assert [each["value"] for each in slices["slices"]] == ["model"]
    assert len(agent.calls) == 4 and "euros" not in json.dumps(agent.calls)


def test_what_is_dropped_is_counted_with_its_reason(api, serve):
    def careless(call):
        if kind_of(call) != "cases":
            return writer(call)
        case = {"passage": "Part 2 costs 1002 euros", "question": "What does part 2 cost?", "answer": "1002 euros"}
        changes = [
            {},
            {"question": "what does Part 2 cost"},
            {"question": "What does part 1 cost?"},
            {"passage": "Part 2 costs 1003 euros"},
        ]
        return chat_reply(json.dumps({"cases": [case | change for change in changes]}))

    add_writer(api, serve, careless, [{"input": {"messages": [{"content": "What does part 1 cost, exactly?"}]}}])
    add_document(api, "prices.txt", facts(1, 4))

    generation = generate(api, count=4, unanswerable=0)

    assert (generation["proposed"], reasons(generation)) == (1, {"duplicate": 2, "not_found": 1})
    assert [case["detail"] for case in cases_of(api, generation)][1:3] == ["It repeats case 1.", "It repeats item 1."]
    api.refused(409, "POST", f"/generations/{generation['id']}/accept", {"ids": [1, 4]})
    again = generate(api, count=4, unanswerable=0)
    assert cases_of(api, again)[0]["detail"] == f"It repeats case 1 of generation {generation['id']}."


def test_a_question_that_another_document_answers_is_not_unanswerable(api, serve):
    def about_two_parts(call):
        questions = ["What is the weight of part 1?", "What is the weight of part 2?"]
        return chat_reply(json.dumps({"questions": questions})) if kind_of(call) == "questions" else writer(call)

    add_writer(api, serve, about_two_parts)
    add_document(api, "prices.txt", facts(1, 200))
    add_document(api, "weights.txt", "Weight is given in grams. Part 2 weighs 40 of them.")

    generation = generate(api, count=30, unanswerable=1)

    assert [case["question"] for case in cases_of(api, generation, status="proposed")] == [
        "What is the weight of part 1?"
    ]
    assert (reasons(generation)["answerable"], generation["finished"]) == (1, generation["calls"])


def test_picked_cases_are_accepted_edited_or_discarded(api, serve):
    add_writer(api, serve)
    add_document(api, "prices.txt", facts(1, 4))
    api.patch("/datasets/cases", item_schema={"properties": {"input": {"type": "object", "required": ["q"]}}})
    assert "question_field" in api.refused(422, "POST", GENERATIONS)["detail"]
    path = f"/generations/{generate(api, count=4, unanswerable=0, question_field='q')['id']}"

    api.refused(422, "POST", f"{path}/accept", {"ids": [1, 9]})
    api.refused(422, "POST", f"{path}/accept", {"ids": []})
    assert [api.post(f"{path}/accept", ids=[1, 1])["added"] for _ in range(2)] == [1, 0]
    assert [api.post(f"{path}/cases/2/accept", answer="A lot.")["added"] for _ in range(2)] == [1, 0]
    api.refused(409, "POST", f"{path}/cases/2/accept", {"answer": "Little."})
    assert api.post(f"{path}/discard", ids=[3])["proposed"] == 1
    api.refused(409, "POST", f"{path}/cases/3/accept")
    assert (api.post(f"{path}/discard")["discarded"], api.post(f"{path}/accept")["added"]) == (2, 0)

    assert [(item["input"], item["expected"], item["metadata"].get("edited")) for item in api.every(ITEMS)] == [
        ({"q": "What does part 1 cost?"}, "1001 euros", None),
        ({"q": "What does part 2 cost?"}, "A lot.", True),
    ]


def test_a_cancel_starts_no_more_calls_and_counts_those_in_flight(api, serve):
    gate = threading.Event()
    model = add_writer(api, serve, gated(gate, writer))
    document = add_document(api, "prices.txt", facts(1, 400))
    path = f"/generations/{api.post(GENERATIONS, count=50, unanswerable=0)['id']}"
    eventually(lambda: model.in_flight == AT_ONCE, 120)
    api.refused(409, "POST", GENERATIONS)
    api.refused(409, "POST", f"{path}/accept")
    api.refused(409, "DELETE", f"/datasets/cases/source-documents/{document['id']}")

    assert api.post(f"{path}/cancel")["status"] == "cancelled"
    gate.set()

    eventually(lambda: api.get(path)["cost"] == pytest.approx(AT_ONCE * 0.00011))
    assert (len(model.calls), api.get(path)["proposed"]) == (AT_ONCE, 0)


def test_calls_wait_for_the_models_rate_limit_until_a_cancel(server, api, serve):
    model = add_writer(api, serve, requests_per_minute=1)
    add_document(api, "prices.txt", facts(1, 100))
    number = api.post(GENERATIONS, count=4, unanswerable=0)["id"]
    eventually(lambda: api.get(f"/generations/{number}")["finished"], 120)

    assert api.post(f"/generations/{number}/cancel")["proposed"] == 1

    server.temporal(lambda client: client.get_workflow_handle(f"generation-{number}").result())
    assert len(model.calls) == 1


def test_a_cost_limit_stops_it_and_needs_a_price(api, serve):
    model = add_writer(api, serve)
    api.add_model(model.url, "unpriced", "openai/unlisted")
    add_document(api, "prices.txt", facts(1, 400))
    assert api.post(f"{GENERATIONS}/estimate", model="unpriced")["cost"] is None
    api.refused(422, "POST", GENERATIONS, {"model": "unpriced", "max_cost": 1})

    generation = generate(api, model="judge", count=15, unanswerable=0, max_cost=0.0003)

    assert (generation["status"], generation["message"]) == ("cancelled", "It reached its cost limit.")
    assert generation["proposed"] >= len(model.calls) == 3
    assert generate(api, model="unpriced", count=1)["cost"] is None


@pytest.mark.parametrize(
    ("reply", "message"),
    [(lambda: chat_reply("Gladly!"), "could be read"), (lambda: model_error(401, "Wrong key."), "Wrong key")],
)
def test_a_model_that_cannot_do_it_fails_the_generation_early(api, serve, reply, message):
    model = add_writer(api, serve, lambda _: reply())
    add_document(api, "prices.txt", facts(1, 1000))

    generation = generate(api, count=40)

    assert (generation["status"], generation["proposed"]) == ("failed", 0)
    assert message in generation["message"] and len(model.calls) <= 2 * AT_ONCE


def test_the_text_of_documents_is_replaced_purged_and_deleted(server, api, serve):
    def add(name, number):
        document = add_document(api, name, facts(number, 1))
        return document["id"], generate(api, count=1, documents=[document["id"]])["id"]

    def holding(number):
        return sorted(server.tables_holding(f"Part {number} costs"))

    add_writer(api, serve)
    replaced, removed, old, new = add("a.txt", 70_001), add("a.txt", 70_002), add("b.txt", 70_003), add("c.txt", 70_004)
    assert holding(70_001) == ["proposed_cases"]
    api.delete(f"/generations/{replaced[1]}")
    api.delete(f"/generations/{removed[1]}")
    api.delete(f"/datasets/cases/source-documents/{removed[0]}")
    server.sql("UPDATE source_documents SET used_at = now() - interval '91 days' WHERE id = %s", old[0])
    server.sql("UPDATE generations SET created_at = now() - interval '91 days' WHERE id = %s", old[1])
    place = {"id": f"purge-documents-{new[1]}", "task_queue": contracts.ENGINE_QUEUE}
    server.temporal(lambda client: client.execute_workflow(contracts.PURGE_WORKFLOW, **place))

    assert holding(70_001) == holding(70_002) == holding(70_003) == []
    assert holding(70_004) == ["proposed_cases", "source_documents"]
    api.delete("/datasets/cases")
    assert holding(70_004) == []


def test_without_a_model_the_error_says_how_to_add_one(api):
    api.add_dataset([])
    assert "shipworthy models create" in api.refused(422, "POST", f"{GENERATIONS}/estimate", {})["detail"]
