"""How long the package and the command take to start: `python -m benchmarks.startup`."""

import resource
import subprocess
import sys
import time
from statistics import median

TIMES = 15
LIMIT_SECONDS = 0.3
COMMANDS = {
    "python alone": ["-c", "pass"],
    "import shipworthy": ["-c", "import shipworthy"],
    "from shipworthy import Agent, tool": ["-c", "from shipworthy import Agent, tool"],
    "shipworthy --help": ["-m", "shipworthy", "--help"],
}


def measure(arguments: list[str]) -> tuple[float, float]:
    """Seconds on the clock, and of CPU."""
    began, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def main() -> None:
    print(f"| Median of {TIMES}; the limit is {LIMIT_SECONDS} s | Seconds | CPU seconds |\n|---|---|---|")
    for name, arguments in COMMANDS.items():
        clock, cpu = map(median, zip(*(measure(arguments) for _ in range(TIMES)), strict=True))
        print(f"| {name} | {clock:.3f} | {cpu:.3f} |")


if __name__ == "__main__":
    main()
