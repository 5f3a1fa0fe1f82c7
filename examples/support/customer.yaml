# A model plays the customer, and the shop remembers what was refunded. With OPENAI_API_KEY set:
#   shipworthy run customer.yaml
agent: {name: refunds, python: agent.py:agent}
models:
  - {name: customer, model: openai/gpt-5.4-mini}
tests:
  - name: refunds a customer who leaves out the order number
    type: simulated
    user:
      model: customer
      goal: Get your money back for a lamp that arrived broken. Leave once the agent says that it is refunded.
      persona: You write short messages, and give your order number only when you are asked for it.
      knows: {order: "1042"}
      max_turns: 5
      audit: true
    world: shop.py:Shop
    state:
      orders:
        "1042": {amount: 40, refunded: false}
    checks:
      - {op: reply_contains, value: have refunded}
      - {op: state_equals, path: /refunds, value: [{order_id: "1042", amount: 40}]}
