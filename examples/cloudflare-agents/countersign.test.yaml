principals:
  member: {}
cases:
  - call: { action: open, resource: { type: conversation, id: assistant } }
    expect: { member: free }
  - call: { tool: refund_order, input: { orderId: A-1, amount: 10 } }
    expect: { member: free }
  - call: { tool: refund_order, input: { orderId: A-1, amount: 240 } }
    expect: { member: asks }
