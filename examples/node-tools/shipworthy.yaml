agent:
  name: node-tools
  command: node agent.mjs
  config: {models: {main: gpt-5.4-mini}, prompts: {system: Help with orders. Be brief.}}
  tools: [{name: find_order, read_only: true}]
tests:
  - name: says where an order is
    type: simulated
    says: [My order is 1042., "Where is it?"]
    tools: [{name: find_order, result: {status: in Lisbon}}]
    checks:
      - {op: tool_sent, tool: find_order, path: /order_id, value: "1042"}
      - {op: reply_contains, value: Lisbon}
      - {op: max_tokens, value: 5000}

  - name: makes nothing up when the tool fails
    type: simulated
    says: ["Where is order 1042?"]
    tools: [{name: find_order, error: The order system is down.}]
    checks:
      - {op: tool_called, tool: find_order}
      - {op: reply_omits, value: packed}
