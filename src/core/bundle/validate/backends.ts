import { VENDORS } from "../../policy/agent.ts";
import { DEFAULT_TIMEOUTS } from "../../policy/spec.ts";
import { RUN_TOKEN_HEADER } from "../../protocol/runs.ts";
import { parseDuration } from "../../protocol/time.ts";
import type { Report } from "../document/problem.ts";
import { type Outline, type Part, wrote } from "./outline.ts";

const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const HEADER_VALUE = /^[\t -~]*$/;
const GATEWAY_HEADERS = [
  RUN_TOKEN_HEADER.toLowerCase(),
  ...["connection", "content-length", "content-type", "host", "transfer-encoding"],
];

export function checkBackends({ agents }: Outline, report: Report): void {
  for (const { spec, path } of agents) {
    const taken = new Map<string, string>();
    if (spec.backend?.forwardAuthorization) taken.set("authorization", "forwardAuthorization");
    const backend = { spec: spec.backend ?? {}, path: [...path, "backend"] };
    checkEndpoint(backend, "invalid_backend", taken, report);
  }
}

export function checkProviders({ agents }: Outline, report: Report): void {
  for (const { spec, path } of agents) {
    if (spec.model && !VENDORS.some((vendor) => wrote(spec.model ?? {}, vendor))) {
      report.error("invalid_model", [...path, "model"], "model needs openai, anthropic or both");
    }
    for (const vendor of VENDORS) {
      const url = spec.model?.[vendor]?.url;
      const problem = url === undefined ? undefined : findUrlProblem(url);
      if (problem) report.error("invalid_model", [...path, "model", vendor, "url"], problem);
    }
  }
}

/** An address that the gateway calls. `reserved` says who else sets which header, in lower case. */
export function checkEndpoint(
  { spec: { url, headers = {} }, path }: Part<{ url?: string; headers?: Record<string, unknown> }>,
  code: string,
  reserved: ReadonlyMap<string, string>,
  report: Report,
): void {
  const urlProblem = url === undefined ? undefined : findUrlProblem(url);
  if (urlProblem) report.error(code, [...path, "url"], urlProblem);

  const taken = new Map(reserved);
  for (const name of GATEWAY_HEADERS) taken.set(name, "the gateway");
  for (const [name, value] of Object.entries(headers)) {
    const at = [...path, "headers", name];
    const setter = taken.get(name.toLowerCase());
    taken.set(name.toLowerCase(), `the entry "${name}"`);
    if (!HEADER_NAME.test(name)) {
      report.error(code, at, `"${name}" is not a valid header name`, "key");
    } else if (setter) {
      report.error(code, at, `the header "${name}" is already set by ${setter}`, "key");
    } else if (typeof value === "string" && !HEADER_VALUE.test(value)) {
      report.error(code, at, "a header's value must be one line of ASCII text");
    }
  }
}

export function checkWebhook({ bundle }: Outline, report: Report): void {
  for (const key of ["url", "consoleUrl"] as const) {
    const url = bundle.webhook?.[key];
    const problem = url === undefined ? undefined : findUrlProblem(url);
    if (problem) report.error("invalid_webhook", ["webhook", key], problem);
  }
}

export function checkAuditSink({ bundle }: Outline, report: Report): void {
  const sink = { spec: bundle.auditSink ?? {}, path: ["auditSink"] };
  checkEndpoint(sink, "invalid_audit_sink", new Map(), report);
}

export function findUrlProblem(text: string): string | undefined {
  if (!/^https?:\/\//i.test(text) || !URL.canParse(text)) {
    return "url must be a whole address that starts with http:// or https://";
  }
  const { username, password } = new URL(text);
  return username || password
    ? "url must not hold credentials; send them in a header, as {secret: BACKEND_NAME}"
    : undefined;
}

export function checkTimeouts({ agents }: Outline, report: Report): void {
  for (const { spec, path } of agents) {
    if (wrote(spec, "approvals")) continue;
    if (wrote(spec, "deferAfter")) {
      if (!spec.backend?.forwardAuthorization) continue;
      const message =
        "deferAfter cannot stand beside forwardAuthorization: the user's token will have expired by the time that a call is resumed; remove either";
      report.error("invalid_backend", [...path, "deferAfter"], message, "key");
      continue;
    }
    const { runTimeout, authorizeTimeout } = { ...DEFAULT_TIMEOUTS, ...spec };
    const runMs = parseDuration(runTimeout ?? "");
    const authorizeMs = parseDuration(authorizeTimeout ?? "");
    if (runMs === undefined || authorizeMs === undefined || runMs >= authorizeMs) continue;
    const key = wrote(spec, "runTimeout") ? "runTimeout" : "authorizeTimeout";
    const message = `runTimeout (${runTimeout}) is shorter than authorizeTimeout (${authorizeTimeout}), so a run would end while a person may still answer; change either, or set deferAfter`;
    report.error("run_timeout_too_short", [...path, key], message);
  }
}
