import { compileBundle, policyOf } from "../../src/core/policy/compile.ts";

export const FREE_TOTAL = 20;
const DAY_MS = 86_400_000;
export const CLAIM_TIMEOUT_MS = DAY_MS;
export const DEFERRED_TIMEOUT_MS = 2 * DAY_MS;
export const CARD = "4242 4242";

/** What the checks expect of each policy, written apart from the rules that say it. */
export const VARIANTS = [
  { managersAbove: Infinity, ceiling: Infinity, ifClosed: "wait" },
  { managersAbove: 1000, ceiling: Infinity, ifClosed: "wait" },
  { managersAbove: 1000, ceiling: Infinity, ifClosed: "deny" },
  { managersAbove: 100, ceiling: 1000, ifClosed: "stop" },
  { managersAbove: 100, ceiling: 0, ifClosed: "deny" },
  { managersAbove: 100, ceiling: 1000, ifClosed: "wait", mode: "observe" },
  // Its calls add to the total without reading it.
  { managersAbove: 1000, ceiling: Infinity, ifClosed: "wait", gate: "true" },
  { managersAbove: Infinity, ceiling: Infinity, ifClosed: "wait", deferAfter: "0s" },
  { managersAbove: 1000, ceiling: Infinity, ifClosed: "deny", deferAfter: "0s" },
  { managersAbove: 1000, ceiling: Infinity, ifClosed: "deny", deferAfter: "20s" },
  { managersAbove: 100, ceiling: 1000, ifClosed: "stop", deferAfter: "2m" },
  // These name n1, escalate to the director d1, and let approvers edit. Above 100 they ask no requester.
  { managersAbove: 100, ceiling: Infinity, ifClosed: "wait", isOffice: true },
  { managersAbove: 100, ceiling: Infinity, ifClosed: "wait", deferAfter: "20s", isOffice: true },
  { managersAbove: 100, ceiling: Infinity, ifClosed: "wait", deferAfter: "0s", isOffice: true },
];

const indexesOf = (test) => [...VARIANTS.keys()].filter((index) => test(VARIANTS[index]));
export const PLAIN = indexesOf(({ isOffice }) => !isOffice);
export const DEFERRING = indexesOf(({ deferAfter, isOffice }) => deferAfter && !isOffice);
export const [GATES_ALL] = indexesOf(({ gate }) => gate === "true");
export const OFFICE = indexesOf(({ isOffice }) => isOffice);

export const ESCALATE_AFTER_MS = 20_000;
const OFFICE_APPROVERS = {
  principals: '["n1", principal.id]',
  escalate: [{ after: `${ESCALATE_AFTER_MS}ms`, roles: ["director"] }],
  remindEvery: "12h",
};

const GATE = `input.amount > 10.0 || totals.all + input.amount > ${FREE_TOTAL}.0`;
const refunds = { action: "execute", resourceType: "tool", ids: ["refund"] };
const above = (limit) => (limit === Infinity ? "false" : `input.amount > ${limit}.0`);

const BUNDLES = VARIANTS.map(
  ({ managersAbove, ceiling, ifClosed, mode, gate, deferAfter, isOffice }) =>
    compileBundle({
      version: 1,
      agents: {
        assistant: {
          ifClosed,
          mode,
          disconnectGrace: "5s",
          deferAfter,
          authorizeTimeout: deferAfter ? `${DEFERRED_TIMEOUT_MS}ms` : "90s",
          claimTimeout: `${CLAIM_TIMEOUT_MS}ms`,
          runTimeout: "5m",
          delegates: ["assistant"],
          tools: [
            { name: "lookup", effect: "read" },
            { name: "hidden", effect: "destructive" },
            {
              name: "refund",
              effect: "external-write",
              editable: isOffice ? "anyone" : true,
              remember: "input.amount <= approved.amount",
              authorize: gate ?? (isOffice ? `input.amount <= 100.0 && (${GATE})` : GATE),
            },
          ],
        },
      },
      totals: { all: { tools: ["refund"], sum: "input.amount", per: "tenant", window: "8760h" } },
      roles: {
        director: {},
        manager: {
          permissions: [
            { action: "open", resourceType: "conversation" },
            { ...refunds, ids: ["lookup", "refund"] },
          ],
        },
      },
      restrictions: [
        {
          id: "cards",
          ...refunds,
          ids: ["lookup"],
          obligations: [{ kind: "redact", fields: ["card"] }],
        },
        { id: "ceiling", ...refunds, when: above(ceiling), deny: "Too much." },
        {
          id: "large",
          ...refunds,
          when: above(managersAbove),
          obligations: [
            {
              kind: "requires-approval",
              approvers: { roles: ["manager"], count: 2, ...(isOffice && OFFICE_APPROVERS) },
            },
          ],
        },
      ],
    }),
);

/** The requester is a manager too, which must never count towards their own quorum. */
const context = { principalId: "requester", tenantId: "tenant", roleIds: ["manager"] };

/** A pause or a change of membership makes a new version, as any other change does. */
export function publish(variant, version, managers = ["requester", "m1", "m2", "m3"], pauses = []) {
  const policy = policyOf(BUNDLES[variant], version);
  const rolesOf = (id) => (managers.includes(id) ? ["manager"] : id === "d1" ? ["director"] : []);
  return {
    ...VARIANTS[variant],
    ...{ variant, managers, pauses, rolesOf, agent: BUNDLES[variant].agents.get("assistant") },
    approvers: VARIANTS[variant].isOffice ? [...managers, "n1", "d1"] : managers,
    policyContext: { policy, context, pauses },
    contextOf: ({ principalId }) => ({
      policy,
      pauses,
      context: { ...context, principalId, roleIds: rolesOf(principalId) },
    }),
  };
}
