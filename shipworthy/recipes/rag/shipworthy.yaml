# yaml-language-server: $schema=shipworthy.schema.json
agent:
  name: my-rag
  python: agent.py:agent
  config:
    params: {matching: stems}

evals:
  - name: search
    dataset: cases.jsonl
    evaluators:
      - {name: found, kind: retrieval, config: {retrieved: output.ids, relevant: expected.ids, k: [3]}}
      # With a model under `models`, this checks the answer against the documents:
      # - {name: faithful, kind: faithfulness, config: {model: judge}}
    goal: mrr
    require:
      at_least: {recall@3: 0.8}
      no_regression: true
    sweep:  # for `shipworthy sweep`
      grid: {params.matching: [stems, words, none]}
