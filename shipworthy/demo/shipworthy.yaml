project: shipworthy-demo
agent:
  name: demo-expenses
  python: expenses.py:read_expense

evals:
  - name: demo-expenses
    dataset: expense-notes.jsonl
    evaluators:
      - {name: demo-fields, kind: reference, config: {fields: all}}
      - name: amount_error
        kind: code
        python: checks.py:amount_error
        config: {range: [0, 1], lower_is_better: true}
    require: {items_passed: 0.9}
    sweep:
      grid: {params.amount: [first_number, last_number, beside_currency]}
