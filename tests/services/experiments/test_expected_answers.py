"""Save outputs as expected, and fill empty answers."""

from aiohttp import web

from tests.support.comparisons import run, set_up


def labeller(call):
    if call["input"] == "crashes":
        return web.Response(status=500)
    repeat, model = call["context"]["eval"]["repeat"], call["context"]["config"]["models"]["main"]
    return {"output": {"label": f"{call['input']} by {model} #{repeat}", "noise": 1}}


MAPPING = {"input": "{{ item.input.q }}", "expected": "output.label"}
ROWS = [
    {"input": {"q": "a"}, "metadata": {"topic": "x"}},
    {"input": {"q": "b"}, "expected": "mine"},
    {"input": {"q": "crashes"}},
    {"input": {"q": "d"}},
]


def expected_in(api, dataset):
    return [item["expected"] for item in api.every(f"/datasets/{dataset}/items")]


def counts(saved):
    return {name: count for name, count in saved.items() if count and name != "dataset"}


def test_outputs_saved_to_a_new_dataset_pass_the_same_eval(api, serve):
    set_up(api, serve, labeller, ROWS, mapping=MAPPING, repeats=2)
    path = f"/experiments/{run(api, 'strong')['id']}/save-outputs"
    api.refused(422, "POST", path, {"dataset": "labelled"})

    assert counts(api.post(path, dataset="labelled", new=True)) == {"added": 3, "no_answer": 1}

    assert expected_in(api, "labelled") == ["a by strong #1", "b by strong #1", "d by strong #1"]
    assert counts(api.post(path, dataset="labelled")) == {"kept": 3, "no_answer": 1}
    api.post("/evals", name="again", agent="agent", dataset="labelled", evaluators=["right"], mapping=MAPPING)
    assert run(api, "strong", name="again")["summary"]["items_passed"] == 3


def test_saving_to_the_draft_keeps_what_a_person_wrote(api, serve):
    set_up(api, serve, labeller, ROWS, mapping=MAPPING)
    path = f"/experiments/{run(api)['id']}/save-outputs"
    api.patch("/datasets/cases/items/4", input={"q": "edited"})

    assert counts(api.post(path)) == {"updated": 1, "kept": 1, "no_answer": 1, "changed_since": 1}

    assert expected_in(api, "cases") == ["a by base #1", "mine", None, None]
    assert counts(api.post(path, overwrite=True, items=[2])) == {"updated": 1}
    assert expected_in(api, "cases")[1] == "b by base #1"


def test_unsaved_rows_are_filled_and_nothing_is_kept(api, serve):
    agent = set_up(api, serve, labeller, 1)

    fill = api.wait(api.post("/agents/agent/fills", rows=ROWS, mapping=MAPPING, model="strong")["id"])

    answers = api.every(f"/experiments/{fill['id']}/answers", limit=2)
    assert [(each["item_id"], each["expected"]) for each in answers] == [
        (1, "a by strong #1"),
        (3, None),
        (4, "d by strong #1"),
    ]
    assert ("500" in answers[1]["problem"], len(agent.calls)) == (True, 3)
    assert ([each["name"] for each in api.every("/datasets")], api.every("/experiments")) == (["cases"], [])
    api.refused(422, "POST", f"/experiments/{fill['id']}/save-outputs")
    api.refused(409, "GET", f"/experiments/{fill['id']}/slices?by=topic")
    assert "nothing to fill" in api.refused(422, "POST", "/agents/agent/fills", {"rows": ROWS[1:2]})["detail"]


def test_a_datasets_empty_answers_are_saved_only_on_request(api, serve):
    set_up(api, serve, labeller, ROWS)

    fill = api.wait(api.post("/agents/agent/fills", dataset="cases", mapping=MAPPING)["id"])

    assert (expected_in(api, "cases"), api.get("/datasets/cases")["version"]) == ([None, "mine", None, None], None)
    api.post(f"/experiments/{fill['id']}/save-outputs", items=[4])
    assert expected_in(api, "cases") == [None, "mine", None, "d by base #1"]
