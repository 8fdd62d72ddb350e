import type { Account, Accounts } from "../../src/cli/dev/accounts.ts";

export const DEMO_TENANT = "demo";
export const DEMO_AGENT = "assistant";

/** The page opens with the first. Roles are given as a membership, beside the `defaultRoles`. */
export const DEMO_ACCOUNTS = [
  { id: "demo-support", label: "Demo support", roles: ["support"] },
  { id: "demo-manager", label: "Demo manager", roles: ["manager"] },
  { id: "demo-manager-2", label: "Demo manager 2", roles: ["manager"] },
  { id: "demo-member", label: "Demo member", roles: ["member"] },
] as const satisfies Account[];

export const DEMO_SIGN_IN: Accounts = {
  tenant: DEMO_TENANT,
  list: () => DEMO_ACCOUNTS,
  isOpen: false,
};
