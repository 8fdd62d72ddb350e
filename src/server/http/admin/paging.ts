import type * as z from "zod";
import { CountersignError } from "../../../core/protocol/errors.ts";
import { parseWith } from "../../../core/protocol/parse.ts";
import type { Page, PageRequest } from "../../db/page.ts";
import type { Ctx } from "../context.ts";
import { cursorOf, pageQuery } from "../queries.ts";

/** Heeding only one of two values would pass off part of a list as all that matches. */
export function readQuery<T>(c: Ctx, schema: z.ZodType<T>): T {
  const { searchParams } = new URL(c.req.url);
  const query = Object.fromEntries(searchParams);
  if (Object.keys(query).length === searchParams.size) return parseWith(schema, query, "the query");
  throw new CountersignError("invalid_input", "the query gives a parameter more than once");
}

export function pageRequestOf(c: Ctx): PageRequest {
  return readQuery(c, pageQuery);
}

export function answerPage(name: string, { items, next }: Page<object>): Response {
  return Response.json({ [name]: items, next: next === undefined ? null : cursorOf(next) });
}
