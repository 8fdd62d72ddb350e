import type * as z from "zod";

export const TOKENS = {
  user: "A user's JWT, from one of AUTH_ISSUERS.",
  run: "A run token. It can ask, and never answer.",
  program: "A key for programs. It can ask, and never answer.",
  admin: "ADMIN_TOKEN.",
};

/** JSON of that schema, or another media type with the schema of its text or of each event. */
export type Content = z.ZodType | { mediaType: string; schema: z.ZodType };

/** A description alone is a reply with no body. */
export type Reply = string | [description: string, content: Content];

export interface Operation {
  /** Such as `POST /v1/can`. */
  route: `${"GET" | "PUT" | "POST" | "DELETE"} /${string}`;
  id: string;
  summary: string;
  /** Any one of these will do. With none, the route is public. */
  tokens: (keyof typeof TOKENS)[];
  query?: z.ZodType[];
  /** By name, with what each means. */
  headers?: Record<string, string>;
  body?: Content;
  /** By status. Errors need no entry. */
  replies: Record<number, Reply>;
  /** Set if its errors are not in the gateway's own shape. */
  error?: Reply;
}
