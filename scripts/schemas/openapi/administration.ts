import * as z from "zod";
import type { BundleNames } from "../../../src/core/bundle/names.ts";
import type { Problem } from "../../../src/core/bundle/read.ts";
import { bundleSchema, tenantPolicySchema } from "../../../src/core/policy/spec.ts";
import { membershipBody } from "../../../src/core/protocol/requests.ts";
import { pageQuery } from "../../../src/server/http/queries.ts";
import { testCaseSchema } from "../../../src/tooling/explain/test-case.ts";
import { explanation } from "./explanation.ts";
import type { Content, Operation } from "./operation.ts";
import {
  changed,
  count,
  effect,
  named,
  nextPage as next,
  objectOf,
  problemFields,
  runsAt,
  text,
  texts,
  time,
} from "./parts.ts";

const TENANT = "v1/admin/tenants/{tenant}";
const MEMBER = `${TENANT}/members/{principal}`;
const tokens: Operation["tokens"] = ["admin", "user"];

const version = z.object({
  version: count,
  authorId: text.nullable(),
  at: time,
  removed: z.boolean(),
});
const versions = named("Versions", z.object({ versions: z.array(version), next }));
const member = z.object({ principalId: text, version: count, ...membershipBody.shape });

const change = {
  headers: { "If-Match": 'Only if the document is unchanged since this version, such as `"12"`.' },
  replies: { 200: ["The new version.", changed] },
} satisfies Partial<Operation>;

const problems = z.array(objectOf<Problem>(problemFields));
const warnings = problems
  .optional()
  .describe("What is probably a mistake. Absent if there is none.");

const names = objectOf<BundleNames & { policyVersion: number }>({
  policyVersion: count,
  roles: z.array(z.object({ name: text, inherits: texts, isDefault: z.boolean() })),
  agents: z.array(
    z.object({
      name: text,
      tools: z.array(z.object({ name: text, effect, category: text.optional(), runsAt })),
    }),
  ),
  resourceTypes: z.array(
    z.object({ name: text, actions: texts.optional(), attributes: z.record(text, text) }),
  ),
});

/** JSON is YAML too, and so is taken as well. */
function yaml(id: string, schema: z.ZodType): Content {
  return { mediaType: "application/yaml", schema: named(id, schema) };
}

interface Versioned {
  path: string;
  id: string;
  noun: string;
  content: Content;
  tokens: Operation["tokens"];
  /** Of a PUT, if it says more than the new version. */
  replies?: Operation["replies"];
}

function operationsOn({ path, id, noun, content, tokens, replies }: Versioned): Operation[] {
  return [
    {
      route: `GET /${path}`,
      id: `get${id}`,
      summary: `Read ${noun}`,
      tokens,
      replies: { 200: ["The `ETag` is its version.", content] },
    },
    {
      route: `PUT /${path}`,
      id: `put${id}`,
      summary: `Replace ${noun}`,
      tokens,
      body: content,
      ...change,
      ...(replies && { replies }),
    },
    {
      route: `GET /${path}/versions`,
      id: `list${id}Versions`,
      summary: `List the changes to ${noun}`,
      tokens,
      query: [pageQuery],
      replies: { 200: ["The newest first. `authorId` is null for ADMIN_TOKEN.", versions] },
    },
    {
      route: `GET /${path}/versions/{version}`,
      id: `get${id}Version`,
      summary: `Read an old version of ${noun}`,
      tokens,
      replies: { 200: ["As it was then.", content] },
    },
    {
      route: `POST /${path}/versions/{version}/restore`,
      id: `restore${id}Version`,
      summary: `Publish an old version of ${noun} again`,
      tokens,
      ...change,
    },
  ];
}

export const ADMINISTRATION: Operation[] = [
  ...operationsOn({
    path: "v1/admin/bundle",
    id: "Bundle",
    noun: "the bundle",
    content: yaml("Bundle", bundleSchema),
    tokens: ["admin"],
  }),
  ...operationsOn({
    path: `${TENANT}/policy`,
    id: "TenantPolicy",
    noun: "a tenant's policy",
    content: yaml("TenantPolicy", tenantPolicySchema),
    replies: { 200: ["The new version.", z.object({ policyVersion: count, warnings })] },
    tokens,
  }),
  {
    route: `GET /${TENANT}/policy/problems`,
    id: "listTenantPolicyProblems",
    summary: "Find where a tenant's policy no longer fits the bundle",
    tokens,
    replies: {
      200: ["The problems.", z.object({ policyVersion: count, problems, warnings })],
    },
  },
  {
    route: `GET /${TENANT}/policy/names`,
    id: "listBundleNames",
    summary: "List the names that a restriction or a membership can use",
    tokens,
    replies: { 200: ["Roles, agents, tools and types.", names] },
  },
  {
    route: `POST /${TENANT}/policy/explain`,
    id: "explain",
    summary: "Explain the decision on an imagined request",
    tokens,
    body: named("Situation", testCaseSchema),
    replies: { 200: ["Rule by rule.", explanation] },
  },
  {
    route: `GET /${TENANT}/members`,
    id: "listMembers",
    summary: "List a tenant's members",
    tokens,
    query: [pageQuery],
    replies: { 200: ["A page.", z.object({ members: z.array(member), next })] },
  },
  ...operationsOn({
    path: MEMBER,
    id: "Member",
    noun: "a membership",
    content: named("Membership", membershipBody),
    tokens,
  }),
  {
    route: `DELETE /${MEMBER}`,
    id: "removeMember",
    summary: "Remove a membership",
    tokens,
    ...change,
  },
  {
    route: `DELETE /${MEMBER}/conversations`,
    id: "eraseConversations",
    summary: "Erase a principal's conversations",
    tokens,
    replies: {
      200: ["Repeat it while `more` is true.", z.object({ erased: count, more: z.boolean() })],
    },
  },
];
