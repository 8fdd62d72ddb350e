/** A tenant's hash chain, and what is signed about it. docs/reference/audit.md is the specification. */
import * as z from "zod";
import { sha256, toHex } from "../protocol/text.ts";

/** The hex digits of an event's hash that a checkpoint lists, to show which event is at fault. */
export const TAG_LENGTH = 6;

const hash = z.string().regex(/^[0-9a-f]{64}$/);
const count = z.int().min(0);
const about = { version: z.literal(1), tenant: z.string(), at: z.iso.datetime() };

export const statementSchema = z.discriminatedUnion("type", [
  z.object({
    ...about,
    type: z.literal("checkpoint"),
    /** The head before this checkpoint's events. */
    previous: hash,
    /** How many events the chain has had, up to `head`. */
    size: count,
    head: hash,
    /** The latest `at` among them. */
    newest: z.iso.datetime(),
    tags: z.string(),
  }),
  /** Retention deleted all that `checkpoint` covers, since it was from before `before`. */
  z.object({
    ...about,
    type: z.literal("pruned"),
    before: z.iso.datetime(),
    checkpoint: z.string(),
  }),
  /** Where the chain stood when it was read, so that an export cannot be cut short. */
  z.object({ ...about, type: z.literal("end"), size: count, head: hash }),
]);

export type Statement = z.output<typeof statementSchema>;
export type Checkpoint = Extract<Statement, { type: "checkpoint" }>;

/** What is hashed and exported. Stored text may be spaced or escaped otherwise. */
export function lineOf(event: object): string {
  return JSON.stringify(event);
}

export async function firstHead(tenant: string): Promise<string> {
  return toHex(await sha256(`countersign-audit-1 ${tenant}`));
}

export function tagOf(eventHash: Uint8Array): string {
  return toHex(eventHash.subarray(0, TAG_LENGTH / 2));
}

/** The head after each of these events. */
export async function extend(head: string, eventHashes: Uint8Array[]): Promise<string[]> {
  const pair = new Uint8Array(64);
  pair.set(Array.from(head.match(/../g) ?? [], (byte) => Number.parseInt(byte, 16)));
  const heads: string[] = [];
  for (const eventHash of eventHashes) {
    pair.set(eventHash, 32);
    const next = new Uint8Array(await crypto.subtle.digest("SHA-256", pair));
    pair.set(next);
    heads.push(toHex(next));
  }
  return heads;
}

/** The reply of `GET …/audit/seal`. */
export const sealStatusSchema = z.object({
  /** Whether AUDIT_SIGNING_KEY is set. */
  sealing: z.boolean(),
  /** How many events have been sealed, and how many of those retention has deleted. */
  size: count,
  pruned: count,
  sealedAt: z.iso.datetime().optional(),
  /** The cursor of the last sealed event. */
  through: z.string(),
  /** Signed, for the first and the last line of an export's statements. */
  statements: z.object({ pruned: z.string().optional(), end: z.string().optional() }),
});

export type SealStatus = z.output<typeof sealStatusSchema>;
