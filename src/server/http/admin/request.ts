import type * as z from "zod";
import { DEPLOYMENT_TENANT } from "../../../core/audit/event.ts";
import { CountersignError } from "../../../core/protocol/errors.ts";
import { idSchema, parseWith } from "../../../core/protocol/parse.ts";
import type { Actor } from "../../admin/actor.ts";
import type { IfMatch } from "../../admin/change.ts";
import type { Page, PageRequest } from "../../db/query.ts";
import { cursorOf, pageQuery } from "../queries.ts";
import { type Ctx, isAdministrator, userOf } from "../request.ts";

export async function actorOf(c: Ctx): Promise<Actor> {
  if (await isAdministrator(c)) return { kind: "administrator" };
  return { kind: "user", identity: await userOf(c) };
}

export async function requireAdministrator(c: Ctx, why: string): Promise<void> {
  if ((await actorOf(c)).kind === "administrator") return;
  throw new CountersignError("forbidden", `${why}, so it needs ADMIN_TOKEN`);
}

export function idInPath(c: Ctx, name: string): string {
  return parseWith(idSchema, c.req.param(name), `the ${name} in the path`);
}

export function tenantInPath(c: Ctx): string {
  const tenantId = idInPath(c, "tenant");
  if (tenantId !== DEPLOYMENT_TENANT) return tenantId;
  const message = `"${DEPLOYMENT_TENANT}" is not a tenant, and has no members or policy`;
  throw new CountersignError("invalid_input", message);
}

/** Weak tags count, since a proxy that compresses a reply weakens its ETag. */
export function ifMatchOf(c: Ctx): IfMatch {
  const header = c.req.header("If-Match");
  if (header === undefined || header === "*") return header;
  const version = header.match(/^(?:W\/)?("?)(\d{1,15})\1$/)?.[2];
  if (version !== undefined) return Number(version);
  throw new CountersignError("invalid_input", 'If-Match must be one version, such as "12", or *');
}

export function etagOf(version: number): { ETag: string } {
  return { ETag: `"${version}"` };
}

export function answerChange(c: Ctx, policyVersion: number): Response {
  return c.json({ policyVersion }, 200, etagOf(policyVersion));
}

/** A repeated parameter is refused: using only one value would give a partial list that looks complete. */
export function readQuery<T>(c: Ctx, schema: z.ZodType<T>): T {
  const { searchParams } = new URL(c.req.url);
  const query = Object.fromEntries(searchParams);
  if (Object.keys(query).length === searchParams.size) return parseWith(schema, query, "the query");
  throw new CountersignError("invalid_input", "the query gives a parameter more than once");
}

export function pageRequestOf(c: Ctx): PageRequest {
  return readQuery(c, pageQuery);
}

export function answerPage(name: string, { items, next }: Page<unknown>): Response {
  return Response.json({ [name]: items, next: next === undefined ? null : cursorOf(next) });
}
