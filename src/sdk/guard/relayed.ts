import { CountersignError } from "../../core/protocol/errors.ts";
import { RUN_TOKEN_HEADER } from "../../core/protocol/runs.ts";
import { gatewayAt } from "./gateway.ts";
import { createRun, type Run } from "./run.ts";
import { gatewayUrl } from "./settings.ts";

type WebHeaders = { get(name: string): string | null };
type NodeHeaders = Record<string, string | string[] | undefined>;

export interface RelayedOptions {
  /** The agent's name in the bundle. A run of any other agent is refused. */
  agent: string;
  /** The gateway's request to this backend: a web `Request`, or Node's or Express's. */
  request: { headers: WebHeaders | NodeHeaders };
  /** The gateway's address. Default: `COUNTERSIGN_URL`. */
  url?: string | undefined;
}

/** The run that the gateway opened before it called this backend. The gateway ends it, too. */
export function relayed({ agent, request: { headers }, url }: RelayedOptions): Run {
  const token = isWeb(headers)
    ? headers.get(RUN_TOKEN_HEADER)
    : headers[RUN_TOKEN_HEADER.toLowerCase()];
  if (typeof token !== "string" || token === "") {
    throw new CountersignError(
      "unauthorized",
      `this request has no ${RUN_TOKEN_HEADER} header, so it did not come through the gateway; ` +
        "send chat messages to the gateway, or open a run with attach()",
    );
  }
  return createRun({ gateway: gatewayAt(gatewayUrl(url), token), agent });
}

function isWeb(headers: WebHeaders | NodeHeaders): headers is WebHeaders {
  return typeof headers.get === "function";
}
