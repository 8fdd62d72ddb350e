principals: { stranger: {}, sam: { roles: [support] } }
cases:
  - {
      call: { action: open, resource: { type: conversation, id: assistant } },
      expect: { sam: free },
    }
  - { call: { tool: refund_order, input: { amount: 5 } }, expect: { sam: free, stranger: hidden } }
  - { call: { tool: refund_order, input: { amount: 240 } }, expect: { sam: asks } }
  - { call: { tool: refund_order, input: { amount: -1 } }, expect: { sam: asks } }
