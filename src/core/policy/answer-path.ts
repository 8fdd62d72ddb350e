import { ConditionError } from "../cel/index.ts";
import { CountersignError } from "../protocol/errors.ts";
import type { JsonObject } from "../protocol/json.ts";
import { LIMITS } from "../protocol/limits.ts";
import type { Agent } from "./agent.ts";

export type ChatRequest = {
  /** For a GET, its query. */
  body: JsonObject;
  /** `sub`, `jwt`, and the `X-` headers in `X-Title-Case`. */
  vars: JsonObject;
};

export interface HttpAnswer {
  authorizationId: string;
  allow: boolean;
}

/** The thread that a request names, within its principal's own namespace. */
export function threadOf(agent: Agent, request: ChatRequest): string {
  const custom = agent.answerPath?.memoryThreadId;
  const what = custom ? "this agent's memoryThreadId" : "threadId";
  const thread = idOf(custom ? custom.evaluate(request) : request.body.threadId, what);
  if (thread === "") throw invalid(`${what} is empty`);
  return thread;
}

/** What a request says about a parked call, or undefined if it is no answer. */
export function answerOf(agent: Agent, request: ChatRequest): HttpAnswer | undefined {
  if (!agent.answerPath) return answerInHeaders(request.vars);
  const { authorizeId, authorizeAllow } = agent.answerPath;
  if (!authorizeId || !authorizeAllow) return undefined;

  const authorizationId = idOf(authorizeId.evaluate(request), "this agent's authorizeId");
  if (authorizationId === "") return undefined;
  const allow = authorizeAllow.test(request);
  if (typeof allow !== "boolean") throw notEvaluated("this agent's authorizeAllow", allow);
  return { authorizationId, allow };
}

function answerInHeaders(vars: JsonObject): HttpAnswer | undefined {
  const authorizationId = idOf(vars["X-Agent-Auth-Id"] ?? "", "the X-Agent-Auth-Id header");
  if (authorizationId === "") return undefined;
  const said = vars["X-Agent-Auth"];
  return { authorizationId, allow: typeof said === "string" && said.toLowerCase() === "allow" };
}

function idOf(value: unknown, what: string): string {
  if (value instanceof ConditionError) throw notEvaluated(what, value);
  if (value === undefined) throw invalid(`${what} is missing`);
  if (typeof value !== "string") throw invalid(`${what} is not a string`);
  if (value.length > LIMITS.idLength) {
    throw invalid(`${what} is longer than the limit of ${LIMITS.idLength} characters`);
  }
  if (!value.isWellFormed()) throw invalid(`${what} holds half of a surrogate pair`);
  return value;
}

function notEvaluated(what: string, { message }: ConditionError): CountersignError {
  return invalid(`${what} could not be evaluated: ${message}`);
}

function invalid(message: string): CountersignError {
  return new CountersignError("invalid_input", message);
}
