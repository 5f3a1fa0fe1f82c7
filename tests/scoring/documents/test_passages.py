import random

import pytest

from scoring.documents import passages

TEXT = """Our “no questions” pol-
icy: you don’t pay for non-refundable ﬁttings.  Delivery takes 3-5 days and costs $1,250.50 at -5 degrees.
> Staff are not able to
> waive the 130 day limit. 退货期限为三十天。"""


@pytest.mark.parametrize(
    ("quote", "found"),
    [
        ('our "no questions" policy: you don\'t pay', "Our “no questions” pol-\nicy: you don’t pay"),
        ("pay for nonrefundable fittings", "pay for non-refundable ﬁttings."),
        ("pay for non refundable fittings.", "pay for non-refundable ﬁttings."),
        ("takes 3 – 5 days and costs $ 1,250.50", "takes 3-5 days and costs $1,250.50"),
        ("not able to waive the 130-day limit", "not able to\n> waive the 130 day limit."),
        ("退货期限为 三十天", "退货期限为三十天。"),
    ],
)
def test_layout_may_differ(quote, found):
    assert TEXT[slice(*passages.find(quote, TEXT))] == found


@pytest.mark.parametrize(
    "quote",
    [
        "Delivery takes 35 days",
        "Delivery takes 3.5 days",
        "and costs $1,250",
        "and costs €1,250.50",
        "and costs $125,050",
        "costs $1,250.50 at 5 degrees",
        "5 degrees. Staff are",
        "30 day limit",
        "refundable fittings. Delivery",
        "Staff are notable to waive",
        "Staff are able to waive",
        "Staff are ... to waive",
        "退货期限为六十天",
        "",
    ],
)
def test_words_and_numbers_may_not(quote):
    assert passages.find(quote, TEXT) is None


def test_any_stretch_is_found_until_a_word_changes():
    draw = random.Random(1)
    for _ in range(200):
        words = [draw.choice([str(draw.randrange(999)), "".join(draw.choices("abcé", k=4))]) for _ in range(30)]
        text = "".join(word + draw.choice([" ", "\n", ",  ", ". "]) for word in words)
        start = draw.randrange(20)
        quote = words[start : start + 8]
        assert passages.find(" ".join(quote).upper(), text)
        quote[draw.randrange(8)] += draw.choice("x7")
        assert passages.find(" ".join(quote), text) is None


def test_a_few_words_are_no_support():
    assert all(
        map(passages.is_trivial, ["30 days", "it is in a", "... - ... - ... - ...", "Internationalisation rules"])
    )
    assert not any(map(passages.is_trivial, ["Refunds take five days.", "退货期限为三十天", "| Team | $90 |"]))


@pytest.mark.parametrize(
    ("quote", "passage"),
    [
        ("able to waive the fee", "Staff are not\nable to waive the fee of $1.50 abroad."),
        ("Ask us for a refund.", "Ask us for a refund."),
        ("the first of the month", "- the first of the month, or later"),
        ("in cash or gold", "Never pay e.g. in cash or gold."),
    ],
)
def test_a_passage_is_widened_to_its_sentences(quote, passage):
    text = "Fees\nStaff are not\nable to waive the fee of $1.50 abroad. Ask us for a refund.\n\n"
    text += "- the first of the month, or later\n- never\n\nNever pay e.g. in cash or gold."
    assert passages.whole_sentences(text, *passages.find(quote, text)) == passage


def test_a_minus_is_part_of_a_number_and_a_dash_is_not():
    found = passages.numbers_in("Keep B-2 at −18 for 3-5 days, 10%-20% or 6 – 7, at -$1,250.50.")
    assert found == {"2", "-18", "3", "5", "10", "20", "6", "7", "-1250.50"}
