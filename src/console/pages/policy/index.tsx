import type { ComponentType, ReactNode } from "react";
import type { Me } from "../../../core/protocol/identity.ts";
import { hrefOf, useRoute } from "../../route.ts";
import { useSession } from "../../session.ts";
import { BundleTab } from "./bundle-tab.tsx";
import { useNames } from "./documents.ts";
import { ExplainTab } from "./explain-tab.tsx";
import { MembersTab } from "./members-tab.tsx";
import { RestrictionsTab } from "./restrictions-tab.tsx";
import "./policy.css";

interface Tab {
  name: string;
  title: string;
  Content: ComponentType;
  isOpenTo(me: Me): boolean;
}

const TABS: Tab[] = [
  {
    name: "bundle",
    title: "Bundle",
    Content: BundleTab,
    isOpenTo: ({ kind }) => kind === "administrator",
  },
  {
    name: "restrictions",
    title: "Restrictions",
    Content: RestrictionsTab,
    isOpenTo: ({ may }) => may.readPolicy,
  },
  {
    name: "members",
    title: "Members",
    Content: MembersTab,
    isOpenTo: ({ may }) => may.readMembers,
  },
  {
    name: "explain",
    title: "Explain",
    Content: ExplainTab,
    isOpenTo: ({ may }) => may.readPolicy && may.evaluatePolicy,
  },
];

export function PolicyPage(): ReactNode {
  const { me } = useSession();
  const { data: names } = useNames();
  const offered = TABS.filter((tab) => tab.isOpenTo(me));
  const [asked = offered[0]?.name] = useRoute().rest;
  const tab = offered.find(({ name }) => name === asked);

  return (
    <div className="policy stack">
      <header className="page-header">
        <h1>Policy</h1>
        {names && <p className="badge">Version {names.policyVersion} is in force</p>}
      </header>
      <nav className="tabs" aria-label="Parts of the policy">
        {offered.map(({ name, title }) => (
          <a key={name} href={hrefOf(["policy", name])} aria-current={name === asked && "page"}>
            {title}
          </a>
        ))}
      </nav>
      {tab ? (
        <tab.Content />
      ) : (
        <div className="empty">
          <h2>There is no such part, or it is not open to you</h2>
          <p>Choose one above.</p>
        </div>
      )}
    </div>
  );
}
