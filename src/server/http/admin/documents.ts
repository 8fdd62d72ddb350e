import { Hono } from "hono";
import * as z from "zod";
import { CountersignError } from "../../../core/protocol/errors.ts";
import { findInexact } from "../../../core/protocol/json.ts";
import { LIMITS } from "../../../core/protocol/limits.ts";
import type { Membership } from "../../../core/protocol/membership.ts";
import { parseWith } from "../../../core/protocol/parse.ts";
import { membershipBody } from "../../../core/protocol/requests.ts";
import { testCaseSchema } from "../../../tooling/explain/test-case.ts";
import { changeMember } from "../../admin/change-member.ts";
import { readCurrent, readHistory, readVersion, restoreVersion } from "../../admin/documents.ts";
import { explainInTenant } from "../../admin/explain.ts";
import { eraseConversations, readMembers } from "../../admin/members.ts";
import {
  authorizeBundle,
  bundleNames,
  publishBundle,
  publishTenantPolicy,
  tenantPolicyProblems,
} from "../../admin/policies.ts";
import { BUNDLE, policySubject, type Subject, type Versioned } from "../../db/documents.ts";
import { memberSubject } from "../../db/memberships.ts";
import { type AppEnv, type Ctx, readBody, readJson, readText } from "../request.ts";
import {
  actorOf,
  answerChange,
  answerPage,
  etagOf,
  idInPath,
  ifMatchOf,
  pageRequestOf,
  tenantInPath,
} from "./request.ts";

const versionSchema = z
  .string()
  .regex(/^\d{1,15}$/, "must be a whole number")
  .transform(Number);

/** What every versioned document has: reading it, its history, and restoring an old version. */
function documentRoutes(path: string, subjectOf: (c: Ctx) => Subject): Hono<AppEnv> {
  const routes = new Hono<AppEnv>();

  routes.get(path, async (c) => {
    const actor = await actorOf(c);
    const subject = subjectOf(c);
    return answerDocument(c, subject, await readCurrent(c.env, actor, subject));
  });

  routes.get(`${path}/versions`, async (c) => {
    const actor = await actorOf(c);
    return answerPage("versions", await readHistory(c.env, actor, subjectOf(c), pageRequestOf(c)));
  });

  routes.get(`${path}/versions/:version`, async (c) => {
    const actor = await actorOf(c);
    const subject = subjectOf(c);
    return answerDocument(c, subject, await readVersion(c.env, actor, subject, versionIn(c)));
  });

  routes.post(`${path}/versions/:version/restore`, async (c) => {
    const actor = await actorOf(c);
    const version = await restoreVersion(c.env, actor, subjectOf(c), versionIn(c), ifMatchOf(c));
    return answerChange(c, version);
  });

  return routes;
}

function versionIn(c: Ctx): number {
  return parseWith(versionSchema, c.req.param("version"), "the version in the path");
}

function answerDocument(
  c: Ctx,
  { type }: Subject,
  { version, content }: Versioned<string>,
): Response {
  // JSON is valid YAML, so this type fits both.
  const mediaType = type === "member" ? "application/json" : "application/yaml; charset=utf-8";
  return c.body(content, 200, { ...etagOf(version), "Content-Type": mediaType });
}

const BUNDLE_PATH = "/v1/admin/bundle";

export const bundleRoutes = documentRoutes(BUNDLE_PATH, () => BUNDLE);

bundleRoutes.put(BUNDLE_PATH, async (c) => {
  await authorizeBundle(c.env, await actorOf(c), "write");
  const text = await readText(c, LIMITS.bundleBytes, "the bundle");
  return answerChange(c, await publishBundle(c.env, text, { ifMatch: ifMatchOf(c) }));
});

const POLICY_PATH = "/v1/admin/tenants/:tenant/policy";

export const tenantPolicyRoutes = documentRoutes(POLICY_PATH, policyInPath);

tenantPolicyRoutes.put(POLICY_PATH, async (c) => {
  const actor = await actorOf(c);
  const text = await readText(c, LIMITS.tenantPolicyBytes, "the tenant's policy");
  const options = { ifMatch: ifMatchOf(c) };
  const published = await publishTenantPolicy(c.env, actor, policyInPath(c), text, options);
  return c.json(published, 200, etagOf(published.policyVersion));
});

tenantPolicyRoutes.get(`${POLICY_PATH}/problems`, async (c) =>
  Response.json(await tenantPolicyProblems(c.env, await actorOf(c), policyInPath(c))),
);

tenantPolicyRoutes.get(`${POLICY_PATH}/names`, async (c) =>
  Response.json(await bundleNames(c.env, await actorOf(c), policyInPath(c))),
);

tenantPolicyRoutes.post(`${POLICY_PATH}/explain`, async (c) => {
  const actor = await actorOf(c);
  const testCase = await readBody(c, testCaseSchema);
  return Response.json(await explainInTenant(c.env, actor, tenantInPath(c), testCase));
});

function policyInPath(c: Ctx): Subject {
  return policySubject(tenantInPath(c));
}

const MEMBER_PATH = "/v1/admin/tenants/:tenant/members/:principal";

export const memberRoutes = documentRoutes(MEMBER_PATH, memberInPath);

memberRoutes.get("/v1/admin/tenants/:tenant/members", async (c) => {
  const actor = await actorOf(c);
  return answerPage("members", await readMembers(c.env, actor, tenantInPath(c), pageRequestOf(c)));
});

memberRoutes.put(MEMBER_PATH, async (c) => {
  const actor = await actorOf(c);
  const membership = await membershipOf(c);
  const options = { ifMatch: ifMatchOf(c) };
  return answerChange(c, await changeMember(c.env, actor, memberInPath(c), membership, options));
});

memberRoutes.delete(MEMBER_PATH, async (c) => {
  const actor = await actorOf(c);
  const options = { ifMatch: ifMatchOf(c) };
  return answerChange(c, await changeMember(c.env, actor, memberInPath(c), null, options));
});

memberRoutes.delete(`${MEMBER_PATH}/conversations`, async (c) =>
  c.json(await eraseConversations(c.env, await actorOf(c), memberInPath(c))),
);

function memberInPath(c: Ctx): Subject {
  return memberSubject(tenantInPath(c), idInPath(c, "principal"));
}

async function membershipOf(c: Ctx): Promise<Membership> {
  const what = "the membership";
  const json = await readJson(c, LIMITS.membershipBytes, what);
  const membership = parseWith(membershipBody, json, what);
  const inexact = findInexact(membership.attributes, "attributes");
  if (inexact) throw new CountersignError("invalid_input", inexact);
  return membership;
}
