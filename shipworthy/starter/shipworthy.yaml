# yaml-language-server: $schema=shipworthy.schema.json
agent:
  name: my-agent
  python: agent.py:agent

evals:
  - name: answers
    dataset: cases.jsonl  # or a CSV or Excel file
    evaluators:
      - {name: right, kind: reference, config: {fields: all}}
    require: {items_passed: 1}  # the share of items that must pass
