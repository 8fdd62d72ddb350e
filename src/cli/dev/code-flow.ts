import { hash } from "node:crypto";
import * as z from "zod";
import { ACCOUNT_PAGE_HEADERS, accountPage } from "./account-page.ts";
import { type Accounts, type SignIn, signInSchema } from "./accounts.ts";
import { createSecret } from "./keys.ts";

export const CONSOLE_CLIENT = "countersign-console";
const CODE_LIFE_MS = 60_000;

/** A body that is not text is sent as JSON. */
export type Reply = [status: number, body?: object | string, headers?: Record<string, string>];

export interface Grant extends SignIn {
  scope: string;
  nonce?: string | undefined;
}

interface Code extends Grant {
  code_challenge: string;
  redirect_uri: string;
}

export interface CodeFlow {
  authorize(query: URLSearchParams): Reply;
  exchange(form: URLSearchParams): Promise<Reply>;
}

/** The authorization code flow with PKCE, for one client: the console at one of `pageOrigins`. */
export function createCodeFlow(
  accounts: Accounts,
  pageOrigins: string[],
  tokensFor: (grant: Grant) => Promise<object>,
): CodeFlow {
  const codes = new Map<string, Code>();
  const refreshTokens = new Map<string, Grant>();
  const AuthorizationRequest = z.object({
    client_id: z.literal(CONSOLE_CLIENT),
    redirect_uri: z.enum(pageOrigins.map((origin) => `${origin}/console/`)),
    response_type: z.literal("code"),
    code_challenge_method: z.literal("S256"),
    code_challenge: z.string(),
    scope: z.string(),
    state: z.string(),
    nonce: z.string().optional(),
  });

  function authorize(query: URLSearchParams): Reply {
    const { data, error } = AuthorizationRequest.safeParse(Object.fromEntries(query));
    if (!data) return invalidRequest(error);
    const { redirect_uri, state } = data;
    const back = (reply: Record<string, string>): string =>
      `${redirect_uri}?${new URLSearchParams({ ...reply, state })}`;
    if (!query.has("account")) {
      const cancel = back({ error: "access_denied", error_description: "no account was chosen" });
      return [200, accountPage(accounts, query, cancel), ACCOUNT_PAGE_HEADERS];
    }
    const signIn = signInSchema(accounts).safeParse(Object.fromEntries(query));
    if (!signIn.success) return invalidRequest(signIn.error);
    const code = createSecret();
    codes.set(code, { ...data, ...signIn.data });
    setTimeout(() => codes.delete(code), CODE_LIFE_MS).unref();
    return [303, "", { location: back({ code }) }];
  }

  function redeem(form: URLSearchParams): Grant | undefined {
    if (form.get("client_id") !== CONSOLE_CLIENT) return undefined;
    if (form.get("grant_type") === "refresh_token") {
      return take(refreshTokens, form.get("refresh_token"));
    }
    const code = take(codes, form.get("code"));
    const isProven =
      form.get("grant_type") === "authorization_code" &&
      form.get("redirect_uri") === code?.redirect_uri &&
      hash("sha256", form.get("code_verifier") ?? "", "base64url") === code.code_challenge;
    return isProven ? code : undefined;
  }

  async function exchange(form: URLSearchParams): Promise<Reply> {
    const grant = redeem(form);
    if (!grant) return [400, { error: "invalid_grant" }];
    const tokens = await tokensFor(grant);
    if (!grant.scope.split(" ").includes("offline_access")) return [200, tokens];
    const refresh_token = createSecret();
    refreshTokens.set(refresh_token, grant);
    return [200, { ...tokens, refresh_token }];
  }

  return { authorize, exchange };
}

export function invalidRequest({ issues }: z.ZodError): Reply {
  const causes = issues.map(({ path, message }) => `${path.join(".") || "the body"}: ${message}`);
  return [400, { error: "invalid_request", error_description: causes.join("; ") }];
}

/** Codes and refresh tokens are good once. */
function take<T>(issued: Map<string, T>, secret: string | null): T | undefined {
  const found = issued.get(secret ?? "");
  issued.delete(secret ?? "");
  return found;
}
