import { toJsonPath } from "../../core/cel/query/json-path.ts";
import { storable } from "../../core/cel/query/leaf.ts";
import { CountersignError, misconfigured } from "../../core/protocol/errors.ts";
import type { PermissionScope } from "../../core/protocol/scope.ts";
import { SETTINGS } from "./row-security.ts";

/** The options of `withScope`. */
export interface WithScopeOptions {
  /** A role to take for the transaction, where the connection's own bypasses row-level security. */
  role?: string;
}

const APPLY = `SELECT current_user AS role,
  (SELECT rolsuper OR rolbypassrls FROM pg_catalog.pg_roles WHERE rolname = current_user) AS bypasses,
  set_config('${SETTINGS.tenant}', $1, true),
  set_config('${SETTINGS.resourceType}', $2, true),
  set_config('${SETTINGS.path}', $3, true) IS NULL,
  set_config('${SETTINGS.variables}', $4, true) IS NULL`;

const handles = new WeakSet<PgConnection>();

/**
 * Runs `work` in a Postgres transaction in which tables under `rowSecuritySql` hold only the
 * scope's rows. `db` is a pg `Pool`, a pg `Client` or PGlite; `work` gets the driver's own `query`.
 * @example
 * ```ts
 * import { type PermissionScope, withScope } from "countersign/scope";
 * import type { Pool } from "pg";
 *
 * const visibleOrders = (pool: Pool, scope: PermissionScope) =>
 *   withScope(pool, scope, (db) => db.query("SELECT * FROM orders"));
 * ```
 */
export async function withScope<Db extends PgConnection, T>(
  db: Db,
  scope: PermissionScope,
  work: (transaction: Pick<Db, "query">) => Promise<T>,
  { role }: WithScopeOptions = {},
): Promise<T> {
  if (handles.has(db)) {
    throw new CountersignError(
      "invalid_input",
      "withScope cannot be nested in its own transaction",
    );
  }
  const { path, variables } = toJsonPath(scope);
  const settings = [storable(scope.tenantId), scope.resourceType, path, JSON.stringify(variables)];

  return inTransaction(db, async (connection) => {
    if (role !== undefined) await connection.query("SELECT set_config('role', $1, true)", [role]);
    const { rows } = await connection.query(APPLY, settings);
    refuseBypass(rows[0] as RoleRow);
    return lend(connection, work);
  });
}

interface RoleRow {
  role: string;
  bypasses: boolean;
}

function refuseBypass({ role, bypasses }: RoleRow): void {
  if (bypasses === false) return;
  throw misconfigured(
    `the Postgres role "${role}" is a superuser or has BYPASSRLS, so it bypasses row-level security; connect as another role, or pass one to withScope as { role }`,
  );
}

/** The handle stops working when `work` ends, or a late query would run under the connection's next scope. */
async function lend<T>(
  connection: PgConnection,
  work: (handle: PgConnection) => Promise<T>,
): Promise<T> {
  let open = true;
  let unconfirmed = 0;
  const handle: PgConnection = {
    async query(...query) {
      if (!open) {
        const message = "this withScope transaction has ended; await every query inside it";
        throw new CountersignError("invalid_input", message);
      }
      unconfirmed++;
      const result = await connection.query(...query);
      unconfirmed--;
      return result;
    },
  };
  handles.add(handle);
  let result: T;
  try {
    result = await work(handle);
  } finally {
    open = false;
  }
  // After an error that `work` swallowed, COMMIT would roll back and report success. This throws.
  if (unconfirmed > 0) await connection.query("SELECT 1");
  return result;
}

/** A pg `Client`, a pooled one, or a PGlite transaction. No driver is imported. */
export interface PgConnection {
  query(text: string, params?: unknown[]): Promise<{ rows: unknown[] }>;
}

interface PooledConnection extends PgConnection {
  release(destroy?: boolean): void;
  on(event: "error", listener: () => void): unknown;
  off(event: "error", listener: () => void): unknown;
}

interface Pool extends PgConnection {
  totalCount: number;
  connect(): Promise<PooledConnection>;
}

interface Embedded extends PgConnection {
  transaction<T>(work: (connection: PgConnection) => Promise<T>): Promise<T>;
}

type Work<T> = (connection: PgConnection) => Promise<T>;

/** The last transaction that each unpooled client was given. */
const queues = new WeakMap<PgConnection, Promise<unknown>>();

/** Runs `work` in a transaction that has a connection to itself. */
function inTransaction<T>(db: PgConnection | Pool | Embedded, work: Work<T>): Promise<T> {
  if ("transaction" in db) return db.transaction(work);
  if ("totalCount" in db) return onPool(db, work);
  // Interleaved on one connection, two transactions would run under each other's scope.
  const result = Promise.resolve(queues.get(db)).then(() => transact(db, work));
  queues.set(db, Promise.allSettled([result]));
  return result;
}

async function onPool<T>(pool: Pool, work: Work<T>): Promise<T> {
  const connection = await pool.connect();
  let broken = false;
  const markBroken = (): void => {
    broken = true;
  };
  // Without a listener, a connection that drops while it is checked out ends the process.
  connection.on("error", markBroken);
  try {
    return await transact(connection, work, markBroken);
  } finally {
    connection.release(broken);
    connection.off("error", markBroken);
  }
}

async function transact<T>(
  connection: PgConnection,
  work: Work<T>,
  onFailedRollback?: () => void,
): Promise<T> {
  try {
    await connection.query("BEGIN");
    const result = await work(connection);
    await connection.query("COMMIT");
    return result;
  } catch (error) {
    await connection.query("ROLLBACK").catch(() => onFailedRollback?.());
    throw error;
  }
}
