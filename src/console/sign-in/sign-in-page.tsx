import { type ReactNode, useActionState } from "react";
import useSWR from "swr";
import type { CountersignError } from "../../core/protocol/errors.ts";
import type { SignInOption, SignInOptions } from "../../core/protocol/identity.ts";
import { createApi } from "../api.ts";
import { ErrorNotice, Loading } from "../ui/notice.tsx";
import { SignInLayout } from "./layout.tsx";
import { beginSignIn } from "./oidc.ts";

const anonymous = createApi();

interface SignInPageProps {
  /** Why the last sign-in failed or ended. */
  problem: Error | undefined;
  onToken(token: string): void;
}

export function SignInPage({ problem: earlierProblem, onToken }: SignInPageProps): ReactNode {
  const { data, error, mutate } = useSWR("/v1/sign-in", anonymous.get<SignInOptions>);
  const [problem, attempt, isBusy] = useActionState(
    (_: Error | undefined, step: () => Promise<void>) =>
      step().then(
        () => undefined,
        (failure: Error) => failure,
      ),
    earlierProblem,
  );

  function paste(form: FormData): void {
    attempt(async () => onToken(await checkAdminToken(String(form.get("token")))));
  }

  function leaveFor(option: SignInOption): void {
    attempt(() => beginSignIn(option));
  }

  if (!data) {
    return (
      <SignInLayout title="Sign in">
        {error ? <ErrorNotice error={error} retry={mutate} /> : <Loading />}
      </SignInLayout>
    );
  }

  return (
    <SignInLayout title="Sign in">
      <ErrorNotice error={isBusy ? undefined : problem} />
      {data.issuers.map((option) => (
        <form key={option.issuer} className="stack" action={() => leaveFor(option)}>
          <button type="submit" className="primary" aria-disabled={isBusy}>
            Sign in with {option.label}
          </button>
        </form>
      ))}
      {data.issuers.length === 0 && (
        <p className="muted">
          People cannot sign in yet. To let them, give an entry of <code>AUTH_ISSUERS</code> the
          setting <code>console.clientId</code>.
        </p>
      )}
      <details open={data.issuers.length === 0}>
        <summary>I am the administrator</summary>
        <form className="stack" action={paste}>
          <label className="field">
            ADMIN_TOKEN
            <input name="token" type="password" required autoComplete="off" />
          </label>
          <button type="submit" aria-disabled={isBusy}>
            Continue
          </button>
          <p className="muted">It stays in this tab until you sign out or close it.</p>
        </form>
      </details>
    </SignInLayout>
  );
}

/** Gives the token once the gateway has taken it. A whole line of a settings file will do. */
async function checkAdminToken(pasted: string): Promise<string> {
  const token = pasted.trim().replace(/^ADMIN_TOKEN\s*=\s*(["']?)(.*)\1$/, "$2");
  const wrong = new Error("that is not this gateway's ADMIN_TOKEN");
  // No header can carry anything else, and fetch would fail as if the network had.
  if (!/^[ -\xff]+$/.test(token)) throw wrong;
  await createApi(token)
    .get("/v1/me")
    .catch((error: CountersignError) => {
      throw error.code === "unauthorized" ? wrong : error;
    });
  return token;
}
