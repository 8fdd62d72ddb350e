/** Decides logged calls again. It never guesses: what the log leaves open is counted, not judged. */

import type { Policy } from "../../core/policy/compile.ts";
import { principalOf } from "../../core/policy/principal.ts";
import { Expressions, remembered } from "../diff/expressions.ts";
import { diffSchemas } from "../diff/schemas.ts";
import { type Outcome, outcomeIn } from "../explain/outcome.ts";
import { type Scene, sceneOf } from "../explain/scene.ts";
import type { Situation } from "../explain/situation.ts";
import { type Evidence, evidenceOf, findGap, type Gap } from "./evidence.ts";
import type { LoggedCall } from "./logged.ts";
import { possibleRoleSets } from "./token-roles.ts";

type Member = Pick<Situation["principal"], "roles" | "attributes">;

/** One tenant under both bundles. */
export interface Stage {
  tenantId: string;
  was: Policy;
  now: Policy;
  members: ReadonlyMap<string, Member | undefined>;
  tokensCarryRoles: boolean;
}

interface Turn {
  was: Outcome;
  now: Outcome;
}

export type ChangedCall = Turn &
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

export async function replay(calls: readonly LoggedCall[], stage: Stage): Promise<Replay> {
  const judge = judgeOn(stage);
  const result: Replay = { calls: calls.length, unchanged: 0, changed: [], unjudged: {} };
  for (const call of calls) {
    const judged = judge(call, await evidenceOf(call));
    if (typeof judged === "string") {
      result.unjudged[judged] = (result.unjudged[judged] ?? 0) + 1;
    } else if (isChange(judged)) {
      const { at, principalId, agent, tool, toolCallId, runId, fields: input } = call;
      result.changed.push({ at, principalId, agent, tool, toolCallId, runId, input, ...judged });
    } else {
      result.unchanged++;
    }
  }
  const freedom = ({ is, observed }: Outcome): number =>
    observed ? FREEDOM.free + 1 : FREEDOM[is];
  const gain = ({ was, now }: Turn): number => Math.sign(freedom(now) - freedom(was));
  result.changed.sort((a, b) => gain(b) - gain(a));
  return result;
}

function judgeOn(stage: Stage): (call: LoggedCall, evidence: Evidence) => Turn | Gap {
  const expressions = new Expressions();
  const roleSets = new Map<string, string[][] | undefined>();
  const tightened = new Map<string, boolean>();
  const lenient = { ...stage, was: withoutSchemas(stage.was), now: withoutSchemas(stage.now) };

  return (call, evidence) => {
    const { agent, tool, grantedBy } = call;
    if (agent === undefined) return "mismatch";
    // Part of an input cannot be validated. One that fitted still does, unless the schema is stricter.
    if (!evidence.isWhole && call.code === "invalid_input") return "input";
    const scenesWith = (roles: string[]): [Scene, Scene] =>
      scenesOf(evidence.isWhole ? stage : lenient, call, evidence, roles);
    const wasValidated = call.verdict !== undefined && call.code !== "not_discovered";
    const mayNotFit = remembered(tightened, JSON.stringify([agent, tool, wasValidated]), () => {
      const [old, fresh] = [stage.was, stage.now].map(
        ({ bundle }) => bundle.agents.get(agent)?.tools.get(tool)?.listing.inputSchema,
      );
      const findings = diffSchemas(wasValidated ? old : undefined, fresh);
      return findings.some(({ direction }) => direction === "narrows" || direction === "may_widen");
    });

    const candidates = stage.tokensCarryRoles
      ? remembered(roleSets, JSON.stringify([agent, tool, grantedBy]), () =>
          possibleRoleSets(scenesWith([]), grantedBy, expressions),
        )
      : [[]];
    if (!candidates) return "roles";

    const turns: Turn[] = [];
    for (const roles of candidates) {
      const [before, after] = scenesWith(roles);
      if (grantedBy && !principalOf(before.policy, before.context).roles.includes(grantedBy))
        continue;
      const gap = findGap(before, evidence, expressions);
      if (gap) return gap;
      const was = outcomeIn(before);
      if (call.verdict && FREEDOM[call.verdict] !== FREEDOM[was.is]) continue;

      const newGap = findGap(after, evidence, expressions);
      if (newGap) return newGap;
      const now = outcomeIn(after);
      if (!evidence.isWhole && mayNotFit && FREEDOM[now.is] > 0) return "input";
      turns.push({ was, now });
    }
    const [first] = turns;
    if (!first) return "mismatch";
    const ends = new Set(turns.map((it) => (isChange(it) ? effectOf(it.now) : "unchanged")));
    return ends.size === 1 ? first : "roles";
  };
}

function scenesOf(
  stage: Stage,
  call: LoggedCall,
  evidence: Evidence,
  tokenRoles: string[],
): [Scene, Scene] {
  const { principalId: id, agent, tool, toolCallId } = call;
  const { roles = [], attributes } = stage.members.get(id) ?? {};
  const situation = {
    principal: { id, tenantId: stage.tenantId, roles: [...roles, ...tokenRoles], attributes },
    call: { agent, tool, toolCallId, input: evidence.input },
  };
  const atMs = Date.parse(call.at);
  return [sceneOf(stage.was, situation, atMs), sceneOf(stage.now, situation, atMs)];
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

function isChange({ was, now }: Turn): boolean {
  return effectOf(was) !== effectOf(now);
}

/** What the caller would notice. Which rule says so is not part of it. */
function effectOf(outcome: Outcome): string {
  const { observed = false } = outcome;
  if (outcome.is === "free")
    return JSON.stringify([outcome.redacts, observed && outcome.redacts.length > 0]);
  if (outcome.is !== "asks") return `refused ${observed}`;
  const quorums = outcome.needs.approvers.map(({ roles, count = 1 }) =>
    JSON.stringify([roles, count]),
  );
  return `asks ${outcome.needs.requester} ${[...new Set(quorums)].sort()} ${observed}`;
}
