import type { ReactElement } from "react";
import type { Approvers } from "../../core/protocol/decision.ts";
import type { ApprovalRequestBody } from "../../core/protocol/frames.ts";
import { Arguments } from "./arguments.tsx";
import { ExactText } from "./exact-text.tsx";

export function RequestTitle({ id, tool }: { id: string; tool: string }): ReactElement {
  return (
    <h2 id={id}>
      Allow{" "}
      <code>
        <ExactText text={tool} />
      </code>
      ?
    </h2>
  );
}

/** What a model wrote and what the backend looked up, kept apart. */
export function CallDetails({ request }: { request: ApprovalRequestBody }): ReactElement {
  const { input, facts = {} } = request;
  return (
    <div className="panels">
      <figure>
        <figcaption>Arguments</figcaption>
        <Arguments value={input} />
      </figure>
      {Object.keys(facts).length > 0 && (
        <figure className="facts">
          <figcaption>Facts, from the backend</figcaption>
          <Arguments value={facts} />
        </figure>
      )}
    </div>
  );
}

interface QuorumProps {
  request: ApprovalRequestBody;
  requester: string;
}

/** Rows of a `dl`: who must approve the call, and who has. */
export function QuorumRows({ request, requester }: QuorumProps): ReactElement {
  const { approvers = [], asksRequester = true, approvedBy = [] } = request;
  const needed = [...(asksRequester ? [requester] : []), ...approvers.map(describeApprovers)];
  return (
    <>
      <dt>Needs</dt>
      <dd>
        <Names names={needed} />
      </dd>
      <dt className="so-far">Allowed by</dt>
      <dd className="so-far" aria-live="polite">
        {approvedBy.length > 0 ? <Names names={approvedBy} /> : "Nobody yet"}
      </dd>
    </>
  );
}

function describeApprovers({ roles, count = 1 }: Approvers): string {
  return `${count} ${count === 1 ? "other" : "others"} with the role ${roles.join(" or ")}`;
}

export function Names({ names }: { names: readonly string[] }): ReactElement {
  return (
    <ul className="names">
      {[...new Set(names)].map((name) => (
        <li key={name}>
          <ExactText text={name} />
        </li>
      ))}
    </ul>
  );
}
