import random
from math import nan
from statistics import median

from scoring.race import Race
from tests.support.data import public_json


def raced(columns, rng):
    order, race = rng.sample(range(len(columns[0])), len(columns[0])), Race(len(columns))
    race.add({variant: [column[at] for at in order] for variant, column in enumerate(columns)})
    return race


def test_an_equal_variant_is_seldom_dropped():
    rng = random.Random(8)
    races = [raced([[float(rng.random() < 0.7) for _ in range(200)] for _ in range(4)], rng) for _ in range(100)]
    assert sum(0 not in race.running for race in races) <= 5


def test_a_race_goes_on_from_its_stored_state_and_skips_missing_grades():
    whole, stored = Race(2), vars(Race(2))
    grades = {0: [1.0, nan, 1.0] * 10, 1: [0.0] * 30}
    whole.add(grades)
    for at in range(30):
        (race := Race.from_json(stored)).add({variant: each[at : at + 1] for variant, each in grades.items()})
        stored = vars(race)
    assert stored == vars(whole)
    assert whole.dropped == [[1, 0, 10]]


def test_a_variant_does_not_win_by_going_unscored():
    race = Race(2)
    race.add({0: [1.0, nan] * 100, 1: [0.75] * 200})
    assert race.running == [0, 1]


def test_the_best_of_twelve_real_models_is_found_early():
    rows, rng = public_json("alpaca-eval/preferences.jsonl"), random.Random(9)
    models = list(rows[0]["scores"])
    races = [raced([[row["scores"][model] for row in rows] for model in models], rng) for _ in range(15)]

    assert {tuple(models[at] for at in race.running) for race in races} == {("FuseChat-Llama-3.2-1B-Instruct",)}
    assert median(race.items + sum(items for _, _, items in race.dropped) for race in races) <= 0.2 * 12 * len(rows)
