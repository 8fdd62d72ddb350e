version: 1
agents:
  assistant:
    attach: { secret: BACKEND_KEY }
    tools:
      - name: refund_order
        effect: external-write
        authorize: "!(input.amount >= 0.0 && input.amount <= 10.0)"
roles:
  support:
    permissions:
      - { action: open, resourceType: conversation }
      - { action: execute, resourceType: tool, ids: [refund_order] }
