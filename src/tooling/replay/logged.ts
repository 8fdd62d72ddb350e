/** Tool calls, as far as the audit log records them. */
import { groupByCall } from "../../core/audit/calls.ts";
import type { AuditEvent } from "../../core/audit/event.ts";
import type { Tool } from "../../core/policy/agent.ts";
import { principalOf } from "../../core/policy/compile.ts";
import type { LazyCondition } from "../../core/policy/lazy-condition.ts";
import type { DenialCode } from "../../core/protocol/decision.ts";
import type { JsonObject } from "../../core/protocol/json.ts";
import { callDigestOf } from "../../core/protocol/tool-input.ts";
import { type Expressions, overlap } from "../conditions/expressions.ts";
import { permissionsIn, restrictionsOn } from "../explain/explain.ts";
import type { PolicyOutcome } from "../explain/outcome.ts";
import type { PreparedCase } from "../explain/test-case.ts";

/** The denials that a policy gives. The others come from a person, a clock or an outage. */
const BY_POLICY = new Set<string | undefined>([
  ...["no_permission", "restricted", "condition_error", "invalid_input"],
  ...["not_discovered", "capability_unavailable"],
] as DenialCode[]);

export interface LoggedCall {
  at: string;
  principalId: string;
  agent: string | undefined;
  tool: string;
  toolCallId: string | undefined;
  runId: string | undefined;
  inputDigest: string | undefined;
  /** By dotted path. */
  fields: JsonObject;
  /** Undefined if the call ended for another reason before its decision was logged. */
  decision: Exclude<PolicyOutcome["is"], "hidden"> | undefined;
  code: string | undefined;
  /** A role that the principal held, directly or not. */
  grantedBy: string | undefined;
}

/** One entry for each call, however many events it left, oldest first. */
export function callsIn(events: readonly AuditEvent[]): LoggedCall[] {
  const ofCalls = events.filter(
    ({ kind, action, resource }) =>
      kind !== "misconfigured" && action === "execute" && resource.type === "tool",
  );
  const inOrder = ofCalls.toSorted((a, b) => Date.parse(a.at) - Date.parse(b.at));
  return groupByCall(inOrder).flatMap((callEvents): LoggedCall | [] => {
    const [first] = callEvents;
    if (first?.resource.id === undefined) return [];
    // If the events begin at an edit, they have only the person's input, and not the model's.
    const isEdited = callEvents.some(
      ({ code, inputDigest }) => code === "edited" && inputDigest === first.inputDigest,
    );
    if (isEdited) return [];
    const { at, principalId, agent, toolCallId, runId, inputDigest } = first;
    const grant = callEvents.find(({ ruleId }) => ruleId?.startsWith("role:"));
    return {
      ...{ at, principalId, agent, tool: first.resource.id, toolCallId, runId, inputDigest },
      fields: first.input ?? {},
      grantedBy: grant?.ruleId?.slice("role:".length),
      ...decisionIn(callEvents),
    };
  });
}

function decisionIn(callEvents: readonly AuditEvent[]): Pick<LoggedCall, "decision" | "code"> {
  const wasAsked = ({ authorizationId, kind, code }: AuditEvent): boolean =>
    authorizationId !== undefined ||
    kind === "approved" ||
    code === "requires-approval" ||
    code === "connection_closed";
  if (callEvents.some(wasAsked)) return { decision: "asks", code: undefined };
  const denial = callEvents.find(({ kind, code }) => kind === "denied" && BY_POLICY.has(code));
  if (denial) return { decision: "denied", code: denial.code };
  return {
    decision: callEvents.some(({ kind }) => kind !== "denied") ? "free" : undefined,
    code: undefined,
  };
}

/** Why a call cannot be evaluated. `mismatch`: the old bundle does not give the decision in the log. */
export const GAPS = ["input", "facts", "totals", "history", "claims", "roles", "mismatch"] as const;
export type Gap = (typeof GAPS)[number];

export interface LoggedInput {
  input: JsonObject;
  /** The digest proves that this is all of the input, and that the backend gave no facts. */
  isWhole: boolean;
  paths: string[][];
}

export async function loggedInputOf({
  tool,
  fields,
  inputDigest,
}: LoggedCall): Promise<LoggedInput> {
  const known = Object.entries(fields)
    .map(([path, value]) => ({ keys: path.split("."), value }))
    // A path passes through lists, so a list here may stand at any of its keys.
    .filter(({ keys, value }) => keys.length === 1 || !Array.isArray(value));
  const input = assemble(known);
  const isWhole = (await callDigestOf(tool, input)) === inputDigest;
  return { input, isWhole, paths: known.map(({ keys }) => ["input", ...keys]) };
}

function assemble(parts: { keys: string[]; value: JsonObject[string] }[]): JsonObject {
  return Object.fromEntries(
    [...Map.groupBy(parts, ({ keys }) => keys[0])].map(([key, group]) => {
      const whole = group.find(({ keys }) => keys.length === 1);
      return [
        key,
        whole ? whole.value : assemble(group.map((it) => ({ ...it, keys: it.keys.slice(1) }))),
      ];
    }),
  );
}

/** The first thing that a rule on this call reads and that the log lacks. */
export function findGap(
  prepared: PreparedCase,
  logged: LoggedInput,
  expressions: Expressions,
): Gap | undefined {
  const { policy, context, call } = prepared;
  if (!call) return undefined;
  const { name } = call.tool.listing;
  const principal = principalOf(policy, context);
  const grants = permissionsIn(prepared, principal.roles);
  if (grants.length === 0) return undefined;

  const gapsIn = ({ source }: LazyCondition): Gap[] =>
    expressions.reads(source).paths.flatMap((path) => gapAt(path, logged, call.tool) ?? []);
  const isSettled = (when: LazyCondition): boolean => {
    const outcomes = when.evaluateBeforeCall({
      principal,
      resource: call.tool.resource,
      tool: { name },
    });
    return Object.values(outcomes).filter(Boolean).length === 1;
  };
  const rules = [
    ...(grants.some(({ when }) => !when) ? [] : grants),
    ...restrictionsOn(prepared).map(({ rule }) => rule),
  ];
  const ofRules = rules.flatMap(({ when }) => {
    const gaps = when ? gapsIn(when) : [];
    // Partial evaluation takes the principal as known, but the log lacks its claims.
    return when && gaps.length > 0 && !gaps.includes("claims") && isSettled(when) ? [] : gaps;
  });
  const ofSums = policy.bundle.totals.flatMap(({ tools, sum }) =>
    tools.includes(call.tool.id) ? gapsIn(sum) : [],
  );
  return [...ofRules, ...ofSums][0];
}

function gapAt(path: string[], { isWhole, paths }: LoggedInput, tool: Tool): Gap | undefined {
  const [root] = path;
  if (overlap(path, ["principal", "claims"])) return "claims";
  if (root === "totals" || root === "history") return root;
  if (tool.facts.some(({ name }) => overlap(path, ["facts", name]))) return "facts";
  if (isWhole || (root !== "input" && root !== "facts")) return undefined;
  return paths.some((known) => known.length <= path.length && overlap(known, path))
    ? undefined
    : root;
}
