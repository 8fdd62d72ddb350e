import { randomUUID } from "node:crypto";
import { createServer, type ServerResponse } from "node:http";
import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { onTestFinished } from "vitest";
import { close, listen, loopbackUrl } from "../../../src/cli/dev/loopback.ts";
import { startGateway } from "../../support/gateway.ts";

export const bundle = {
  version: 1,
  agents: { assistant: { attach: { secret: "BACKEND_KEY" }, tools: [] } },
  defaultRoles: ["member"],
  roles: {
    member: { permissions: [{ action: "open", resourceType: "conversation" }] },
    support: { permissions: [] },
  },
};

export async function createKey(alg = "RS256") {
  const kid = randomUUID();
  const { privateKey, publicKey } = await generateKeyPair(alg);
  return {
    jwk: { ...(await exportJWK(publicKey)), kid, use: "sig" },
    sign: (claims: object) =>
      new SignJWT({ ...claims })
        .setProtectedHeader({ alg, kid, typ: "JWT" })
        .setIssuedAt()
        .setExpirationTime("1m")
        .sign(privateKey),
  };
}

/** A provider whose paths and failures the test chooses. It lasts until the test ends. */
export async function startProvider() {
  const server = createServer((request, response) => {
    provider.requests.push(request.url ?? "");
    if (provider.fault) return provider.fault(response);
    const document = provider.documents.get(request.url ?? "");
    response.writeHead(document ? 200 : 404).end(JSON.stringify(document));
  });
  const provider = {
    url: loopbackUrl(await listen(server)),
    documents: new Map<string, object>(),
    requests: [] as string[],
    fault: undefined as ((response: ServerResponse) => unknown) | undefined,
  };
  onTestFinished(() => close(server));
  return provider;
}

/** A gateway that trusts one issuer. It lasts until the test ends. */
export async function startGatewayFor(entry: object) {
  const gateway = await startGateway({ bundle, vars: { AUTH_ISSUERS: JSON.stringify([entry]) } });
  onTestFinished(gateway.stop);

  const openRun = (token: string) =>
    gateway.request("POST", "/v1/runs", {
      token,
      headers: { "Countersign-Backend-Key": gateway.backendKey },
      body: { agent: "assistant", threadId: randomUUID() },
    });

  /** Who the gateway takes the token's holder to be, or its refusal. */
  async function identify(token: string) {
    const run = await openRun(token);
    if (run.status !== 201) return { status: run.status, ...run.body.error };
    const catalog = await gateway.request("POST", "/v1/run/tools", {
      token: run.body.runToken,
      body: { agent: "assistant" },
    });
    return catalog.body.context;
  }

  return { gateway, identify };
}
