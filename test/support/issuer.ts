import { createServer } from "node:http";
import { type JWTHeaderParameters, type JWTPayload, SignJWT } from "jose";
import { createSigningKey } from "../../src/cli/dev/keys.ts";
import { close, listen, loopbackUrl } from "../../src/cli/dev/loopback.ts";

const AUDIENCE = "countersign";

/** The defaults are `user-1` of the tenant `acme`, for an hour. `undefined` leaves a claim out. */
export interface TokenClaims {
  sub?: string;
  tenant?: string;
  roles?: string[] | string;
  expiresInSeconds?: number;
  [claim: string]: unknown;
}

export type Issuer = Awaited<ReturnType<typeof startIssuer>>;

/** An identity provider on loopback, with OIDC discovery and a JWKS. */
export async function startIssuer() {
  let key = await createSigningKey();
  const requests: string[] = [];

  const server = createServer((request, response) => {
    const path = request.url ?? "";
    requests.push(path);
    const document = new Map<string, object>([
      ["/.well-known/openid-configuration", { issuer: url, jwks_uri: jwksUrl }],
      ["/.well-known/jwks.json", { keys: [key.publicJwk] }],
    ]).get(path);
    response.writeHead(document ? 200 : 404, { "content-type": "application/json" });
    response.end(JSON.stringify(document ?? {}));
  });
  const url = loopbackUrl(await listen(server));
  const jwksUrl = `${url}/.well-known/jwks.json`;

  /** Signs exactly these claims, and adds none. */
  function sign(claims: JWTPayload, header: Partial<JWTHeaderParameters> = {}): Promise<string> {
    return new SignJWT(claims)
      .setProtectedHeader({ ...key.header, ...header })
      .sign(key.privateKey);
  }

  function token({ expiresInSeconds = 3600, ...claims }: TokenClaims = {}): Promise<string> {
    const iat = Math.floor(Date.now() / 1000);
    const exp = iat + expiresInSeconds;
    return sign({ iss: url, aud: AUDIENCE, sub: "user-1", tenant: "acme", iat, exp, ...claims });
  }

  return {
    url,
    jwksUrl,
    /** An entry for AUTH_ISSUERS. */
    settings: {
      issuer: url,
      audience: AUDIENCE,
      tenantClaim: "tenant",
      rolesClaim: "roles",
      rolesSeparator: " ",
    },
    /** The paths that were asked for, in order. */
    requests,
    token,
    sign,
    /** Signs with a new key from now on, and withdraws the old one from the JWKS. */
    async rotate(): Promise<void> {
      key = await createSigningKey();
    },
    stop: (): Promise<void> => close(server),
  };
}
