"""From a document's bytes to its text, by page or heading. `services.documents.reader` runs this as a program.

It reads the file from standard input, and prints `{"sections": ...}` or `{"problem": ...}`.
"""

import json
import re
import resource
import sys
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO

from scoring.documents.excerpts import Section
from scoring.text import shorten
from services.core.errors import Invalid
from services.datasets.importing.formats import encoding_of
from services.documents.reader import MOST_CHARACTERS, MOST_MARKUP_BYTES, MOST_MEMORY_BYTES, MOST_PAGES, SECONDS

# Unicode keeps these two for a program's own use. They enclose a heading while the markup is turned into text.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
_HEADING = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}")
_FRONT_MATTER = re.compile(r"\A---\r?\n\w+:.*?\n---\r?\n", re.DOTALL)
_UNPRINTABLE = re.compile(f"[\x00-\x08\x0e-\x1f\ud800-\udfff\ufeff{_OPEN}{_CLOSE}]")
_UNREAD = {"title", "script", "style", "template", "nav", "svg", "del", "s", "strike"}
_INLINE = {"a", "img", "b", "strong", "i", "em", "code", "kbd", "samp"}
_EMBEDDED_PICTURE = re.compile(r"data:image/[\w+]+;base64,[\w+/=]+")
_OLE = b"\xd0\xcf\x11\xe0"
_TOO_LONG = f"It has more than {MOST_CHARACTERS:,} characters of text. Split it into several files."


def _pdf(content: bytes) -> Iterator[Section]:
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(content)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise Invalid("It is encrypted. Save a copy without a password.") from None
        raise
    if len(document) > MOST_PAGES:
        raise Invalid(f"It has more than {MOST_PAGES:,} pages. Split it into several files.")
    for number, page in enumerate(document, 1):
        # PDFium has this mark for a hyphen at the end of a line, which may or may not belong to the word.
        yield Section(page.get_textpage().get_text_range().replace("\ufffe", "-\n"), page=number)
        page.close()


def _word(content: bytes) -> Iterator[Section]:
    import mammoth

    if content.startswith(_OLE):
        raise Invalid("It is encrypted, or in Word's old format. Save a copy as .docx, without a password.")
    # Pictures are never opened, and `zipfile` gives no more of a part than its stated size.
    parts = zipfile.ZipFile(BytesIO(content)).infolist()
    if (
        sum(part.file_size for part in parts if not re.search("/(media|embeddings|fonts)/", part.filename))
        > MOST_MARKUP_BYTES
    ):
        raise Invalid(f"It unpacks to more than {MOST_MARKUP_BYTES // 2**20} MB of text and markup. Split it.")
    converted = mammoth.convert_to_html(BytesIO(content), convert_image=lambda _: [], include_embedded_style_map=False)
    return _by_heading(converted.value)


def _markdown(content: bytes) -> Iterator[Section]:
    from markdown_it import MarkdownIt

    source = _EMBEDDED_PICTURE.sub("", _FRONT_MATTER.sub("", _decoded(content)))
    if len(source) > MOST_CHARACTERS:
        raise Invalid(_TOO_LONG)
    return _by_heading(MarkdownIt().enable(["table", "strikethrough"]).render(source))


def _html(content: bytes) -> Iterator[Section]:
    return _by_heading(_decoded(content))


def _text(content: bytes) -> Iterator[Section]:
    yield Section(_decoded(content))


def _decoded(content: bytes) -> str:
    if len(content) > MOST_MARKUP_BYTES:
        raise Invalid(f"It has more than {MOST_MARKUP_BYTES // 2**20} MB of text and markup. Split it.")
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := content.decode(encoding_of(BytesIO(content)))):
            return text.removeprefix("\ufeff")
    raise Invalid("It is not text in one encoding. Save it as UTF-8, or give it the ending of its real format.")


def _by_heading(html: str) -> Iterator[Section]:
    """Lists and tables keep their shape, as Markdown. Links and emphasis go, since a model would not quote them."""
    import nh3
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    # nh3 parses as a browser does, and so supplies the end tags that a page may leave out.
    whole = nh3.clean(
        _UNPRINTABLE.sub("", html),
        tags=(nh3.ALLOWED_TAGS | {"section", "tfoot"}) - _UNREAD - _INLINE,
        clean_content_tags=_UNREAD,
        attributes={"*": {"hidden", "start", "colspan"}},
    )
    page = BeautifulSoup(whole, "html.parser")
    for hidden in page.select("[hidden]"):
        hidden.clear()
    for heading in page.find_all(re.compile("^h[1-6]$")):
        heading.name, heading.string = "p", _OPEN + " ".join(heading.get_text().split()) + _CLOSE
    converter = MarkdownConverter(
        strip=["blockquote"],
        bullets="-",
        sup_symbol="^",
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
    )
    before, *parts = _HEADING.split(converter.convert_soup(page))
    yield Section(before)
    for title, text in zip(parts[::2], parts[1::2], strict=True):
        yield Section(f"{title}\n{text.strip()}", heading=shorten(title, 200) or None)


_READERS = {"PDF": _pdf, "Word": _word, "Markdown": _markdown, "HTML": _html, "text": _text}


def sections_of(content: bytes, form: str) -> list[Section]:
    """A page without text is a section too, so that it can be counted."""
    sections, size = [], 0
    for section in _READERS[form](content):
        text = "\n".join(line.rstrip() for line in _UNPRINTABLE.sub("", section.text).strip().splitlines())
        if (size := size + len(text)) > MOST_CHARACTERS:
            raise Invalid(_TOO_LONG)
        if text or section.page:
            sections.append(section._replace(text=text))
    if not any(character.isalpha() for section in sections for character in section.text):
        raise Invalid("It has no text." + " If it is a scan, run text recognition (OCR) on it first." * (form == "PDF"))
    return sections


def main(form: str) -> None:
    # The limit on time also ends a reader whose server was killed.
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS + 1, SECONDS + 1))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY_BYTES, MOST_MEMORY_BYTES))
    try:
        print(json.dumps({"sections": sections_of(sys.stdin.buffer.read(), form)}))
    except Invalid as problem:
        print(json.dumps({"problem": problem.message}))


if __name__ == "__main__":
    main(sys.argv[1])
