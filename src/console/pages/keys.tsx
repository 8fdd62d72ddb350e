import { type ReactNode, useState } from "react";
import type { ProgramKey } from "../../core/protocol/keys.ts";
import { useSession } from "../session.ts";
import { ExactText } from "../ui/exact-text.tsx";
import { type Fields, Form, SelectField, TextField } from "../ui/form.tsx";
import { ErrorNotice, Loading } from "../ui/notice.tsx";
import { Time } from "../ui/time.tsx";
import { useAction } from "../ui/use-action.ts";
import { usePages } from "../use-pages.ts";
import { useNames } from "./policy/documents.ts";

export function KeysPage(): ReactNode {
  const { tenantId, tenantPath } = useSession();
  const path = `${tenantPath}/keys`;
  const { items, error, retry, more } = usePages<"keys", ProgramKey>(path, "keys");
  return (
    <>
      <header>
        <h1>
          Keys of <ExactText text={tenantId} />
        </h1>
        <p className="muted">
          With a key, a program acts for one principal at one agent. It can ask, and can never
          answer.
        </p>
      </header>
      <NewKey path={path} refresh={retry} />
      <ErrorNotice error={error} retry={retry} />
      {!items && !error && <Loading />}
      {items?.length === 0 && !error && <p className="empty">This tenant has no keys.</p>}
      {items?.map((key) => (
        <KeyEntry key={key.id} entry={key} path={path} refresh={retry} />
      ))}
      {more && (
        <button type="button" onClick={more}>
          Show more keys
        </button>
      )}
    </>
  );
}

interface ListProps {
  path: string;
  refresh(): unknown;
}

function NewKey({ path, refresh }: ListProps): ReactNode {
  const { api } = useSession();
  const agents = useNames().data?.agents ?? [];
  const { run, isBusy, error } = useAction(refresh);
  const [created, setCreated] = useState<{ id: string; key: string }>();

  function send({ expires, ...fields }: Fields, reset: () => void): void {
    void run(async () => {
      const body = { ...fields, expiresAt: expires && new Date(expires).toISOString() };
      setCreated(await api.send<{ id: string; key: string }>("POST", path, { body }));
      reset();
    });
  }

  return (
    <section className="card stack">
      <h2>Create a key</h2>
      <Form label="New key" onSend={send}>
        <TextField label="Acts for the principal" name="principalId" required />
        <SelectField label="At the agent" name="agent" options={agents.map(({ name }) => name)} />
        <TextField label="Expires (optional)" name="expires" type="datetime-local" />
        <button type="submit" className="primary" aria-disabled={isBusy}>
          Create
        </button>
      </Form>
      <ErrorNotice error={error} />
      {created && (
        <div role="status" className="notice good">
          <p>Created {created.id}. Copy it now: it is shown only this once.</p>
          <TextField
            label="The key"
            value={created.key}
            readOnly
            onFocus={({ target }) => target.select()}
          />
        </div>
      )}
    </section>
  );
}

function KeyEntry({ entry, path, refresh }: ListProps & { entry: ProgramKey }): ReactNode {
  const { id, principalId, agent, createdAt, expiresAt } = entry;
  const { api } = useSession();
  const { run, isBusy, error } = useAction(refresh);
  const [isAsking, setAsking] = useState(false);
  return (
    <article className="card stack" aria-label={id}>
      <div className="entry">
        <div>
          <h2>
            <ExactText text={`${principalId}, at ${agent}`} />
          </h2>
          <p className="muted">
            <code>{id}</code>. Created <Time at={createdAt} />. Expires{" "}
            {expiresAt ? <Time at={expiresAt} /> : "never"}.
          </p>
        </div>
        <button type="button" aria-expanded={isAsking} onClick={() => setAsking(!isAsking)}>
          {isAsking ? "Keep it" : "Revoke…"}
        </button>
      </div>
      {isAsking && (
        <div className="notice bad">
          <p>This ends its runs and denies its deferred calls. It cannot be undone.</p>
          <button
            type="button"
            className="danger"
            aria-disabled={isBusy}
            onClick={() => run(() => api.send("DELETE", `${path}/${id}`))}
          >
            Revoke
          </button>
        </div>
      )}
      <ErrorNotice error={error} />
    </article>
  );
}
