"""Properties of how slots and runs are divided."""

from hypothesis import given
from hypothesis import strategies as st

from activities.contracts import ENGINE_QUEUE, MODEL_QUEUE, Plan
from activities.retry import seconds_in
from services.experiments.limits import fair_share
from workflows import experiment

plans = st.builds(
    Plan,
    runs=st.integers(1, 2_500_000),
    concurrency=st.integers(1, 1000),
    agent_queue=st.just(ENGINE_QUEUE),
    judge_queue=st.sampled_from([ENGINE_QUEUE, MODEL_QUEUE]),
    pack_size=st.none() | st.integers(1, 1000),
    seconds_per_run=st.none() | st.floats(0, 3600),
)


@given(plans)
def test_open_packs_fill_the_slots_and_stay_under_temporals_limit(plan):
    assert experiment.open_packs(plan) * experiment.pack_size(plan) >= plan.concurrency
    assert experiment.open_packs(plan) < 2000


def test_a_slow_agent_gets_a_child_for_each_run():
    assert experiment.pack_size(Plan(5000, 8, ENGINE_QUEUE, ENGINE_QUEUE, seconds_per_run=10)) == 1


@given(st.integers(1, 1000), st.lists(st.integers(0, 1000), min_size=1, max_size=6))
def test_shares_leave_no_wanted_slot_idle_and_exceed_the_total_only_by_rounding(total, wants):
    shares = [fair_share(total, wanted, wants[:index] + wants[index + 1 :]) for index, wanted in enumerate(wants)]

    assert min(total, sum(wants)) <= sum(shares) < total + len(wants)
    assert all(share <= wanted for share, wanted in zip(shares, wants, strict=True))


@given(st.text() | st.sampled_from(["nan", "-1", "1e999", "Wed, 21 Oct 2015 07:28:00 GMT", "1 Jan 0000 00:00 GMT"]))
def test_any_retry_after_is_a_wait(header):
    assert seconds_in(header) >= 0
