import * as z from "zod";
import { CliError, EXIT } from "./command.ts";

/** Longer than the gateway's slowest answer, the diagnostics of many silent servers. */
const TIMEOUT_MS = 90_000;

const errorSchema = z.object({
  error: z.object({
    code: z.string(),
    message: z.string(),
    details: z.array(z.looseObject({ path: z.string(), message: z.string() })).default([]),
  }),
});

type ErrorReply = z.output<typeof errorSchema>["error"];

/** The gateway's own refusal, as opposed to a failure to reach it. */
export class GatewayError extends CliError {
  readonly details: ErrorReply["details"];

  constructor({ code, message, details }: ErrorReply) {
    const advice = code === "unauthorized" ? "; check COUNTERSIGN_TOKEN" : "";
    super(code, message + advice, EXIT.failed);
    this.details = details;
  }
}

export interface AdminRequest {
  method?: string;
  path: string;
  headers?: Record<string, string>;
  body?: string;
  /** Sends no token, and needs none. */
  anonymous?: boolean;
  /** What it asks for is a document, which comes back as text. */
  isText?: boolean;
  /** In place of the environment's. */
  to?: { url: string; token: string };
}

/** Calls the gateway at COUNTERSIGN_URL. Throws a `GatewayError`, or a `CliError` if none answers. */
export async function callGateway<T>(request: AdminRequest, schema: z.ZodType<T>): Promise<T> {
  const { method, path, body, anonymous, to } = request;
  const url = to?.url ?? gatewayUrl();
  const headers = {
    ...request.headers,
    ...(!anonymous && { Authorization: `Bearer ${to?.token ?? token()}` }),
  };
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const unreachable = (error: Error): never => {
    const cause = signal.aborted ? `no answer in ${TIMEOUT_MS / 1000} s` : causeOf(error);
    throw new CliError("unreachable", `could not reach ${url} (${cause}); check COUNTERSIGN_URL`);
  };
  // A redirect would take the request to an address that nobody configured.
  const init = { method, headers, body, signal, redirect: "manual" } as const;
  const response = await fetch(url + path, init).catch(unreachable);
  const content = request.isText && response.ok ? response.text() : response.json();
  const reply: unknown = await content.catch((error) =>
    error instanceof SyntaxError ? undefined : unreachable(error),
  );

  if (response.ok) {
    const answer = schema.safeParse(reply);
    if (answer.success) return answer.data;
  }
  const refusal = errorSchema.safeParse(reply);
  if (refusal.success) throw new GatewayError(refusal.data.error);
  const how = response.headers.has("Location")
    ? "and redirects are not followed"
    : "but not as a Countersign gateway does";
  const message = `${url} answered ${response.status}, ${how}; check COUNTERSIGN_URL`;
  throw new CliError("not_a_gateway", message);
}

/** Every item of a list that the gateway gives a page at a time, under `name`. */
export async function listAll<T>(path: string, name: string, item: z.ZodType<T>): Promise<T[]> {
  const items: T[] = [];
  for await (const it of eachListed(path, name, item)) items.push(it);
  return items;
}

export async function* eachListed<T>(
  path: string,
  name: string,
  item: z.ZodType<T>,
): AsyncGenerator<T> {
  const pageSchema = z.looseObject({ next: z.string().nullable() });
  for (let after: string | null = ""; after !== null; ) {
    const query = after && `${path.includes("?") ? "&" : "?"}after=${after}`;
    const page: z.output<typeof pageSchema> = await callGateway({ path: path + query }, pageSchema);
    yield* z.array(item).parse(page[name]);
    after = page.next;
  }
}

export function tenantPath(tenant: string): string {
  return `/v1/admin/tenants/${encodeURIComponent(tenant)}`;
}

/** It has no default, so that a policy never goes to whatever happens to listen on some port. */
export function gatewayUrl(): string {
  const url = URL.parse(setting("COUNTERSIGN_URL", "the gateway's address"));
  if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password) {
    const message = "COUNTERSIGN_URL must start with https:// or http://, and hold no credentials";
    throw new CliError("setting", message);
  }
  return url.origin + url.pathname.replace(/\/+$/, "");
}

function token(): string {
  const value = setting("COUNTERSIGN_TOKEN", "the gateway's ADMIN_TOKEN");
  if (/^[ -~]+$/.test(value)) return value;
  throw new CliError("setting", "COUNTERSIGN_TOKEN must be one line of ASCII text");
}

function setting(name: string, meaning: string): string {
  const value = process.env[name]?.trim();
  if (value) return value;
  throw new CliError("setting", `${name} is not set; set it to ${meaning}`);
}

function causeOf({ cause }: Error): string {
  return z.object({ code: z.string() }).safeParse(cause).data?.code ?? "the connection failed";
}
