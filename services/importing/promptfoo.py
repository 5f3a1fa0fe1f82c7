"""The special columns of promptfoo's test sheets."""

import re

EXPECTED_COLUMN = re.compile(r"__expected ?\d*", re.IGNORECASE)
METADATA_COLUMN = re.compile(r"__metadata: *(.+?)(\[\])?", re.IGNORECASE)

_ASSERTION_TYPES = (
    r"i?contains(?:-[a-z]+)?|is-(?:json|html|sql|xml|refusal|valid-[a-z-]+)|equals|regex|starts-with|word-count"
    r"|javascript|python|ruby|webhook|similar(?::(?:cosine|dot|euclidean))?|levenshtein|rouge-[nls]|bleu|gleu|meteor"
    r"|cost|latency|perplexity(?:-score)?|finish-reason|f-score|tool-call-f1|classifier|moderation|guardrails"
    r"|llm-rubric|search-rubric|g-eval|factuality|model-graded-[a-z]+|answer-relevance|conversation-relevance"
    r"|context-(?:faithfulness|recall|relevance)|select-best|max-score|trace-[a-z-]+|trajectory:[a-z-]+"
)
_ASSERTION = re.compile(rf"((?:not-)?(?:{_ASSERTION_TYPES}))(?:\([\d.]+\))?(?::|\Z)|(fn|eval|grade):|(file)://")


def assertion_type(cell: str) -> str | None:
    """The kind of assertion in an `__expected` cell, or None where the cell is simply the answer."""
    match = _ASSERTION.match(cell.strip())
    return match and (match[1] or match[2] or match[3])


def split_list(cell: str) -> list[str]:
    """A `__metadata:key[]` cell: values between commas, where a backslash keeps a comma."""
    values = (value.strip().replace("\\,", ",") for value in re.split(r"(?<!\\),", cell))
    return [value for value in values if value]
