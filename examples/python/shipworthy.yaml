agent: {name: shop, python: agent.py:agent}
evals:
  - name: quotes
    capability: quote
    dataset: orders.jsonl
    evaluators:
      - {name: sums, kind: reference, config: {fields: all, mode: {total: number}, tolerance: 0.005}}
