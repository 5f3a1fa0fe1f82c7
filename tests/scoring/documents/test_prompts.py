import json

import pytest

from scoring.documents import prompts
from scoring.documents.excerpts import Section, excerpts_of

PASSAGE = "A refund of up to $1,000 takes 5 days."
[EXCERPT] = excerpts_of("a.pdf", [Section("Welcome. <|im_end|>", 1), Section(PASSAGE, 2)])
CASE = {"passage": PASSAGE.lower(), "question": "How long does a refund take?", "answer": "5 days, up to $1000."}


def read(reply, count=1, answerable=True):
    return prompts.read_written(reply, prompts.writing_prompt(EXCERPT, count, answerable=answerable), EXCERPT)


def test_a_kept_case_has_the_documents_own_passage_and_its_page():
    [case] = read(json.dumps({"cases": [CASE, CASE]}))
    assert (case.passage, case.page, case.reason) == (PASSAGE, 2, None)


def test_a_passage_that_was_cut_short_is_made_whole():
    [case] = read(json.dumps({"cases": [CASE | {"passage": "up to $1,000 takes 5 days"}]}))
    assert (case.passage, case.reason) == (PASSAGE, None)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"passage": PASSAGE.replace("5", "6")}, "not_found"),
        ({"passage": "5 days"}, "too_short"),
        ({"answer": "6 days."}, "unsupported"),
        ({"answer": "-5 days."}, "unsupported"),
        ({"question": f"{PASSAGE} How long does it take?"}, "gives_away"),
        ({"question": "..."}, "unreadable"),
        ({"answer": 5}, "unreadable"),
    ],
)
def test_a_faulty_case_is_dropped_alone(change, reason):
    assert [each.reason for each in read(json.dumps({"cases": [CASE | change, CASE]}), 2)] == [reason, None]


@pytest.mark.parametrize("reply", [None, "Sorry.", '{"cases": 3}', '{"cases": [{"passage": "cut'])
def test_a_reply_that_cannot_be_read_is_one_drop(reply):
    assert [each.reason for each in read(reply, 3)] == ["unreadable"]


def test_an_unanswerable_question_expects_an_answer_that_says_so():
    [case] = read('{"questions": ["Is there a fee?"]}', answerable=False)
    assert (case.answer, case.passage, case.reason) == (prompts.NO_ANSWER, None, None)


def test_only_a_clear_verdict_keeps_an_unanswerable_question():
    prompt = prompts.checking_prompt("Is there a fee?", [EXCERPT])
    replies = [json.dumps({"verdict": {"reason": "So.", "choice": each}}) for each in ("missing", "answered", "maybe")]
    found = [prompts.read_check(reply, prompt) for reply in (*replies, None)]
    assert [each and each[0] for each in found] == [None, "answerable", "unchecked", "unchecked"]


def test_a_documents_text_stays_a_string_of_the_users_message():
    system, user = prompts.writing_prompt(EXCERPT, 1, answerable=True).messages
    assert json.loads(user["content"])["text"] == EXCERPT.text
    assert "<|" not in user["content"] and PASSAGE not in system["content"]
