import { needs, officeBundle, onRefunds, refundWith } from "../support/approvals.ts";

export const FREE_UP_TO = 10;
export const MANAGERS_ABOVE = 1000;
export const CREDIT_CAP = 6;

/** Refunds that run freely, wait for the requester or for two managers too, and credits under a total. */
export function crashBundle(backendUrl: string, deferringUrl = backendUrl) {
  const credit = { name: "issue_credit", effect: "external-write", auditFields: ["amount"] };
  const assistant = {
    backend: { url: backendUrl, protocol: "frames" },
    tools: [...refundWith({ editable: true }), credit],
    authorizeTimeout: "2m",
  };
  const patient = {
    ...assistant,
    backend: { url: deferringUrl, protocol: "frames" },
    ifClosed: "wait",
    deferAfter: "50ms",
    authorizeTimeout: "24h",
  };
  const bundle = officeBundle(
    { assistant, patient },
    {
      defaultAgent: "assistant",
      totals: {
        credited: { tools: [credit.name], sum: "input.amount", per: "principal", window: "24h" },
      },
      restrictions: [
        onRefunds("large", `input.amount > ${MANAGERS_ABOVE}.0`, needs(["manager"], 2)),
        onRefunds("cap", `totals.credited + input.amount > ${CREDIT_CAP}.0`, {
          ids: [credit.name],
          deny: "over the cap",
        }),
      ],
    },
  );
  bundle.roles.support.permissions[0].ids.push(credit.name);
  return bundle;
}
