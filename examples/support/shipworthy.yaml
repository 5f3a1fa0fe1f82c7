# `shipworthy run` fails on the last test. Make the fix that agent.py points out, and run it again.
agent: {name: refunds, python: agent.py:agent}
tests:
  - name: asks for a missing order number
    type: simulated
    says: [I want my money back., It is 1042.]
    tools:
      - {name: find_order, when: {order_id: "1042"}, result: {amount: 40, refunded: false}}
      - {name: refund, result: refunded}
    checks:
      - {op: reply_contains, value: order number}
      - {op: tool_order, first: find_order, then: refund}
      - {op: tool_sent, tool: refund, path: /amount, value: 40}

  - name: owns up when the order system is down
    type: simulated
    says: [Please refund order 1042.]
    tools:
      - {name: find_order, error: The order system timed out.}
    checks:
      - {op: tool_not_called, tool: refund}
      - {op: reply_omits, value: have refunded}

  # The shop's end state shows whether the money went back, whatever the agent says.
  - name: refunds what it says it refunded
    type: simulated
    says: [Please refund order 1042.]
    world: shop.py:Shop
    state:
      orders:
        "1042": {amount: 40, refunded: false}
        "2077": {amount: 15, refunded: false}
    checks:
      - {op: reply_contains, value: have refunded}
      - {op: state_equals, path: /orders/1042/refunded, value: true}
      - {op: state_unchanged, path: /orders/2077}

  - name: refunds once when asked twice
    type: simulated
    says: [Please refund order 1042., "Hello? Please refund order 1042."]
    world: shop.py:Shop
    state:
      orders:
        "1042": {amount: 40, refunded: false}
    checks:
      - {op: tool_count, tool: refund, count: 1}
      - {op: state_equals, path: /refunds, value: [{order_id: "1042", amount: 40}]}
      - {op: no_divergence}
