import { type ReactNode, use, useState } from "react";
import { type Credential, finishSignIn } from "./sign-in/oidc.ts";
import { SignInPage } from "./sign-in/sign-in-page.tsx";
import { SignedIn } from "./sign-in/signed-in.tsx";
import { forget, recall, remember } from "./sign-in/stored.ts";

interface Visit {
  credential?: Credential | undefined;
  problem?: Error | undefined;
}

/** The credential at page load. Call it once: an issuer's code is good only once. */
export async function arrive(): Promise<Visit> {
  const token = recall("token");
  const stored = token ? { token } : undefined;
  return finishSignIn().then(
    (credential) => ({ credential: credential ?? stored }),
    (problem: Error) => ({ credential: stored, problem }),
  );
}

export function App({ arrival }: { arrival: Promise<Visit> }): ReactNode {
  const [{ credential, problem }, setVisit] = useState(use(arrival));

  function end(reason?: Error): void {
    forget("token");
    setVisit({ problem: reason });
  }

  function signOut(): void {
    forget("tenant");
    remember("signedOut", "yes");
    // Whoever follows a link to a request while signed in as the wrong person still wants it.
    const isLinked = location.hash.startsWith("#/inbox/");
    history.replaceState(null, "", location.pathname + (isLinked ? location.hash : ""));
    end();
  }

  if (credential) {
    return <SignedIn credential={credential} problem={problem} onSignOut={signOut} onEnded={end} />;
  }
  return <SignInPage problem={problem} onToken={(token) => setVisit({ credential: { token } })} />;
}
