# yaml-language-server: $schema=shipworthy.schema.json
agent:
  name: my-classifier
  python: agent.py:agent

evals:
  - name: teams
    dataset: cases.jsonl
    evaluators:
      - {name: team, kind: classification}
    goal: macro_f1  # a rare class counts as much as a common one
    require:
      at_least: {macro_f1: 0.8, recall.billing: 0.75}
      no_regression: true
