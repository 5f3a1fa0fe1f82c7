"""Import 250,000 items over HTTP, then the same file again: the time, and the API's CPU time and peak memory.

python -m benchmarks.importing [--items N] [jsonl] [json] [csv] [xlsx]
"""

import argparse
import csv
import json
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import openpyxl
import psutil

from tests.support.server import Server

FORMATS = ("jsonl", "json", "csv", "xlsx")
HEADER = ("id", "input.question", "expected", "metadata.topic")


def rows(count: int, padding: int) -> Iterator[tuple[str, ...]]:
    for number in range(count):
        yield f"case-{number}", f"Where is order {number}? " + "x" * padding, f"In depot {number % 97}", "shipping"


def json_rows(count: int, padding: int) -> Iterator[str]:
    for key, question, answer, topic in rows(count, padding):
        yield json.dumps({"id": key, "input": {"question": question}, "expected": answer, "metadata": {"topic": topic}})


def write_file(path: Path, count: int, padding: int) -> None:
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        sheet.append(HEADER)
        for row in rows(count, padding):
            sheet.append(row)
        book.save(path)
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerow(HEADER)
            csv.writer(file).writerows(rows(count, padding))
        elif path.suffix == ".jsonl":
            file.writelines(row + "\n" for row in json_rows(count, padding))
        else:
            file.writelines(("," if at else "[") + row for at, row in enumerate(json_rows(count, padding)))
            file.write("]")


def measure(api: Any, process: psutil.Process, path: Path) -> str:
    started, cpu, peak = time.monotonic(), sum(process.cpu_times()[:2]), 0
    with path.open("rb") as file, ThreadPoolExecutor(1) as pool:
        request = pool.submit(api.ok, "POST", "/datasets/cases/import", content=file, params={"filename": path.name})
        while wait([request], timeout=0.05).not_done:
            peak = max(peak, process.memory_info().rss)
    reply = request.result()
    seconds, cpu = time.monotonic() - started, sum(process.cpu_times()[:2]) - cpu
    counts = f"{reply['added']:,} added, {reply['unchanged']:,} unchanged"
    return f"{counts}: {seconds:.1f} s, API CPU {cpu:.1f} s, API peak {peak / 2**20:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=FORMATS)
    parser.add_argument("--items", type=int, default=250_000)
    parser.add_argument("--padding", type=int, default=200, help="characters added to each question")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder) / "home") as server:
        process = psutil.Process(server.info()["children"]["api"])
        for name in options.formats:
            path = Path(folder) / f"cases.{name}"
            write_file(path, options.items, options.padding)
            api = server.new_environment()
            api.post("/datasets", name="cases")
            for _ in range(2):
                print(f"{name}, {path.stat().st_size / 2**20:.0f} MB, {measure(api, process, path)}", flush=True)


if __name__ == "__main__":
    main()
