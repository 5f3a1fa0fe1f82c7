# yaml-language-server: $schema=shipworthy.schema.json
agent:
  name: my-agent
  python: agent.py:agent

evals:
  - name: orders
    dataset: cases.jsonl  # an item's `tools` answer in the place of a tool that would change something
    evaluators:
      - {name: calls, kind: trajectory, config: {expected: expected.calls, match: in_order}}
      - {name: reply, kind: reference, config: {fields: [reply], mode: normalized}}
    require:
      items_passed: 1
      no_regression: true
