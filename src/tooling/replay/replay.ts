/** Decides logged calls again. It never guesses: what the log leaves open is counted, not evaluated. */
import { findTool } from "../../core/policy/agent.ts";
import { type Policy, principalOf, withInherited } from "../../core/policy/compile.ts";
import { Expressions, remembered } from "../conditions/expressions.ts";
import { diffSchemas } from "../diff/schemas.ts";
import { permissionsIn, restrictionsOn } from "../explain/explain.ts";
import { outcomeIn, type PolicyOutcome } from "../explain/outcome.ts";
import { type PreparedCase, prepareCase, type TestCase } from "../explain/test-case.ts";
import { findGap, type Gap, type LoggedCall, type LoggedInput, loggedInputOf } from "./logged.ts";

type ReplayMember = Pick<TestCase["principal"], "roles" | "attributes">;

/** One tenant under both bundles. */
export interface ReplayContext {
  tenantId: string;
  was: Policy;
  now: Policy;
  members: ReadonlyMap<string, ReplayMember | undefined>;
  tokensCarryRoles: boolean;
}

interface OutcomePair {
  was: PolicyOutcome;
  now: PolicyOutcome;
}

export type ChangedCall = OutcomePair &
  Pick<LoggedCall, "at" | "principalId" | "agent" | "tool" | "toolCallId" | "runId"> & {
    input: LoggedCall["fields"];
  };

export interface Replay {
  calls: number;
  unchanged: number;
  /** Those that gain come first. */
  changed: ChangedCall[];
  unjudged: Partial<Record<Gap, number>>;
}

const FREEDOM = { hidden: 0, denied: 0, asks: 1, free: 2 };

export async function replay(
  calls: readonly LoggedCall[],
  context: ReplayContext,
): Promise<Replay> {
  const evaluate = replayerFor(context);
  const result: Replay = { calls: calls.length, unchanged: 0, changed: [], unjudged: {} };
  for (const call of calls) {
    const evaluated = evaluate(call, await loggedInputOf(call));
    if (typeof evaluated === "string") {
      result.unjudged[evaluated] = (result.unjudged[evaluated] ?? 0) + 1;
    } else if (isChange(evaluated)) {
      const { at, principalId, agent, tool, toolCallId, runId, fields: input } = call;
      result.changed.push({ at, principalId, agent, tool, toolCallId, runId, input, ...evaluated });
    } else {
      result.unchanged++;
    }
  }
  const freedom = ({ is, observed }: PolicyOutcome): number =>
    observed ? FREEDOM.free + 1 : FREEDOM[is];
  const gain = ({ was, now }: OutcomePair): number => Math.sign(freedom(now) - freedom(was));
  result.changed.sort((a, b) => gain(b) - gain(a));
  return result;
}

function replayerFor(
  context: ReplayContext,
): (call: LoggedCall, logged: LoggedInput) => OutcomePair | Gap {
  const expressions = new Expressions();
  const roleSets = new Map<string, string[][] | undefined>();
  const tightened = new Map<string, boolean>();
  const lenient = {
    ...context,
    was: withoutSchemas(context.was),
    now: withoutSchemas(context.now),
  };

  return (call, logged) => {
    const { agent, tool, grantedBy } = call;
    if (agent === undefined) return "mismatch";
    // Part of an input cannot be validated. One that fitted still does, unless the schema is stricter.
    if (!logged.isWhole && call.code === "invalid_input") return "input";
    const casesWith = (roles: string[]): [PreparedCase, PreparedCase] =>
      prepareBoth(logged.isWhole ? context : lenient, call, logged, roles);
    const wasValidated = call.decision !== undefined && call.code !== "not_discovered";
    const mayNotFit = remembered(tightened, JSON.stringify([agent, tool, wasValidated]), () => {
      const [old, fresh] = [context.was, context.now].map(({ bundle }) => {
        const owner = bundle.agents.get(agent);
        return owner && findTool(owner, tool)?.listing.inputSchema;
      });
      const findings = diffSchemas(wasValidated ? old : undefined, fresh);
      return findings.some(({ direction }) => direction === "narrows" || direction === "may_widen");
    });

    const candidates = context.tokensCarryRoles
      ? remembered(roleSets, JSON.stringify([agent, tool, grantedBy]), () =>
          possibleRoleSets(casesWith([]), grantedBy, expressions),
        )
      : [[]];
    if (!candidates) return "roles";

    const pairs: OutcomePair[] = [];
    for (const roles of candidates) {
      const [before, after] = casesWith(roles);
      if (grantedBy && !principalOf(before.policy, before.context).roles.includes(grantedBy))
        continue;
      const gap = findGap(before, logged, expressions);
      if (gap) return gap;
      const was = outcomeIn(before);
      if (call.decision && FREEDOM[call.decision] !== FREEDOM[was.is]) continue;

      const newGap = findGap(after, logged, expressions);
      if (newGap) return newGap;
      const now = outcomeIn(after);
      if (!logged.isWhole && mayNotFit && FREEDOM[now.is] > 0) return "input";
      pairs.push({ was, now });
    }
    const [first] = pairs;
    if (!first) return "mismatch";
    const ends = new Set(pairs.map((it) => (isChange(it) ? effectOf(it.now) : "unchanged")));
    return ends.size === 1 ? first : "roles";
  };
}

function prepareBoth(
  context: ReplayContext,
  call: LoggedCall,
  logged: LoggedInput,
  tokenRoles: string[],
): [PreparedCase, PreparedCase] {
  const { principalId: id, agent, tool, toolCallId } = call;
  const { roles = [], attributes } = context.members.get(id) ?? {};
  const testCase = {
    principal: { id, tenantId: context.tenantId, roles: [...roles, ...tokenRoles], attributes },
    call: { agent, tool, toolCallId, input: logged.input },
  };
  const atMs = Date.parse(call.at);
  return [prepareCase(context.was, testCase, atMs), prepareCase(context.now, testCase, atMs)];
}

function withoutSchemas(policy: Policy): Policy {
  const mapped = <T>(map: ReadonlyMap<string, T>, change: (value: T) => T): Map<string, T> =>
    new Map(Array.from(map, ([name, value]) => [name, change(value)]));
  const agents = mapped(policy.bundle.agents, (agent) => ({
    ...agent,
    tools: mapped(agent.tools, (it) => ({
      ...it,
      listing: { ...it.listing, inputSchema: undefined },
    })),
  }));
  return { ...policy, bundle: { ...policy.bundle, agents } };
}

export function isChange({ was, now }: OutcomePair): boolean {
  return effectOf(was) !== effectOf(now);
}

/** What the caller would notice. Which rule says so is not part of it. */
function effectOf(outcome: PolicyOutcome): string {
  const { observed = false } = outcome;
  if (outcome.is === "free")
    return JSON.stringify([outcome.redacts, observed && outcome.redacts.length > 0]);
  if (outcome.is !== "asks") return `refused ${observed}`;
  const quorums = outcome.needs.approvers.map(({ roles, count = 1, principals, escalate }) =>
    JSON.stringify([roles, count, principals, escalate]),
  );
  return `asks ${outcome.needs.requester} ${[...new Set(quorums)].sort()} ${observed}`;
}

/** Each further kind of role doubles the work. */
const MAX_KINDS = 8;

/** `preparedCases` are one call under each bundle. Undefined if there are too many sets to try. */
function possibleRoleSets(
  preparedCases: readonly PreparedCase[],
  grantedBy: string | undefined,
  expressions: Expressions,
): string[][] | undefined {
  const relevances = preparedCases.map((prepared) => relevanceOf(prepared, grantedBy, expressions));
  const roles = new Set(preparedCases.flatMap(({ policy }) => [...policy.bundle.roles.keys()]));
  // Roles that bear on the call alike are interchangeable, so one stands for them all.
  const kinds = new Map<string, string>();
  for (const role of roles) {
    const relevance = relevances.map((of) => of(role));
    if (relevance.flat().length > 0) kinds.set(JSON.stringify(relevance), role);
  }
  if (kinds.size > MAX_KINDS) return undefined;
  return [...kinds.values()].reduce<string[][]>(
    (sets, role) => sets.flatMap((set) => [set, [...set, role]]),
    [[]],
  );
}

function relevanceOf(
  prepared: PreparedCase,
  grantedBy: string | undefined,
  expressions: Expressions,
): (role: string) => string[] {
  const { bundle } = prepared.policy;
  const grants = permissionsIn(prepared);
  const conditions = [...grants, ...restrictionsOn(prepared).map(({ rule }) => rule)].flatMap(
    ({ when }) => when ?? [],
  );
  const isTested = expressions.roleTest(
    [...conditions, ...bundle.totals.map(({ sum }) => sum)].map((it) => it.source),
  );
  const byRole = Map.groupBy(grants, ({ role }) => role);
  return (role) => {
    const facts = withInherited(bundle, [role]).flatMap((held) => [
      ...(isTested(held) || held === grantedBy ? [`holds ${held}`] : []),
      ...(byRole.get(held) ?? []).map(({ when }) => `may if ${when?.source ?? true}`),
    ]);
    return [...new Set(facts)].sort();
  };
}
