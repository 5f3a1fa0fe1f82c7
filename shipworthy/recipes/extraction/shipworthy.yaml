# yaml-language-server: $schema=shipworthy.schema.json
agent:
  name: my-extractor
  python: agent.py:agent

evals:
  - name: invoices
    dataset: cases.jsonl
    evaluators:
      - name: head
        kind: reference
        config: {fields: [number, total], mode: {total: number}, relative_tolerance: 0.001}
      - name: body  # the share of values that are right, with lines matched by their sku
        kind: reference
        config: {fields: [lines], key: sku, partial: true}
    require:
      items_passed: 1
      at_least: {lines: 0.9}
      no_regression: true
