import { CountersignError, type ResumeState } from "../../core/protocol/errors.ts";
import type { ResumedRunReply } from "../../core/protocol/runs.ts";
import { runContextOf } from "../../core/runs/discover.ts";
import { findResumable, NO_SUCH_RESUME_ID, resumeAttached } from "../../core/runs/resume.ts";
import { loadPolicyContext } from "../db/policy-cache.ts";
import { admit } from "./admit.ts";
import { toOpenedRun } from "./backend.ts";
import type { Host } from "./host.ts";

/** Opens an attached run for an approved call, if its principal may still use the agent. */
export async function openResumedRun(
  host: Host,
  agentName: string,
  resumeId: string,
  keyId: string | undefined,
): Promise<ResumedRunReply | ResumeState> {
  const { env } = host;
  if (keyId !== undefined && keyId !== host.store.identity()?.keyId) {
    throw new CountersignError("not_found", NO_SUCH_RESUME_ID);
  }
  const found = host.transact((tx) => findResumable(tx, agentName, resumeId));
  if (typeof found === "string") return found;
  const policyContext = await loadPolicyContext(env, found.identity, { fresh: true });
  const { agent, policyVersion } = await admit(env, found.identity, agentName);
  const opened = host.transact((tx) => resumeAttached(tx, agent, policyVersion, resumeId));
  if (typeof opened === "string") return opened;
  const { run, call } = opened;
  const context = runContextOf(run, policyContext);
  return { ...(await toOpenedRun(env, run)), context, threadId: run.threadId ?? "", call };
}
