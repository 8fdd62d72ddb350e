import type { ResourceRef } from "../../src/core/policy/port.ts";
import type { JsonObject } from "../../src/core/protocol/json.ts";

/** A bundle with tools and rows, for the tests of decisions made outside a conversation. */
export const LIBRARY = `
version: 1
defaultAgent: assistant
agents:
  assistant:
    attach: { secret: BACKEND_KEY }
    tools:
      - { name: lookup, effect: read }
      - name: refund
        effect: external-write
        inputSchema: { type: object, properties: { amount: { type: number } } }
        authorize: input.amount > 10.0
        auditFields: [amount]
      - { name: erase, effect: destructive, inputSchema: { type: object } }
  kiosk:
    attach: { secret: BACKEND_KEY }
    authorizationPolicyId: public-only
    tools:
      - { name: browse, effect: read }
resourceTypes:
  document:
    attributes: { owner: string, sensitivity: number, tags: list }
defaultRoles: [member]
roles:
  member:
    permissions:
      - { action: open, resourceType: conversation }
      - { action: execute, resourceType: tool, ids: [lookup, browse] }
      - { action: read, resourceType: document, when: resource.owner == principal.id }
  support:
    permissions:
      - { action: execute, resourceType: tool, ids: [refund] }
      - { action: [read, update], resourceType: document }
  lead:
    inherits: [support]
  enforcer:
    permissions:
      - { action: evaluate, resourceType: policy }
restrictions:
  - { id: secret, action: "*", resourceType: document, when: resource.sensitivity >= 3.0, deny: It is secret. }
  - id: mask
    action: "*"
    resourceType: document
    when: resource.sensitivity == 2.0
    obligations: [{ kind: redact, fields: [body] }]
policies:
  public-only:
    restrictions:
      - { id: public, action: read, resourceType: document, when: resource.sensitivity > 0.0, deny: Not here. }
`;

export function documentOf(tenantId: string, attributes: JsonObject = {}): ResourceRef {
  const defaults = { owner: "user-1", sensitivity: 1 };
  return { type: "document", tenantId, id: "doc-1", attributes: { ...defaults, ...attributes } };
}

export function toolOf(tenantId: string, id: string, agent = "assistant"): ResourceRef {
  return { type: "tool", tenantId, id, attributes: { agent } };
}
