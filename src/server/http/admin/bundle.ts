import { LIMITS } from "../../../core/protocol/limits.ts";
import { authorizeBundle, publishBundle } from "../../admin/bundle.ts";
import { BUNDLE } from "../../db/documents.ts";
import { readText } from "../body.ts";
import { documentRoutes } from "./documents.ts";
import { actorOf, answerChange, ifMatchOf } from "./request.ts";

const PATH = "/v1/admin/bundle";

export const bundleRoutes = documentRoutes(PATH, () => BUNDLE);

bundleRoutes.put(PATH, async (c) => {
  await authorizeBundle(c.env, await actorOf(c), "write");
  const text = await readText(c, LIMITS.bundleBytes, "the bundle");
  return answerChange(c, await publishBundle(c.env, text, { ifMatch: ifMatchOf(c) }));
});
