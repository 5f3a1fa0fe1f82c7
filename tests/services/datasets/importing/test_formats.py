"""Encodings, packed and columnar files, YAML, and JSON that is not one object for each item."""

import datetime
import gzip
import io
import json
import subprocess
import sys
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest

from models import jsontext
from services.datasets.importing import problems
from tests.support.aliases import nested
from tests.support.files import jsonl, pairs, read, refusal

FRENCH = [("Où est la commande de François ?", "Expédiée à Zoë – 12,50 €"), ("Le café est-il ouvert ?", "Fermé l'été")]
RUSSIAN = [("Где находится мой заказ?", "Заказ отправлен вчера вечером"), ("Когда работает магазин?", "Каждый день")]
JAPANESE = [("注文はどこにありますか", "昨日発送しました"), ("店はいつ開いていますか", "毎日開いています")]
CAPITALS = [("Norway?", "Oslo"), ("Peru?", "Lima")]


def sheet(rows):
    return "input;expected\n" + "".join(f"{question};{answer}\n" for question, answer in rows)


@pytest.mark.parametrize(
    ("rows", "encoding"),
    [(FRENCH, "cp1252"), (FRENCH, "utf-16"), (FRENCH, "utf-16-le"), (RUSSIAN, "cp1251"), (JAPANESE, "shift_jis")],
)
def test_text_is_read_in_its_encoding_which_is_named(rows, encoding):
    items, report = read(sheet(rows).encode(encoding))
    assert [(item.input, item.expected) for item in items] == rows
    assert sheet(rows).encode(encoding).decode(report.encoding) == sheet(rows)


def test_an_accent_far_down_a_file_decides_its_encoding():
    assert pairs(sheet([("plain " * 50, "text")] * 2000 + FRENCH).encode("cp1252"))[-2:] == FRENCH


def test_the_user_can_set_the_encoding():
    assert pairs(sheet([("ş", "ğ")]).encode("cp1254"), encoding="windows-1254") == [("ş", "ğ")]
    assert refusal(sheet(FRENCH).encode("cp1252"), encoding="utf-8").line == 2
    for name in ("klingon", "base64", "\0"):
        assert refusal("input\na", encoding=name).field == "encoding"


def test_a_stray_byte_in_utf8_is_refused_and_does_not_garble_the_rest():
    assert refusal(sheet(FRENCH).encode() + b"caf\xe9;b\n").line == 4


@pytest.mark.parametrize(
    ("name", "content"), [("a.jsonl.gz", jsonl({"input": "é"})), ("a.CSV.GZ", "input\né"), ("", "input\né")]
)
def test_a_gzipped_file_is_unpacked(name, content):
    assert pairs(gzip.compress(content.encode()), name) == [("é", None)]


def test_a_gzipped_file_must_be_whole_and_within_the_limit(monkeypatch):
    packed = gzip.compress(b"input\n" + b"a\n" * 5000)
    assert "cut short" in refusal(packed[:-9], "a.csv.gz").message
    monkeypatch.setattr(problems, "MAX_FILE_BYTES", 1000)
    assert refusal(packed, "a.csv.gz").status == 413


def test_parquet_keeps_its_types():
    values = {
        "question": ["a", "b"],
        "price": [Decimal("1.10"), None],
        "day": [datetime.date(2024, 3, 15), None],
        "answer": [{"n": [1.5]}, {"n": [float("nan")]}],
        "__index_level_0__": [7, 9],
    }
    saved = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(values), saved)
    assert pairs(saved.getvalue(), "a.parquet") == [
        ({"question": "a", "price": "1.10", "day": "2024-03-15"}, {"n": [1.5]}),
        ({"question": "b", "price": None, "day": None}, {"n": [None]}),
    ]
    assert "not readable as Parquet" in refusal(saved.getvalue()[:-20], "a.parquet").message


def test_yaml_keeps_text_that_only_looks_like_another_type():
    content = "name: mine\ncases:\n- &first {input: [no, 007, 12:30, 2024-01-01, .5, -3, true, ~], expected: a}\n"
    items, _ = read(content + "- <<: *first\n  expected: b\n", "a.yaml")
    values = ["no", "007", "12:30", "2024-01-01", 0.5, -3, True, None]
    assert [(item.line, item.input, item.expected) for item in items] == [(3, values, "a"), (4, values, "b")]


def test_bad_yaml_is_refused_at_its_line(monkeypatch):
    for bad in ("- input: [1", "- input: !!binary aGk=", "- input: !!python/name:os.getcwd", "- &a {input: *a}"):
        assert refusal(f"- input: 1\n{bad}", "a.yml").line == 2
    monkeypatch.setattr(problems, "MAX_ROW_CHARACTERS", 10_000)
    doubling = ", ".join(f"&a{n + 1} [*a{n}, *a{n}]" for n in range(60))
    assert refusal(f"- input: [&a0 x, {doubling}]", "a.yml").status == 413
    assert refusal(f"- input: [&a0 {'x' * 6000}, *a0]", "a.yml").status == 413
    assert refusal(nested("{a: 1}", "{{<<: [{}]}}", 30), "a.yml").status == 413


RECORDS = [{"input": question, "expected": answer} for question, answer in CAPITALS]


@pytest.mark.parametrize(
    "document",
    [
        {"input": {"0": "Norway?", "1": "Peru?"}, "expected": {"0": "Oslo", "1": "Lima"}},
        {"0": RECORDS[0], "1": RECORDS[1]},
        {"columns": ["input", "expected"], "index": [0, 1], "data": CAPITALS},
        {"schema": {"pandas_version": "1.4.0"}, "data": [{"index": 0, **row} for row in RECORDS]},
        {"data": {"dataset_id": "d", "examples": [{"input": q, "output": a} for q, a in CAPITALS]}},
    ],
    ids=["columns", "index", "split", "table", "phoenix"],
)
def test_a_whole_table_in_one_object(document):
    items, report = read(json.dumps(document), "a.json")
    assert ([(item.input, item.expected) for item in items], report.ignored_keys) == (CAPITALS, [])


def test_lists_of_columns_are_a_table_but_one_item_stays_one():
    content = json.dumps({"question": ["a", "b"], "answer": [1, 2]})
    assert pairs(content, "a.json", guess=True) == [({"question": "a"}, 1), ({"question": "b"}, 2)]
    for value in ({"city": "Oslo"}, [2, 1]):
        assert pairs(json.dumps({"input": value, "expected": value}), "a.json") == [(value, value)]


def test_nan_is_a_missing_value():
    content = '{"input": "NaN \\" NaN", "target": NaN}\n{"input": "b", "target": "x"}'
    assert pairs(content, "a.jsonl") == [('NaN " NaN', None), ("b", "x")]


QUESTIONS = [
    {"question": "Capital?", "answers": [{"text": "Oslo"}, {"text": "in Oslo"}]},
    {"question": "Why?", "answers": []},
]
NESTED = json.dumps({"data": [{"id": "t", "paragraphs": [{"context": "Oslo.", "qas": QUESTIONS}]}], "version": "2"})


def test_nested_rows_give_an_item_for_each_question():
    answers = {"any_of": ["Oslo", "in Oslo"]}
    inputs = [{"context": "Oslo.", "question": question} for question in ("Capital?", "Why?")]
    assert pairs(NESTED, "a.json") == [(inputs[0], answers), (inputs[1], None)]
    columns = {"paragraphs.qas.question": "input"}
    assert pairs(NESTED, "a.json", columns=columns) == [("Capital?", answers), ("Why?", None)]
    columns["paragraphs.qas.answers.0.text"] = "expected"
    assert pairs(NESTED, "a.json", columns=columns) == [("Capital?", "Oslo"), ("Why?", None)]
    assert "no such column" in refusal(NESTED, "a.json", columns={"paragraphs.title": "metadata.title"}).message


def test_a_path_beside_the_question_gathers_its_list():
    content = jsonl({"question": "q", "docs": [{"text": "a"}, {"text": "b"}]})
    columns = {"question": "input.question", "docs.text": "input.context"}
    assert pairs(content, "a.jsonl", columns=columns) == [({"question": "q", "context": ["a", "b"]}, None)]


def turn(role, content):
    return {"role": role, "content": content}


CHAT = [turn("system", "Be brief."), turn("user", "Hi"), turn("assistant", "Hello"), turn("user", "2 + 2?")]
CHATS = jsonl({"messages": [*CHAT, turn("assistant", "4")]}, {"messages": CHAT})
PROMPTFOO = """
prompts: [x]
tests:
- vars: {city: Oslo}
  assert: [{type: contains, value: N}, {type: equals, value: Norway}]
- vars: {city: Lima}
  assert: [{type: equals, value: "file://answer.txt"}]
"""


def test_a_chats_last_reply_is_its_answer_and_is_not_sent():
    assert pairs(CHATS, "a.jsonl") == [({"messages": CHAT}, "4"), ({"messages": CHAT}, None)]


def test_promptfoos_equals_is_the_answer():
    right = [({"city": "Oslo"}, "Norway"), ({"city": "Lima"}, None)]
    assert pairs("city,__expected\nOslo,equals: Norway\nLima,not-equals: Chile") == right
    assert pairs(PROMPTFOO, "a.yaml") == right
    assert "'contains' was not imported" in read(PROMPTFOO, "a.yaml")[1].notes[0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", NESTED),
        ("a.jsonl", CHATS),
        ("a.yaml", PROMPTFOO),
        ("a.jsonl", jsonl({"input": "q", "ideal": ["a", "b"]}, {"input": "r", "ideal": "c; d"})),
        ("a.csv", "Question,Réf. client: 1,Answer\na,b,c"),
        ("a.csv", 'datasetId,status,input,expectedOutput\nd,ACTIVE,"{""q"":1}",0\nd,ARCHIVED,x,y'),
    ],
    ids=["nested", "chat", "promptfoo", "ideal", "dots", "langfuse"],
)
def test_the_reported_places_as_a_mapping_give_the_same_items(name, content):
    items, report = read(content, name)
    columns = {each.name: {"to": each.to, "type": each.type} for each in report.columns}
    assert read(content, name, columns=columns)[0] == items


def test_a_cell_can_hold_several_right_answers():
    content = 'q,all\na,Oslo; It is Oslo\nb,"[""x;y""]"'
    assert [answer for _, answer in pairs(content, columns={"all": "expected:any_of"})] == [
        {"any_of": ["Oslo", "It is Oslo"]},
        {"any_of": ["x;y"]},
    ]


def test_text_that_starts_with_a_bracket_or_has_a_comma_is_one_case():
    lines = ["[urgent] Hi, where is my order?", "{name}, hello"]
    assert pairs("\n".join(lines), "", header=False, separator="\t") == [(line, None) for line in lines]
    assert pairs("[urgent] Help\tYes", "", header=False) == [("[urgent] Help", "Yes")]


def test_a_size_counts_the_bytes_of_utf8():
    text = jsontext.dumps("ж" * 49)
    assert (jsontext.is_larger(100, text, None), jsontext.is_larger(99, text)) == (False, True)


def test_the_libraries_for_rare_files_are_not_imported_for_a_plain_one():
    script = (
        "import io, sys; from services.datasets.importing.reader import read_items;"
        "list(read_items(io.BytesIO('input\\né'.encode()), 'a.csv'));"
        "assert not {'chardet', 'pyarrow', 'openpyxl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
