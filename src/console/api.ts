import { CountersignError, type ErrorBody, unavailable } from "../core/protocol/errors.ts";

const TIMEOUT_MS = 30_000;

export interface Sending {
  /** A string is sent as it is, anything else as JSON. */
  body?: unknown;
  headers?: Record<string, string>;
  /** How long the reply may take to begin. */
  patienceMs?: number;
}

/** The gateway's public API. Whatever goes wrong is thrown as a `CountersignError`. */
export interface Api {
  get<T>(path: string): Promise<T>;
  /** Gives `undefined` for a reply with no body. */
  send<T = undefined>(method: string, path: string, sending?: Sending): Promise<T>;
  /** For a reply that is text, or whose headers matter. */
  request(method: string, path: string, sending?: Sending): Promise<Response>;
}

export interface Bearer {
  token(): string;
  /** Resolves to whether there is now a newer token. Rejects if that may yet succeed. */
  replace(refused: string): Promise<boolean>;
  onExpired(): void;
}

/** A plain token is used as it is, and never renewed. */
export function createApi(credential?: string | Bearer): Api {
  const bearer = typeof credential === "string" ? fixedBearer(credential) : credential;

  async function request(method: string, path: string, sending: Sending = {}): Promise<Response> {
    const token = bearer?.token();
    let response = await fetchWith(token, method, path, sending);
    // A 401 comes before anything is done, so even an answer is safe to send again.
    if (response.status === 401 && token && (await bearer?.replace(token))) {
      response = await fetchWith(bearer?.token(), method, path, sending);
    }
    if (response.ok) return response;
    if (response.status === 401) bearer?.onExpired();
    throw await errorOf(response);
  }

  async function send<T>(method: string, path: string, sending?: Sending): Promise<T> {
    const response = await request(method, path, sending);
    if (response.status === 204) return undefined as T;
    return response.json().catch(() => {
      throw unavailable("the gateway's reply could not be read");
    });
  }

  return { get: (path) => send("GET", path), send, request };
}

function fixedBearer(token: string): Bearer {
  return { token: () => token, replace: async () => false, onExpired() {} };
}

async function fetchWith(
  token: string | undefined,
  method: string,
  path: string,
  { body, headers, patienceMs = TIMEOUT_MS }: Sending,
): Promise<Response> {
  const silence = new AbortController();
  const timer = setTimeout(() => silence.abort(), patienceMs);
  try {
    return await fetch(path, {
      method,
      headers: { ...headers, ...(token && { Authorization: `Bearer ${token}` }) },
      body: typeof body === "string" ? body : JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.any([silence.signal, AbortSignal.timeout(TIMEOUT_MS)]),
    });
  } catch {
    throw unavailable("could not reach the gateway");
  } finally {
    clearTimeout(timer);
  }
}

async function errorOf(response: Response): Promise<CountersignError> {
  const body: { error?: ErrorBody } | null = await response.json().catch(() => null);
  const error = body?.error;
  if (error?.code) return new CountersignError(error.code, error.message, error.details);
  return unavailable(`the gateway answered ${response.status}`);
}
