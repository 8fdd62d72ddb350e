import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { exportJWK, generateKeyPair, SignJWT } from "jose";
import worker from "../../src/worker.ts";

const issuer = { issuer: "https://issuer.test", audience: "countersign" };

/** The Worker's routes, called from inside workerd, where a test can move the clock and open an object. */
export async function gatewayInWorker(bundle?: object, vars = {}) {
  const { privateKey, publicKey } = await generateKeyPair("ES256");
  const jwks = { keys: [await exportJWK(publicKey)] };
  const claims = { tenantClaim: "tenant", rolesClaim: "roles" };
  const settings = { ...env, ...vars, AUTH_ISSUERS: [{ ...issuer, ...claims, jwks }] };

  async function request(method, path, token, body?, key = env.BACKEND_KEY) {
    const headers = {
      ...(token && { Authorization: `Bearer ${token}` }),
      "Countersign-Backend-Key": key,
    };
    const init = { method, headers, body: body && JSON.stringify(body) };
    const response = await worker.fetch(new Request(`https://gateway.test${path}`, init), settings);
    const text = await response.text();
    return { status: response.status, body: text && JSON.parse(text) };
  }

  const administer = (method, path, body?) =>
    request(method, `/v1/admin${path}`, env.ADMIN_TOKEN, body);
  const published = bundle && (await administer("PUT", "/bundle", bundle));
  if (published && published.status !== 200) throw new Error(JSON.stringify(published.body));

  function runWith(token) {
    const post = async (route, body) =>
      (await request("POST", `/v1/run/${route}`, token, body)).body;
    return {
      token,
      post,
      call: (tool, input, attempt = crypto.randomUUID()) =>
        post("calls", { tool, input, attempt, toolCallId: attempt, waitSeconds: 0 }),
      /** One attempt of a guard that can defer. */
      attempt(tool, input, fields = {}) {
        const attempt = crypto.randomUUID();
        const call = { tool, input, attempt, toolCallId: attempt, canDefer: true, ...fields };
        return {
          ask: (more = {}) => post("calls", { ...call, waitSeconds: 0, ...more }),
          report: (isError = false) => post("results", { attempt, output: "paid", isError }),
          cancel: () => post("cancel", { attempt }),
        };
      },
      end: () => request("DELETE", "/v1/run", token),
    };
  }

  /** Signs a token for each request, since the clock may have moved. */
  function user(tenant, sub = "user-1", roles = ["support"]) {
    const sign = () =>
      new SignJWT({
        iss: issuer.issuer,
        aud: issuer.audience,
        sub,
        tenant,
        roles,
      })
        .setProtectedHeader({ alg: "ES256" })
        .setExpirationTime("1h")
        .sign(privateKey);
    const as = async (method, path, body?) => request(method, path, await sign(), body);

    async function openSocket(agent = "assistant") {
      const url = `https://gateway.test/v1/agents/${agent}/chat?threadId=thread-1`;
      const headers = { Authorization: `Bearer ${await sign()}`, Upgrade: "websocket" };
      const { webSocket } = await worker.fetch(new Request(url, { headers }), settings);
      webSocket.accept();
      return webSocket;
    }

    async function attach(threadId = "thread-1", agent = "assistant") {
      const { runToken, runId } = (await as("POST", "/v1/runs", { agent, threadId })).body;
      const run = runWith(runToken);
      const { conversationId } = (await run.post("tools", { agent })).context;
      const object = env.CONVERSATIONS.getByName(conversationId);
      return {
        ...run,
        conversationId,
        id: runId,
        object,
        inside: (work) => runInDurableObject(object, (instance, state) => work(state, instance)),
      };
    }

    const transcript = async (threadId = "thread-1") =>
      (await as("GET", `/v1/agents/assistant/transcript?threadId=${threadId}`)).body.messages;
    return { request: as, attach, openSocket, transcript };
  }

  return {
    settings,
    user,
    administer,
    runWith,
    async resume(resumeId, agent = "assistant", key?) {
      const reply = await request("POST", "/v1/runs", undefined, { agent, resumeId }, key);
      return { ...reply, run: runWith(reply.body.runToken) };
    },
    /** A tenant's audit log, as `kind` or `kind:code`. */
    async story(tenant) {
      const { events } = (await administer("GET", `/tenants/${tenant}/audit`)).body;
      return events.map(({ kind, code }) => (code ? `${kind}:${code}` : kind));
    },
  };
}
