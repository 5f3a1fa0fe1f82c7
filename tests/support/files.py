"""Sample files, and short ways to read and import them."""

import io
import json

import openpyxl
import pytest
from hypothesis import strategies as st

from services.core.errors import DomainError
from services.datasets.importing.reader import read_items

any_text = st.text(st.characters(exclude_categories=()), max_size=12)
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=8,
)
IMPORT = "/datasets/cases/import"
CLEAN = [({"question": "Where, exactly?"}, "İzmir"), ({"question": "Zip"}, "08123")]
BODY = '"Where, exactly?",İzmir\nZip,08123\n'


def read(content, filename="cases.csv", **options):
    reading = read_items(io.BytesIO(content.encode() if isinstance(content, str) else content), filename, **options)
    return list(reading), reading.report()


def pairs(content, filename="cases.csv", **options):
    return [(item.input, item.expected) for item in read(content, filename, **options)[0]]


def refusal(content, filename="cases.csv", **options):
    with pytest.raises(DomainError) as caught:
        read(content, filename, **options)
    return caught.value


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def workbook(formats=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell, number_format in (formats or {}).items():
            sheet[cell].number_format = number_format
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


SAVED = {
    "excel": "\ufeffquestion,answer\r\n" + BODY.replace("\n", "\r\n"),
    "semicolons": "question;answer\nWhere, exactly?;İzmir\nZip;08123",
    "separator hint": "sep=;\nquestion;answer\nWhere, exactly?;İzmir\nZip;08123",
    "tabs": "question\tanswer\nWhere, exactly?\tİzmir\nZip\t08123\n",
    "old mac": "question,answer\r" + BODY.replace("\n", "\r"),
    "capitals": "QUESTION ,Answer (optional)\n" + BODY,
    "spaced": 'question, answer\n"Where, exactly?", İzmir\nZip, "08123"\n',
    "title": "Support cases,\n,\nquestion,answer\n" + BODY,
    "export details": "Exported,today\nBy,the team\n\nquestion,answer\n" + BODY,
    "blank rows and columns": '\n,question,,answer,\n,"Where, exactly?",,İzmir,\n,,,,\n \n,Zip,,08123,\n,,,,\n',
    "pandas index": ',question,answer\n0,"Where, exactly?",İzmir\n1,Zip,08123\n',
    "workbook": workbook(
        About=[["Our cases"], ["Ask the team"]],
        Cases=[["Title"], [], ["Question", "Answer"], ["Where, exactly?", "İzmir"], [], ["Zip", "08123"]],
    ),
}


def upload(api, content, filename="cases.csv", path=IMPORT, **query):
    return api.ok("POST", path, content=content, params={"filename": filename, **query})


def exported(api, name="cases", **query):
    return [json.loads(line) for line in api.send("GET", f"/datasets/{name}/export", params=query).iter_lines()]


def values(api, field):
    return [item[field] for item in exported(api)]
