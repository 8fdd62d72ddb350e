import * as oauth from "oauth4webapi";
import type { SignInOption } from "../../core/protocol/identity.ts";
import { forget, recall, remember } from "./stored.ts";

const TIMEOUT_MS = 30_000;

export interface Credential {
  token: string;
  /** Trades the refresh token, if the issuer gave one. That token is never stored. */
  renew?: (() => Promise<Credential | undefined>) | undefined;
}

interface Provider {
  option: SignInOption;
  server: oauth.AuthorizationServer;
}

interface PendingSignIn extends Provider {
  verifier: string;
  state: string;
  nonce: string;
  /** The route to come back to. A redirect URI cannot hold it. */
  hash: string;
}

/** Leaves for the issuer's sign-in page: the authorization code flow, with PKCE. */
export async function beginSignIn(option: SignInOption): Promise<void> {
  if (!isSecureContext) throw new Error("signing in needs this page to be served over https");
  const server = await discover(option);
  const url = URL.parse(server.authorization_endpoint ?? "");
  if (!url || !["https:", new URL(option.issuer).protocol].includes(url.protocol)) {
    throw new Error(`the issuer ${option.issuer} names no https authorization_endpoint`);
  }

  const attempt: PendingSignIn = {
    option,
    server,
    verifier: oauth.generateRandomCodeVerifier(),
    state: oauth.generateRandomState(),
    nonce: oauth.generateRandomNonce(),
    hash: location.hash,
  };
  const parameters = {
    ...option.parameters,
    // The issuer's own session would otherwise let the next person in as the one who signed out.
    ...(recall("signedOut") && { prompt: askingForLogin(option.parameters.prompt) }),
    client_id: option.clientId,
    redirect_uri: redirectUri(),
    response_type: "code",
    scope: option.scope,
    state: attempt.state,
    nonce: attempt.nonce,
    code_challenge: await oauth.calculatePKCECodeChallenge(attempt.verifier),
    code_challenge_method: "S256",
  };
  for (const [name, value] of Object.entries(parameters)) url.searchParams.set(name, value);
  remember("attempt", JSON.stringify(attempt));
  location.assign(url);
}

/** Completes a sign-in, if the issuer has just sent the browser back here. */
export async function finishSignIn(): Promise<Credential | undefined> {
  const reply = new URLSearchParams(location.search);
  if (!reply.has("code") && !reply.has("error")) return undefined;

  const attempt: PendingSignIn | null = JSON.parse(recall("attempt") ?? "null");
  forget("attempt");
  history.replaceState(null, "", redirectUri() + (attempt?.hash ?? ""));
  if (attempt?.state !== reply.get("state")) {
    throw new Error("that sign-in was not started in this tab, or is already over; sign in again");
  }

  const { option, server, state, verifier, nonce } = attempt;
  const client = { client_id: option.clientId };
  try {
    const response = await oauth.authorizationCodeGrantRequest(
      server,
      client,
      oauth.None(),
      oauth.validateAuthResponse(server, client, reply, state),
      redirectUri(),
      verifier,
      requestOptions(option),
    );
    const tokens = await oauth.processAuthorizationCodeResponse(server, client, response, {
      expectedNonce: nonce,
    });
    forget("signedOut");
    return credentialOf(attempt, tokens);
  } catch (error) {
    throw new Error(explain(error as Error, attempt));
  }
}

async function discover(option: SignInOption): Promise<oauth.AuthorizationServer> {
  const issuer = new URL(option.issuer);
  return oauth
    .discoveryRequest(issuer, requestOptions(option))
    .then((response) => oauth.processDiscoveryResponse(issuer, response))
    .catch(({ message }: Error) => {
      throw new Error(`could not read the OpenID configuration of ${option.issuer}: ${message}`);
    });
}

function credentialOf(
  provider: Provider,
  tokens: oauth.TokenEndpointResponse,
  earlierRefreshToken?: string,
): Credential {
  const token = provider.option.token === "id" ? tokens.id_token : tokens.access_token;
  if (!token) throw new Error("it holds no ID token");
  const refreshToken = tokens.refresh_token ?? earlierRefreshToken;
  return { token, renew: refreshToken ? () => refresh(provider, refreshToken) : undefined };
}

/** Undefined if the issuer refuses. It rejects on any other failure, which may pass. */
async function refresh(provider: Provider, refreshToken: string): Promise<Credential | undefined> {
  const { option, server } = provider;
  const client = { client_id: option.clientId };
  const response = await oauth.refreshTokenGrantRequest(
    server,
    client,
    oauth.None(),
    refreshToken,
    requestOptions(option),
  );
  if ([400, 401, 403].includes(response.status)) return undefined;
  const tokens = await oauth.processRefreshTokenResponse(server, client, response);
  return credentialOf(provider, tokens, refreshToken);
}

function redirectUri(): string {
  return location.origin + location.pathname;
}

function requestOptions({ issuer }: SignInOption): oauth.HttpRequestOptions<string, unknown> {
  return {
    signal: AbortSignal.timeout(TIMEOUT_MS),
    // The settings take an http issuer on loopback alone.
    [oauth.allowInsecureRequests]: new URL(issuer).protocol === "http:",
  };
}

function explain(error: Error, { option, server }: Provider): string {
  if (
    error instanceof oauth.AuthorizationResponseError ||
    error instanceof oauth.ResponseBodyError
  ) {
    return `the issuer refused the sign-in: ${error.error_description ?? error.error}`;
  }
  // A browser does not say why a request failed.
  if (error instanceof TypeError || error instanceof DOMException) {
    const isElsewhere =
      URL.parse(server.token_endpoint ?? "")?.origin !== new URL(option.issuer).origin;
    const setting = isElsewhere ? ", and console.tokenOrigin in AUTH_ISSUERS must name it" : "";
    return `could not reach ${server.token_endpoint}; it must allow requests from ${location.origin}${setting}`;
  }
  return `the issuer's reply was not accepted: ${error.message}`;
}

/** `consent` is there for a refresh token. Any other prompt was chosen for an issuer that may not know `login`. */
function askingForLogin(prompt = "login"): string {
  return prompt === "consent" ? "login consent" : prompt;
}
