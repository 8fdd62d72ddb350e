import { type ReactNode, useEffect, useId, useMemo, useState } from "react";
import useSWR from "swr";
import { type CountersignError, unavailable } from "../../core/protocol/errors.ts";
import type { Me } from "../../core/protocol/identity.ts";
import { asSentence } from "../../core/protocol/wording.ts";
import { type Bearer, createApi } from "../api.ts";
import { Shell } from "../shell/shell.tsx";
import { ErrorNotice, Loading } from "../ui/notice.tsx";
import { SignInLayout } from "./layout.tsx";
import type { Credential } from "./oidc.ts";
import { remember } from "./stored.ts";

interface SignedInProps {
  credential: Credential;
  /** Why a later sign-in did not replace this one. */
  problem: Error | undefined;
  onSignOut(): void;
  /** Goes back to the sign-in page, and keeps the route. */
  onEnded(problem?: Error): void;
}

export function SignedIn(props: SignedInProps): ReactNode {
  const { credential, problem, onSignOut, onEnded } = props;
  const [token, onRenewed] = useState(credential.token);
  const [hasExpired, setExpired] = useState(false);
  const api = useMemo(
    () => createApi(bearerOf(credential, { onRenewed, onExpired: () => setExpired(true) })),
    [credential],
  );
  // In an effect, so that a renewal which ends after a sign-out stores nothing.
  useEffect(() => remember("token", token), [token]);

  // The id keeps one sign-in's reply from being shown for the next.
  const {
    data: me,
    error,
    mutate,
  } = useSWR<Me, CountersignError>(useId(), () => api.get<Me>("/v1/me"), {
    onError(failure) {
      if (!me && failure.code === "unauthorized") onEnded(failure);
    },
  });

  if (me) {
    // The page stays after an expiry, since it may hold something that has not been sent.
    return (
      <Shell me={me} api={api} onSignOut={onSignOut}>
        {problem && (
          <div role="alert" className="notice held expired">
            <p>
              You are still signed in as {me.kind === "user" ? me.principalId : "the administrator"}
              : {asSentence(problem.message)}
            </p>
            <button type="button" className="small" onClick={onSignOut}>
              Use another account
            </button>
          </div>
        )}
        {hasExpired && (
          <div role="alert" className="notice held expired">
            <p>
              Your sign-in has expired. Copy anything that you have not sent, then sign in again.
            </p>
            <button type="button" className="small" onClick={() => onEnded()}>
              Sign in again
            </button>
          </div>
        )}
      </Shell>
    );
  }
  if (!error) return <Loading />;
  return (
    <SignInLayout title="The console cannot open">
      <ErrorNotice error={error} retry={mutate} />
      <button type="button" onClick={onSignOut}>
        Sign out
      </button>
    </SignInLayout>
  );
}

interface Listeners {
  onRenewed(token: string): void;
  onExpired(): void;
}

/** Holds one sign-in's token, and renews it when the gateway refuses it. */
export function bearerOf(first: Credential, { onRenewed, onExpired }: Listeners): Bearer {
  let current = first;
  // Requests that are refused together share a renewal, since a refresh token may be good only once.
  let renewal: Promise<void> | undefined;

  async function renew(): Promise<void> {
    const renewed = await current.renew?.().catch(() => {
      renewal = undefined;
      throw unavailable("could not reach the issuer to renew your sign-in");
    });
    if (!renewed) return;
    current = renewed;
    renewal = undefined;
    onRenewed(current.token);
  }

  return {
    token: () => current.token,
    async replace(refused: string): Promise<boolean> {
      if (refused !== current.token) return true;
      renewal ??= renew();
      await renewal;
      return refused !== current.token;
    },
    onExpired,
  };
}
