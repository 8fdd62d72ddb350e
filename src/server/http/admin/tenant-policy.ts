import { LIMITS } from "../../../core/protocol/limits.ts";
import { situationSchema } from "../../../tooling/explain/situation.ts";
import { explainInTenant } from "../../admin/explain.ts";
import {
  bundleNames,
  publishTenantPolicy,
  tenantPolicyProblems,
} from "../../admin/tenant-policy.ts";
import type { Subject } from "../../db/documents.ts";
import { policySubject } from "../../db/tenant-policies.ts";
import { readBody, readText } from "../body.ts";
import type { Ctx } from "../context.ts";
import { documentRoutes } from "./documents.ts";
import { actorOf, etagOf, ifMatchOf, tenantInPath } from "./request.ts";

const PATH = "/v1/admin/tenants/:tenant/policy";

export const tenantPolicyRoutes = documentRoutes(PATH, subjectOf);

tenantPolicyRoutes.put(PATH, async (c) => {
  const actor = await actorOf(c);
  const text = await readText(c, LIMITS.tenantPolicyBytes, "the tenant's policy");
  const options = { ifMatch: ifMatchOf(c) };
  const published = await publishTenantPolicy(c.env, actor, subjectOf(c), text, options);
  return c.json(published, 200, etagOf(published.policyVersion));
});

tenantPolicyRoutes.get(`${PATH}/problems`, async (c) =>
  Response.json(await tenantPolicyProblems(c.env, await actorOf(c), subjectOf(c))),
);

tenantPolicyRoutes.get(`${PATH}/names`, async (c) =>
  Response.json(await bundleNames(c.env, await actorOf(c), subjectOf(c))),
);

tenantPolicyRoutes.post(`${PATH}/explain`, async (c) => {
  const actor = await actorOf(c);
  const situation = await readBody(c, situationSchema);
  return Response.json(await explainInTenant(c.env, actor, tenantInPath(c), situation));
});

function subjectOf(c: Ctx): Subject {
  return policySubject(tenantInPath(c));
}
