version: 1
agents:
  assistant:
    backend: { url: "https://assistant.invalid/", service: ASSISTANT, protocol: ai-sdk }
    tools:
      - name: refund_order
        effect: external-write
        authorize: "!(input.amount >= 0.0 && input.amount <= 10.0)"
defaultRoles: [member]
roles:
  member:
    permissions:
      - { action: open, resourceType: conversation }
      - { action: execute, resourceType: tool }
