import { CountersignError } from "../../../core/protocol/errors.ts";
import { findInexact } from "../../../core/protocol/json.ts";
import { LIMITS } from "../../../core/protocol/limits.ts";
import { parseWith } from "../../../core/protocol/parse.ts";
import { membershipBody } from "../../../core/protocol/requests.ts";
import { eraseConversations } from "../../admin/erase.ts";
import { changeMember, readMembers } from "../../admin/members.ts";
import type { Subject } from "../../db/documents.ts";
import { type Membership, memberSubject } from "../../db/memberships.ts";
import { readJson } from "../body.ts";
import type { Ctx } from "../context.ts";
import { documentRoutes } from "./documents.ts";
import { answerPage, pageRequestOf } from "./paging.ts";
import { actorOf, answerChange, idInPath, ifMatchOf, tenantInPath } from "./request.ts";

const PATH = "/v1/admin/tenants/:tenant/members/:principal";

export const memberRoutes = documentRoutes(PATH, memberOf);

memberRoutes.get("/v1/admin/tenants/:tenant/members", async (c) => {
  const actor = await actorOf(c);
  return answerPage("members", await readMembers(c.env, actor, tenantInPath(c), pageRequestOf(c)));
});

memberRoutes.put(PATH, async (c) => {
  const actor = await actorOf(c);
  const membership = await membershipOf(c);
  const options = { ifMatch: ifMatchOf(c) };
  return answerChange(c, await changeMember(c.env, actor, memberOf(c), membership, options));
});

memberRoutes.delete(PATH, async (c) => {
  const actor = await actorOf(c);
  const options = { ifMatch: ifMatchOf(c) };
  return answerChange(c, await changeMember(c.env, actor, memberOf(c), null, options));
});

memberRoutes.delete(`${PATH}/conversations`, async (c) =>
  c.json(await eraseConversations(c.env, await actorOf(c), memberOf(c))),
);

function memberOf(c: Ctx): Subject {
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
