import { Hono } from "hono";
import * as z from "zod";
import { parseWith } from "../../../core/protocol/parse.ts";
import { readCurrent, readHistory, readVersion, restoreVersion } from "../../admin/documents.ts";
import type { Subject, Versioned } from "../../db/documents.ts";
import type { AppEnv, Ctx } from "../context.ts";
import { answerPage, pageRequestOf } from "./paging.ts";
import { actorOf, answerChange, etagOf, ifMatchOf } from "./request.ts";

const versionSchema = z
  .string()
  .regex(/^\d{1,15}$/, "must be a whole number")
  .transform(Number);

/** What every versioned document has: reading it, its history, and restoring an old version. */
export function documentRoutes(path: string, subjectOf: (c: Ctx) => Subject): Hono<AppEnv> {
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
  // JSON is YAML too, so one type is true of whichever was published.
  const mediaType = type === "member" ? "application/json" : "application/yaml; charset=utf-8";
  return c.body(content, 200, { ...etagOf(version), "Content-Type": mediaType });
}
