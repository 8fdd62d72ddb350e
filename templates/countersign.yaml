# yaml-language-server: $schema=./node_modules/countersign/schemas/bundle.json

# Which tools your agent has, who may use them, and which calls wait for a person.
# `npx countersign publish` checks this file and sends it to the gateway.
version: 1

agents:
  assistant:
    # Your backend keeps its own chat route, and shows this secret to have its calls checked.
    attach: { secret: BACKEND_KEY }
    # Or let the gateway carry the chat, and call your backend:
    # backend: { url: "https://api.example.com/chat", protocol: ai-sdk }

    authorizeTimeout: 5m # an approval request that nobody answers is then denied

    # Replace these with your own. A tool that is not listed can be neither seen nor called.
    tools:
      - name: lookup_order
        effect: read # or internal-write, external-write, destructive

      - name: refund_order
        effect: external-write
        inputSchema:
          type: object
          required: [orderId, amount]
          properties:
            orderId: { type: string }
            amount: { type: number }
        # Approvers see the summary. The audit log keeps and searches it, and these fields.
        summary: '"Refund " + string(input.amount) + " on order " + input.orderId'
        auditFields: [orderId, amount]
        # A person is asked when this is true; `authorize: true` always asks. Say what is free and
        # negate it: `input.amount > 10.0` would let a refund of -1 through unasked.
        authorize: "!(input.amount >= 0.0 && input.amount <= 10.0)"

# Everybody with a valid token has these roles.
defaultRoles: [member]

# Whatever no role permits is denied.
roles:
  member:
    permissions:
      - action: open
        resourceType: conversation
      - action: execute
        resourceType: tool
        ids: [lookup_order, refund_order]

# A restriction holds whatever the role, and no approval lifts a denial.
restrictions:
  - id: refund-ceiling
    action: execute
    resourceType: tool
    ids: [refund_order]
    when: input.amount > 5000.0
    deny: Refunds above 5,000 go through finance.
