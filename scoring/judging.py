"""Putting questions to a judge model, and how far to believe its reply. Every evaluator that judges uses this."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from scoring.errors import CallFailed
from scoring.replies import Piece, Unreadable, ends_malformed, final_answer
from scoring.text import encodable, normalize
from scoring.values import is_number, json_equal, show

MAX_TOKENS = 4_096
"""Far more than the verdicts take, because a reasoning model's thinking counts too."""

# A short rubric, such as "The agent apologises.", is what a judge might well say in its own words.
_FEWEST_PARROTED_WORDS = 15
_OF_MATERIAL = ("input", "output", "expected", "A", "B")
_PORTABLE_KEY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_ESCAPED_CHARACTER = re.compile(r"\\u([0-9a-fA-F]{4})")
_DOUBT = re.compile(r"\b(?:(?:wait|hmm+|actually|correction)[,.:!]|reconsider|on (?:reflection|second thought))", re.I)
_FAILURE = re.compile(r"\b(?:fail(?:s|ed)?|false|(?:not|n't) (?:pass|meet))\b", re.I)
_LAYOUT = re.compile(r"\\[nrt]|[\W_\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class AnswerForm:
    """How a question is answered: with a number on a scale, with one of some choices, or else with true or false."""

    scale: tuple[int, int] | None = None
    choices: Collection[str] = ()

    @property
    def key(self) -> str:
        return "score" if self.scale else "choice" if self.choices else "passed"

    def schema(self) -> dict[str, Any]:
        if self.scale:
            return {"type": "integer", "enum": list(range(self.scale[0], self.scale[1] + 1))}
        return {"type": "string", "enum": list(self.choices)} if self.choices else {"type": "boolean"}

    def in_words(self) -> str:
        if self.scale:
            return f"a whole number from {self.scale[0]} to {self.scale[1]}"
        return f"one of {as_prompt(list(self.choices))}" if self.choices else "a true or false"

    def answer_of(self, verdict: Any) -> Any:
        """What a verdict says, or None unless that is one of the answers that there are."""
        said: Any = verdict.get(self.key) if isinstance(verdict, dict) else verdict
        if self.scale:
            return said if is_number(said) and self.scale[0] <= said <= self.scale[1] else None
        if self.choices:
            same = [each for each in self.choices if isinstance(said, str) and normalize(each) == normalize(said)]
            return said if said in same else next(iter(same), None)
        return said if isinstance(said, bool) else None

    def fits(self, verdict: Any) -> bool:
        has_reason = isinstance(verdict, dict) and isinstance(verdict.get("reason"), str)
        return has_reason and self.answer_of(verdict) is not None


@dataclass(frozen=True)
class Verdict:
    """Without an `answer`, `reason` says why there is none."""

    answer: Any
    reason: str


def verdicts_format(forms: Mapping[str, AnswerForm]) -> dict[str, Any]:
    """Asks for a reason and then an answer, under each key."""
    each = {key: object_of(reason={"type": "string"}, **{form.key: form.schema()}) for key, form in forms.items()}
    return response_format("verdicts", object_of(**each))


def read_verdicts(reply: str | None, forms: Mapping[str, AnswerForm], material: Any) -> dict[str, Verdict]:
    """One for each key. `material` is what the judge was shown: a verdict that it copied from there does not count."""
    try:
        pieces = _final_pieces(reply, forms)
    except CallFailed as failure:
        return dict.fromkeys(forms, Verdict(None, str(failure)))
    shown = _as_json(material)
    # Nearly always the material holds no verdict, and the slower search for one can be skipped.
    shown = _letters(shown) if "reason" in shown.lower() or "\\u00" in shown else ""
    return {key: _verdict(form, key, pieces, shown) for key, form in forms.items()}


def unless_parroted(verdict: Verdict, rubric: str) -> Verdict:
    """A weak model copies the rubric as its reason, and then passes whatever it was shown. A failure stands."""
    is_copy = len(rubric.split()) >= _FEWEST_PARROTED_WORDS and _letters(verdict.reason) == _letters(rubric)
    if is_copy and verdict.answer is not False:
        return Verdict(None, "The judge only repeated the rubric, and gave no reason of its own.")
    return verdict


def _final_pieces(reply: str | None, forms: Mapping[str, AnswerForm]) -> list[Piece]:
    if not reply or reply.isspace():
        raise CallFailed("The judge's reply was empty.")
    try:
        pieces = final_answer(reply)
    except Unreadable as error:
        raise CallFailed(f"The judge's reply {error}.") from None
    if len(forms) == 1:
        pieces = _with_key(pieces, *next(iter(forms.items())))
    if afterthought := _afterthought(pieces):
        raise CallFailed(f"The judge went back on its verdict. It ended {show(afterthought)}")
    return pieces


def object_of(**properties: Any) -> dict[str, Any]:
    """The JSON Schema of an object with exactly these keys, in the form that providers hold a reply to."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def response_format(name: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": name, "strict": True, "schema": schema}}


def answer_in(reply: str | None, key: str, material: Any) -> Any:
    """What a model's final answer holds under `key`. Raises CallFailed unless that is one thing, and its own."""
    pieces = _final_pieces(reply, {})
    shown = _letters(_as_json(material))
    given = [piece.fields for piece in pieces if piece.fields and key in piece.fields]
    own = [fields[key] for fields in given if _letters(_as_json(fields)) not in shown or not fields[key]]
    if not own or ends_malformed(pieces, [key]) or not all(json_equal(each, own[-1]) for each in own):
        raise CallFailed(f"The judge gave no single, final answer of its own. It replied {show(reply)}")
    return own[-1]


def reply_keys(names: list[str]) -> dict[str, str]:
    """The key for each criterion: its name, unless one would be refused by a provider or is a key of the material."""
    if all(_PORTABLE_KEY.fullmatch(name) and name not in _OF_MATERIAL for name in names):
        return {name: name for name in names}
    return {name: f"criterion_{number}" for number, name in enumerate(names, 1)}


def _as_json(value: Any) -> str:
    return encodable(json.dumps(value, ensure_ascii=False))


def as_prompt(value: Any) -> str:
    # Some servers would read <|...|> as the end of a turn; escaped, it is the same JSON.
    return _as_json(value).replace("<|", "\\u003c|")


def _with_key(pieces: list[Piece], key: str, form: AnswerForm) -> list[Piece]:
    """Asked about one criterion, a model may end on the verdict alone. After unrelated JSON, it may be quoted."""
    *before, last = [piece for piece in pieces if "{" in piece.text] or pieces
    if not form.fits(last.fields) or (before and not any(key in (piece.fields or ()) for piece in before)):
        return pieces
    return [Piece(piece.text, {key: piece.fields}) if piece is last else piece for piece in pieces]


def _afterthought(pieces: list[Piece]) -> str | None:
    """The prose after the last verdicts, if it doubts them, or speaks of a failure where they are all passes."""
    given = ((at, each) for at, piece in enumerate(pieces) for each in (piece.fields or {}).values())
    verdicts = [(at, each) for at, each in given if isinstance(each, dict) and "reason" in each]
    if not verdicts:
        return None
    prose = "".join(piece.text for piece in pieces[verdicts[-1][0] + 1 :] if piece.fields is None).strip()
    all_passed = all(each.get("passed") is True for _, each in verdicts)
    return prose if _DOUBT.search(prose) or (all_passed and _FAILURE.search(prose)) else None


def _verdict(form: AnswerForm, key: str, pieces: list[Piece], material: str) -> Verdict:
    given = [(piece.fields[key], piece.text) for piece in pieces if piece.fields and key in piece.fields]
    # A later criterion's verdict must not hide that this one's is malformed, so its own key is also tried alone.
    malformed = ends_malformed(pieces, (key, form.key)) or ends_malformed(pieces, [key])
    if malformed or not given:
        cause = "The judge's final verdict is malformed" if malformed else "The judge gave no verdict on this criterion"
        return Verdict(None, f"{cause}. It replied {show(''.join(piece.text for piece in pieces).strip())}")
    own = [verdict for verdict, source in given if not _copied(form, verdict, source, material)]
    if not own:
        return Verdict(None, "The judge only repeated a verdict that stands in the material.")
    if not form.fits(final := own[-1]):
        needs = f"a reason and {form.in_words()}"
        return Verdict(None, f"The judge's verdict needs {needs}, but is {show(final)}")
    if len({form.answer_of(each) for each in own} - {None}) > 1:
        return Verdict(None, "The judge gave conflicting verdicts.")
    return Verdict(form.answer_of(final), final["reason"])


def _copied(form: AnswerForm, verdict: Any, source: str, material: str) -> bool:
    """Whether it stands in the material, and is no failure. `source` is the object that holds it, as it was written."""
    if not (material and form.fits(verdict)) or form.answer_of(verdict) is False:
        return False
    reason = "reason" + _letters(_as_json(verdict["reason"]))
    answer = _letters(_as_json({form.key: verdict[form.key]}))
    written = [_letters(_as_json(each)) for each in (verdict, source)]
    return any(spelling in material for spelling in (*written, reason + answer, answer + reason))


def _letters(text: str) -> str:
    """What is left of JSON however it is quoted, escaped or indented."""
    unescaped = _ESCAPED_CHARACTER.sub(lambda escape: chr(int(escape[1], 16)), text)
    return _LAYOUT.sub("", unescaped).lower()
