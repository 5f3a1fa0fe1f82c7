"""Each format's text, and the refusal of files that cannot be used."""

import io
import zipfile

import pytest

from scoring.documents import passages
from services.core.errors import DomainError, Invalid
from services.documents import formats, reader
from shipworthy.cli.documents import SUFFIXES
from tests.support.documents import pdf, word

MARKDOWN = "---\ntitle: Hidden\n---\nWelcome.\n\n# Café *prices*\n\nA **cup** is [€2](http://a.example/9), ~~€1~~.\n"
HTML = """<html><title>No</title><style>p {}</style><nav>Menu</nav><script>no()</script><p hidden>No</p>
<h2>Café <i>prices</i></h2><p>A <b>cup</b> is
€2.<br>Tea &amp; milk</p><table><tr><td>Cake<td>€3<tr><td>Pie<td>€4</table>"""
ENCRYPTION = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'11' * 32}> /U <{'22' * 32}> >> /ID [<00> <00>] /Root"


def words(sections):
    return [(" ".join(each.text.split()), each.page, each.heading) for each in sections]


@pytest.fixture
def read(tmp_path):
    def from_file(name, content):
        (tmp_path / name).write_bytes(content)
        with (tmp_path / name).open("rb") as file:
            return reader.read(file, name)

    return from_file


def test_a_pdf_is_read_by_page(read):
    sections = read("a.PDF", pdf(["Our returns pol-", "icy lasts 30 days."], [], ["The end."]))
    assert words(sections)[1:] == [("", 2, None), ("The end.", 3, None)]
    assert passages.find("Our returns policy lasts 30 days", sections[0].text)


def test_markup_is_read_by_heading_without_what_a_reader_does_not_see():
    assert words(formats.sections_of(word("Café", "A cup is €2."), "Word")) == [("Café A cup is €2.", None, "Café")]
    assert words(formats.sections_of(MARKDOWN.encode(), "Markdown")) == [
        ("Welcome.", None, None),
        ("Café prices A cup is €2, .", None, "Café prices"),
    ]
    assert words(formats.sections_of(HTML.encode(), "HTML")) == [
        ("Café prices A cup is €2. Tea & milk | Cake | €3 | | --- | --- | | Pie | €4 |", None, "Café prices")
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_text_is_read_in_its_own_encoding(encoding):
    text = "Le délai de rétractation est de trente jours à compter de la réception.\r\nLes frais sont à votre charge."
    assert formats.sections_of(text.encode(encoding), "text")[0].text == text.replace("\r", "")


def zip_bomb():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", b" " * (reader.MOST_MARKUP_BYTES + 1))
    return file.getvalue()


@pytest.mark.parametrize(
    ("form", "content", "message"),
    [
        ("PDF", lambda: pdf([], []), "OCR"),
        ("PDF", lambda: pdf(["Secret"]).replace(b"/Root", ENCRYPTION.encode()), "encrypted"),
        ("PDF", lambda: pdf(*[[]] * 2001), "2,000 pages"),
        ("Word", lambda: b"\xd0\xcf\x11\xe0" + bytes(500), "encrypted"),
        ("Word", zip_bomb, "unpacks to more than"),
        ("HTML", lambda: b"<script>app()</script>", "no text"),
        ("text", lambda: b"word " * 400_001, "2,000,000 characters"),
        ("text", lambda: word("A", "B"), "not text"),
    ],
)
def test_a_file_that_cannot_be_used_is_told_why(form, content, message):
    with pytest.raises(Invalid, match=message):
        formats.sections_of(content(), form)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pdf", b"Not one.", "a.pdf cannot be read as PDF: it is damaged"),
        ("a.pdf", pdf([]), "a.pdf cannot be used. It has no text"),
        ("a.doc", b"Old.", "Save it as one of these: .pdf"),
        ("a.md", b"", "a.md is empty"),
    ],
)
def test_a_refusal_names_the_file(read, name, content, message):
    with pytest.raises(DomainError, match=message):
        read(name, content)


@pytest.mark.parametrize(("limit", "message"), [("SECONDS", "seconds to read"), ("MOST_BYTES", "is larger than")])
def test_a_reader_stops_at_its_limits(read, monkeypatch, limit, message):
    monkeypatch.setattr(reader, limit, 0)
    with pytest.raises(DomainError, match=message):
        read("a.txt", b"Some text.")


def test_the_command_line_takes_from_a_folder_what_the_server_reads():
    assert list(SUFFIXES) == list(reader.FORMATS)
