import pytest

from scoring.documents.duplicates import Questions


def are_duplicates(first, second, *support):
    known = Questions()
    known.add("first", first, *support)
    return known.duplicated_by(second, *support) == "first"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("What is the refund window?", "what’s the REFUND window"),
        ("How long do refunds take?", "Please tell me, how long does a refund take, exactly?"),
        ("What is the fee in Norway?", "In Norway, what is the fee?"),
        ("What does the Pro plan cost?", "what does the pro plan cost"),
        ("Why can't I pay by card?", "Why can I not pay by card?"),
        ("İade süresi nedir?", "iade süresi nedir"),
    ],
)
def test_the_same_question_in_other_words(first, second):
    assert are_duplicates(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Can I return it after 30 days?", "Can I return it after 31 days?"),
        ("Does it work at 5 degrees?", "Does it work at -5 degrees?"),
        ("Is version 1.5 supported?", "Is version 15 supported?"),
        ("What does the basic plan cost?", "What does the pro plan cost?"),
        ("What is in plan A?", "What is in the plan?"),
        ("Who reports to William?", "Who reports to Williams?"),
        ("Does Alice manage Bob?", "Does Bob manage Alice?"),
        ("How do I change dollars to euros?", "How do I change euros to dollars?"),
        ("Which items can be returned?", "Which items can't be returned?"),
        ("北京到上海多少钱？", "上海到北京多少钱？"),
        ("Is C supported?", "Is C++ supported?"),
        ("What closes in May?", "What closes?"),
    ],
)
def test_another_number_name_or_sense_is_another_question(first, second):
    assert not are_duplicates(first, second)


def test_one_answer_from_one_passage_is_one_question_unless_a_name_differs():
    support = ("Within 30 days.", "Goods from Oslo and Rome may be returned within 30 days.")
    assert are_duplicates("How long is the return window?", "By when must I send goods back?", *support)
    assert not are_duplicates("How long do I have in Oslo?", "How long do I have in Rome?", *support)
    assert not are_duplicates("How long for two items?", "How long for three items?", *support)
    assert not are_duplicates("Can I return shoes?", "Can I return hats?", "Yes.", support[1])
