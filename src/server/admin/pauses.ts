import { DEPLOYMENT_TENANT } from "../../core/audit/event.ts";
import { findTool } from "../../core/policy/agent.ts";
import type { CompiledBundle } from "../../core/policy/compile.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import { byteLength } from "../../core/protocol/json.ts";
import { formatBytes, LIMITS } from "../../core/protocol/limits.ts";
import { type ActivePause, covers, describeScope, type Pause } from "../../core/protocol/pauses.ts";
import { suggestionFor } from "../../core/protocol/text.ts";
import { ADMINISTRATOR } from "../db/append-change.ts";
import { policySubject, readDocument, readHead } from "../db/documents.ts";
import { listAllPauses, pausesIn, pausesSubject, readPauses } from "../db/pauses.ts";
import { currentBundle, loadPolicyContext } from "../db/policy-cache.ts";
import type { Page } from "../db/query.ts";
import type { Env } from "../settings/settings.ts";
import { type Actor, allowsOutright, authorizeRead, resourceOf } from "./actor.ts";
import { authorizeWrite, commitChange, missingError, unchangedSince } from "./change.ts";

const NO_EFFECT = "this pause stops nothing, since";

/** The administrator sees all. A user sees those that cover something in their tenant. */
export async function listPauses(
  env: Env,
  actor: Actor,
  after?: number,
): Promise<Page<ActivePause>> {
  if (actor.kind === "administrator") return listAllPauses(env.DB, after);
  const { tenantId } = actor.identity;
  const policy = resourceOf(policySubject(tenantId));
  const mayPause = allowsOutright(await loadPolicyContext(env, actor.identity), "write", policy);
  if (!mayPause) await authorizeRead(env, actor, policy);
  return { items: await readPauses(env.DB, tenantId), next: undefined };
}

/** A name that the bundle lacks is a warning, and no error: a pause must be quick to set. */
export async function setPause(
  env: Env,
  actor: Actor,
  name: string,
  given: Pause,
): Promise<{ policyVersion: number; warnings: string[] }> {
  const isUser = actor.kind === "user";
  const tenantId = given.tenantId ?? (isUser ? actor.identity.tenantId : undefined);
  const owner = isUser ? tenantId : undefined;
  const warnings = findUnknownNames(await currentBundle(env), given);
  const scope = { ...given, tenantId };
  let replaced: ActivePause[] = [];
  const policyVersion = await changePauses(env, actor, owner, async (pauses) => {
    const pause: ActivePause = {
      ...{ name, ...scope, since: new Date().toISOString() },
      owner: isUser ? "tenant" : "administrator",
      by: isUser ? actor.identity.principalId : ADMINISTRATOR,
    };
    replaced = pauses.filter((it) => it.name === name);
    const old = replaced.find((it) => it.tenantId === tenantId);
    const next = [...pauses.filter((it) => it !== old), pause];
    if (byteLength(JSON.stringify(next)) > LIMITS.pausesBytes) {
      const limit = formatBytes(LIMITS.pausesBytes);
      throw new CountersignError("too_large", `the pauses would pass ${limit}; lift some first`);
    }
    const instead =
      old && !covers(pause, old) ? `, in place of the pause of ${describeScope(old)}` : "";
    return { next, pause, summary: `paused ${describeScope(pause)}${instead}: ${pause.reason}` };
  });
  for (const old of replaced) {
    if (old.tenantId !== tenantId) await liftReplaced(env, actor, old, scope);
    if (covers(scope, old)) continue;
    const lifted = `the pause of ${describeScope(old)}`;
    const advice = "to keep both, give each its own name";
    warnings.push(`this replaces ${lifted}, which no longer holds; ${advice}`);
  }
  return { policyVersion, warnings };
}

/**
 * A change is audited in one log, so the administrator's pause of another tenant needs its own.
 * If it fails, both pauses hold until the request is repeated.
 */
async function liftReplaced(env: Env, actor: Actor, old: ActivePause, by: Pause): Promise<void> {
  const summary = covers(by, old)
    ? `replaced the pause of ${describeScope(old)} with one of ${describeScope(by)}`
    : `lifted the pause of ${describeScope(old)}`;
  const isOld = ({ name, tenantId, since }: ActivePause): boolean =>
    name === old.name && tenantId === old.tenantId && since === old.since;
  await changePauses(env, actor, undefined, async (pauses) => {
    if (!pauses.some(isOld)) throw missingError(pausesSubject(old.name));
    return { next: pauses.filter((it) => !isOld(it)), pause: old, summary };
  }).catch((error: unknown) => {
    // Another request has lifted or replaced it meanwhile.
    if (!(error instanceof CountersignError && error.code === "not_found")) throw error;
  });
}

/** The administrator names a tenant in order to lift one of that tenant's own. */
export function liftPause(env: Env, actor: Actor, name: string, of?: string): Promise<number> {
  const owner = of ?? (actor.kind === "user" ? actor.identity.tenantId : undefined);
  return changePauses(env, actor, owner, async (pauses) => {
    const pause = pauses.find((it) => it.name === name);
    if (pause) {
      const next = pauses.filter((it) => it !== pause);
      return { next, pause, summary: `lifted the pause of ${describeScope(pause)}` };
    }
    if (owner === undefined) {
      const hint = "for one that a tenant set, name the tenant with --owner or ?tenant=";
      throw new CountersignError("not_found", `the administrator has no such pause; ${hint}`);
    }
    const others = actor.kind === "user" ? await readPauses(env.DB, actor.identity.tenantId) : [];
    throw others.some((it) => it.name === name)
      ? new CountersignError("forbidden", "only ADMIN_TOKEN may lift the administrator's pause")
      : missingError(pausesSubject(name));
  });
}

interface PauseChange {
  next: ActivePause[];
  pause: ActivePause;
  summary: string;
}

function changePauses(
  env: Env,
  actor: Actor,
  owner: string | undefined,
  change: (pauses: ActivePause[]) => Promise<PauseChange>,
): Promise<number> {
  const subject = pausesSubject(owner ?? DEPLOYMENT_TENANT);
  return commitChange(env, subject, {}, async () => {
    const user = actor.kind === "user" ? actor.identity : undefined;
    const permit = user && (await authorizeWrite(env, user, policySubject(subject.id)));
    const { version } = (await readHead(env.DB)).latest;
    const stored = await readDocument(env.DB, subject, "json", version);
    const { next, pause, summary } = await change(pausesIn(stored));
    return {
      content: next.length > 0 ? { json: JSON.stringify(next) } : null,
      authorId: user?.principalId ?? null,
      summary,
      audited: { type: "pause", tenantId: pause.tenantId ?? DEPLOYMENT_TENANT, id: pause.name },
      preconditions: [...(permit?.preconditions ?? []), ...unchangedSince(version, [subject])],
    };
  });
}

function findUnknownNames({ agents }: CompiledBundle, pause: Pause): string[] {
  const { agent, tool, tenantId, principalId } = pause;
  if ([agent, tool, tenantId, principalId].includes("*")) {
    return [`${NO_EFFECT} "*" is not a wildcard; to cover all, leave it out`];
  }
  const covered = [...agents.values()].filter(({ name }) => name === (agent ?? name));
  const tools = covered.flatMap((it) => [...it.tools.keys()]);
  const [entry] = covered.flatMap((it) => (tool && findTool(it, tool)?.id) ?? []);
  if (tool && entry && !tools.includes(tool)) {
    return [`${NO_EFFECT} "${tool}" is matched by the entry "${entry}"; pause that`];
  }
  const warn = (what: string, name: string | undefined, known: string[]): string[] => {
    if (name === undefined || known.includes(name)) return [];
    const hint = suggestionFor(name, known);
    return [`${NO_EFFECT} there is no ${what} "${name}"${hint}`];
  };
  return [...warn("agent", agent, [...agents.keys()]), ...warn("tool", tool, tools)].slice(0, 1);
}
