import { type ReactNode, useState } from "react";
import { LIMITS } from "../../../core/protocol/limits.ts";
import { type ActivePause, describeScope } from "../../../core/protocol/pauses.ts";
import { useSession } from "../../session.ts";
import { ExactText } from "../../ui/exact-text.tsx";
import { type Fields, Form, TextField } from "../../ui/form.tsx";
import { ErrorNotice, Loading } from "../../ui/notice.tsx";
import { Time } from "../../ui/time.tsx";
import { useAction } from "../../ui/use-action.ts";
import { PAUSES_PATH, usePauses } from "./banner.tsx";

export function PausesPage(): ReactNode {
  const { me } = useSession();
  const { data: pauses, error, mutate } = usePauses();
  return (
    <>
      <header>
        <h1>Pauses</h1>
        <p className="muted">
          A pause denies new calls and holds back approved ones, whatever the policy says. Unless it
          names a tool, it also ends the runs under way.
        </p>
      </header>
      {me.may.writePolicy && <NewPause refresh={mutate} />}
      <ErrorNotice error={error} retry={mutate} />
      {!pauses && !error && <Loading />}
      {pauses?.length === 0 && !error && <p className="empty">Nothing is paused.</p>}
      {pauses?.map((pause) => (
        <PauseEntry key={pathOf(pause)} pause={pause} refresh={mutate} />
      ))}
    </>
  );
}

function pathOf({
  name,
  owner,
  tenantId = "",
}: Pick<ActivePause, "name" | "owner" | "tenantId">): string {
  const query = owner === "tenant" ? `?${new URLSearchParams({ tenant: tenantId })}` : "";
  return `${PAUSES_PATH}/${encodeURIComponent(name)}${query}`;
}

function NewPause({ refresh }: { refresh(): unknown }): ReactNode {
  const { api, me, tenantId } = useSession();
  const { run, isBusy, error } = useAction(refresh);
  const [warnings, setWarnings] = useState<string[]>([]);

  function send({ name = "", ...body }: Fields, reset: () => void): void {
    setWarnings([]);
    void run(async () => {
      const path = `${PAUSES_PATH}/${encodeURIComponent(name)}`;
      setWarnings((await api.send<{ warnings: string[] }>("PUT", path, { body })).warnings);
      reset();
    });
  }

  return (
    <section className="card stack">
      <h2>Pause something</h2>
      <Form label="New pause" onSend={send}>
        <TextField label="Name" name="name" placeholder="incident-42" required />
        <TextField label="Reason" name="reason" maxLength={LIMITS.pauseReasonLength} required />
        {me.kind === "administrator" && (
          <TextField
            label="Only the tenant"
            name="tenantId"
            defaultValue={tenantId}
            placeholder="All"
          />
        )}
        <TextField label="Only the agent" name="agent" placeholder="All" />
        <TextField label="Only the tool" name="tool" placeholder="All" />
        <TextField label="Only the principal" name="principalId" placeholder="All" />
        <button type="submit" className="danger" aria-disabled={isBusy}>
          Pause
        </button>
      </Form>
      <ErrorNotice error={error} />
      {warnings.map((warning) => (
        <p key={warning} role="alert" className="notice held">
          <span className="sentence">{warning}</span>
        </p>
      ))}
    </section>
  );
}

function PauseEntry({ pause, refresh }: { pause: ActivePause; refresh(): unknown }): ReactNode {
  const { api, me } = useSession();
  const { run, isBusy, error } = useAction(refresh);
  const mayLift = me.kind === "administrator" || (me.may.writePolicy && pause.owner === "tenant");
  // The second half of a double click may land on the next pause, once this one has gone.
  const lift = (clicks: number): unknown =>
    clicks <= 1 && run(() => api.send("DELETE", pathOf(pause)));
  return (
    <article className="card stack" aria-label={pause.name}>
      <div className="entry">
        <div>
          <h2>
            <ExactText text={`${pause.name}: ${describeScope(pause)}`} />
          </h2>
          <p>
            <ExactText text={pause.reason} />
          </p>
          <p className="muted">
            By <ExactText text={pause.by} />, since <Time at={pause.since} />.
            {pause.owner === "administrator" && !mayLift && " Only the administrator can lift it."}
          </p>
        </div>
        {mayLift && (
          <button type="button" aria-disabled={isBusy} onClick={({ detail }) => lift(detail)}>
            Lift
          </button>
        )}
      </div>
      <ErrorNotice error={error} />
    </article>
  );
}
