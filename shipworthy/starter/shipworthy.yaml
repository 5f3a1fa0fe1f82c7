# yaml-language-server: $schema=shipworthy.schema.json
agent:
  name: my-agent
  python: agent.py:agent  # FILE:FUNCTION

evals:
  - name: answers
    dataset: cases.jsonl  # or a CSV or Excel file
    # columns: {Question: input, Answer: expected}  # what a sheet's columns are
    evaluators:
      - {name: right, kind: reference, config: {fields: all}}
    require:
      items_passed: 1  # the share of items that must pass
      no_regression: true  # and it must not be worse than the live version
