principals: { stranger: {}, sam: { roles: [support] } }
cases:
  - { call: { action: open, resource: { type: conversation, id: payouts } }, expect: { sam: free } }
  - { call: { tool: send_payout, input: { amount: 50 } }, expect: { sam: free, stranger: hidden } }
  - { call: { tool: send_payout, input: { amount: 5000 } }, expect: { sam: asks } }
  - { call: { tool: send_payout, input: { amount: -1 } }, expect: { sam: asks } }
