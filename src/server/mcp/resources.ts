/** Resources, prompts and their completions. Each is a `read` or a `get`, decided like any other resource's. */
import { isSpecType, ProtocolError, ProtocolErrorCode } from "@modelcontextprotocol/server";
import { paused } from "../../core/approvals/denials.ts";
import { createRequestBudget } from "../../core/cel/budget.ts";
import { answerCan } from "../../core/decisions/answer.ts";
import type { DecisionCaller } from "../../core/decisions/caller.ts";
import type { McpServer } from "../../core/policy/agent.ts";
import { findPause } from "../../core/policy/compile.ts";
import { decide } from "../../core/policy/decide.ts";
import type { Decision } from "../../core/policy/port.ts";
import { MCP_ACTIONS } from "../../core/policy/spec.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { type JsonObject, objectOf, stringOf } from "../../core/protocol/json.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import { fieldsToRedact, redactOutput } from "../../core/protocol/redact.ts";
import { objectsIn } from "../../core/protocol/transcript.ts";
import { systemClock } from "../clock.ts";
import { notRelayed } from "../mcp-client/request.ts";
import { causeOf } from "../mcp-client/session.ts";
import { recordAndAnswer, refuse } from "../tenant/client.ts";
import { type Listed, listAll, reasonsOf } from "./directory.ts";
import type { McpExchange } from "./exchange.ts";
import { requireSomeServer, unavailable } from "./list-tools.ts";
import { type ClientRequest, inputsAskedBy, metaToPass, Relay } from "./relay.ts";
import type { Upstream } from "./upstream.ts";

/** A list that servers have. */
interface Kind {
  type: keyof typeof MCP_ACTIONS;
  setting: keyof McpServer;
  method: string;
  field: string;
  /** The member of an item that rules know it by. */
  id: string;
  isSound(item: unknown): boolean;
}

export const RESOURCES: Kind = {
  ...{ type: "mcp_resource", setting: "resources", method: "resources/list", field: "resources" },
  id: "uri",
  isSound: isSpecType.Resource,
};

export const TEMPLATES: Kind = {
  ...{ ...RESOURCES, method: "resources/templates/list", field: "resourceTemplates" },
  id: "uriTemplate",
  isSound: isSpecType.ResourceTemplate,
};

export const PROMPTS: Kind = {
  ...{ type: "mcp_prompt", setting: "prompts", method: "prompts/list", field: "prompts" },
  id: "name",
  isSound: isSpecType.Prompt,
};

/** A server may resolve these, and so reach what a rule on the start of a URI keeps out. */
const DOT_SEGMENT = /(^|[/\\:])\.\.?($|[/\\?#])/;

export async function list(exchange: McpExchange, kind: Kind): Promise<JsonObject> {
  const caller = await callerOf(exchange);
  const upstreams = serversOf(exchange, kind);
  const { listed, outages } = await listAll(exchange.agent, upstreams, kind.method, kind.field);
  requireSomeServer(outages, upstreams.length);
  const items = listed
    .map(({ item }) => item)
    .filter(
      (item) => kind.isSound(item) && isVisible(exchange, caller, kind, stringOf(item[kind.id])),
    );
  return { [kind.field]: items, ...(unavailable(outages) as JsonObject) };
}

export async function readResource(
  exchange: McpExchange,
  uri: string,
  request: ClientRequest,
): Promise<JsonObject> {
  const fields = await authorize(exchange, RESOURCES, uri);
  const result = await forward(
    exchange,
    await findServer(exchange, RESOURCES, uri),
    request,
    { uri },
    fields,
  );
  if (result.resultType) return result;
  // A server may answer with several resources, such as the files of a folder.
  const caller = await callerOf(exchange);
  const contents = objectsIn(result.contents).flatMap((content): JsonObject[] => {
    const own = stringOf(content.uri) || uri;
    const decision = own === uri ? undefined : decideOn(exchange, caller, RESOURCES, own);
    if (decision && !isOpen(decision)) return [];
    const redacted = [...fields, ...fieldsToRedact(decision?.obligations ?? [])];
    if (redacted.length === 0) return [content];
    return [
      {
        uri: own,
        ...(content.mimeType && { mimeType: content.mimeType }),
        text: redactText(content, redacted),
      },
    ];
  });
  return { ...result, contents };
}

export async function getPrompt(
  exchange: McpExchange,
  params: { name: string; arguments?: Record<string, string> | undefined },
  request: ClientRequest,
): Promise<JsonObject> {
  const { name, arguments: given } = params;
  const fields = await authorize(exchange, PROMPTS, name);
  const upstream = await findServer(exchange, PROMPTS, name);
  const result = await forward(
    exchange,
    upstream,
    request,
    { name, ...(given && { arguments: given }) },
    fields,
  );
  if (fields.length === 0) return result;
  const messages = objectsIn(result.messages).map(({ role = null, content }) => ({
    role,
    content: { type: "text", text: redactText(objectOf(content), fields) },
  }));
  return { messages };
}

/** A suggestion for a template names a resource, so it is shown only if that resource would be. */
export async function complete(
  exchange: McpExchange,
  params: JsonObject,
  request: ClientRequest,
): Promise<JsonObject> {
  const { ref = null, argument = null, context } = params;
  const { type, name, uri } = objectOf(ref);
  const [kind, id] = type === "ref/prompt" ? [PROMPTS, stringOf(name)] : [TEMPLATES, stringOf(uri)];
  const caller = await callerOf(exchange);
  const decision = decideOn(exchange, caller, kind, id);
  if (!decision.allow || decision.obligations.length > 0) return { completion: { values: [] } };
  const upstream = await findServer(exchange, kind, id);
  const result = await forward(
    exchange,
    upstream,
    request,
    { ref, argument, ...(context && { context }) },
    [],
  );
  if (kind === PROMPTS) return result;

  const known = objectOf(objectOf(context).arguments);
  const uriWith = (value: string): string =>
    id.replace(/\{\+?(\w+)\}/g, (whole, key) =>
      key === objectOf(argument).name ? value : stringOf(known[key]) || whole,
    );
  const { values = [] } = objectOf(result.completion);
  const shown = [values]
    .flat()
    .filter((it) => isVisible(exchange, caller, RESOURCES, uriWith(stringOf(it))));
  return { completion: { values: shown } };
}

/** Returns the fields to redact. A denial is audited, and then thrown. */
export async function authorize(exchange: McpExchange, kind: Kind, id: string): Promise<string[]> {
  if (id.length > LIMITS.uriLength || !id.isWellFormed()) {
    const message = `a URI or a prompt's name must be text of at most ${LIMITS.uriLength} characters`;
    throw new CountersignError("invalid_input", message);
  }
  const { env, agent } = exchange;
  const caller = await callerOf(exchange);
  const [action, resource] = [MCP_ACTIONS[kind.type], { type: kind.type, id }];
  const decision = decideOn(exchange, caller, kind, id);
  if (!isOpen(decision)) {
    const denial = decision.allow
      ? ({
          code: "restricted",
          reason: "this needs an approval, which only a tool's call can get",
        } as const)
      : { code: decision.code, reason: decision.reason, ruleId: decision.ruleId };
    const subject = {
      who: caller.context,
      agent: agent.name,
      policyVersion: caller.policy.version,
    };
    await refuse(env, { ...subject, action, resource, denial });
  }
  const request = {
    action,
    agent: agent.name,
    resource: { ...resource, tenantId: caller.context.tenantId },
  };
  await recordAndAnswer(env, await answerCan(caller, request));
  return fieldsToRedact(decision.obligations);
}

/** A restriction also holds for the other spellings of a URI that a server may take as the same. */
function decideOn(
  { agent }: McpExchange,
  caller: DecisionCaller,
  { type }: Kind,
  id: string,
): Decision {
  const { policy, context, now, budget } = caller;
  const refusal = { allow: false, obligations: [], policyVersion: policy.version } as const;
  const pause = findPause(caller, agent.name, undefined);
  if (pause) return { ...refusal, ...paused(pause), code: "paused" };
  const spellings = type === "mcp_resource" ? spellingsOf(id) : [id];
  if (type === "mcp_resource" && spellings.some((it) => DOT_SEGMENT.test(it))) {
    return {
      ...refusal,
      code: "invalid_input",
      reason: 'a URI must not have a "." or ".." segment',
    };
  }
  const request = { action: MCP_ACTIONS[type], agent: agent.name, now, budget };
  const [own, ...others] = spellings.map((it) =>
    decide(policy, context, { ...request, resource: { type, id: it, tenantId: context.tenantId } }),
  ) as [Decision, ...Decision[]];
  if (!own.allow) return own;
  const obligations = [own, ...others].flatMap((it) => it.obligations);
  return others.find(({ code }) => code && code !== "no_permission") ?? { ...own, obligations };
}

function spellingsOf(uri: string): string[] {
  const written = [uri, percentDecoded(uri)];
  const bare = [...written.map(withoutBlanks), percentDecoded(withoutBlanks(uri))];
  return [...new Set([...written, ...bare, ...written.map((it) => URL.parse(it)?.href ?? uri)])];
}

function percentDecoded(uri: string): string {
  return uri.replace(/%([0-7][0-9a-f])/gi, (_, hex) =>
    String.fromCharCode(Number.parseInt(hex, 16)),
  );
}

/** A URL parser drops tabs, line breaks and blank ends, and only then looks for dot segments. */
function withoutBlanks(uri: string): string {
  return uri.replace(/[\t\n\r]|^[\p{Cc} ]+|(?<![\p{Cc} ])[\p{Cc} ]+$/gu, "");
}

function isOpen({ allow, obligations }: Decision): boolean {
  return allow && obligations.every(({ kind }) => kind === "redact");
}

function isVisible(exchange: McpExchange, caller: DecisionCaller, kind: Kind, id: string): boolean {
  return isOpen(decideOn(exchange, caller, kind, id));
}

async function callerOf({ guard }: McpExchange): Promise<DecisionCaller> {
  return { ...(await guard.policyContext()), ...systemClock(), budget: createRequestBudget() };
}

function redactText({ text }: JsonObject, fields: string[]): string {
  const redacted = typeof text === "string" ? redactOutput(text, fields) : undefined;
  return stringOf(redacted) || "this content was withheld because it could not be redacted";
}

function serversOf({ upstreams }: McpExchange, { setting }: Kind): Upstream[] {
  return upstreams.filter(({ server }) => server[setting]);
}

/** Of several servers, the one that lists it. A URI that none lists goes by the start of a template. */
async function findServer(exchange: McpExchange, kind: Kind, id: string): Promise<Upstream> {
  const { agent } = exchange;
  const upstreams = serversOf(exchange, kind);
  if (upstreams[0] && upstreams.length === 1) return upstreams[0];

  const { listed, outages } = await listAll(agent, upstreams, kind.method, kind.field);
  let found = listed.filter(({ item }) => item[kind.id] === id);
  if (found.length === 0 && kind === RESOURCES) {
    const startOf = ({ item }: Listed): string => stringOf(item.uriTemplate).split("{")[0] ?? "";
    const templates = await listAll(agent, upstreams, TEMPLATES.method, TEMPLATES.field);
    const fitting = templates.listed.filter((it) => id.startsWith(startOf(it)));
    const longest = fitting.reduce((most, it) => Math.max(most, startOf(it).length), 0);
    found = fitting.filter((it) => startOf(it).length === longest);
  }
  const [only, ...others] = new Set(found.map(({ upstream }) => upstream));
  if (only && others.length === 0) return only;
  if (only) {
    const names = [only, ...others].map(({ name }) => `"${name}"`).join(" and ");
    const message = `"${id}" is served by ${names}; remove ${kind.setting} from one under agents.${agent.name}.mcp`;
    throw new CountersignError("capability_unavailable", message);
  }
  if (outages.length > 0) throw new CountersignError("backend_unavailable", reasonsOf(outages));
  throw new ProtocolError(ProtocolErrorCode.InvalidParams, `no server has "${id}"`, {
    [kind.id]: id,
  });
}

/** Nothing here changes anything, so each round of a request for input is simply decided anew. */
async function forward(
  { isStateless }: McpExchange,
  upstream: Upstream,
  request: ClientRequest,
  params: JsonObject,
  fields: string[],
): Promise<JsonObject> {
  const state = request.requestState();
  const options = new Relay(request, isStateless).optionsFor(
    fields.length > 0,
    typeof state === "string" ? state : undefined,
  );
  const answer = await upstream
    .request(
      request.method,
      { ...params, _meta: metaToPass(request._meta) },
      { ...options, signal: request.signal },
    )
    .catch((error: unknown) => {
      if (error instanceof ProtocolError && fields.length === 0) throw error;
      throw new CountersignError(
        "backend_unavailable",
        `the MCP server "${upstream.name}" ${causeOf(error)}`,
      );
    });
  const asked = inputsAskedBy(answer);
  if (asked && isStateless && fields.length === 0) return answer;
  if (asked) throw new CountersignError("capability_unavailable", notRelayed(asked));
  // The server's own hints could let a client keep what the policy has since taken away.
  const { _meta, resultType: _type, ttlMs: _ttl, cacheScope: _scope, ...result } = answer;
  return fields.length > 0
    ? { contents: result.contents ?? [], messages: result.messages ?? [] }
    : { ...result, _meta: metaToPass(_meta) };
}
