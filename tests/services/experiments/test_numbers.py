"""Numbers, classes and preferences through the API."""

import csv
import io
import json
from statistics import fmean

import pytest

from tests.support.comparisons import compare, derive
from tests.support.data import public_json
from tests.support.judges import material
from tests.support.numbers import add_eval, output_as_score, run
from tests.support.stand_ins import chat_reply

CLASSES = {"name": "class", "kind": "classification"}
RETRIEVAL = {"name": "search", "kind": "retrieval", "config": {"retrieved": "output.ids", "relevant": "expected.ids"}}
PAIRWISE = {
    "name": "taste",
    "kind": "pairwise",
    "config": {"model": "judge", "criteria": [{"name": "better", "rubric": "It is better."}]},
}


def test_a_retriever_that_ranks_lower_is_worse_everywhere(api, serve):
    items = [{"input": n, "expected": {"ids": [n]}, "metadata": {"half": n // 10}} for n in range(20)]
    ranks = {"base": lambda n: {"ids": [n]}, "low": lambda n: {"ids": [*range(-1 - n % 4, 0), n]} if n else None}
    add_eval(api, serve, items, [RETRIEVAL], ranks, goal="mrr")
    first, low = run(api), run(api, "low")
    path, mean = f"/experiments/{low['id']}", fmean([0, *(1 / (2 + n % 4) for n in range(1, 20))])

    assert (first["gate"]["result"], first["summary"]["outcomes"]["scored"]) == ("passed", 20)
    assert (low["gate"]["result"], low["verdict"], low["variant"]) == ("failed", "worse", "v1 + model=low")
    score = low["summary"]["scores"]["mrr"]
    assert (score["mean"], score["scored"], score["no_score"]) == (pytest.approx(mean), 19, 1)
    found = compare(api, low)
    assert found["difference"] == found["means"]["mrr"]["difference"] == pytest.approx(mean - 1)
    assert (found["means"]["hit@10"]["verdict"], found["usage"]["cost"]["difference"]) == ("undecided", 0)
    assert f"It is {mean:.4f}, against 1.000 in the baseline." in found["message"]
    assert not any(found["left_out"].values())

    assert [each["input"] for each in api.runs(low, score="mrr", sort="value", limit=3)][:6] == [0, 3, 7, 11, 15, 19]
    assert [each["input"] for each in api.runs(low, score="mrr", sort="-change", limit=7)][:4] == [4, 8, 12, 16]
    assert [each["input"] for each in api.runs(low, score="hit@10", change="broken")] == [0]
    assert [each["numbers"]["hit@10"]["value"] for each in api.get(f"{path}/slices", by="half")["slices"]] == [0.9, 1]
    cell = api.get("/evals/answers/matrix")["columns"][1]["numbers"]["mrr"]
    assert (cell["difference"], cell["is_gain"]) == (pytest.approx(mean - 1), False)
    rows = csv.DictReader(io.StringIO(api.send("GET", f"{path}/export").content.decode("utf-8-sig")))
    assert [row["value: mrr"] for row in rows][:3] == ["", str(1 / 3), "0.25"]
    assert "no such score" in api.refused(422, "GET", f"{path}/runs?score=mmr&sort=value")["detail"]


def test_limits_take_an_evaluators_name_and_a_misspelt_goal_starts_nothing(api, serve):
    evaluators = [{"name": "right", "kind": "reference", "config": {"partial": True}}]
    items = [{"input": n, "expected": [1, 2, 3, 4]} for n in range(4)]
    add_eval(api, serve, items, evaluators, {"base": lambda _: [1, 2, 3]}, require={"at_least": {"right": 0.8}})

    [check] = run(api)["gate"]["checks"]

    assert (check["verdict"], check["detail"]) == ("failed", "0.7500; it must be at least 0.8.")
    api.patch("/evals/answers", goal="rihgt")
    assert "items_passed, output" in api.refused(422, "POST", "/evals/answers/experiments", {})["detail"]


def test_a_number_beside_a_verdict_describes_until_it_is_given_a_direction(api, serve):
    gaps = {"base": lambda _: {"passed": True, "value": 9}, "near": lambda _: {"passed": True, "value": 1}}
    evaluator = output_as_score(serve)
    add_eval(api, serve, 20, [evaluator], gaps)
    first, near = run(api), run(api, "near")
    assert (near["verdict"], near["gate"], compare(api, near)["means"]["quality"]["difference"]) == (
        "undecided",
        None,
        -8,
    )

    api.patch("/evaluators/quality", config=evaluator["config"] | {"lower_is_better": True})
    first, near = derive(api, first, "rescore"), derive(api, near, "rescore")

    assert compare(api, near, first)["means"]["quality"]["verdict"] == "better"


def test_a_worse_mean_stops_early(api, serve):
    models = {"base": lambda n: 50 + n % 50, "low": lambda n: 20 + n % 50}
    agent = add_eval(api, serve, 300, [output_as_score(serve)], models)
    run(api)

    low = run(api, "low", stop_early=True, concurrency=4)

    assert (low["stop_reason"], low["verdict"], low["gate"]["result"]) == ("settled", "worse", "failed")
    assert len(agent.calls) < 300 + 80


def test_a_classifier_that_drops_a_rare_class_is_worse_though_more_items_pass(api, serve):
    items = [{"input": n, "expected": "Rare" if n < 20 else "common"} for n in range(300)]
    models = {"base": lambda n: "rare" if n < 65 else "common", "lazy": lambda n: "common" if n else None}
    add_eval(api, serve, items, [CLASSES], models, require={"no_regression": True, "at_least": {"recall.rare": 0.5}})
    first, lazy = run(api), run(api, "lazy")

    found = compare(api, lazy)
    assert (found["verdict"], found["items_verdict"]) == ("worse", "better")
    assert {"macro_f1", "recall.rare"} <= set(found["worse_scores"])
    assert [check["verdict"] for check in lazy["gate"]["checks"]] == ["failed", "failed"]
    cells = {(each["expected"], each["predicted"]): each["runs"] for each in lazy["summary"]["confusion"]["class"]}
    assert cells == {("common", "common"): 280, ("rare", "common"): 19, ("rare", "(error)"): 1}
    confused = api.runs(first, score="class", expected="common", label="rare", limit=20)
    assert [each["input"] for each in confused] == list(range(20, 65))
    assert [each["input"] for each in api.runs(lazy, score="class", label="(error)")] == [0]


def choice(answer):
    return chat_reply(json.dumps({"better": {"reason": "So.", "choice": answer}}))


def test_pairwise_judges_against_the_baselines_stored_outputs(api, serve):
    judge = serve(lambda call: choice("A" if material(call)["A"] > material(call)["B"] else "B"))
    api.add_model(judge.url)
    models = {"base": lambda n: 5, "high": lambda n: 5 if n < 4 else 9, "low": lambda n: 1 if n else None}
    agent = add_eval(api, serve, 24, [PAIRWISE], models)
    first, high, low = run(api), run(api, "high"), run(api, "low")

    assert (len(agent.calls), len(judge.calls)) == (3 * 24, 2 * (20 + 23))
    assert [each["gate"]["result"] for each in (first, high, low)] == ["passed", "passed", "failed"]
    counts = [
        [compare(api, each)["preferences"]["better"][key] for key in ("wins", "ties", "losses")] for each in (high, low)
    ]
    assert (counts, high["verdict"]) == ([[20, 4, 0], [0, 0, 24]], "better")
    assert api.runs(high)[9]["scores"]["better"]["other_run"] == api.runs(first)[9]["id"]
    assert compare(api, high, low)["preferences"] == {}

    judge.behave = lambda call: choice("A")
    biased = compare(api, derive(api, high, "rescore", against=low["id"]), low)["preferences"]["better"]
    assert (biased["ties"], biased["inconsistent"], biased["verdict"], len(agent.calls)) == (23, 23, "undecided", 72)


def test_embeddings_come_from_a_registered_model(api, serve):
    def embed(call):
        data = [
            {"object": "embedding", "index": at, "embedding": json.loads(text)} for at, text in enumerate(call["input"])
        ]
        return {
            "object": "list",
            "model": "stand-in",
            "data": data,
            "usage": {"prompt_tokens": 10**6, "total_tokens": 10**6},
        }

    api.add_model(serve(embed).url, input_price=2, output_price=0)
    evaluators = [{"name": "near", "kind": "embedding", "config": {"model": "judge"}}]
    add_eval(api, serve, [{"input": 1, "expected": "[3, 4]"}], evaluators, {"base": lambda _: "[1, 0]"})

    summary = run(api)["summary"]

    assert (summary["scores"]["near"]["mean"], summary["judge_cost"]) == (pytest.approx(0.6), 2)


def test_retrieval_equals_trec_eval(api, serve):
    topics = public_json("trec/topics.jsonl")
    items = [{"input": at, "expected": {"ids": topic["relevant"]}} for at, topic in enumerate(topics)]
    evaluator = RETRIEVAL | {"config": RETRIEVAL["config"] | {"k": [10, 100]}}
    add_eval(api, serve, items, [evaluator], {"base": lambda at: {"ids": topics[at]["retrieved"]}})
    names = {"precision@10": "P_10", "recall@100": "recall_100", "mrr": "recip_rank", "ndcg@10": "ndcg_cut_10"}
    names |= {"map": "map", "hit@10": "success_10"}

    experiment = run(api)

    for each, topic in zip(api.runs(experiment), topics, strict=True):
        assert [round(each["scores"][ours]["value"], 4) for ours in names] == [
            topic["trec_eval"][name] for name in names.values()
        ]
    means = [round(experiment["summary"]["scores"][name]["mean"], 4) for name in names]
    assert means == [0.3, 0.498, 0.4064, 0.3016, 0.1785, 0.6667]


def test_classification_gives_tweetevals_table(api, serve):
    rows = public_json("tweeteval/emotion.jsonl")
    items = [{"input": at, "expected": row["label"]} for at, row in enumerate(rows)]
    add_eval(api, serve, items, [CLASSES], {"base": lambda at: rows[at]["predicted"]})

    metrics = {name: round(each["value"], 4) for name, each in run(api)["summary"]["metrics"].items()}

    assert (metrics["macro_f1"], metrics["accuracy"]) == (0.7983, round(1185 / 1421, 4))
    table = {
        name: [metrics[f"{figure}.{name}"] for figure in ("precision", "recall", "f1")]
        for name in {row["label"] for row in rows}
    }
    assert table == {
        "anger": [0.8777, 0.8746, 0.8761],
        "joy": [0.8483, 0.8436, 0.8459],
        "optimism": [0.6972, 0.6179, 0.6552],
        "sadness": [0.7975, 0.8351, 0.8159],
    }


def test_pairwise_gives_the_ties_that_a_real_judges_verdicts_imply(api, serve):
    rows = [row["judges"]["ChatGPT"] for row in public_json("llmbar/mt-bench-verdicts.jsonl")]

    def replay(call):
        seen = material(call)
        winner = rows[seen["input"]]["original" if seen["A"] == 1 else "swapped"]
        return choice("A" if seen["A"] == winner else "B")

    api.add_model(serve(replay).url)
    add_eval(api, serve, len(rows), [PAIRWISE], {"base": lambda _: 2, "other": lambda _: 1})
    run(api)

    found = compare(api, run(api, "other"))["preferences"]["better"]

    verdicts = [{row["original"], row["swapped"]} for row in rows]
    assert [found[key] for key in ("wins", "ties", "losses")] == [verdicts.count(each) for each in ({1}, {1, 2}, {2})]
    assert found["inconsistent"] == found["ties"] > 0
