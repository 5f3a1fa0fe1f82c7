"""The guesses that a person should check: a wrong one sends an answer to the agent, or scores against a wrong one."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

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
# A person's correction of an answer: it is the truth, and the answer beside it is not.
_CORRECTING = {
    *("correction", "corrections", "corrected", "fix", "fixed", "edited", "revised", "rewrite", "rewritten"),
    *("amended", "improved", "better", "should", "instead", "preferred", "desired"),
    *map(columns.fold, ("korrektur", "korrigiert", "corrigé", "corrección", "correção", "correzione", "correctie")),
}
# These are a correction alone or with a word for "answer". `Correct intent` is another field of the same answer.
_RIGHT = {"correct", "right", "true", "ideal", "gold", "golden", "expected"}
# A person's opinion of an answer, which was therefore an agent's.
_JUDGING = {"feedback", "rating", "thumbs", "verdict", "score", "passed", "accurate", "helpful", "ok", "wrong"}
_EXPLAINING = {"why", "reasoning", "justification", *columns.REMARKS}


def about_answer(layout: Layout, is_known_input: Callable[[str], bool], repeats: Sequence[str] = ()) -> Question | None:
    """`is_known_input` says whether the dataset's item schema or the agent names a column as an input.

    `repeats` are columns whose values were seen to repeat the answer.
    """
    answers, inputs = _going_to("expected", layout), _going_to("input", layout)
    is_gathered = not layout.names_input and layout.shape != "promptfoo" and len(inputs) > 1
    unknown = [name for name in inputs if is_gathered and name in layout.guessed]
    unknown = [name for name in unknown if not (is_known_input(name) or _is_given(name))]
    suspects = [name for name in unknown if name in repeats or _may_tell_answer(name, inputs)]
    reviews = [name for name in (*suspects, *_set_aside(layout)) if _corrects(name) or _has_word(name, _JUDGING)]
    if outputs := [name for name in answers if name in layout.guessed and _may_be_old_output(name, layout, reviews)]:
        subject = f"Beside {listed(reviews)}, {listed(outputs)}" if reviews else listed(outputs)
        text = f"{subject} may hold what an agent once said. Is that the right answer, or is another column?"
        doubted = [*filter(_corrects, reviews), *outputs, *suspects]
        likely = bool(reviews or suspects) or _is_record_of_run(layout)
        return Question(about="answer", text=text, columns=list(dict.fromkeys(doubted)), likely=likely)
    if answers and suspects:
        text = f"{listed(suspects)} would be sent to the agent, and may give the answer away. Where should it go?"
        return Question(about="answer", text=text, columns=suspects, likely=True)
    if unknown and not answers:
        text = f"Which column holds the right answer? As it stands, the agent would be sent {listed(inputs)}."
        named = [name for name in suspects if _corrects(name) or _has_word(name, columns.ANSWER_WORDS)]
        doubted = named or [name for name in unknown if name != inputs[0]] or unknown
        return Question(about="answer", text=text, columns=doubted, likely=bool(named))
    return None


def repeating_answer(layout: Layout, rows: Sequence[Sequence[Any]]) -> list[str]:
    """The column of the input that often holds just what the answer does, whatever its name.

    Where several do, they are the options to choose from. Numbers are equal by chance, so they do not count.
    """
    texts = {name: [_as_words(row[at]) for row in rows] for at, name in enumerate(layout.paths)}
    answers = [texts[name] for name in _going_to("expected", layout)]
    equal = {
        name: sum(bool(text) and any(text == answer[at] for answer in answers) for at, text in enumerate(texts[name]))
        for name in _going_to("input", layout)[1:]
    }
    found = [name for name, count in equal.items() if count]
    is_often = len(found) == 1 and equal[found[0]] >= max(2, sum(map(bool, texts[found[0]])) / 3)
    return found if is_often else []


def _as_words(value: Any) -> str:
    return value.strip().casefold() if isinstance(value, str) and any(map(str.isalpha, value)) else ""


def _going_to(field: str, layout: Layout) -> list[str]:
    return [name for name, path in layout.paths.items() if path[0] == field]


def _set_aside(layout: Layout) -> list[str]:
    """The columns that we, and not the file or the user, kept out of both the input and the answer."""
    aside = (*_going_to("metadata", layout), *_going_to("ignore", layout))
    return [name for name in aside if name in layout.guessed and "metadata" not in columns.words(name)]


def _has_word(name: str, words: set[str]) -> bool:
    return not words.isdisjoint(columns.words(name))


def _corrects(name: str) -> bool:
    others = set(columns.words(name)) - _RIGHT - columns.ANSWER_WORDS
    return _has_word(name, _CORRECTING) or (_has_word(name, _RIGHT) and others <= {"is", "human"})


def _may_tell_answer(name: str, inputs: list[str]) -> bool:
    """`Feedback` is about the answer beside a question. With no question, it may well be what the agent is to read."""
    if _has_word(name, columns.ANSWER_WORDS) or (name != inputs[0] and _corrects(name)):
        return True
    return _has_word(name, _JUDGING | _EXPLAINING) and any(map(_is_given, inputs))


def _is_given(name: str) -> bool:
    return columns.is_question(name) or bool(_GIVEN.intersection(columns.words(name)[-1:]))


def _may_be_old_output(name: str, layout: Layout, reviews: list[str]) -> bool:
    """`output` beside `input`, or LangSmith's `output_text`, is how tools name the answer: alone it raises no doubt."""
    if reviews and columns.bare(name) in {*columns.ANSWER_WORDS, "completion"}:
        return True
    if columns.bare(name) not in _OUTPUTS:
        return False
    is_tools_name = layout.names_input and columns.words(name)[0] in columns.EXPECTED
    return not is_tools_name or _is_record_of_run(layout)


def _is_record_of_run(layout: Layout) -> bool:
    """Whether it has another answer, or figures, beside its output."""
    return any(columns.bare(name) in columns.ANSWER or _has_word(name, _OF_A_RUN) for name in _set_aside(layout))


def about_header(header: Row, body: Sequence[Row]) -> Question | None:
    """For a header in which no name is familiar."""
    for at, cell in enumerate(map(str.strip, header.cells)):
        is_repeated = any(row.cells[at : at + 1] == [cell] for row in body)
        is_sentence = len(cell) > 60 or (len(cell.split()) > 2 and cell.endswith(("?", ".", "!")))
        if cell and (is_repeated or is_sentence or re.fullmatch(r"-?[\d.,]+", cell)):
            text = f"Line {header.line}, with {quoted(cell)}, looks like a case. Does it name the columns?"
            return Question(about="header", text=text, columns=[], likely=True)
    return None


def about_replacing(count: int) -> Question:
    items = "1 item" if count == 1 else f"{count:,} items"
    text = f"{items} of the dataset would be replaced by rows with the same id and another input. Is that meant?"
    return Question(about="replace", text=text, columns=[], likely=False)


def refuse_open(report: FileReport, *, strict: bool = True) -> None:
    """Refuses with the first question, and says how to answer it. Unless `strict`, a mere doubt may stay open."""
    if found := [each for each in report.questions if strict or each.likely]:
        places = {column.name: column.to for column in report.columns}
        raise Invalid(f"{found[0].text} {_advice(found[0], places)}", questions=report.questions)


def _advice(question: Question, places: dict[str, str]) -> str:
    if question.about == "header":
        return "If not, set `header: false` (--no-header). If it does, give its line as `header_row` (--header-row)."
    if question.about == "replace":
        return "If so, set `replace` (--yes). To add the rows beside them, map their id to `metadata.id`."
    doubted, first = question.columns[0], next(filter(_is_given, places), next(iter(places)))
    other_answers = [name for name, to in places.items() if to.startswith("expected") and name not in question.columns]
    examples = ({doubted: "ignore" if other_answers else "expected"}, {first: "input"})
    placed, unanswered = (json.dumps(each, ensure_ascii=False) for each in examples)
    return (
        f"Say so with `columns` (--columns), as in {placed}. "
        "A column can go to `expected`, `input.KEY`, `metadata.KEY` or `ignore`. "
        f"Once you map the input, as in {unanswered}, the agent is sent only what you mapped to it."
    )
