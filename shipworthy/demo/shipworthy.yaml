project: shipworthy-demo
agent:
  name: demo-expenses
  python: expenses.py:read_expense

evals:
  - name: demo-expenses
    dataset: expense-notes.jsonl
    evaluators:
      - {name: demo-fields, kind: reference, config: {fields: all}}
    require: {items_passed: 0.9}
