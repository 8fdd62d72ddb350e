import { createServer, type IncomingMessage } from "node:http";
import { json, text } from "node:stream/consumers";
import { type JWK, type JWTPayload, SignJWT } from "jose";
import { addNames } from "../options.ts";
import { type Accounts, type SignIn, signInSchema } from "./accounts.ts";
import { CONSOLE_CLIENT, createCodeFlow, invalidRequest, type Reply } from "./code-flow.ts";
import { createSigningKey } from "./keys.ts";
import { close, listen, loopbackUrl } from "./loopback.ts";

const AUDIENCE = "countersign";
const TOKEN_SECONDS = 12 * 60 * 60;

export interface DemoIssuerOptions {
  accounts: Accounts;
  /** Among web pages, only these may ask it for anything. */
  pageOrigins: string[];
  /** Its private key and port. By default, both are new. */
  key?: JWK;
  port?: number;
}

export interface DemoIssuer {
  url: string;
  /** The entry for AUTH_ISSUERS. */
  settings: {
    issuer: string;
    audience: string;
    tenant: string;
    rolesClaim?: string;
    rolesSeparator: null;
    console: object;
  };
  token(account: string, lifeSeconds?: number): Promise<string>;
  stop(): Promise<void>;
}

/** Stands in for an identity provider, and asks for no password. It is no part of the Worker. */
export async function startDemoIssuer(options: DemoIssuerOptions): Promise<DemoIssuer> {
  const { accounts, pageOrigins } = options;
  const key = await createSigningKey(options.key);

  function sign(claims: JWTPayload, lifeSeconds = TOKEN_SECONDS): Promise<string> {
    return new SignJWT({ iss: url, ...claims })
      .setProtectedHeader(key.header)
      .setIssuedAt()
      .setExpirationTime(`${lifeSeconds}s`)
      .sign(key.privateKey);
  }

  function tokenFor({ account, roles }: SignIn, lifeSeconds?: number): Promise<string> {
    return sign(
      { aud: AUDIENCE, sub: account, ...(roles && { roles: addNames(roles) }) },
      lifeSeconds,
    );
  }

  async function accessFor(signIn: SignIn): Promise<object> {
    return {
      access_token: await tokenFor(signIn),
      token_type: "Bearer",
      expires_in: TOKEN_SECONDS,
    };
  }

  const flow = createCodeFlow(accounts, pageOrigins, async (grant) => ({
    ...(await accessFor(grant)),
    id_token: await sign({ aud: CONSOLE_CLIENT, sub: grant.account, nonce: grant.nonce }),
  }));

  async function signIn(request: IncomingMessage): Promise<Reply> {
    const asked = signInSchema(accounts).safeParse(await json(request).catch(() => undefined));
    return asked.success ? [200, await accessFor(asked.data)] : invalidRequest(asked.error);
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
      ? [
          403,
          { error: "access_denied", error_description: "only the gateway's own pages may sign in" },
        ]
      : await route(request);
    response.writeHead(status, {
      "content-type": "application/json",
      "cache-control": "no-store",
      ...headers,
    });
    response.end(typeof body === "string" ? body : JSON.stringify(body));
  });
  const url = loopbackUrl(await listen(server, options.port));

  return {
    url,
    settings: {
      issuer: url,
      audience: AUDIENCE,
      tenant: accounts.tenant,
      ...(accounts.isOpen && { rolesClaim: "roles" }),
      rolesSeparator: null,
      console: { clientId: CONSOLE_CLIENT, label: "a demo account" },
    },
    token: (account, lifeSeconds) => tokenFor({ account }, lifeSeconds),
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
