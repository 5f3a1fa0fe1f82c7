"""The guesses that a person should check: a wrong one sends an answer to the agent, or scores against a wrong one."""

import json
import re
from collections.abc import Callable, Sequence

from models.schemas.imports import FileReport, Question
from services.core.errors import Invalid
from services.datasets.importing import columns
from services.datasets.importing.layout import Layout
from services.datasets.importing.problems import listed, quoted
from services.datasets.importing.sheets import Row

# A column whose name ends in one of these is something that an agent is given.
_GIVEN = {
    *("input", "message", "messages", "text", "request", "instruction", "instructions", "task", "system", "history"),
    *("context", "contexts", "passage", "document", "documents", "choices", "options", "language", "locale"),
    *("format", "style", "length", "schema"),
}
_OUTPUTS = {"output", "outputs", "response", "reply", "result", "outputtext", "modelanswer"}
# Only the record of a past run has these.
_OF_A_RUN = {"score", "scores", "passed", "latency", "duration", "cost", "tokens", "verdict", "grade"}


def about_answer(layout: Layout, is_known_input: Callable[[str], bool]) -> Question | None:
    """`is_known_input` says whether the dataset's item schema or the agent names a column as an input."""
    answers = [name for name, path in layout.paths.items() if path[0] == "expected"]
    if outputs := [name for name in answers if name in layout.guessed and _may_be_old_output(name, layout)]:
        text = f"{listed(outputs)} may hold what an agent once said. Is that the right answer, or is another column?"
        return Question(about="answer", text=text, columns=outputs)
    inputs = [name for name, path in layout.paths.items() if path[0] == "input"]
    if layout.names_input or layout.shape == "promptfoo" or len(inputs) < 2:
        return None
    unknown = [name for name in inputs if name in layout.guessed and not (is_known_input(name) or _is_given(name))]
    suspects = [name for name in unknown if columns.ANSWER_WORDS.intersection(columns.words(name))]
    if answers and suspects:
        text = f"{listed(suspects)} would be sent to the agent, and may give the answer away. Where should it go?"
        return Question(about="answer", text=text, columns=suspects)
    if unknown and not answers:
        text = f"Which column holds the right answer? As it stands, the agent would be sent {listed(inputs)}."
        return Question(
            about="answer", text=text, columns=suspects or [n for n in unknown if n != inputs[0]] or unknown
        )
    return None


def _is_given(name: str) -> bool:
    return columns.is_question(name) or bool(_GIVEN.intersection(columns.words(name)[-1:]))


def _may_be_old_output(name: str, layout: Layout) -> bool:
    """`output` beside `input` is how several tools name the expected answer, so alone it raises no doubt."""
    if columns.bare(name) not in _OUTPUTS:
        return False
    if not layout.names_input or columns.bare(name) not in columns.EXPECTED:
        return True
    others = [other for other, path in layout.paths.items() if path == columns.IGNORE]
    return any(
        columns.bare(other) in columns.ANSWER or _OF_A_RUN.intersection(columns.words(other)) for other in others
    )


def about_header(header: Row, body: Sequence[Row]) -> Question | None:
    """For a header in which no name is familiar."""
    for at, cell in enumerate(map(str.strip, header.cells)):
        is_repeated = any(row.cells[at : at + 1] == [cell] for row in body)
        is_sentence = len(cell) > 60 or (len(cell.split()) > 2 and cell.endswith(("?", ".", "!")))
        if cell and (is_repeated or is_sentence or re.fullmatch(r"-?[\d.,]+", cell)):
            text = f"Line {header.line}, with {quoted(cell)}, looks like a case. Does it name the columns?"
            return Question(about="header", text=text, columns=[])
    return None


def about_replacing(count: int) -> Question:
    items = "1 item" if count == 1 else f"{count:,} items"
    text = f"{items} of the dataset would be replaced by rows with the same id and another input. Is that meant?"
    return Question(about="replace", text=text, columns=[])


def refuse_open(report: FileReport) -> None:
    """Refuses with the first question, and says how to answer it."""
    if report.questions:
        first, names = report.questions[0], [column.name for column in report.columns]
        raise Invalid(f"{first.text} {_advice(first, names)}", questions=report.questions)


def _advice(question: Question, names: list[str]) -> str:
    if question.about == "header":
        return "If not, set `header: false` (--no-header). If it does, give its line as `header_row` (--header-row)."
    if question.about == "replace":
        return "If so, set `replace` (--yes). To add the rows beside them, map their id to `metadata.id`."
    doubted = question.columns[0]
    first = next(filter(_is_given, names), names[0])
    answer, unanswered = (json.dumps(each, ensure_ascii=False) for each in ({doubted: "expected"}, {first: "input"}))
    return (
        f"Say so with `columns` (--columns), as in {answer}. A column can also go to `metadata.KEY` or `ignore`. "
        f"Once you map the input, as in {unanswered}, the agent is sent only what you mapped to it."
    )
