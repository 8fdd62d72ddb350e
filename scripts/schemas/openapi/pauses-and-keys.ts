import * as z from "zod";
import type { ProgramKey } from "../../../src/core/protocol/keys.ts";
import type { ActivePause } from "../../../src/core/protocol/pauses.ts";
import { keyBody, pauseBody } from "../../../src/core/protocol/requests.ts";
import { liftQuery, pageQuery, pausesQuery } from "../../../src/server/http/queries.ts";
import type { Operation } from "./operation.ts";
import { changed, count, named, nextPage, objectOf, text, texts, time } from "./parts.ts";

const maybe = text.optional();

const pause = objectOf<ActivePause>({
  ...{
    name: text,
    reason: text,
    owner: z.enum(["administrator", "tenant"]),
    by: text,
    since: time,
  },
  ...{ agent: maybe, tool: maybe, tenantId: maybe, principalId: maybe },
});

export const PAUSES: Operation[] = [
  {
    route: "GET /v1/admin/pauses",
    id: "listPauses",
    summary: "List the pauses: all for the administrator, and a user's tenant's for a user",
    tokens: ["admin", "user"],
    query: [pausesQuery],
    replies: {
      200: ["A page.", z.object({ pauses: z.array(named("Pause", pause)), next: nextPage })],
    },
  },
  {
    route: "PUT /v1/admin/pauses/{name}",
    id: "putPause",
    summary: "Stop every call that matches all that the pause names",
    tokens: ["admin", "user"],
    body: pauseBody,
    replies: {
      200: [
        "It is set. A warning names an agent or tool that the bundle lacks.",
        z.object({ policyVersion: count, warnings: texts }),
      ],
    },
  },
  {
    route: "DELETE /v1/admin/pauses/{name}",
    id: "liftPause",
    summary: "Lift a pause. The administrator gives `tenant` for one that a tenant set",
    tokens: ["admin", "user"],
    query: [liftQuery],
    replies: { 200: ["It is lifted.", changed] },
  },
];

const key = objectOf<ProgramKey>({
  id: text,
  principalId: text,
  agent: text,
  createdAt: time,
  expiresAt: time.optional(),
});

export const KEYS: Operation[] = [
  {
    route: "POST /v1/admin/tenants/{tenant}/keys",
    id: "createKey",
    summary: "Create a key with which a program acts for a principal",
    tokens: ["admin"],
    body: keyBody,
    replies: { 201: ["The key is shown only here.", z.object({ id: text, key: text })] },
  },
  {
    route: "GET /v1/admin/tenants/{tenant}/keys",
    id: "listKeys",
    summary: "List a tenant's keys",
    tokens: ["admin"],
    query: [pageQuery],
    replies: {
      200: ["A page.", z.object({ keys: z.array(named("ProgramKey", key)), next: nextPage })],
    },
  },
  {
    route: "DELETE /v1/admin/tenants/{tenant}/keys/{keyId}",
    id: "revokeKey",
    summary: "Revoke a key, end its runs and deny its deferred calls",
    tokens: ["admin"],
    replies: { 200: ["It is revoked.", changed] },
  },
];
