"""The examples of cases from documents, with a stand-in that writes what the page shows."""

import asyncio
import json
import re
from dataclasses import replace

from tests.support.documents import kind_of, pdf
from tests.support.judges import material
from tests.support.manual import BLOCKS, Block, examples, walkthrough
from tests.support.stand_ins import chat_reply

CASES = [
    (
        "How long do I have to return an item?",
        "30 days from delivery, if it is unused.",
        "You can return any unused item within 30 days of delivery.",
    ),
    ("Can I get a refund for a gift card?", "No, gift cards are never refunded.", "Gift cards are never refunded."),
    (
        "When is delivery free?",
        "For orders over $50.",
        "Delivery is free for orders over $50, and costs $4 for smaller ones.",
    ),
    ("How soon is a refund paid?", "Within 3 working days.", "A refund reaches your card within 3 working days."),
]
REPLIES = {
    "cases": {"cases": [dict(zip(("question", "answer", "passage"), each, strict=True)) for each in CASES]},
    "questions": {"questions": ["Do you deliver to Canada?"]},
    "verdicts": {"verdict": {"reason": "No country is named.", "choice": "missing"}},
}


def add_writer(api, serve):
    """It writes the unanswerable question last, so that the cases are numbered as on the page."""

    async def write(call):
        while kind_of(call) == "questions" and not await asyncio.to_thread(has_cases):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        shown = material(call)
        if "expected" in shown:
            return chat_reply(
                json.dumps(
                    {"correctness": {"reason": "As read.", "passed": shown["output"]["answer"] == shown["expected"]}}
                )
            )
        return chat_reply(json.dumps(REPLIES[kind_of(call)]), usage=(430, 150))

    def has_cases():
        return api.every("/datasets/support/generations")[0]["finished"]

    api.add_model(serve(write).url, "writer", input_price=1, output_price=4)


@walkthrough("documents.md")
def test_the_commands(steps, terminal, api, serve):
    add_writer(api, serve)
    page, start, *rest = steps
    # The generation's number depends on other tests, and the estimate's last digits on each word of the prompts.
    varying = r"(?:(?<=Generation )|(?<=cases )|(?<=accept ))1\b|(?<=about \$0\.00)\d+"
    terminal.follow(page, replace(start, text=re.sub(varying, "...", start.text)))
    number = api.every("/datasets/support/generations")[0]["id"]
    terminal.follow(
        *(replace(each, text=re.sub(r"(generations \w+) 1\b", rf"\1 {number}", each.text)) for each in rest)
    )


@examples(script="documents.md#from-python-or-over-http")
def test_the_client(script, python, api, serve, tmp_path):
    add_writer(api, serve)
    api.add_dataset([], "support")
    (tmp_path / "handbook").mkdir()
    (tmp_path / "handbook/returns.md").write_text(BLOCKS["documents.md#write-cases"].text)
    assert python(script)["accepted"]["added"] == 3
    assert [each["name"] for each in api.every("/datasets/support/source-documents")] == ["handbook/returns.md"]


def test_a_folder_is_read_without_its_unreadable_files(terminal, project):
    files = {"a/notes.txt": b"One.", "b/notes.txt": b"Two.", "scan.pdf": pdf([]), "logo.png": b"x", ".git/a.txt": b"No"}
    for name, content in files.items():
        (project.folder / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / "docs" / name).write_bytes(content)
    shown = """\
$ shipworthy generations start cases docs/scan.pdf
...
Error: docs/scan.pdf cannot be used. It has no text. If it is a scan, run text recognition (OCR) on it first.
$ echo $?
2
$ shipworthy documents add cases docs
Skipped in docs: 1 with .png.
Skipped: docs/scan.pdf cannot be used. ...
...
... docs/a/notes.txt 4
... docs/b/notes.txt 4
$ shipworthy documents add cases docs/a/notes.txt ./docs/b
...
... docs/a/notes.txt 4
... docs/b/notes.txt 4
"""
    terminal.follow(Block("console", shown))
