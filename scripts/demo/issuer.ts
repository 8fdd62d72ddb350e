import { createServer, type IncomingMessage } from "node:http";
import { json, text } from "node:stream/consumers";
import { type JWTPayload, SignJWT } from "jose";
import * as z from "zod";
import { createSigningKey } from "../lib/keys.ts";
import { close, listen, loopbackUrl } from "../lib/loopback.ts";
import { DEMO_ACCOUNTS, DEMO_TENANT } from "./accounts.ts";
import { CONSOLE_CLIENT, createCodeFlow, type Reply } from "./code-flow.ts";

const AUDIENCE = "countersign";
const TOKEN_SECONDS = 12 * 60 * 60;

const accountIds = DEMO_ACCOUNTS.map(({ id }) => id);
const TokenRequest = z.object({ account: z.enum(accountIds) });

export interface DemoIssuer {
  url: string;
  /** The entry for AUTH_ISSUERS. */
  settings: {
    issuer: string;
    audience: string;
    tenant: string;
    rolesSeparator: null;
    console: object;
  };
  token(account: string, lifeSeconds?: number): Promise<string>;
  stop(): Promise<void>;
}

/**
 * Stands in for an identity provider, and signs in a demo account with no password. Its key exists
 * only in this process. Among web pages, only those of `pageOrigins` may ask it for anything.
 */
export async function startDemoIssuer(pageOrigins: string[]): Promise<DemoIssuer> {
  const key = await createSigningKey();

  function sign(claims: JWTPayload, lifeSeconds = TOKEN_SECONDS): Promise<string> {
    return new SignJWT({ iss: url, ...claims })
      .setProtectedHeader(key.header)
      .setIssuedAt()
      .setExpirationTime(`${lifeSeconds}s`)
      .sign(key.privateKey);
  }

  function token(account: string, lifeSeconds?: number): Promise<string> {
    return sign({ aud: AUDIENCE, sub: account }, lifeSeconds);
  }

  async function accessFor(account: string): Promise<object> {
    return { access_token: await token(account), token_type: "Bearer", expires_in: TOKEN_SECONDS };
  }

  const flow = createCodeFlow(pageOrigins, async ({ account, nonce }) => ({
    ...(await accessFor(account)),
    id_token: await sign({ aud: CONSOLE_CLIENT, sub: account, nonce }),
  }));

  async function signIn(request: IncomingMessage): Promise<Reply> {
    const { data } = TokenRequest.safeParse(await json(request).catch(() => undefined));
    if (!data) {
      const error_description = `send {"account": …} with one of ${accountIds.join(", ")}`;
      return [400, { error: "invalid_request", error_description }];
    }
    return [200, await accessFor(data.account)];
  }

  async function route(request: IncomingMessage): Promise<Reply> {
    const address = URL.parse(request.url ?? "", url);
    switch (`${request.method} ${address?.pathname}`) {
      case "GET /.well-known/openid-configuration":
        return [200, configurationOf(url)];
      case "GET /.well-known/jwks.json":
        return [200, { keys: [key.publicJwk] }];
      case "GET /authorize":
        return flow.authorize(new URLSearchParams(address?.search));
      case "POST /token":
        return flow.exchange(new URLSearchParams(await text(request).catch(() => "")));
      case "OPTIONS /demo/token":
        return [204];
      case "POST /demo/token":
        return signIn(request);
      default:
        return [404, { error: "not_found" }];
    }
  }

  const server = createServer(async (request, response) => {
    const { origin } = request.headers;
    const isForeign = origin !== undefined && !pageOrigins.includes(origin);
    if (origin !== undefined && !isForeign) {
      response.setHeader("access-control-allow-origin", origin);
      response.setHeader("access-control-allow-headers", "content-type");
    }
    const [status, body, headers]: Reply = isForeign
      ? [403, { error: "access_denied", error_description: "only the demo's page may sign in" }]
      : await route(request);
    response.writeHead(status, {
      "content-type": "application/json",
      "cache-control": "no-store",
      ...headers,
    });
    response.end(typeof body === "string" ? body : JSON.stringify(body));
  });
  const url = loopbackUrl(await listen(server));

  return {
    url,
    settings: {
      issuer: url,
      audience: AUDIENCE,
      tenant: DEMO_TENANT,
      rolesSeparator: null,
      console: { clientId: CONSOLE_CLIENT, label: "a demo account" },
    },
    token,
    stop: () => close(server),
  };
}

function configurationOf(url: string): object {
  return {
    issuer: url,
    jwks_uri: `${url}/.well-known/jwks.json`,
    authorization_endpoint: `${url}/authorize`,
    token_endpoint: `${url}/token`,
    response_types_supported: ["code"],
    subject_types_supported: ["public"],
    code_challenge_methods_supported: ["S256"],
    id_token_signing_alg_values_supported: ["ES256"],
    token_endpoint_auth_methods_supported: ["none"],
  };
}
