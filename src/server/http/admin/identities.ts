import { Hono } from "hono";
import { linkBody, linkRequestBody } from "../../../core/protocol/requests.ts";
import { link, listLinks, sendLinkCode, setIdentity } from "../../admin/identities.ts";
import { type AppEnv, readBody, uncached, userOf } from "../request.ts";
import { answerChange, idInPath } from "./request.ts";

const PATH = "/v1/me/identities";

export const identityRoutes = new Hono<AppEnv>();

identityRoutes.get(PATH, async (c) =>
  uncached({ identities: await listLinks(c.env, await userOf(c)) }),
);

identityRoutes.post(`${PATH}/:channel/code`, async (c) => {
  const identity = await userOf(c);
  const { user } = await readBody(c, linkRequestBody);
  await sendLinkCode(c.env, identity, idInPath(c, "channel"), user);
  return c.body(null, 204);
});

identityRoutes.put(`${PATH}/:channel`, async (c) => {
  const identity = await userOf(c);
  const { code } = await readBody(c, linkBody);
  return answerChange(c, await link(c.env, identity, idInPath(c, "channel"), code));
});

identityRoutes.delete(`${PATH}/:channel`, async (c) =>
  answerChange(c, await setIdentity(c.env, await userOf(c), idInPath(c, "channel"))),
);
