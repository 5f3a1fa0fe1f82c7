"""Conversations with a simulated user, against a scheduler that costs nothing.

python -m benchmarks.conversations [CONVERSATIONS] [AT_ONCE...]

It exits with 1 if any takes over 1.2 times as long.
"""

import sys
from math import ceil

from benchmarks.stand_in import USER_SECONDS
from benchmarks.workloads import RULES, Workload, rig, run
from tests.support.api import Api

TURNS = 6
AGENT_SECONDS = 1
MOST_RATIO = 1.2


def ideal_seconds(workload: Workload) -> float:
    """The user is asked once more than the agent, to say that it is done."""
    return ceil(workload.runs / workload.concurrency) * (TURNS * AGENT_SECONDS + (TURNS + 1) * USER_SECONDS)


def main(count: int, concurrencies: list[int]) -> bool:
    ratios = []
    with rig() as (server, agent):
        for concurrency in concurrencies:
            workload = Workload(count, concurrency=concurrency)
            api: Api = server.new_environment()
            api.add_model(f"{agent.url}/user/{TURNS}", "user", input_price=1, output_price=1)
            scenarios = [{"input": f"Ask about order {number}."} for number in range(count)]
            api.add_eval(agent.agent_url(seconds=AGENT_SECONDS), scenarios, RULES[1:], user={"model": "user"})
            seconds, _ = run(api, workload)
            if (calls := agent.take_counts()["agent_calls"]) != count * TURNS:
                raise RuntimeError(f"The agent was called {calls} times, not {count * TURNS}.")
            ratios.append(seconds / ideal_seconds(workload))
            size = f"{count:,} conversations of {TURNS} turns, {concurrency} at once"
            print(f"{size}: {seconds:.1f} s, {ratios[-1]:.2f}x the ideal {ideal_seconds(workload):.0f} s")
    return max(ratios) <= MOST_RATIO


if __name__ == "__main__":
    numbers = list(map(int, sys.argv[1:])) or [500]
    sys.exit(not main(numbers[0], numbers[1:] or [100, 250, 500]))
