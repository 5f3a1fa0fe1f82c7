"""Sample files, and a short way to read them."""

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
