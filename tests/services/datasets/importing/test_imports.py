import csv
import http.client
import itertools
import json
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from services.datasets.importing import problems
from tests.support.data import public, public_json
from tests.support.files import CLEAN, IMPORT, SAVED, any_json, exported, jsonl, upload, values, workbook


@pytest.fixture
def api(api):
    api.post("/datasets", name="cases")
    return api


def upload_public(api, name, **query):
    return upload(api, public(name).read_bytes(), name, **query)


def test_quotes_and_line_breaks_in_cells(api):
    upload(api, 'town,code\r\n"Ayr, ""Auld""\r\nTown",007\r\n"{""a"": 1}",""\r\nʤ,2'.encode())
    assert values(api, "input") == [
        {"town": 'Ayr, "Auld"\r\nTown', "code": "007"},
        {"town": '{"a": 1}', "code": ""},
        {"town": "ʤ", "code": "2"},
    ]


@pytest.mark.parametrize(
    ("filename", "content", "shape", "item"),
    [
        (
            "cases.json",
            '[{"id": "a1", "input": {"text": "Hi"}, "expected_output": {"intent": "greet"}, "status": "ACTIVE"}]',
            "langfuse",
            {"id": "a1", "input": {"text": "Hi"}, "expected": {"intent": "greet"}, "metadata": {}},
        ),
        (
            "cases.csv",
            "input_question,output_text\nHow many?,12\n",
            "langsmith",
            {"input": {"question": "How many?"}, "expected": {"text": "12"}, "metadata": {}},
        ),
        (
            "cases.csv",
            'city,__expected,__metadata:area,__metadata:tags[]\nOslo,Norway,north,"cold,wet\\,windy"\n',
            "promptfoo",
            {
                "input": {"city": "Oslo"},
                "expected": "Norway",
                "metadata": {"area": "north", "tags": ["cold", "wet,windy"]},
            },
        ),
    ],
)
def test_another_tools_export(api, filename, content, shape, item):
    reply = upload(api, content, filename)
    assert (reply["shape"], reply["imported"], reply["with_expected"]) == (shape, 1, 1)
    assert exported(api) == [item]


def test_promptfoos_assertions_are_no_answers(api):
    reply = upload(api, "city,__expected\nOslo,fn:output.length > 3\n")
    assert "'fn' was not imported" in reply["notes"][0]
    assert exported(api) == [{"input": {"city": "Oslo"}, "expected": None, "metadata": {}}]


def test_json_lines_with_a_mapping(api):
    columns = json.dumps({"sum": "input.question", "working": "expected"})
    upload(api, jsonl({"sum": "2 + 3?", "working": "2 + 3 = 5\n#### 5"}), "cases.jsonl", columns=columns)
    assert exported(api) == [{"input": {"question": "2 + 3?"}, "expected": "2 + 3 = 5\n#### 5", "metadata": {}}]


def test_csv_spectrum(api):
    paths = sorted(public("csv-spectrum/csvs").iterdir())
    right = []
    for path in paths:
        upload(api, path.read_bytes(), path.name)
        right += public_json(f"csv-spectrum/json/{path.stem}.json")
    assert len(paths) == 11
    assert values(api, "input") == right


def test_langfuse(api):
    reply = upload_public(api, "langfuse/intent_evaluation.json")
    assert (reply["shape"], reply["imported"], reply["with_expected"]) == ("langfuse", 11, 11)
    rows = public_json("langfuse/intent_evaluation.json")
    right = [
        {"id": row["id"], "input": row["input"], "expected": row["expected_output"], "metadata": {}} for row in rows
    ]
    assert exported(api) == right


def test_langsmith(api):
    reply = upload_public(api, "langsmith/titanic-qa.csv")
    assert (reply["shape"], reply["imported"], reply["with_expected"]) == ("langsmith", 20, 20)
    with public("langsmith/titanic-qa.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert values(api, "input") == [{"question": row["input_question"]} for row in rows]
    assert values(api, "expected") == [{"text": row["output_text"]} for row in rows]


def test_promptfoo(api):
    replies = [upload_public(api, f"promptfoo/{name}.csv") for name in ("simple-csv", "simple-test", "csv-metadata")]
    assert [(reply["imported"], reply["with_expected"]) for reply in replies] == [(4, 0), (3, 0), (3, 0)]
    assert "'fn' was not imported" in replies[1]["notes"][0]
    items = exported(api)
    assert items[1]["input"] == {"language": "French", "body": "I'm hungry"}
    assert items[4] == {"input": {"body": "Hello world"}, "expected": None, "metadata": {}}
    assert items[8]["metadata"] == {"category": "science", "tags": ["physics", "advanced,theory", "quantum"]}


def test_gsm8k_with_a_mapping(api):
    columns = json.dumps({"question": "input.question", "answer": "expected"})
    assert upload_public(api, "gsm8k/test.jsonl", columns=columns)["with_expected"] == 1319
    rows = public_json("gsm8k/test.jsonl")
    assert values(api, "input") == [{"question": row["question"]} for row in rows]
    assert values(api, "expected") == [row["answer"] for row in rows]


def test_sheets_as_excel_and_windows_save_them(api):
    for content in SAVED.values():
        upload(api, content, "")
    assert [(item["input"], item["expected"]) for item in exported(api)] == CLEAN * len(SAVED)


names = (f"set-{number}" for number in itertools.count())
extras = {
    "must_pass": st.just(True),
    "recorded_holds": st.lists(st.fixed_dictionaries({"item": any_json}), max_size=2),
    "tools": st.lists(st.fixed_dictionaries({"name": st.just("find"), "result": any_json}), max_size=2),
}
any_item = st.fixed_dictionaries({"input": any_json}, optional={"expected": any_json, "metadata": any_json, **extras})


@settings(max_examples=30)
@given(items=st.lists(any_item, min_size=1, max_size=8))
def test_export_then_import_gives_the_same_items(api, items):
    source, copy = next(names), next(names)
    api.add_dataset(items, source)
    api.post("/datasets", name=copy)
    export = api.send("GET", f"/datasets/{source}/export").content
    upload(api, export, "export.jsonl", f"/datasets/{copy}/import")
    assert api.send("GET", f"/datasets/{copy}/export").content == export
    assert json.dumps([item["input"] for item in exported(api, copy)]) == json.dumps([item["input"] for item in items])


def test_a_bad_last_line_stores_nothing(api):
    upload(api, jsonl({"id": "a", "input": "old"}), "a.jsonl")
    before = api.get("/datasets/cases")
    content = jsonl({"id": "a", "input": "new"}, *[{"input": 1}] * 4999) + '{"input": '
    assert api.refused(422, "POST", IMPORT + "?filename=a.jsonl", content=content)["line"] == 5001
    assert (api.get("/datasets/cases"), values(api, "input")) == (before, ["old"])


@pytest.mark.parametrize("preview", [False, True])
def test_the_item_schema_gives_types_and_names_a_misfit(api, preview):
    api.patch("/datasets/cases", item_schema={"properties": {"expected": {"type": "integer", "maximum": 9}}})
    upload(api, "question,answer\na,4\n")
    problem = api.refused(422, "POST", IMPORT, content="question,answer\nb,5\n\nc,10\n", params={"preview": preview})
    assert (problem["line"], values(api, "expected")) == (4, [4])


def test_an_edited_sheet_updates_its_rows_after_a_preview(api):
    upload(api, "id,question,answer\n1,a,x\n2,b,y\n3,c,z\n")
    api.patch("/datasets/cases/items/2", must_pass=True, metadata={"by": "hand"})
    api.post("/datasets/cases/publish")
    before = api.get("/datasets/cases"), exported(api)
    edited = workbook(Cases=[["ID", "Question", "Answer"], [4, "d", "w"], [2, "b", "changed"], [1, "a", "x"]])

    preview = upload(api, edited, "cases.xlsx", preview=True)
    assert (api.get("/datasets/cases"), exported(api)) == before
    assert [(row["line"], row["id"]) for row in preview["rows"]] == [(2, "4"), (3, "2"), (4, "1")]
    assert [column["to"] for column in preview["columns"]] == ["id", "input.question", "expected"]

    for reply in (preview, upload(api, edited, "cases.xlsx")):
        assert [reply[count] for count in ("imported", "added", "updated", "unchanged")] == [3, 1, 1, 1]
    items = api.every("/datasets/cases/items")
    assert [(item["id"], item["expected"]) for item in items] == [(1, "x"), (2, "changed"), (3, "z"), (4, "w")]
    assert (items[1]["must_pass"], items[1]["metadata"]) == (True, {"by": "hand"})
    assert exported(api, version=1) == before[1]

    api.post("/datasets/cases/publish")
    assert upload(api, edited, "cases.xlsx")["unchanged"] == 3
    assert not api.get("/datasets/cases")["changed"]


def test_a_preview_needs_no_dataset(api):
    content = jsonl(*({"question": f"\ud800{number}", "answer": number} for number in range(1200)))
    reply = upload(api, content, "a.jsonl", "/imports/preview")
    assert (reply["total"], reply["with_expected"], len(reply["rows"])) == (1200, 1200, 1000)
    assert reply["rows"][0]["input"] == {"question": "\ud8000"}
    columns = json.dumps({column["name"]: column["to"] for column in reply["columns"]})
    upload(api, content, "a.jsonl", columns=columns)
    assert values(api, "input")[:1000] == [row["input"] for row in reply["rows"]]


def test_a_file_past_the_limit_is_refused_before_it_is_sent(api):
    connection = http.client.HTTPConnection(urlsplit(api.url).netloc, timeout=30)
    headers = {"Authorization": f"Bearer {api.token}", "Content-Length": str(problems.MAX_FILE_BYTES + 1)}
    connection.request("POST", "/api/v1" + IMPORT, headers=headers)
    assert connection.getresponse().status == 413
    connection.close()


def test_bad_requests(api, server):
    sheet = {"content": "input\na\n"}
    api.as_role("viewer").refused(403, "POST", IMPORT, **sheet)
    server.new_environment().refused(404, "POST", IMPORT, **sheet)
    for query, field in (("columns=[1]", "columns"), ("previw=true", "previw"), ("filename=a.ods", "filename")):
        assert api.refused(422, "POST", f"{IMPORT}?{query}", **sheet)["errors"][0]["field"] == field
    assert "form" in api.refused(422, "POST", IMPORT, files={"file": b"input\na\n"})["detail"]
    assert exported(api) == []
