/** What passes between a client and a server, beside a request and its result. */
import {
  CLIENT_CAPABILITIES_META_KEY,
  LOG_LEVEL_META_KEY,
  type Progress,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { type Json, type JsonObject, objectOf, stringOf } from "../../core/protocol/json.ts";
import type { OpenSession } from "../conversation/mcp-sessions.ts";
import type { UpstreamOptions } from "./upstream.ts";

export type ClientRequest = ServerContext["mcpReq"];

const LOG_LEVELS = "debug info notice warning error critical alert emergency".split(" ");
/** What a server may ask of a client. */
const INPUT_CAPABILITIES = ["elicitation", "sampling", "roots"];
/** These describe one hop, or are the gateway's to set. */
const OWN_META = /^(progressToken$|io\.modelcontextprotocol\/|countersign\/)/;

export function metaToPass(meta: unknown): JsonObject {
  const entries = Object.entries(objectOf(meta as Json));
  return Object.fromEntries(entries.filter(([key]) => !OWN_META.test(key)));
}

/** Names what a result asks of the client, if it is not the last. */
export function inputsAskedBy(result: JsonObject): string[] | undefined {
  if (result.resultType !== "input_required") return undefined;
  const requests = Object.values(objectOf(result.inputRequests));
  const methods = new Set(requests.map((it) => stringOf(objectOf(it).method)));
  return methods.size > 0 ? [...methods] : ["another round"];
}

/** One request's progress, logs and requests for input. */
export class Relay {
  readonly #request: ClientRequest;
  readonly #envelope: JsonObject | undefined;
  #waits = 0;

  constructor(request: ClientRequest, isStateless: boolean) {
    this.#request = request;
    this.#envelope = isStateless ? objectOf(request.envelope as Json) : undefined;
  }

  waiting(expiresAt: string): void {
    const message = `waiting for a person to authorize this call, until ${expiresAt}`;
    this.#progress({ progress: this.#waits++, message });
  }

  /** Logs, progress messages and requests for input are prose, so none passes under a redaction. */
  optionsFor(isRedacted: boolean, requestState: string | undefined): UpstreamOptions {
    const { inputResponses } = this.#request;
    const declared = Object.entries(objectOf(this.#envelope?.[CLIENT_CAPABILITIES_META_KEY]));
    const capabilities = declared.filter(
      ([name]) => !isRedacted && INPUT_CAPABILITIES.includes(name),
    );
    const level = this.#envelope?.[LOG_LEVEL_META_KEY];
    return {
      stateless: {
        ...(inputResponses && { inputResponses: inputResponses as Json }),
        ...(requestState !== undefined && { requestState }),
        _meta: {
          [CLIENT_CAPABILITIES_META_KEY]: Object.fromEntries(capabilities),
          ...(level && { [LOG_LEVEL_META_KEY]: level }),
        },
      },
      onNotification: (method, params, session) => {
        if (method === "notifications/progress") this.#working(params, isRedacted);
        if (method === "notifications/message" && !isRedacted) this.#log(params, session);
      },
    };
  }

  /** MCP requires that progress only rises, so the tool's is counted from the end of the wait. */
  #working({ progress, total, message }: JsonObject, isRedacted: boolean): void {
    if (typeof progress !== "number") return;
    this.#progress({
      progress: progress + this.#waits,
      total: typeof total === "number" ? total + this.#waits : undefined,
      message: (!isRedacted && stringOf(message)) || undefined,
    });
  }

  #progress(progress: Progress): void {
    const progressToken = this.#request._meta?.progressToken;
    if (progressToken !== undefined)
      this.#notify("notifications/progress", { ...progress, progressToken });
  }

  /** A stateless client gets logs only if its request names a level. */
  #log({ level, logger, data = null }: JsonObject, { logLevel = "debug" }: OpenSession): void {
    const least = LOG_LEVELS.indexOf(
      this.#envelope ? stringOf(this.#envelope[LOG_LEVEL_META_KEY]) : logLevel,
    );
    if (least === -1 || LOG_LEVELS.indexOf(stringOf(level)) < least) return;
    this.#notify("notifications/message", { level, data, logger: stringOf(logger) || undefined });
  }

  /** It fails only if the client has left, which the request learns by its signal. */
  #notify(method: string, params: Record<string, unknown>): void {
    this.#request.notify({ method, params }).catch(() => {});
  }
}
