import { isError, type Problem } from "../../core/bundle/document/problem.ts";
import type { PolicyContext } from "../../core/policy/compile.ts";
import { CountersignError } from "../../core/protocol/errors.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import { appendChange, type PolicyChange, type Precondition } from "../db/append-change.ts";
import { BUNDLE, type Subject } from "../db/documents.ts";
import { memberSubject } from "../db/memberships.ts";
import { loadPolicyContext } from "../db/policy-cache.ts";
import type { Env } from "../settings/settings.ts";
import { authorize } from "../tenant/client.ts";
import { resourceOf } from "./actor.ts";

const TRIES = 5;

export interface ChangeOptions {
  ifMatch?: IfMatch;
  /** The old version that this change brings back. */
  restores?: number;
}

export interface Proposal
  extends Pick<PolicyChange, "content" | "authorId" | "summary" | "index" | "audited"> {
  /** What must still hold when it is stored. Otherwise the change is proposed again. */
  preconditions: Precondition[];
}

/** Stores the change that `propose` returns, and returns the new version. */
export async function commitChange(
  env: Env,
  subject: Subject,
  { ifMatch, restores }: ChangeOptions,
  propose: () => Promise<Proposal>,
): Promise<number> {
  const expected = preconditionsOf(subject, ifMatch);
  for (let tried = 0; tried < TRIES; tried++) {
    const { preconditions: own, summary, ...change } = await propose();
    const present = change.content ? [] : preconditionsOf(subject, "*");
    const appended = await appendChange(env.DB, {
      ...change,
      subject,
      summary: restores === undefined ? summary : `${summary}, restoring version ${restores}`,
      preconditions: [...expected, ...present, ...own],
    });
    if (appended.ok) return appended.version;
    if (appended.unmet.some((it) => expected.includes(it))) throw staleError(subject, ifMatch);
    if (appended.unmet.some((it) => present.includes(it))) throw missingError(subject);
  }
  throw new CountersignError("conflict", "others kept changing what this rests on; try again");
}

/** Decides on the newest policy, and returns the preconditions of that decision. */
export async function authorizeWrite(
  env: Env,
  identity: Identity,
  subject: Subject,
): Promise<{ policyContext: PolicyContext; preconditions: Precondition[] }> {
  const policyContext = await loadPolicyContext(env, identity, { fresh: true });
  await authorize(env, policyContext, "write", resourceOf(subject));
  const consulted = [BUNDLE, memberSubject(identity.tenantId, identity.principalId)];
  return { policyContext, preconditions: unchangedSince(policyContext.policy.version, consulted) };
}

export function unchangedSince(since: number, subjects: Subject[]): Precondition[] {
  return subjects.map((subject) => ({ kind: "unchanged", subject, since }));
}

export function missingError({ type, tenantId, id }: Subject): CountersignError {
  const messages = {
    bundle: "no bundle has been published",
    policy: `the tenant "${tenantId}" has no policy of its own`,
    member: `"${id}" has no membership in the tenant "${tenantId}"`,
    identity: "this identity is linked to nobody",
    pauses: "there is no such pause",
    key: `the tenant "${tenantId}" has no key "${id}"`,
  };
  return new CountersignError("not_found", messages[type]);
}

export function invalidError({ type }: Subject, problems: Problem[]): CountersignError {
  const errors = problems.filter(isError).length;
  const count = errors === 1 ? "a problem" : `${errors} problems`;
  const message = `the ${type} has ${count}, and was not published`;
  return new CountersignError("invalid_policy", message, problems);
}

/** What `If-Match` asks: that the document has not changed since a version, or just exists. */
export type IfMatch = number | "*" | undefined;

function preconditionsOf(subject: Subject, ifMatch: IfMatch): Precondition[] {
  if (ifMatch === undefined) return [];
  if (ifMatch === "*") return [{ kind: "exists", subject }];
  return [{ kind: "unchanged", subject, since: ifMatch }];
}

function staleError({ type }: Subject, ifMatch: IfMatch): CountersignError {
  const cause =
    ifMatch === "*"
      ? `there is no such ${type}`
      : `the ${type} has changed since version ${ifMatch}, or there is no such version`;
  return new CountersignError(
    "conflict",
    `If-Match does not hold: ${cause}. Nothing was changed; read it again for its ETag`,
  );
}
