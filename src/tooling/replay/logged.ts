/** Tool calls, as far as the audit log tells of them. */

import type { AuditEvent } from "../../core/audit/event.ts";
import type { DenialCode } from "../../core/protocol/decision.ts";
import type { JsonObject } from "../../core/protocol/json.ts";
import type { Outcome } from "../explain/outcome.ts";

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
  /** Undefined if the call ended for another reason before its verdict was logged. */
  verdict: Exclude<Outcome["is"], "hidden"> | undefined;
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
  const stories = Map.groupBy(
    ofCalls.toSorted((a, b) => Date.parse(a.at) - Date.parse(b.at)),
    (it) =>
      JSON.stringify([
        it.principalId,
        it.runId,
        it.resource.id,
        it.toolCallId ?? it.at,
        it.inputDigest,
      ]),
  );
  return [...stories.values()].flatMap((story): LoggedCall | [] => {
    const [first] = story;
    // An edit's input is a person's. The model's own call has a story under its own digest.
    if (first?.resource.id === undefined || story.some(({ code }) => code === "edited")) return [];
    const { at, principalId, agent, toolCallId, runId, inputDigest } = first;
    const grant = story.find(({ ruleId }) => ruleId?.startsWith("role:"));
    return {
      ...{ at, principalId, agent, tool: first.resource.id, toolCallId, runId, inputDigest },
      fields: first.input ?? {},
      grantedBy: grant?.ruleId?.slice("role:".length),
      ...verdictIn(story),
    };
  });
}

function verdictIn(story: readonly AuditEvent[]): Pick<LoggedCall, "verdict" | "code"> {
  const wasAsked = ({ authorizationId, kind, code }: AuditEvent): boolean =>
    authorizationId !== undefined ||
    kind === "approved" ||
    code === "requires-approval" ||
    code === "connection_closed";
  if (story.some(wasAsked)) return { verdict: "asks", code: undefined };
  const denial = story.find(({ kind, code }) => kind === "denied" && BY_POLICY.has(code));
  if (denial) return { verdict: "denied", code: denial.code };
  return {
    verdict: story.some(({ kind }) => kind !== "denied") ? "free" : undefined,
    code: undefined,
  };
}
