import { Hono } from "hono";
import type { Agent } from "../../core/policy/agent.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import {
  callBody,
  cancelBody,
  discoveryBody,
  openRunBody,
  resultBody,
} from "../../core/protocol/requests.ts";
import { BACKEND_KEY_HEADER } from "../../core/protocol/runs.ts";
import { callDigestOf } from "../../core/protocol/tool-input.ts";
import { secretMatches } from "../auth/tokens.ts";
import { conversationOf } from "../conversation/client.ts";
import { rotatingSecrets } from "../settings/settings.ts";
import { arrive } from "./caller.ts";
import {
  type AppEnv,
  bearerOf,
  type Ctx,
  parseBody,
  readBody,
  readObject,
  requireRunOf,
  runOf,
  userOf,
} from "./request.ts";

export const runRoutes = new Hono<AppEnv>();

runRoutes.post("/v1/runs", async (c) => {
  const identity = await userOf(c);
  const body = await readObject(c);
  const { agent: agentName } = parseBody(openRunBody, body);
  const approach = { identity, token: bearerOf(c), agentName, body };
  const { agent, caller, policyVersion } = await arrive(c, approach);
  await requireBackendKey(c, agent);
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
  const submission = { ...request, runId: run.runId, inputDigest, editedDigest };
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

/** Without the backend's key, a user could open a run and invent its calls. */
async function requireBackendKey(c: Ctx, { name, attach }: Agent): Promise<void> {
  if (!attach) {
    const message = `the agent "${name}" takes no attached runs; set agents.${name}.attach`;
    throw new CountersignError("forbidden", message);
  }
  const given = c.req.header(BACKEND_KEY_HEADER);
  for (const key of rotatingSecrets(c.env, attach.secret)) {
    if (given && (await secretMatches(given, key))) return;
  }
  const message = `opening a run needs the agent's key in the header ${BACKEND_KEY_HEADER}`;
  throw new CountersignError("forbidden", message);
}
