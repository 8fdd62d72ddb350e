import type { Audited, EventDraft } from "../../core/decisions/asker.ts";
import { digestOf } from "../../core/protocol/digest.ts";
import type { Env } from "../settings/env.ts";
import { callTenant } from "./client.ts";

/** A request's body. Its sender may repeat it under the same `requestId`. */
export interface Repeatable {
  requestId?: string | undefined;
}

/** Resolves once the events, which are all of one tenant, are durable. */
export async function recordEvents(
  env: Env,
  drafts: readonly EventDraft[],
  request?: Repeatable,
): Promise<void> {
  const [first] = drafts;
  if (!first) return;
  const id = await idOf(drafts, request);
  const events = drafts.map((draft, at) => ({
    id: id ? `${id}:${at}` : crypto.randomUUID(),
    ...draft,
  }));
  await callTenant(env, first.tenantId, (tenant) => tenant.record(...events), {
    retry: true,
  });
}

/** The log keeps one event for each id. A reused `requestId` cannot hide another question or answer. */
async function idOf(
  drafts: readonly EventDraft[],
  request?: Repeatable,
): Promise<string | undefined> {
  if (request?.requestId === undefined) return undefined;
  return digestOf(JSON.stringify([request, drafts.map(({ at: _, ...timeless }) => timeless)]));
}

/** Gives the answer only when its events are stored. */
export async function onRecord<T>(
  env: Env,
  { answer, events }: Audited<T>,
  request?: Repeatable,
): Promise<T> {
  await recordEvents(env, events, request);
  return answer;
}
