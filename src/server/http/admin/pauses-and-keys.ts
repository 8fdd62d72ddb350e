import { Hono } from "hono";
import { keyBody, pauseBody } from "../../../core/protocol/requests.ts";
import { createKey, listKeys, revokeKey } from "../../admin/keys.ts";
import { liftPause, listPauses, setPause } from "../../admin/pauses.ts";
import { liftQuery, pausesQuery } from "../queries.ts";
import { type AppEnv, readBody } from "../request.ts";
import {
  actorOf,
  answerChange,
  answerPage,
  idInPath,
  pageRequestOf,
  readQuery,
  requireAdministrator,
  tenantInPath,
} from "./request.ts";

const PAUSES_PATH = "/v1/admin/pauses";

export const pauseRoutes = new Hono<AppEnv>();

pauseRoutes.get(PAUSES_PATH, async (c) => {
  const actor = await actorOf(c);
  return answerPage("pauses", await listPauses(c.env, actor, readQuery(c, pausesQuery).after));
});

pauseRoutes.put(`${PAUSES_PATH}/:name`, async (c) => {
  const actor = await actorOf(c);
  return c.json(await setPause(c.env, actor, idInPath(c, "name"), await readBody(c, pauseBody)));
});

pauseRoutes.delete(`${PAUSES_PATH}/:name`, async (c) => {
  const actor = await actorOf(c);
  const { tenant } = readQuery(c, liftQuery);
  return answerChange(c, await liftPause(c.env, actor, idInPath(c, "name"), tenant));
});

const KEYS_PATH = "/v1/admin/tenants/:tenant/keys";

export const keyRoutes = new Hono<AppEnv>();

keyRoutes.post(KEYS_PATH, async (c) => {
  await requireAdministrator(c, "this manages keys for programs");
  const created = await createKey(c.env, tenantInPath(c), await readBody(c, keyBody));
  return c.json(created, 201, { "Cache-Control": "no-store" });
});

keyRoutes.get(KEYS_PATH, async (c) => {
  await requireAdministrator(c, "this manages keys for programs");
  return answerPage("keys", await listKeys(c.env, tenantInPath(c), pageRequestOf(c)));
});

keyRoutes.delete(`${KEYS_PATH}/:keyId`, async (c) => {
  await requireAdministrator(c, "this manages keys for programs");
  return answerChange(c, await revokeKey(c.env, tenantInPath(c), idInPath(c, "keyId")));
});
