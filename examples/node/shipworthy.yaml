agent: {name: slugs, command: node agent.mjs}
evals:
  - name: slugs
    dataset: titles.csv
    columns: {Title: input, Slug: expected}
    evaluators: [{name: same-slug, kind: reference, config: {fields: all}}]
