import type { AuditEvent } from "../../src/core/audit/event.ts";
import { countersign } from "./cli.ts";
import type { Gateway } from "./gateway.ts";

/** Gives a gateway a past: each event takes the place in the log that it would have had on time. */
export async function storeEvents({ db }: Gateway, events: AuditEvent[]): Promise<void> {
  const inOrder = events.toSorted((a, b) => a.at.localeCompare(b.at));
  const rows = inOrder.map((event, n) => [Date.parse(event.at) * 1000 + (n % 1000), event]);
  await db
    .prepare(
      "insert into audit_events (seq, event) select value ->> 0, value ->> 1 from json_each(?)",
    )
    .bind(JSON.stringify(rows))
    .run();
}

/** Runs `countersign audit …` against a gateway. */
export function auditCommand({ url, adminToken }: Gateway, ...args: string[]) {
  return countersign(["audit", ...args], {
    env: { COUNTERSIGN_URL: url, COUNTERSIGN_TOKEN: adminToken },
  });
}

export async function verifyLive(
  gateway: Gateway,
  tenant: string,
  keys: string[],
  ...more: string[]
) {
  const flags = ["--tenant", tenant, ...keys.flatMap((key) => ["--key", key]), ...more];
  const { code, stdout } = await auditCommand(gateway, "verify", "--json", ...flags);
  return { code, ...JSON.parse(stdout) };
}
