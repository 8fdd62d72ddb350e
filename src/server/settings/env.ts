/** The Worker's bindings, as Cloudflare hands them over: nothing here has been checked yet. */
export interface Env {
  DB: D1Database;
  CONVERSATIONS: DurableObjectNamespace;
  TENANTS: DurableObjectNamespace;
  /** Static assets, with the console under /console/. Nothing else needs it. */
  ASSETS?: Fetcher;
  AUTH_ISSUERS?: unknown;
  ADMIN_TOKEN?: string;
  RUN_TOKEN_SECRET?: string;
  /** Still accepted, so that the secret can be changed while runs are open. */
  RUN_TOKEN_SECRET_PREVIOUS?: string;
  ALLOWED_ORIGINS?: string;
  RATE_LIMIT?: string | number;
  TRANSCRIPT_RETENTION?: string;
  AUDIT_RETENTION?: string;
  LOG_REQUESTS?: string;
  [backendSecret: `BACKEND_${string}`]: string | undefined;
}
