"""What a column's name says about its content."""

import re
import unicodedata
from itertools import pairwise

INPUT = {"input", "inputs"}
EXPECTED = {"expected", "expectedoutput", "expectedoutputs", "output", "outputs", "target", "ideal"}
ANSWER = {
    *("answer", "answers", "answerkey", "answertext", "correctanswer", "rightanswer", "idealanswer", "goldanswer"),
    *("expectedanswer", "expectedresponse", "expectedresult", "expectedreply", "expectedvalue", "expectedoutcome"),
    *("gold", "goldenanswer", "groundtruth", "groundtruths", "referenceanswer", "referenceoutput", "referenceoutputs"),
}
# These are the answer only in a file that has no better candidate.
LIKELY_ANSWER = {
    *("label", "labels", "reference", "references", "response", "reply", "solution", "completion", "result"),
    *("correct", "truth", "outputtext", "targettext"),
}
QUESTION = {"question", "query", "prompt"}
# Beside a question, these are written for people, and often give the answer away.
REMARKS = {"note", "notes", "remark", "remarks", "comment", "comments", "explanation", "rationale"}
# Beside a question, these number the rows. As part of the input, a new row would unpair all those below it.
NUMBERING = {"#", "no", "no.", "nr", "nr.", "row", "case#", "test#"}
ID = {"id", "exampleid"}
EXTRAS = {"recordedholds": "recorded_holds", "tools": "tools", "mustpass": "must_pass"}
# Columns that only a tool's own export has.
LANGFUSE_EXPORT = {"projectid", "datasetid", "datasetname", "sourcetraceid", "sourceobservationid"}
# Seeing one of these in a row suggests that the row is the header.
HEADINGS = INPUT | EXPECTED | ANSWER | LIKELY_ANSWER | ID | QUESTION | {"metadata", "text"}

_PREFIXED = re.compile(r"([a-z_]+?)\.(.+)|([a-z]+)[_ ]+(.+)", re.IGNORECASE | re.DOTALL)


def fold(name: str) -> str:
    """The same for `expectedOutput`, `EXPECTED_OUTPUT` and `Expected output`, and for a Turkish `İD`."""
    return re.sub(r"[\s_\-\u0307]+", "", unicodedata.normalize("NFD", name).casefold()).replace("ı", "i")


def bare(name: str) -> str:
    """Folded, and without the remarks that people add to a heading: `Answer (optional):`."""
    return fold(re.sub(r"\([^()]*\)|[:*?]", "", name))


def is_question(name: str) -> bool:
    """`Question`, and also `Customer question` or `user_query`."""
    return bare(name).endswith(tuple(QUESTION))


def is_capitalised(name: str) -> bool:
    """`Question` and `INPUT_QUESTION` are a heading's style. In `firstName` or `input_SKU`, case is part of the key."""
    letters = name.lstrip("_")
    return letters[:1].isupper() and not any(a.islower() and b.isupper() for a, b in pairwise(letters))


def split_prefix(name: str) -> tuple[str, tuple[str, ...], bool]:
    """The folded first word, the path after it, and whether a dot parted them: `input.a.b`, `output_text`."""
    match = _PREFIXED.fullmatch(name)
    if match is None:
        return "", (), False
    if match[1]:
        return fold(match[1]), tuple(match[2].split(".")), True
    return fold(match[3]), (match[4],), False


def is_heading(name: str) -> bool:
    prefix, _, dotted = split_prefix(name)
    is_part = prefix in {"input", "output", "expected", "metadata"} and (dotted or " " not in name)
    return is_part or name.startswith("__") or bare(name) in HEADINGS
