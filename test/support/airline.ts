const ON_TOOLS = { action: "execute", resourceType: "tool" };

export const RESERVATION = {
  from: ["get_reservation", "change_reservation"],
  where: "result.output.id == input.id",
};

export const AIRLINE_TOOLS = [
  { name: "get_reservation", effect: "read" },
  { name: "change_reservation", effect: "external-write" },
  { name: "add_note", effect: "internal-write" },
  { name: "cancel_reservation", effect: "external-write", facts: { reservation: RESERVATION } },
];

/** Only a reservation that is known to be in business class is cancelled unasked. */
export function airlineBundle(agents: Record<string, object>, rest: object = {}) {
  const restrictions = [
    {
      ...{ id: "not-business", ...ON_TOOLS, ids: ["cancel_reservation"] },
      when: '!has(facts.reservation) || facts.reservation.cabin != "business"',
      obligations: [{ kind: "requires-approval" }],
    },
    {
      ...{ id: "cards", ...ON_TOOLS, ids: ["get_reservation"] },
      when: 'input.id.startsWith("private")',
      obligations: [{ kind: "redact", fields: ["card"] }],
    },
  ];
  const permissions = [{ action: "open", resourceType: "conversation" }, ON_TOOLS];
  const entries = Object.entries(agents).map(([name, it]) => [
    name,
    { tools: AIRLINE_TOOLS, ...it },
  ]);
  return {
    version: 1,
    agents: Object.fromEntries(entries),
    roles: { support: { permissions } },
    restrictions,
    ...rest,
  };
}
