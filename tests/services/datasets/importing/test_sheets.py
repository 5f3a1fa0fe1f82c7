import csv
import datetime
import io
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from services.datasets.importing.workbook import MAX_UNPACKED
from tests.support.files import CLEAN, SAVED, pairs, read, refusal, workbook


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("filename", ["CASES.CSV", "pasted"])
def test_a_sheet_as_people_save_it_gives_the_clean_result(name, filename):
    assert pairs(SAVED[name], filename) == CLEAN


@pytest.mark.parametrize(
    ("content", "input_", "expected", "metadata"),
    [
        ("input,expected\n007,true", "007", "true", {}),
        ('input,expected\n"{""a"": 1}",', '{"a": 1}', None, {}),
        ("text,label\na,b", {"text": "a"}, "b", {}),
        ("question,Ground Truth,response,notes\na,b,c,d", {"question": "a"}, "b", {"response": "c", "notes": "d"}),
        (
            "#,Customer question,Expected answer,Notes\n1,a,b,c",
            {"customer question": "a"},
            "b",
            {"#": "1", "notes": "c"},
        ),
        ("row,seat,answer\n1,a,b", {"row": "1", "seat": "a"}, "b", {}),
        ("q,expected_intent,expected_team\na,b,", {"q": "a"}, {"intent": "b"}, {}),
        ("input_text,output_format,final answer\na,b,c", {"text": "a"}, {"format": "b"}, {}),
        ("input_text,language,answer\na,b,c", {"input_text": "a", "language": "b"}, "c", {}),
        (
            "q,output_format,firstName,status\na,b,c,d",
            {"q": "a", "output_format": "b", "firstName": "c", "status": "d"},
            None,
            {},
        ),
        ("INPUT_Q,OUTPUT_A,metadata_n\na,1,2", {"q": "a"}, {"a": "1"}, {"n": "2"}),
        ("input.a.b,input.c,output.d,metadata.e\n1,,3,4", {"a": {"b": "1"}, "c": ""}, {"d": "3"}, {"e": "4"}),
        ('input,expected,metadata\n"{""a"":1}",5,"{""m"":2}"', {"a": 1}, "5", {"m": 2}),
        ("input,lang,__expected1,__expected2\na,b,contains: x,Note: hi", {"input": "a", "lang": "b"}, "Note: hi", {}),
        ("question\nHello, world", {"question": "Hello, world"}, None, {}),
        ('q\tanswer\n"Hello," she said\tb', {"q": '"Hello," she said'}, "b", {}),
    ],
)
def test_columns_are_placed_without_a_mapping(content, input_, expected, metadata):
    (item,), _ = read(content)
    assert (item.input, item.expected, item.metadata) == (input_, expected, metadata)


def test_a_sheet_with_no_known_answer_column_says_so():
    assert "'Antwort'" in read("Frage;Antwort\na;b")[1].notes[0]


def test_rows_are_not_mistaken_for_a_header():
    assert [found["word"] for found, _ in pairs("word,french\ncat,chat\nanswer,réponse\n")] == ["cat", "answer"]
    assert pairs("a,b\n\ninput,output\n", columns={"a": "input", "b": "expected"}) == [("input", "output")]


def test_a_langfuse_export_has_json_in_its_cells():
    content = (
        '"id","datasetId","status","input","expectedOutput","metadata"\n'
        '"a","d","ACTIVE","{""q"":1}","0",""\n"b","d","ARCHIVED","x","y",""\n"c","d","ACTIVE","","1.10","[1]"\n'
    )
    items, report = read(content)
    assert [(i.key, i.input, i.expected, i.metadata) for i in items] == [
        ("a", {"q": 1}, 0, {}),
        ("c", None, "1.10", [1]),
    ]
    assert (report.shape, report.skipped, report.ignored_keys) == ("langfuse", 1, ["datasetId", "status"])


def test_the_schema_gives_types_and_spelling():
    fields = {"userAge": {"$ref": "#/$defs/age"}, "zip": {"type": "string"}, "id": {"type": "integer"}}
    schema = {
        "$defs": {"age": {"anyOf": [{"type": "integer"}, {"type": "null"}]}},
        "properties": {"input": {"properties": fields}, "expected": {"properties": {"adult": {"type": "boolean"}}}},
    }
    assert pairs("ID,User Age,zip,Adult\n1,41.0,08123,TRUE\n1,,1,no", schema=schema) == [
        ({"id": 1, "userAge": 41, "zip": "08123"}, {"adult": True}),
        ({"id": 1, "userAge": None, "zip": "1"}, {"adult": False}),
    ]
    assert pairs("question,answer\na,b", schema={"properties": {"input": {"type": "string"}}}) == [("a", "b")]


def test_a_mapping_places_and_types_columns():
    columns = {"Frage": "input.q", "n": "input.n:number", "A": {"to": "expected", "type": "json"}, "nr": "id"}
    (item,), report = read("frage,n,a,nr,other\nx,.5,[1],k1,y", columns=columns)
    assert (item.input, item.expected, item.key) == ({"q": "x", "n": 0.5}, [1], "k1")
    assert (report.shape, report.ignored_keys) == ("mapped", ["other"])
    assert pairs("n,label\n1,x", columns={"n": {"type": "integer"}, "label": "ignore"}) == [({"n": 1}, None)]


def test_pasted_rows_without_a_header():
    assert pairs("a\tb\nc\td\n", "pasted", header=False) == [("a", "b"), ("c", "d")]
    assert pairs("a\tb\n", "pasted", header=False, columns={"column 2": "input"}) == [("b", None)]


@pytest.mark.parametrize(
    ("content", "columns", "line", "cause"),
    [
        ("q,answer\na,b\nHello, world,c", None, 3, "no name in the header"),
        ('q,answer\n"a\nb",c\n"open,d\ne,f', None, 4, "not closed"),
        ("q,q\na,b", None, 1, "rename"),
        ("id,q\n1,a\n1,b", None, 3, "also on line 2"),
        ("q,expected,output\na,b,\na,b,c", None, 3, "different values"),
        ('q\n"1,234"', {"q": "input:number"}, 2, "not a number"),
        ("q,a\n1,2", {"b": "expected"}, None, "no such column"),
        ("q,a\n1,2", {"a": "answer"}, None, "not a field"),
        ("q,a\n1,2", {"a": "expected:date"}, None, "not a type"),
        ("q,a\n", None, None, "no items"),
        (b"PK\x03\x04 cut short", None, None, "not a readable Excel workbook"),
        (workbook(Cases=[["q", "answer"], ["a", "=1+1"]]), None, 2, "B2 has no result"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(content, columns, line, cause):
    error = refusal(content, columns=columns)
    assert (error.status, error.line) == (422, line)
    assert cause in error.message


def test_workbook_cells_read_as_excel_shows_them():
    values = [52, 8123, 1.1, 0.5, 0.1 + 0.2, True, datetime.date(2024, 3, 15), -2.55]
    formats = {"A3": "00000", "A4": "0.00", "A5": "0%", "A9": "0.0"}
    content = workbook(formats, Cases=[["input"], *([value] for value in values)])
    shown = ["52", "08123", "1.10", "50%", "0.3", "TRUE", "2024-03-15", "-2.55"]
    assert [found for found, _ in pairs(content, "a.xlsx")] == shown
    percent = workbook({"A2": "0%"}, Cases=[["n"], [0.5]])
    assert pairs(percent, "a.xlsx", columns={"n": "input:number"}) == [(0.5, None)]


def test_a_formula_gives_its_saved_result():
    source = zipfile.ZipFile(io.BytesIO(workbook(Cases=[["input", "answer"], ["a", 1], [], ["b", "=1+1"], ["c", 3]])))
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w") as calculated:
        for name in source.namelist():
            part = source.read(name).replace(b"<v />", b"<v>2</v>").replace(b"<v></v>", b"<v>2</v>")
            calculated.writestr(name, part)
    assert pairs(saved.getvalue(), "a.xlsx") == [("a", "1"), ("b", "2"), ("c", "3")]


def test_other_sheets_are_reported_and_can_be_chosen():
    content = workbook(First=[["input"], ["a"]], Second=[["input"], ["b"]])
    assert "not 'Second'" in read(content, "a.xlsx")[1].notes[0]
    assert pairs(content, "a.xlsx", sheet="second") == [("b", None)]


def test_a_workbook_that_unpacks_too_large_is_refused(monkeypatch):
    monkeypatch.setitem(MAX_UNPACKED, "sheets", 10_000)
    assert refusal(workbook(Cases=[["input"]] * 1000), "a.xlsx").status == 413


cell = st.text('ab ,;\t"\n\r|=0é\x00', min_size=1, max_size=8).filter(str.strip)


@settings(max_examples=200)
@given(st.lists(st.tuples(cell, cell), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_text_survives_any_separator(rows, separator):
    saved = io.StringIO()
    csv.writer(saved, delimiter=separator).writerows([("input", "expected"), *rows])
    assert pairs(saved.getvalue()) == rows
