import { Hono } from "hono";
import { conversationNamedBy } from "../../core/approvals/deferral.ts";
import type { Agent } from "../../core/policy/agent.ts";
import { CountersignError, NotResumableError } from "../../core/protocol/errors.ts";
import { isJsonObject, type JsonObject } from "../../core/protocol/json.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import {
  callBody,
  cancelBody,
  discoveryBody,
  openRunBody,
  resultBody,
  resumeBody,
} from "../../core/protocol/requests.ts";
import { BACKEND_KEY_HEADER } from "../../core/protocol/runs.ts";
import { callDigestOf } from "../../core/protocol/tool-input.ts";
import { NO_SUCH_RESUME_ID } from "../../core/runs/resume.ts";
import { conversationOf } from "../conversation/client.ts";
import { currentBundle } from "../db/policy-cache.ts";
import { arrive } from "./caller.ts";
import {
  type AppEnv,
  bearerOf,
  type Ctx,
  parseBody,
  programOf,
  readBody,
  readJson,
  readObject,
  requireRunOf,
  runOf,
  showsSecret,
  userOf,
} from "./request.ts";

export const runRoutes = new Hono<AppEnv>();

runRoutes.post("/v1/runs", async (c) => {
  const tokenless = c.req.header("Authorization") === undefined && (await readResumption(c));
  if (tokenless) return resume(c, tokenless);
  // Read afresh, so that no run is opened after its key's conversations were told of a revocation.
  const program = await programOf(c, { fresh: true });
  const identity = program?.identity ?? (await userOf(c));
  const body = await readObject(c);
  const { agent: agentName } = parseBody(openRunBody, body);
  if (program && program.agent !== agentName) {
    throw new CountersignError("forbidden", `this key is for the agent "${program.agent}"`);
  }
  if (body.resumeId !== undefined) return resume(c, body, identity.keyId);
  const approach = { identity, token: bearerOf(c), agentName, body };
  const { agent, caller, policyVersion } = await arrive(c, approach);
  if (!program) await requireBackendKey(c, agent);
  const opened = await conversationOf(c.env, caller).once((it) =>
    it.attach(caller, agent.settings, policyVersion),
  );
  return c.json(opened, 201);
});

runRoutes.post("/v1/run/children", async (c) => {
  const run = await runOf(c);
  const { agent } = await readBody(c, openRunBody);
  return c.json(await conversationOf(c.env, run).once((it) => it.openChild(run.runId, agent)), 201);
});

runRoutes.post("/v1/run/tools", async (c) => {
  const run = await runOf(c);
  const { agent, tools, unguarded } = await readBody(c, discoveryBody);
  requireRunOf(run, agent);
  const catalog = await conversationOf(c.env, run).retrying((it) =>
    it.discover(run.runId, tools, unguarded),
  );
  return Response.json(catalog);
});

runRoutes.post("/v1/run/calls", async (c) => {
  const run = await runOf(c);
  const request = await readBody(c, callBody);
  const { tool, input, facts, edited } = request;
  const inputDigest = await callDigestOf(tool, input, facts);
  const editedDigest = edited && (await callDigestOf(tool, edited.input, edited.facts));
  const contentDigest = facts && (await callDigestOf(tool, input));
  const submission = { ...request, runId: run.runId, inputDigest, contentDigest, editedDigest };
  return Response.json(await conversationOf(c.env, run).retrying((it) => it.submit(submission)));
});

runRoutes.post("/v1/run/results", async (c) => {
  const run = await runOf(c);
  const result = await readBody(c, resultBody, "quote");
  await conversationOf(c.env, run).retrying((it) => it.report(run.runId, result));
  return c.body(null, 204);
});

runRoutes.post("/v1/run/cancel", async (c) => {
  const run = await runOf(c);
  const { attempt } = await readBody(c, cancelBody);
  await conversationOf(c.env, run).retrying((it) => it.cancel(run.runId, attempt));
  return c.body(null, 204);
});

runRoutes.delete("/v1/run", async (c) => {
  const run = await runOf(c);
  await conversationOf(c.env, run).retrying((it) => it.endRun(run.runId));
  return c.body(null, 204);
});

/** Nobody is known yet, so only a small body is read. Any other request is refused for its token. */
async function readResumption(c: Ctx): Promise<JsonObject | undefined> {
  const body = await readJson(c, LIMITS.tokenlessBodyBytes).catch(() => undefined);
  return isJsonObject(body) && body.resumeId !== undefined ? body : undefined;
}

/** A program's key resumes its own calls, and the agent's key any. */
async function resume(c: Ctx, body: JsonObject, keyId?: string): Promise<Response> {
  const { agent: name, resumeId } = parseBody(resumeBody, body);
  const agent = (await currentBundle(c.env)).agents.get(name);
  if (!agent) throw new CountersignError("not_found", NO_SUCH_RESUME_ID);
  if (keyId === undefined) await requireBackendKey(c, agent);
  const conversationId = conversationNamedBy(resumeId);
  if (!conversationId) throw new CountersignError("not_found", NO_SUCH_RESUME_ID);
  const opened = await conversationOf(c.env, { conversationId }).once((it) =>
    it.resume(name, resumeId, keyId),
  );
  if (typeof opened === "string") throw new NotResumableError(opened);
  return Response.json(opened, { status: 201 });
}

/** Without the backend's key, a user could open a run and invent its calls. */
async function requireBackendKey(c: Ctx, { name, attach }: Agent): Promise<void> {
  if (!attach) {
    const message = `the agent "${name}" takes no attached runs; set agents.${name}.attach`;
    throw new CountersignError("forbidden", message);
  }
  if (await showsSecret(c, attach.secret)) return;
  const message = `opening a run needs the agent's key in the header ${BACKEND_KEY_HEADER}`;
  throw new CountersignError("forbidden", message);
}
