import { BACKEND_KEY_HEADER } from "../../core/protocol/runs.ts";
import { gatewayAt, send } from "./gateway.ts";
import { readOpenedRun } from "./replies.ts";
import { type OwnedRun, ownRun } from "./run.ts";
import { gatewayUrl, requireSetting } from "./settings.ts";

export interface AttachOptions {
  /** The agent's name in the bundle. */
  agent: string;
  /** The user's JWT. */
  token: string;
  /** The conversation on which the user is asked. */
  threadId: string;
  /** Aborting it ends the run. */
  signal?: AbortSignal | undefined;
  /** The gateway's address. Default: `COUNTERSIGN_URL`. */
  url?: string | undefined;
  /** The secret that the agent's `attach` names. Default: `COUNTERSIGN_BACKEND_KEY`. */
  key?: string | undefined;
}

export type AttachedRun = OwnedRun;

/** Opens a run for a backend that keeps its own chat transport. */
export async function attach(options: AttachOptions): Promise<AttachedRun> {
  const { agent, token, threadId, signal } = options;
  const url = gatewayUrl(options.url);
  const asUser = gatewayAt(url, token, {
    [BACKEND_KEY_HEADER]: requireSetting("key", options.key),
  });
  signal?.throwIfAborted();
  const body = JSON.stringify({ agent, threadId });
  const opened = readOpenedRun(await send(asUser, { path: "/v1/runs", body }));
  return ownRun(url, agent, opened, { signal });
}
