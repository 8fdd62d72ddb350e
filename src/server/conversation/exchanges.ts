/** What the model proxy asks of a conversation, where that needs the policy or a wait. */
import {
  type Arrival,
  type Exchange,
  noteWaiting,
  type Offer,
  openExchange,
  resumeExchange,
  toolsToOffer,
} from "../../core/model-proxy/exchanges.ts";
import type { RecalledReply } from "../../core/model-proxy/stored-reply.ts";
import type { RunSettings } from "../../core/policy/agent.ts";
import type { Identity } from "../../core/protocol/identity.ts";
import type { Submission } from "../../core/runs/attempts.ts";
import type { ToolListing } from "../../core/runs/discover.ts";
import type { Batch } from "../../core/runs/orchestrator.ts";
import type { Caller } from "../../core/runs/run.ts";
import { attachRun } from "../../core/runs/runs.ts";
import { loadPolicyContext } from "../db/policy-cache.ts";
import type { Host } from "./host.ts";

/** A run token's run, or the program to open one for. */
export type RunSource =
  { runId: string } | { caller: Caller; settings: RunSettings; policyVersion: number };

export interface RecallRequest {
  /** A run's id, or the program's identity. */
  of: string | Identity;
  agent: string;
  keys: string[];
  offers: Offer[];
}

export interface Recollection {
  identity: Identity;
  replies: RecalledReply[];
  listing: ToolListing;
}

/** It writes nothing, so that the provider is asked without waiting for storage. */
export async function recall(host: Host, request: RecallRequest): Promise<Recollection> {
  const { of, agent, keys, offers } = request;
  const identity = typeof of === "string" ? host.identityOf(of) : of;
  const policyContext = await loadPolicyContext(host.env, identity);
  const listing = toolsToOffer(host.exchanges, policyContext, agent, offers);
  return { identity, listing, replies: host.exchanges.findReplies(keys) };
}

export interface OpenRequest extends Pick<Exchange, "id" | "historyKey"> {
  source: RunSource;
  arrival: Arrival;
}

export function open(host: Host, { source, arrival, ...names }: OpenRequest): string {
  return host.transact((tx) => {
    const run =
      "runId" in source
        ? source.runId
        : (): string => attachRun(tx, source.caller, source.settings, source.policyVersion).id;
    return openExchange(tx, host.exchanges, { ...names, ...arrival }, run);
  });
}

export async function submitTogether(
  host: Host,
  exchange: Exchange,
  submissions: Submission[],
): Promise<Batch> {
  host.transact((tx) => resumeExchange(tx, host.exchanges, exchange, submissions));
  const batch = await host.orchestrator.submitTogether(submissions);
  if ("parked" in batch) {
    const attempts = submissions.map(({ attempt }) => attempt);
    host.transact((tx) => noteWaiting(tx, host.exchanges, exchange, attempts));
  }
  return batch;
}
