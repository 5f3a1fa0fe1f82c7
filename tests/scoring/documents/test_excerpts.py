import random

from scoring.documents.excerpts import LONGEST, Index, Section, excerpts_of, spread


def document(draw):
    pieces = ["word ", "Sentence ends. ", "\n\n", "x" * 900]
    texts = ("a" + "".join(draw.choices(pieces, k=draw.choice([1, 5, 40]))) for _ in range(draw.randint(1, 6)))
    return [Section(text, page) for page, text in enumerate(texts, 1)]


def test_excerpts_hold_all_of_the_text_and_know_its_pages():
    draw = random.Random(1)
    for _ in range(50):
        sections = document(draw)
        excerpts = excerpts_of("a.pdf", sections)
        assert all(0 < len(each.text) <= LONGEST for each in excerpts)
        held = [(each.section_at(at).page, "a") for each in excerpts for at, it in enumerate(each.text) if it == "a"]
        assert held == [(each.page, "a") for each in sections]
        assert "".join("".join(each.text for each in excerpts).split()) == "".join(
            "".join(each.text for each in sections).split()
        )


def test_questions_reach_every_document_and_overfill_no_excerpt():
    draw = random.Random(2)
    for seed in range(100):
        documents = [excerpts_of("a", document(draw)) for _ in range(draw.randint(1, 6))]
        wanted = draw.choice([0, 1, 4, 30, 5000])
        counts = spread(documents, wanted, seed)
        assert counts.total() == min(wanted, sum(each.room for own in documents for each in own))
        assert len({position for position, _ in counts}) == min(wanted, len(documents))
        assert all(count <= documents[position][each].room for (position, each), count in counts.items())


def test_questions_reach_every_part_of_a_long_document():
    chosen = spread([excerpts_of("a", [Section("x" * LONGEST * 100)])], 10, seed=3)
    assert sorted(each // 10 for _, each in chosen) == list(range(10))


def test_the_index_finds_the_excerpt_with_a_questions_rare_words():
    texts = [f"What is the fee for the parcel number {number}? It is the usual." for number in range(50)]
    texts[37] = "Gift cards are never refunded."
    index = Index([excerpts_of("a", [Section(text)])[0] for text in texts])
    assert index.nearest("What is the refund for a gift card?", 3)[0].text == texts[37]
