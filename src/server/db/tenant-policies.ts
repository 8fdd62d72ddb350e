import { and, eq, ne } from "drizzle-orm";
import { type Subject, versionOf } from "./documents.ts";
import { query, TIMEOUT_MS } from "./query.ts";
import { changes, pieces } from "./schema.ts";

export function policySubject(tenantId: string): Subject {
  return { type: "policy", tenantId, id: "" };
}

/** The id of the change that wrote a tenant's policy, and its JSON unless that id is `knownId`. */
export async function readPolicyUnlessKnown(
  db: D1Database,
  tenantId: string,
  asOf: number,
  knownId = "",
): Promise<{ id: string; json: string } | undefined> {
  const rows = await query(db, TIMEOUT_MS.lookup, (orm) =>
    orm
      .select({ id: changes.id, content: pieces.content })
      .from(changes)
      .leftJoin(
        pieces,
        and(ne(changes.id, knownId), eq(pieces.version, changes.version), eq(pieces.form, "json")),
      )
      .where(eq(changes.version, versionOf(policySubject(tenantId), asOf)))
      .orderBy(pieces.position),
  );
  const [first] = rows;
  return first && { id: first.id, json: rows.map(({ content }) => content ?? "").join("") };
}
