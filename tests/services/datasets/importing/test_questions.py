"""Finding a sheet's header and its answer, and asking where a guess would not be safe."""

import pytest

from tests.support.files import pairs, read, refusal, workbook

CASES = [["Where is order 1?", "Sent on 2 May"], ["Is it open?", 7], ["Hello, you", "Hi."]]


def asked(content, filename="cases.csv", **options):
    return [(each.about, each.columns) for each in read(content, filename, guess=True, **options)[1].questions]


@pytest.mark.parametrize(
    ("header", "doubted"),
    [
        ("Customer message,What we should say,Topic", ["What we should say"]),
        ("Customer message,We say,Topic", ["We say", "Topic"]),
        ("Question,Réponse attendue,Thème", ["Réponse attendue"]),
        ("question,answer,Answer in German", ["Answer in German"]),
        ("question,response,topic", ["response"]),
        ("question,output,answer", ["output"]),
        ("input,output,latency_ms", ["output"]),
        ("Question,Answer,Human correction", ["Human correction", "Answer"]),
        ("Frage,Antwort,Korrektur", ["Korrektur", "Antwort"]),
        ("Question,Answer,Corrected answer", ["Corrected answer", "Answer"]),
        ("Question,Answer,Correct?", ["Correct?", "Answer"]),
        ("Question,Answer,Thumbs", ["Answer", "Thumbs"]),
        ("input,answer,correction", ["correction", "answer"]),
        ("question,response,Answer in German", ["response", "Answer in German"]),
        ("Question,Expected,Why", ["Why"]),
        ("Question,Expected,SME feedback", ["SME feedback"]),
        ("product,feedback,label", None),
        ("question,answer,notes", None),
        ("question,answer,metadata_score", None),
        ("question,context,language", None),
        ("question,answer,topic", None),
        ("question,answer,output_format", None),
        ("input,output,topic", None),
        ("input_question,output_text,metadata_topic", None),
    ],
)
def test_a_guess_that_could_leak_an_answer_or_trust_an_old_output_is_a_question(header, doubted):
    assert asked(f"{header}\na,b,c") == ([("answer", doubted)] if doubted else [])


def test_a_column_that_repeats_the_answer_is_a_question_whatever_its_name():
    assert asked("question,answer,Bo\nFrance?,Lyon,Paris\nPeru?,Lima,lima\nItaly?,Rome,Rome") == [("answer", ["Bo"])]
    assert asked("question,answer,A,B\nFrance?,Paris,Lyon,Paris\nPeru?,Lima,Lima,Ica\nItaly?,Rome,Rome,Bari") == []
    assert asked("a,b,expected\n0,1,1\n0,2,2\n0,3,3") == []


def test_a_correction_stays_in_doubt_until_it_has_a_place():
    content = "Question,Answer,Human correction\nFrance?,Lyon,Paris"
    assert asked(content, columns={"Answer": "expected"}) == [("answer", ["Human correction"])]
    (item,), report = read(content, columns={"Human correction": "expected"})
    assert (item.input, item.expected, report.questions) == ({"question": "France?"}, "Paris", [])


def test_a_mapping_a_schema_or_the_agents_own_fields_settle_it():
    content = "city,country\nOslo,Norway"
    assert asked(content) == [("answer", ["country"])]
    schema = {"properties": {"input": {"properties": {"city": {}, "country": {}}}}}
    for options in (
        {"columns": {"country": "expected"}},
        {"columns": {"city": "input"}},
        {"schema": schema},
        {"agent_inputs": ["city", "country"]},
    ):
        assert asked(content, **options) == []


@pytest.mark.parametrize(
    ("header", "answer", "metadata"),
    [
        (
            "Question,Best Answer,Correct Answers,Incorrect Answers",
            "b",
            {"correct answers": "c", "incorrect answers": "d"},
        ),
        ("question,answer,ground_truth,actual_output", "c", {"answer": "b", "actual_output": "d"}),
        ("question,Expected agent reply,Bot reply,generated_answer", "b", {"bot reply": "c", "generated_answer": "d"}),
        ("question,wrong answer,notes,bot response", None, {"wrong answer": "b", "notes": "c", "bot response": "d"}),
    ],
)
def test_other_answers_stay_out_of_the_input_and_of_the_truth(header, answer, metadata):
    (item,), report = read(f"{header}\na,b,c,d")
    assert (item.input, item.expected, item.metadata, report.questions) == ({"question": "a"}, answer, metadata, [])


def test_a_first_row_that_looks_like_a_case_is_a_question():
    content = "Which gas do plants take in?,Oxygen,B\nWhat is 2+3?,4,B\n"
    assert asked(content)[0] == ("header", [])
    assert (asked(content, header=False), len(pairs(content, header=False))) == ([], 2)
    assert "header" not in dict(asked(content, header_row=1))


@pytest.mark.parametrize(
    ("top", "rows"),
    [
        ([["Our cases"], ["Customer", "We say", "Reviewer"]], [CASES[0], [*CASES[1], "Bo"], CASES[2]]),
        ([["Our cases", "March 2026"], ["Customer", "We say"]], CASES),
        ([["Our cases", "March 2026"], ["Customer", "We say", "Topic"]], [[*case, "x"] for case in CASES]),
        ([["Our cases"], [], ["Question"]], [case[:1] for case in CASES]),
        ([["Our cases"], [], ["Customer"]], [case[:1] for case in CASES]),
        ([["Country", "Capital in 2020"]], [["Norway", "Oslo"], ["Peru", "Lima"], ["Chad", "Ndjamena"]]),
    ],
)
def test_the_header_is_found_under_a_title(top, rows):
    items, report = read(workbook(Cases=top + rows), "a.xlsx")
    assert (report.header_row, len(items)) == (len(top), 3)


def test_the_user_can_choose_the_header():
    content = "question,answer\n\ninput,expected\na,b"
    items, report = read(content, header_row=3)
    assert [(item.input, item.expected) for item in items] == [("a", "b")]
    assert [(each.line, each.text) for each in report.first_lines[:2]] == [
        (1, "question | answer"),
        (3, "input | expected"),
    ]
    assert refusal(content, header_row=2).field == "header_row"


def test_a_total_under_a_sheet_and_a_remark_beside_it_are_no_cases():
    rows = [
        ["input", "expected"],
        ["Total", 1],
        ["a", "b", None, "ask Bo"],
        [None, None, None, "and Al"],
        ["Total:", 2],
    ]
    items, report = read(workbook(Cases=rows, More=rows), "a.xlsx")
    assert [(item.input, item.expected) for item in items] == [("Total", "1"), ("a", "b")]
    assert (report.skipped, report.sheet, report.sheets, len(report.notes)) == (1, "Cases", ["Cases", "More"], 3)
    assert pairs("input,expected\ncat,chat\ntotal,total") == [("cat", "chat"), ("total", "total")]
