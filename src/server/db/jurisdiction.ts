/**
 * An object's id depends on its jurisdiction. Under another one, every conversation and tenant would
 * be a new and empty object, with no pending calls and no totals.
 */
import { eq, notExists } from "drizzle-orm";
import { CountersignError } from "../../core/protocol/errors.ts";
import { type Env, jurisdictionSchema } from "../settings/settings.ts";
import { query, TIMEOUT_MS } from "./query.ts";
import { changes, fixedSettings } from "./schema.ts";

const NAME = "JURISDICTION";
const NONE = "";

/** Records the setting while nothing is published. After that, throws if it has changed. */
export async function fixJurisdiction(env: Env): Promise<void> {
  const value = wantedBy(env);
  const stored = await readStored(env.DB);
  if (stored.value !== value && stored.isInUse) {
    const change = changeFrom(stored.value);
    throw new CountersignError("capability_unavailable", `${NAME} ${change.message}`, [change]);
  }
  if (stored.value === value) return;
  await query(env.DB, TIMEOUT_MS.transfer, (orm) =>
    orm
      .insert(fixedSettings)
      .values({ name: NAME, value })
      .onConflictDoUpdate({
        target: fixedSettings.name,
        set: { value },
        setWhere: notExists(orm.select().from(changes)),
      }),
  );
}

interface Change {
  path: string;
  message: string;
}

/** What `fixJurisdiction` would refuse. It writes nothing. */
export async function findJurisdictionChange(env: Env): Promise<Change | undefined> {
  const { value, isInUse } = await readStored(env.DB);
  return isInUse && value !== wantedBy(env) ? changeFrom(value) : undefined;
}

function wantedBy(env: Env): string {
  return jurisdictionSchema.parse(env.JURISDICTION) ?? NONE;
}

/** A deployment with no record, such as one of 0.1.0, has no jurisdiction. */
async function readStored(db: D1Database): Promise<{ value: string; isInUse: boolean }> {
  const [[setting], [change]] = await query(db, TIMEOUT_MS.lookup, (orm) =>
    orm.batch([
      orm.select().from(fixedSettings).where(eq(fixedSettings.name, NAME)),
      orm.select({ version: changes.version }).from(changes).limit(1),
    ]),
  );
  return { value: setting?.value ?? NONE, isInUse: change !== undefined };
}

function changeFrom(stored: string): Change {
  const as = stored === NONE ? "unset" : `"${stored}"`;
  const message = `must stay ${as}, as it was at the first publish: Durable Objects cannot move, so another jurisdiction needs a new deployment`;
  return { path: NAME, message };
}
