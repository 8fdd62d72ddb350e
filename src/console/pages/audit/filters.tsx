import { type ReactNode, useEffect, useState } from "react";
import type { AuditKind } from "../../../core/audit/event.ts";
import { navigate } from "../../route.ts";
import { type AuditFilterName, FILTERS, hrefWith, isFiltered, useView, type View } from "./view.ts";

const KINDS: Record<AuditKind, string> = {
  obligation: "Asked or redacted",
  approved: "Approved",
  denied: "Denied, refused or unanswered",
  allowed_write: "Released",
  executed: "Ran",
  outcome_unknown: "Outcome unknown",
  misconfigured: "Misconfigured",
  policy_changed: "Policy, pauses, keys or remembered answers changed",
};

const IDS: [AuditFilterName, string][] = [
  ["q", "Summary or fields hold"],
  ["resourceId", "Tool or resource"],
  ["principalId", "Requester"],
  ["approverId", "Approver"],
  ["authorizationId", "Approval request id"],
  ["conversationId", "Conversation id"],
];

export function Filters(): ReactNode {
  const view = useView();
  const [draft, setDraft] = useState(view);
  // Back and links change the address too, and the fields must follow.
  useEffect(() => setDraft(view), [view]);

  const hrefFor = (filters: View): string =>
    hrefWith(view, Object.fromEntries(FILTERS.map((name) => [name, filters[name]?.trim()])));
  const bind = (name: AuditFilterName) => ({
    value: draft[name] ?? "",
    onChange: ({ target }: { target: { value: string } }) =>
      setDraft({ ...draft, [name]: target.value }),
  });

  return (
    <form
      className="audit-filters"
      aria-label="Filter events"
      onSubmit={(event) => {
        event.preventDefault();
        navigate(hrefFor(draft));
      }}
    >
      <label className="field">
        Kind
        <select {...bind("kind")}>
          <option value="">Any</option>
          {Object.entries(KINDS).map(([kind, label]) => (
            <option key={kind} value={kind}>
              {label}
            </option>
          ))}
        </select>
      </label>
      {IDS.map(([name, label]) => (
        <label key={name} className="field">
          {label}
          <input {...bind(name)} autoCapitalize="none" spellCheck={false} />
        </label>
      ))}
      <div className="row">
        <button type="submit">Filter</button>
        {isFiltered(view) && <a href={hrefFor({})}>Clear</a>}
      </div>
    </form>
  );
}
