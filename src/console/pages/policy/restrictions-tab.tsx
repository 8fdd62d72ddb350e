import { type ReactNode, useState } from "react";
import useSWR from "swr";
import type { Problem } from "../../../core/bundle/document/problem.ts";
import { LIMITS } from "../../../core/protocol/limits.ts";
import { useSession } from "../../session.ts";
import { ExactText } from "../../ui/exact-text.tsx";
import { ErrorNotice } from "../../ui/notice.tsx";
import { Diff } from "./diff.tsx";
import { type DocumentVersion, useChange, useDocument } from "./documents.ts";
import { EditConflict, hasClash, mergeTexts } from "./edit-conflict.tsx";
import { type CheckedText, Editor, Vocabulary } from "./editor.tsx";
import { History } from "./history.tsx";
import { Source } from "./listing.tsx";
import { Loaded } from "./loaded.tsx";
import { Problems, problemsOf } from "./problems.tsx";

const LABEL = "The tenant’s restrictions";
const EXAMPLE = `# None yet. For example:
restrictions:
  - id: ask-before-every-write
    action: execute
    resourceType: tool
    when: resource.effect != "read"
    obligations: [{ kind: requires-approval }]`;

const NONE = "restrictions: []\n";

function isNone(text: string): boolean {
  return text === NONE || text.split("\n").every((line) => /^\s*(#|$)/.test(line));
}

export function RestrictionsTab(): ReactNode {
  const path = `${useSession().tenantPath}/policy`;
  return (
    <Loaded from={useDocument(path)}>
      {(current) => <Restrictions path={path} current={current} />}
    </Loaded>
  );
}

interface RestrictionsProps {
  path: string;
  current: DocumentVersion;
}

function Restrictions({ path, current }: RestrictionsProps): ReactNode {
  const { me, api, tenantId } = useSession();
  const stale = useSWR(current.text ? ["problems", path, current.version] : null, () =>
    api.get<{ problems: Problem[]; warnings?: Problem[] }>(`${path}/problems`),
  );
  const problems = stale.data?.problems ?? [];
  const warnings = stale.data?.warnings ?? [];
  const allProblems = [...problems, ...warnings];

  return (
    <>
      <section className="stack">
        <header>
          <h2>
            Restrictions of <ExactText text={tenantId} />
            {current.version > 0 && `, version ${current.version}`}
          </h2>
          <p className="muted">
            The tenant’s own rules. They can deny, ask or redact, and can never grant.
          </p>
        </header>
        <ErrorNotice error={stale.error} retry={stale.mutate} />
        {problems.length > 0 && (
          <p className="notice held">
            The bundle has changed, and these restrictions no longer fit it. One that cannot do what
            it says denies instead.
          </p>
        )}
        {warnings.length > 0 && (
          <p className="notice held">
            These restrictions are in force, but may not do what you meant. See the warnings below.
          </p>
        )}
        {me.may.writePolicy ? (
          <Editing path={path} current={current} stale={allProblems} />
        ) : current.text ? (
          <>
            <Source label={LABEL} text={current.text} />
            <Problems problems={allProblems} />
          </>
        ) : (
          <p className="empty">This tenant has no restrictions of its own.</p>
        )}
      </section>
      <History path={path} current={current} mayRestore={me.may.writePolicy} />
    </>
  );
}

function Editing({ path, current, stale }: RestrictionsProps & { stale: Problem[] }): ReactNode {
  const [stored, setDraft] = useDraft();
  const [sent, setSent] = useState<{ text: string; version?: number }>();
  const change = useChange();
  const draft = stored?.text === current.text ? undefined : stored;
  const text = draft?.text ?? current.text;
  const hasConflict = draft !== undefined && draft.base.version !== current.version;
  const canPublish = draft !== undefined && !hasConflict && !hasClash(text) && !change.isSending;
  const checked: CheckedText =
    sent && change.error?.code === "invalid_policy"
      ? { text: sent.text, problems: problemsOf(change.error) }
      : { text: current.text, problems: stale };

  function edit(next: string, base: DocumentVersion): void {
    setDraft(next === current.text ? undefined : { base, text: next });
  }

  function startOver(next: string): void {
    change.dismiss();
    edit(next, current);
  }

  async function publish(): Promise<void> {
    if (!canPublish) return;
    setSent({ text });
    const version = await change.send("PUT", path, draft.base, isNone(text) ? NONE : text);
    setSent({ text, version });
    if (version !== undefined) setDraft(undefined);
  }

  return (
    <div className="beside">
      <div className="stack">
        <Editor
          label={LABEL}
          placeholder={EXAMPLE}
          text={text}
          checked={checked}
          readOnly={change.isSending}
          onEdit={(next) => edit(next, draft?.base ?? current)}
        />
        {hasConflict && !change.isSending ? (
          <EditConflict
            base={draft.base}
            current={current}
            onMerge={() => startOver(mergeTexts(draft.base.text, text, current.text))}
          />
        ) : (
          <ErrorNotice error={change.error} />
        )}
        {hasClash(text) && (
          <p role="alert" className="notice held">
            You both changed the same lines, and both versions are above. Keep what should stay, and
            delete the three marker lines around them.
          </p>
        )}
        <div className="row">
          <button type="button" className="primary" aria-disabled={!canPublish} onClick={publish}>
            Publish
          </button>
          {draft && (
            <button type="button" onClick={() => startOver(current.text)}>
              Discard my changes
            </button>
          )}
          {!draft && !isNone(text) && (
            <button type="button" onClick={() => startOver("")}>
              Remove all…
            </button>
          )}
          <p role="status" className="muted">
            {draft
              ? `Not published yet.${isNone(text) ? " It leaves the tenant with no restrictions." : ""}`
              : sent?.version === current.version && `Published as version ${sent.version}.`}
          </p>
        </div>
        {draft && (
          <details>
            <summary>Review my changes</summary>
            <Diff label="My changes" before={draft.base.text} after={text} />
          </details>
        )}
      </div>
      <Vocabulary />
    </div>
  );
}

export interface PolicyDraft {
  /** The version from which the editing began. */
  base: DocumentVersion;
  text: string;
}

/** Kept in the tab, so that it outlives a visit to another page, a reload and a new sign-in. */
function useDraft(): [PolicyDraft | undefined, (draft: PolicyDraft | undefined) => void] {
  const { me, tenantId } = useSession();
  const key = `countersign.draft.${JSON.stringify([tenantId, me.kind === "user" && me.principalId])}`;
  const [draft, setDraft] = useState<PolicyDraft | undefined>(
    () => JSON.parse(sessionStorage.getItem(key) ?? "null") ?? undefined,
  );

  function keep(next: PolicyDraft | undefined): void {
    setDraft(next);
    if (!next) sessionStorage.removeItem(key);
    // A paste far past what can be published must not fill the storage that holds the token.
    else if (next.text.length <= 4 * LIMITS.tenantPolicyBytes) {
      sessionStorage.setItem(key, JSON.stringify(next));
    }
  }

  return [draft, keep];
}
