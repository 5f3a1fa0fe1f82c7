"""How many runs a child workflow carries, and how many children are open at once."""

from math import ceil

from activities.contracts import MODEL_QUEUE, Plan

# A child costs about 80 ms of CPU. These bound when one per run still keeps up with the agent.
SINGLES_PER_SECOND = 4
SINGLES_AT_ONCE = 50

SECONDS_PER_PACK = 5
LARGEST_PACK = 1000
# A model call costs about 10 ms of CPU, and a pack stays on one worker: smaller packs spread the load.
LARGEST_MODEL_PACK = 100
# Packs that may linger over a slow last run while later ones keep the slots full.
SPARE_PACKS = 14
MOST_OPEN = 1000


def pack_size(plan: Plan) -> int:
    if plan.pack_size:
        return plan.pack_size
    largest = LARGEST_MODEL_PACK if MODEL_QUEUE in (plan.agent_queue, plan.judge_queue) else LARGEST_PACK
    if plan.seconds_per_run is None:
        return 1 if plan.runs <= SINGLES_AT_ONCE else largest
    at_once = min(plan.concurrency, plan.runs)
    rate = at_once / max(plan.seconds_per_run, 0.001)
    if rate <= SINGLES_PER_SECOND and at_once <= SINGLES_AT_ONCE:
        return 1
    return min(largest, max(ceil(rate * SECONDS_PER_PACK), at_once))


def open_packs(plan: Plan) -> int:
    """Enough to fill the slots twice over, so that a freed slot never waits for Temporal."""
    return min(ceil(2 * plan.concurrency / pack_size(plan)) + SPARE_PACKS, MOST_OPEN)
