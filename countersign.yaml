# The demo's policy: a support assistant that can look up orders, refund them, send mail and erase customers.
# docs/reference/bundle.md describes every key.
version: 1

agents:
  assistant:
    backend:
      url: http://127.0.0.1:8788/chat
      protocol: ai-sdk
    deferAfter: 30s # the agent then goes on without the answer, and is woken if the call is approved
    authorizeTimeout: 72h # an approval request that nobody answers is then denied
    disconnectGrace: 5s # reloading the page does not lose an open request
    showMessage: true # approvers see what the user asked for
    tools:
      - name: lookup_order
        description: Find one order by id.
        effect: read
        untrusted: true # an order's note is its customer's text

      - name: list_customers
        description: List every customer's address.
        effect: read

      - name: send_mail
        description: Send a mail to any address.
        effect: external-write
        authorize: history.untrusted # free until the agent has read somebody else's text

      - name: refund_order
        description: Pay back some or all of an order.
        effect: external-write
        category: billing
        inputSchema:
          type: object
          required: [orderId, amount]
          properties:
            orderId: { type: string }
            amount: { type: number }
        summary: '"Refund " + string(input.amount) + " on order " + input.orderId'
        auditFields: [orderId, amount] # the audit log keeps these, and the summary
        # Free only from 0 to 10. `input.amount > 10.0` would let a refund of -1 through unasked.
        authorize: "!(input.amount >= 0.0 && input.amount <= 10.0)"
        editable: anyone # whoever asked, or a manager, may allow 120 of the 240
        # An answer that is remembered also covers refunds up to the same amount on the same order.
        remember: >-
          input.orderId == approved.orderId && input.amount >= 0.0 && input.amount <= approved.amount

      - name: delete_customer
        description: Remove a customer for good, with every order of theirs.
        effect: destructive
        authorize: true # always ask

# Everybody with a valid token has these roles.
defaultRoles: [member]

roles:
  member:
    permissions:
      - action: open
        resourceType: conversation
      - action: execute
        resourceType: tool
        ids: [lookup_order]

  support:
    permissions:
      - action: execute
        resourceType: tool
        when: resource.category == "billing"
      - action: execute
        resourceType: tool
        ids: [list_customers, send_mail]

  manager:
    inherits: [support]
    permissions:
      - action: "*"
        resourceType: tool
      # The console's audit and policy pages.
      - action: read
        resourceType: audit
      - action: [read, write, evaluate]
        resourceType: policy
      - action: [read, write]
        resourceType: member

# A restriction holds whatever the role, and no approval lifts a denial.
restrictions:
  # On top of the tool's own gate. Whoever asks is never one of the two.
  - id: large-refund
    action: execute
    resourceType: tool
    ids: [refund_order]
    when: input.amount > 1000.0
    obligations:
      - { kind: requires-approval, approvers: { roles: [manager], count: 2 } }

  - id: refund-ceiling
    action: execute
    resourceType: tool
    ids: [refund_order]
    when: input.amount > 5000.0
    deny: Refunds above 5,000 go through finance.

  # The guard removes the field before the model, the stream or the transcript sees the order.
  - id: hide-card
    action: execute
    resourceType: tool
    ids: [lookup_order]
    when: '!("manager" in principal.roles)'
    obligations:
      - { kind: redact, fields: [customer.card] }
