import type { ComponentType } from "react";
import type { Me } from "../../core/protocol/identity.ts";
import { AccountPage } from "../pages/account.tsx";
import { AuditPage } from "../pages/audit/index.tsx";
import { Inbox } from "../pages/inbox/index.tsx";
import { KeysPage } from "../pages/keys.tsx";
import { maySeePauses } from "../pages/pauses/banner.tsx";
import { PausesPage } from "../pages/pauses/index.tsx";
import { PolicyPage } from "../pages/policy/index.tsx";

export interface ConsolePage {
  /** The first segment of its route. */
  name: string;
  title: string;
  Content: ComponentType;
  isOpenTo(me: Me): boolean;
  /** It is reached by a link of its own, and not from the navigation. */
  isUnlisted?: true;
  /** For somebody who follows a link to a page that is not open to them. */
  refusal: string;
}

export const PAGES: ConsolePage[] = [
  {
    name: "inbox",
    title: "Inbox",
    Content: Inbox,
    isOpenTo: (me) => me.kind === "user",
    refusal:
      "Only people answer approval requests, never ADMIN_TOKEN. Sign out, and sign in as yourself.",
  },
  {
    name: "audit",
    title: "Audit",
    Content: AuditPage,
    isOpenTo: ({ may }) => may.readAudit,
    refusal: "None of your roles may read the audit log.",
  },
  {
    name: "policy",
    title: "Policy",
    Content: PolicyPage,
    isOpenTo: ({ may }) => may.readPolicy || may.readMembers,
    refusal: "None of your roles may read the policy or the members.",
  },
  {
    name: "pauses",
    title: "Pauses",
    Content: PausesPage,
    isOpenTo: maySeePauses,
    refusal: "None of your roles may read or write the policy.",
  },
  {
    name: "keys",
    title: "Keys",
    Content: KeysPage,
    isOpenTo: (me) => me.kind === "administrator",
    refusal: "Only ADMIN_TOKEN may manage keys for programs.",
  },
  {
    name: "account",
    title: "Account",
    Content: AccountPage,
    isOpenTo: (me) => me.kind === "user",
    isUnlisted: true,
    refusal: "ADMIN_TOKEN is nobody's account. It sets a member's identities under Policy.",
  },
];
