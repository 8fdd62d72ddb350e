import { Fragment, memo, type ReactElement, type ReactNode } from "react";
import type { ApprovalRequestBody } from "../../core/protocol/frames.ts";
import { isJsonObject, type Json } from "../../core/protocol/json.ts";
import { describeNeeds, EARLIER_CALL } from "../../core/protocol/wording.ts";
import { Age } from "./countdown.tsx";
import { ExactText } from "./exact-text.tsx";

export function RequestTitle(props: { id: string; request: ApprovalRequestBody }): ReactElement {
  const { tool, summary } = props.request;
  return (
    <hgroup>
      <h2 id={props.id}>
        Allow{" "}
        <code>
          <ExactText text={tool} />
        </code>
        ?
      </h2>
      {summary && (
        <p className="summary">
          <ExactText text={summary} />
        </p>
      )}
    </hgroup>
  );
}

export function RepeatWarning({
  request: { repeats },
}: {
  request: ApprovalRequestBody;
}): ReactNode {
  if (!repeats) return null;
  return (
    <p className="repeats">
      <strong>A repeat.</strong> {EARLIER_CALL[repeats.outcome]} Its id is{" "}
      <code>
        <ExactText text={repeats.callId} />
      </code>
      .
    </p>
  );
}

interface CallDetailsProps {
  request: ApprovalRequestBody;
  /** When it expires, by this device's clock. */
  deadline: number;
  message?: string | undefined;
}

/** What the user wrote, what a model wrote and what was looked up, kept apart. */
export function CallDetails({ request, deadline, message }: CallDetailsProps): ReactElement {
  const { input, facts = {}, factSources = {}, editedBy, expiresAt } = request;
  const submitted = Object.entries(facts).filter(([name]) => !Object.hasOwn(factSources, name));
  const absent = Object.keys(factSources).filter((name) => !factSources[name]);
  const clockOffset = deadline - Date.parse(expiresAt);
  return (
    <div className="panels">
      {message && (
        <figure className="facts message">
          <figcaption>The requester’s message</figcaption>
          <ExactText text={message} />
        </figure>
      )}
      <figure>
        <figcaption>
          Arguments
          {editedBy && (
            <>
              , as edited by <ExactText text={editedBy} />
            </>
          )}
        </figcaption>
        <Arguments value={input} />
      </figure>
      {submitted.length > 0 && (
        <figure className="facts">
          <figcaption>Facts, from the backend</figcaption>
          <Arguments value={Object.fromEntries(submitted)} />
        </figure>
      )}
      {Object.entries(factSources).map(
        ([name, source]) =>
          source && (
            <figure key={name} className="facts">
              <figcaption>
                Fact: <ArgumentName name={name} />, from <ExactText text={source.tool} />,{" "}
                <Age since={Date.parse(source.at) + clockOffset} />
              </figcaption>
              <Arguments value={facts[name] ?? null} />
            </figure>
          ),
      )}
      {absent.length > 0 && (
        <figure className="facts">
          <figcaption>Facts with no current result</figcaption>
          <Names names={absent} />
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
  const { approvedBy = [] } = request;
  return (
    <>
      <dt>Needs</dt>
      <dd>
        <Names names={describeNeeds(request, requester)} />
      </dd>
      <dt className="so-far">Allowed by</dt>
      <dd className="so-far" aria-live="polite">
        {approvedBy.length > 0 ? <Names names={approvedBy} /> : "Nobody yet"}
      </dd>
    </>
  );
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

/** A call's arguments, whole. Values are spelled as JSON, so `"240"` cannot pass for `240`. */
export const Arguments = memo(function Arguments({ value }: { value: Json }): ReactElement {
  const entries = isJsonObject(value) ? Object.entries(value) : [];
  if (entries.length === 0) {
    return (
      <pre>
        <ExactText text={JSON.stringify(value, null, 2)} />
      </pre>
    );
  }
  return (
    <dl className="arguments">
      {entries.map(([name, item]) => (
        <Fragment key={name}>
          <dt>
            <ArgumentName name={name} />
          </dt>
          <dd>
            <ExactText text={JSON.stringify(item, null, 2)} />
          </dd>
        </Fragment>
      ))}
    </dl>
  );
});

/** Quoted unless it is a plain word, so that `"amount "` cannot pass for `amount`. */
export function ArgumentName({ name }: { name: string }): ReactElement {
  return <ExactText text={/^[\w-]+$/.test(name) ? name : JSON.stringify(name)} />;
}
