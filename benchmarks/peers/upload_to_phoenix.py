"""Upload a dataset to Phoenix. Runs in its client's own environment; takes and prints JSON."""

import json
import sys
import time

from phoenix.client import Client

job = json.load(sys.stdin)
inputs = [{"question": case["input"]} for case in job["cases"]]
outputs = [{"answer": case["expected"]} for case in job["cases"]]

began = time.perf_counter()
dataset = Client(base_url=job["url"]).datasets.create_dataset(name="race", inputs=inputs, outputs=outputs, timeout=600)
print(json.dumps({"seconds": time.perf_counter() - began, "stored": len(dataset)}))
