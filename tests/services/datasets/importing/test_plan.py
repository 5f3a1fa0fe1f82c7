"""What a preview says, what a strict import refuses, and undoing an import."""

import pytest

from tests.support.files import IMPORT, exported, jsonl, upload, values

DELIVERY = "ID,Question,Answer\n1,Delivery 1,A1\n2,Delivery 2,A2\n3,Delivery 3,A3\n"
REFUNDS = "ID,Question,Answer\n1,Refund 1,B1\n2,Refund 2,B2\n4,Refund 4,B4\n"


@pytest.fixture
def api(api):
    api.post("/datasets", name="cases")
    return api


def undo(api, reply):
    return api.post(f"/datasets/cases/imports/{reply['id']}/undo")


def test_replacing_other_cases_is_shown_first_and_must_be_meant(api):
    upload(api, DELIVERY)
    before = exported(api)
    plan = upload(api, REFUNDS, preview=True)
    assert (plan["id"], plan["added"], plan["updated"], plan["questions"][0]["about"]) == (None, 1, 2, "replace")
    assert [(each["before"]["expected"], each["after"]["expected"]) for each in plan["replacements"]] == [
        ("A1", "B1"),
        ("A2", "B2"),
    ]
    assert "2 items" in api.refused(422, "POST", IMPORT, content=REFUNDS, params={"strict": True})["detail"]
    assert (exported(api), len(api.every("/datasets/cases/imports"))) == (before, 1)

    assert upload(api, DELIVERY.replace("A1", "edited"), strict=True)["updated"] == 1
    assert upload(api, REFUNDS, strict=True, replace=True)["updated"] == 2


def test_a_guess_that_is_likely_wrong_is_refused_without_being_asked_to(api):
    for header in ("Question,What we should say,Topic", "Question,Answer,Human correction", "input,output,score"):
        assert api.refused(422, "POST", IMPORT, content=f"{header}\na,b,c")["questions"][0]["likely"]
    assert exported(api) == []
    for header in ("city,country", "question,response"):
        assert [each["likely"] for each in upload(api, f"{header}\na,b")["questions"]] == [False]


def test_imports_are_undone_newest_first_to_what_was_there(api):
    api.post("/datasets/cases/items", items=[{"input": "by hand"}])
    states, replies = [], []
    for content in (DELIVERY, REFUNDS):
        states.append(api.every("/datasets/cases/items"))
        replies.append(upload(api, content))
    api.post("/datasets/cases/publish")
    published = exported(api)

    assert undo(api, replies[1]) == {"removed": 1, "restored": 2, "kept": 0}
    assert api.every("/datasets/cases/items") == states[1]
    assert undo(api, replies[0]) == {"removed": 3, "restored": 0, "kept": 0}
    assert (api.every("/datasets/cases/items"), api.get("/datasets/cases")["items"]) == (states[0], 1)
    assert exported(api, version=1) == published
    api.refused(409, "POST", f"/datasets/cases/imports/{replies[0]['id']}/undo")
    api.post("/datasets", name="other")
    api.refused(404, "POST", f"/datasets/other/imports/{replies[0]['id']}/undo")


def test_undoing_keeps_what_was_done_since(api):
    upload(api, DELIVERY)
    reply = upload(api, REFUNDS)
    api.patch("/datasets/cases/items/1", expected="by hand")
    api.ok("DELETE", "/datasets/cases/items/2")
    api.post("/datasets/cases/items", items=[{"input": "new", "expected": "later"}])
    assert undo(api, reply) == {"removed": 1, "restored": 0, "kept": 2}
    assert values(api, "expected") == ["by hand", "A3", "later"]


def test_duplicates_are_counted_and_can_be_left_out(api):
    upload(api, "input,expected\na,1\n")
    content = "input,expected\na,1\na,2\nb,3\nb,3\n"
    plan = upload(api, content, preview=True)
    assert (plan["added"], plan["duplicates"]) == (4, 2)
    reply = upload(api, content, skip_duplicates=True)
    assert (reply["added"], reply["duplicates"], values(api, "expected")) == (2, 2, ["1", "2", "3"])


def test_a_refused_preview_still_tells_the_columns(api):
    problem = api.refused(422, "POST", IMPORT, content="id,question\n1,a\n1,b", params={"preview": True})
    assert [(each["name"], each["example"]) for each in problem["file"]["columns"]] == [("id", "1"), ("question", "a")]


def test_an_items_size_is_that_of_its_utf8(api):
    assert upload(api, jsonl({"input": "ж" * 2**21}), "a.jsonl")["added"] == 1
    content = "input\n" + "ж" * (5 * 2**20)
    assert "10 MB" in api.refused(422, "POST", IMPORT, content=content, params={"preview": True})["detail"]
