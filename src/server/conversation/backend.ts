import type { Backend } from "../../core/policy/agent.ts";
import { WORKER_TO_WORKER } from "../../core/protocol/cloudflare.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { type OpenedRun, RUN_TOKEN_HEADER } from "../../core/protocol/runs.ts";
import type { Caller, Run } from "../../core/runs/run.ts";
import { signRunToken } from "../auth/tokens.ts";
import { cloudflareCodeOf, isEventStream, sendRequest } from "../outbound.ts";
import { backendHeaders, type Env, serviceBinding } from "../settings/settings.ts";

interface BackendCall {
  run: Run;
  caller: Caller;
  body: object;
  signal: AbortSignal;
}

export async function toOpenedRun(env: Env, run: Run): Promise<OpenedRun> {
  const runToken = await runTokenFor(env, run);
  return { runId: run.id, runToken, expiresAt: new Date(run.deadline).toISOString() };
}

function runTokenFor(env: Env, run: Run): Promise<string> {
  const { id: runId, conversationId, agent, identity, deadline: expiresAt } = run;
  const { tenantId, principalId } = identity;
  return signRunToken(env, { runId, conversationId, agent, tenantId, principalId, expiresAt });
}

/** Returns the backend's event stream. Errors name the setting, not the URL, since users see them. */
export async function callBackend(
  env: Env,
  backend: Backend,
  { run, caller, body, signal }: BackendCall,
): Promise<ReadableStream<Uint8Array>> {
  const headers = backendHeaders(env, { Accept: "text/event-stream", ...backend.headers });
  headers.set("Content-Type", "application/json");
  if (backend.forwardAuthorization && caller.token) {
    headers.set("Authorization", `Bearer ${caller.token}`);
  }
  headers.set(RUN_TOKEN_HEADER, await runTokenFor(env, run));

  const failure = (cause: string): CountersignError =>
    new CountersignError(
      "backend_unavailable",
      `the backend at agents.${run.agent}.backend.url ${cause}`,
    );
  const payload = body instanceof ReadableStream ? body : JSON.stringify(body);
  const request = { method: "POST", headers, body: payload, signal };
  const service = serviceBinding(env, backend.service);
  const response = await sendRequest(backend.url, request, service).catch(() => {
    throw failure("could not be reached");
  });

  const cause = faultOf(response);
  if (!cause && response.body) return response.body;
  const advice = await adviceOn(response, backend, `agents.${run.agent}.backend`);
  throw failure((cause ?? "sent no reply") + advice);
}

async function adviceOn(response: Response, backend: Backend, path: string): Promise<string> {
  if (response.status === 404 && (await cloudflareCodeOf(response)) === WORKER_TO_WORKER) {
    return `, with Cloudflare's error ${WORKER_TO_WORKER}; a Worker needs ${path}.service`;
  }
  if (!response.bodyUsed) await response.body?.cancel();
  if (response.status !== 413) return "";
  const verb = backend.historyLimit === undefined ? "set" : "lower";
  return `, since the request is too large for it; ${verb} ${path}.historyLimit`;
}

function faultOf({ ok, status, headers }: Response): string | undefined {
  if (status >= 300 && status < 400) return `answered ${status}, and redirects are not followed`;
  if (!ok) return `answered ${status}`;
  return isEventStream(headers) ? undefined : "did not answer with text/event-stream";
}
