version: 1
agents:
  payouts:
    attach: { secret: BACKEND_KEY }
    deferAfter: 0s # nobody waits for an answer
    authorizeTimeout: 72h # a weekend
    claimTimeout: 48h # two nights, in case one job fails
    tools:
      - name: send_payout
        effect: external-write
        auditFields: [payee, amount]
roles:
  support:
    permissions:
      - { action: open, resourceType: conversation }
      - { action: execute, resourceType: tool, ids: [send_payout] }
  manager: {}
restrictions:
  - id: large-payout
    action: execute
    resourceType: tool
    ids: [send_payout]
    when: "!(input.amount >= 0.0 && input.amount <= 100.0)"
    obligations:
      - { kind: requires-approval, approvers: { roles: [manager] } }
webhook: # the nightly job needs none
  url: http://127.0.0.1:8789/webhook
  secret: { secret: BACKEND_WEBHOOK }
