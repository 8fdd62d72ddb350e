import {
  Client,
  ProtocolError,
  SdkHttpError,
  StreamableHTTPClientTransport,
} from "@modelcontextprotocol/client";
import * as z from "zod";
import {
  isJsonObject,
  type Json,
  type JsonObject,
  objectOf,
  stringOf,
} from "../../core/protocol/json.ts";
import { LIMITS } from "../../core/protocol/limits.ts";
import { objectsIn } from "../../core/protocol/transcript.ts";
import { CliError } from "../command.ts";
import { ownManifest } from "../own-package.ts";
import type { FoundTool, Source } from "./source.ts";

const TIMEOUT_MS = 30_000;
/** Anything shorter may be an ordinary word, such as the name of an environment. */
const SECRET_LENGTH = 12;

/** The SDK's own schema refuses a whole list for one tool that strays from it. */
const pageSchema = z.object({ tools: z.array(z.unknown()), nextCursor: z.string().nullish() });

class TooManyPagesError extends Error {}

export async function fromMcp(address: string, givenHeaders: string[]): Promise<Source> {
  const url = URL.parse(address);
  if (!url || url.username || url.password) {
    const message = "the server's address must be a URL with no credentials; send them in --header";
    throw new CliError("usage", message);
  }
  const headers = readHeaders(givenHeaders);
  const publicUrl = url.origin + url.pathname;
  const listed = await listTools(url, headers).catch((error) => {
    throw new CliError("mcp", `the MCP server at ${publicUrl} ${explain(error)}`);
  });

  const warnings = url.search
    ? ["the URL's query may hold a key, so it is left out; add back what is no secret"]
    : [];
  const values = [
    ...headers.flatMap(({ value }) => value.split(" ")),
    ...url.searchParams.values(),
  ];
  const hidden = values.filter((value) => value.length >= SECRET_LENGTH);
  const tools = listed.map(toFound).flatMap((tool) => {
    const quotes = (part: unknown): boolean =>
      hidden.some((value) => JSON.stringify(part).includes(JSON.stringify(value).slice(1, -1)));
    if (!quotes(tool)) return tool;
    const isNamed = quotes(tool.name);
    const what = isNamed ? "a tool" : `the description and schema of "${tool.name}"`;
    warnings.push(`left out ${what}, in which the server repeats a value that it was sent`);
    return isNamed ? [] : { name: tool.name };
  });

  const named = Object.fromEntries(headers.map(({ name, secret }) => [name, { secret }]));
  const server = {
    name: url.hostname,
    url: publicUrl,
    ...(headers.length > 0 && { headers: named }),
  };
  return { tools, mcp: [server], secrets: headers.map(({ secret }) => secret), warnings };
}

/** Some servers refuse `server/discover` with 401, but serve `initialize`. */
function listTools(url: URL, headers: SecretHeader[]): Promise<JsonObject[]> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  return listToolsIn("auto", url, headers, signal).catch((error: unknown) => {
    if (!(error instanceof SdkHttpError)) throw error;
    return listToolsIn("legacy", url, headers, signal);
  });
}

async function listToolsIn(
  mode: "auto" | "legacy",
  url: URL,
  headers: SecretHeader[],
  signal: AbortSignal,
): Promise<JsonObject[]> {
  const client = new Client(
    { name: "countersign", version: ownManifest().version },
    { versionNegotiation: { mode } },
  );
  const transport = new StreamableHTTPClientTransport(url, {
    // A redirect would carry the headers to an address that nobody named.
    requestInit: { headers: headers.map(({ name, value }) => [name, value]), redirect: "manual" },
  });
  const options = { signal, timeout: TIMEOUT_MS };
  signal.addEventListener("abort", () => transport.close());
  try {
    await client.connect(transport, options);
    if (!client.getServerCapabilities()?.tools) return [];
    const pages: JsonObject[][] = [];
    for (let params = {}; pages.length < LIMITS.mcpListPages; ) {
      const page = await client.request({ method: "tools/list", params }, pageSchema, options);
      pages.push(objectsIn(page.tools as Json));
      if (!page.nextCursor) return pages.flat();
      params = { cursor: page.nextCursor };
    }
    throw new TooManyPagesError();
  } finally {
    // A 2025 server keeps a session until it is told. One that cannot be told expires it.
    await transport.terminateSession().catch(() => {});
    await client.close();
  }
}

function toFound({ name, description, inputSchema, annotations }: JsonObject): FoundTool {
  return {
    name: stringOf(name),
    description: stringOf(description) || undefined,
    inputSchema: isJsonObject(inputSchema) ? inputSchema : undefined,
    claimsReadOnly: objectOf(annotations).readOnlyHint === true,
  };
}

/** In our own words, since the SDK's quote the server's reply, which may repeat a header. */
function explain(error: unknown): string {
  if (error instanceof SdkHttpError) {
    const { status } = error;
    if (status === 401 || status === 403) return `answered ${status}; send its key with --header`;
    return `answered ${status}${status < 400 ? ", and redirects are not followed" : ""}`;
  }
  if (error instanceof ProtocolError) return `refused to list its tools (error ${error.code})`;
  if (error instanceof TooManyPagesError) {
    return `needs more than the limit of ${LIMITS.mcpListPages} pages for its list`;
  }
  return `could not be reached, or did not speak Streamable HTTP within ${TIMEOUT_MS / 1000} s`;
}

export interface SecretHeader {
  name: string;
  value: string;
  /** What the bundle says in place of the value. */
  secret: string;
}

/** Reads `Name: value`, or `Name` alone with the value in the secret's own environment variable. */
function readHeaders(given: string[]): SecretHeader[] {
  const headers = given.map(readHeader);
  if (new Set(headers.map(({ secret }) => secret)).size === headers.length) return headers;
  throw new CliError("usage", "--header gives the same header twice");
}

/** No message quotes the argument, which may be a token that lacks its header's name. */
function readHeader(text: string): SecretHeader {
  const [, name, written] = /^([\w-]+)(?::(.*))?$/s.exec(text.trim()) ?? [];
  const secret = `BACKEND_MCP_${name?.toUpperCase().replaceAll("-", "_")}`;
  const value = (written ?? process.env[secret])?.trim();
  if (!name || !value) {
    const message =
      '--header must be "Name: value", or the name alone with the value in the variable BACKEND_MCP_<NAME>';
    throw new CliError("usage", message);
  }
  if (/^[ -~]+$/.test(value)) return { name, value, secret };
  throw new CliError("usage", `the value of the header ${name} must be one line of ASCII text`);
}
