import type { CanOptions, Decision, ResourceRef, ToolDescriptor } from "../../core/policy/port.ts";
import { CountersignError, misconfigured } from "../../core/protocol/errors.ts";
import { findInexact } from "../../core/protocol/json.ts";
import type { Clock } from "../../core/protocol/time.ts";

/** A `can` request as JSON text. Both policies decide on this form, so they read a `Date` alike. */
export function canText(
  action: string,
  resource: ResourceRef,
  { input, toolCallId }: CanOptions,
  agent: string | undefined,
  requestId?: string,
): string {
  return exactText({ action, resource, input, toolCallId, agent, requestId });
}

/** Refuses what JSON would change. It would turn NaN into null, and so hide it from a condition. */
export function exactText(parts: object): string {
  let text: string;
  try {
    text = JSON.stringify(parts);
  } catch (cause) {
    const message = "the request holds a bigint or a cycle, which JSON cannot carry";
    throw new CountersignError("invalid_input", message, undefined, { cause });
  }
  for (const [name, part] of Object.entries(parts)) {
    const inexact = findInexact(part, name);
    if (inexact) throw new CountersignError("invalid_input", inexact);
  }
  return text;
}

export function undecided(reason: string, policyVersion: number): Decision {
  return { allow: false, code: "unavailable", reason, obligations: [], policyVersion };
}

/** Keeps the tools that are visible to their agents. Each agent is asked once. */
export async function keepVisible<T extends ToolDescriptor>(
  tools: T[],
  defaultAgent: string | undefined,
  visibleNames: (agent: string, names: string[]) => string[] | Promise<string[]>,
): Promise<T[]> {
  const agentOf = ({ name, agent = defaultAgent }: T): string => {
    if (agent !== undefined) return agent;
    throw misconfigured(
      `the tool "${name}" names no agent and the bundle has no default; pass the option "agent"`,
    );
  };
  const visible = new Map<string, Set<string>>();
  for (const [agent, own] of Map.groupBy(tools, agentOf)) {
    const names = own.map(({ name }) => name);
    visible.set(agent, new Set(await visibleNames(agent, names)));
  }
  return tools.filter((tool) => visible.get(agentOf(tool))?.has(tool.name));
}

export function clockAt(now: number): Clock {
  return { now, randomId };
}

export function randomId(): string {
  return crypto.randomUUID().replaceAll("-", "");
}
