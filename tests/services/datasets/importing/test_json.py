import io
import json
import tracemalloc
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from services.datasets.importing import json_rows, problems
from services.datasets.importing.reader import read_items
from tests.support.files import any_json, jsonl, pairs, read, refusal


@pytest.mark.parametrize(
    ("input_key", "expected_key", "shape"),
    [
        ("input", "expected", "shipworthy"),
        ("input", "expectedOutput", "langfuse"),
        ("input", "expected_output", "langfuse"),
        ("inputs", "outputs", "langsmith"),
        ("input", "output", "phoenix"),
        ("input", "target", "inspect"),
        ("input", "ideal", "openai-evals"),
    ],
)
def test_each_tools_keys_are_chosen_by_presence(input_key, expected_key, shape):
    values = [0, False, "", [], {}, None, {"a": 1}]
    items, report = read(jsonl(*({input_key: v, expected_key: v, "createdAt": "x"} for v in values)), "a.jsonl")
    assert repr([(item.input, item.expected) for item in items]) == repr([(v, v) for v in values])
    assert (report.shape, report.with_expected, report.ignored_keys) == (shape, 6, ["createdAt"])


@pytest.mark.parametrize(
    "row",
    [
        {"input": 1, "inputs": 2},
        {"input": 1, "expected": 1, "output": True},
        {"input": 1, "expected": None, "output": 2},
    ],
)
def test_conflicting_keys_are_refused(row):
    error = refusal(jsonl({"input": 0}, row), "a.jsonl")
    assert error.line == 2
    assert repr(list(row)[-1]) in error.message


def test_keys_that_agree_do_not_conflict():
    assert pairs('{"input": 1, "expected": {"a":1,"b":2}, "ideal": {"b":2,"a":1}}', "a.jsonl") == [
        (1, {"a": 1, "b": 2})
    ]


@pytest.mark.parametrize("filename", ["a.json", "a.jsonl", "pasted"])
def test_langfuse_api_reply_without_its_archived_rows(filename):
    rows = [{"id": 7, "status": "ACTIVE", "input": "a", "metadata": None}, {"status": "ARCHIVED", "input": "b"}]
    items, report = read(json.dumps({"meta": {"page": 1}, "data": rows}), filename)
    assert [(item.key, item.input, item.metadata) for item in items] == [("7", "a", None)]
    assert report.skipped == 1


def test_a_row_with_a_data_list_is_not_a_wrapper():
    assert pairs(jsonl({"data": [{"input": 1}], "input": 2}), "a.json") == [(2, None)]


@pytest.mark.parametrize(
    "bad", ['{"input": NaN}', '{"input": 1e999}', '{"input": ', "3", '{"expected": 1}', "{}", "[" * 5000]
)
def test_a_bad_row_names_its_line(bad):
    assert refusal('{"input": 1}\r\n\r\n' + bad, "a.jsonl").line == 3
    assert refusal('[{"input": 1},\n\n' + bad + "]", "a.json").line == 3


def test_a_first_line_that_is_cut_short_is_the_one_named():
    assert refusal('{"id":\n\n{"input": 1}\n{"input": 2}', "a.jsonl").line == 1


def test_an_array_that_is_cut_short_is_refused():
    assert "cut short" in refusal('[{"input": 1}', "a.json").message


def test_unknown_keys_need_a_mapping():
    content = jsonl({"question": "q", "answer": "4", "level": "2", "source": "s"})
    assert "columns" in refusal(content, "a.jsonl").message
    columns = {"question": "input.text", "answer": "expected:integer", "level": {"to": "metadata.level"}}
    (item,), report = read(content, "a.jsonl", columns=columns)
    assert (item.input, item.expected, item.metadata) == ({"text": "q"}, 4, {"level": "2"})
    assert report.ignored_keys == ["source"]
    assert "'anwser'" in refusal(content, "a.jsonl", columns={"anwser": "expected"}).message


def test_a_doubtful_key_is_not_the_answer_of_a_row_that_has_none():
    items, report = read(jsonl({"input": 1, "label": "easy", "output_tokens": 9}), "a.jsonl")
    assert (items[0].expected, report.ignored_keys) == (None, ["label", "output_tokens"])


def test_a_schema_never_changes_json_values():
    schema = {"properties": {"input": {"properties": {"input": {"type": "integer"}}}}}
    assert pairs(jsonl({"input": {"input": "1"}}), "a.jsonl", schema=schema) == [({"input": "1"}, None)]


def test_extras_are_kept_and_checked():
    extras = {"recorded_holds": [{"key": "k"}], "tools": [{"name": "f", "result": None}], "must_pass": True}
    definitions = {"input": 2, "tools": [{"type": "function", "function": {"name": "f"}}]}
    items, report = read(jsonl({"input": 1, **extras}, definitions), "a.jsonl")
    assert [item.extras for item in items] == [extras, {}]
    assert "`tools` was ignored" in report.notes[0]
    assert refusal(jsonl({"input": 1, "tools": [{"result": 1}]}), "a.jsonl").field == "tools.0.name"


@settings(max_examples=60)
@given(st.lists(any_json, min_size=1, max_size=4), st.integers(1, 40), st.sampled_from([None, 2]), st.booleans())
def test_any_array_reads_the_same_wherever_the_window_cuts_it(values, chunk, indent, wrapped):
    rows = [{"input": value} for value in values]
    content = json.dumps({"count": 12345.5, "data": rows} if wrapped else rows, indent=indent)
    with mock.patch.object(json_rows, "_CHUNK", chunk):
        assert json.dumps([found for found, _ in pairs(content, "a.json")]) == json.dumps(values)


def test_an_array_is_not_held_in_memory():
    file = io.BytesIO(json.dumps({"data": [{"input": "x" * 10_000}] * 2_000}).encode())
    tracemalloc.start()
    count = sum(1 for _ in read_items(file, "a.json"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 2_000
    assert peak < 4_000_000


def test_limits(monkeypatch):
    monkeypatch.setattr(problems, "MAX_ITEMS", 2)
    monkeypatch.setattr(problems, "MAX_ROW_CHARACTERS", 1000)
    assert len(pairs(jsonl({"input": 1}) * 2, "a.jsonl")) == 2
    assert refusal(jsonl({"input": 1}) * 3, "a.jsonl").status == 413
    long = jsonl({"input": 1}, {"input": "x" * 1_000_000})
    for error in (refusal(long, "a.jsonl"), refusal(long, "a.json"), refusal("input\n" + "x" * 2000)):
        assert (error.status, error.line) == (413, 2)


def test_one_page_of_an_apis_reply_says_so():
    def notes(pages):
        return read(json.dumps({"data": [{"input": 1}], "meta": {"totalPages": pages}}), "a.json")[1].notes

    assert (notes(1), notes(3)) == ([], ["This is one page of 3 from an API; import the other pages too."])


def test_braintrusts_api_reply_and_csv_keep_their_values():
    assert pairs(json.dumps({"events": [{"input": "q", "expected": "a"}]}), "a.json") == [("q", "a")]
    assert pairs('input,expected,metadata,tags,created\n"""q""","""a""",null,,2024\n') == [("q", "a")]


@pytest.mark.parametrize("key", ["ideal", "target"])
def test_a_list_of_texts_is_several_right_answers_unless_the_user_says_otherwise(key):
    answers = [["Paris", "City of Paris"], ["Paris"], [], [1, 2], ["a", {"b": 1}], "Paris"]
    content = jsonl(*({"input": "q", key: answer} for answer in answers))
    items, report = read(content, "a.jsonl")
    assert [item.expected for item in items] == [{"any_of": answers[0]}, {"any_of": ["Paris"]}, *answers[2:]]
    assert "several right answers" in report.notes[0]
    for options in ({"columns": {key: "expected"}}, {"schema": {"properties": {"expected": {"type": "array"}}}}):
        assert [answer for _, answer in pairs(content, "a.jsonl", **options)] == answers
    assert pairs(jsonl({"input": "q", "expected": ["a", "b"]}), "a.jsonl") == [("q", ["a", "b"])]
