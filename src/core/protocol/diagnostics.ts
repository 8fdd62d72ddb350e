import * as z from "zod";

export const DIAGNOSTICS_PATH = "/v1/admin/diagnostics";

export const diagnosticResultSchema = z.object({
  /** Such as `settings` or `backends`. Open, so that an older command can show a newer check. */
  check: z.string(),
  status: z.enum(["ok", "warning", "failed", "skipped"]),
  message: z.string(),
  repair: z.string().optional(),
});

/** The result of one check of a deployment. It never holds a secret's value. */
export type DiagnosticResult = z.output<typeof diagnosticResultSchema>;

/** For a setting that the gateway has refused. `path` is such as `AUTH_ISSUERS[0].audience`. */
export function settingFailure(problem: { path: string; message: string }): DiagnosticResult {
  const { path, message } = problem;
  return resultsOf("settings").failed(`${path} ${message}`, setIt(path.replace(/\W.*/s, "")));
}

function setIt(name: string): string {
  if (["DB", "CONVERSATIONS", "TENANTS"].includes(name)) {
    return "copy the binding from the wrangler.toml that `countersign init` writes, and deploy again";
  }
  if (["AUDIT_ARCHIVE", "AUDIT_QUEUE"].includes(name)) {
    return "bind it in wrangler.toml as docs/guides/audit.md shows, and deploy again";
  }
  return ["AUTH_ISSUERS", "ALLOWED_ORIGINS", "JURISDICTION"].includes(name)
    ? `set ${name} under [vars] in wrangler.toml and deploy again; locally, set it in .dev.vars`
    : putSecret(name);
}

export function putSecret(name: string): string {
  return `run \`npx wrangler secret put ${name}\`; locally, set it in .dev.vars`;
}

type Reporter = (message: string, repair?: string) => DiagnosticResult;

/** Builds the results of one check. */
export function resultsOf(check: string): Record<DiagnosticResult["status"], Reporter> {
  const as =
    (status: DiagnosticResult["status"]): Reporter =>
    (message, repair) => ({ check, status, message, repair });
  return { ok: as("ok"), warning: as("warning"), failed: as("failed"), skipped: as("skipped") };
}
