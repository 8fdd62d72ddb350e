import { type ReactNode, useState } from "react";
import type { ChannelLink } from "../../core/protocol/membership.ts";
import { useApi, useSession } from "../session.ts";
import { ExactText } from "../ui/exact-text.tsx";
import { type Fields, Form, TextField } from "../ui/form.tsx";
import { ErrorNotice } from "../ui/notice.tsx";
import { useAction } from "../ui/use-action.ts";
import { Loaded } from "./policy/loaded.tsx";

const PATH = "/v1/me/identities";

export function AccountPage(): ReactNode {
  const links = useApi<{ identities: ChannelLink[] }>(PATH);
  return (
    <>
      <header>
        <h1>Your account</h1>
        <p className="muted">
          Whoever holds a linked account answers as you, with the roles of your membership. A role
          that only your sign-in gives you does not count there.
        </p>
      </header>
      <Loaded from={links}>
        {({ identities }) =>
          identities.length === 0 ? (
            <p className="empty">Your tenant has no Slack or other channel to link.</p>
          ) : (
            identities.map((link) => <Link key={link.channel} link={link} refresh={links.mutate} />)
          )
        }
      </Loaded>
    </>
  );
}

/** It takes nothing from the address, so no link can put somebody else's account in its fields. */
function Link({ link, refresh }: { link: ChannelLink; refresh(): unknown }): ReactNode {
  const { channel, type, user } = link;
  const { api } = useSession();
  const path = `${PATH}/${encodeURIComponent(channel)}`;
  const { run, isBusy, error } = useAction(refresh);
  const [sentTo, setSentTo] = useState<string>();

  function askForCode(body: Fields): void {
    void run(() => api.send("POST", `${path}/code`, { body }).then(() => setSentTo(body.user)));
  }

  function enterCode(body: Fields): void {
    void run(() => api.send("PUT", path, { body }).then(() => setSentTo(undefined)));
  }

  return (
    <section className="card stack" aria-label={channel}>
      <div className="entry">
        <div>
          <h2>{channel}</h2>
          <p role="status">
            {user === undefined ? "Not linked." : <ExactText text={`Linked to ${user}.`} />}
          </p>
        </div>
        {user !== undefined && (
          <button
            type="button"
            aria-disabled={isBusy}
            onClick={() => run(() => api.send("DELETE", path))}
          >
            Unlink
          </button>
        )}
      </div>
      {user === undefined && type === "bot" && (
        <p className="muted">The administrator links this one.</p>
      )}
      {user === undefined && type === "slack" && (
        <>
          <p className="notice held">
            Link only your own account. Copy the ID from your own Slack profile, and never enter an
            ID or a code that a person has sent you: they could then approve in your name.
          </p>
          <Form label="Ask for a code" onSend={askForCode}>
            <TextField label="Your Slack member ID" name="user" placeholder="U012AB3CDE" required />
            <button type="submit" aria-disabled={isBusy}>
              Send me a code
            </button>
          </Form>
          {sentTo && (
            <Form label="Enter the code" onSend={enterCode}>
              <TextField
                label={`The code sent to ${sentTo}`}
                name="code"
                inputMode="numeric"
                required
              />
              <button type="submit" className="primary" aria-disabled={isBusy}>
                Link
              </button>
            </Form>
          )}
        </>
      )}
      <ErrorNotice error={error} />
    </section>
  );
}
