import { isOpen } from "../../src/core/approvals/call.ts";
import { NO_HISTORY } from "../../src/core/approvals/evaluate.ts";
import { NEVER_CONNECTED } from "../../src/core/runs/presence.ts";

export const idOf = ({ runId, key, generation }) => `${runId} ${key} ${generation}`;

/** The gate's ledger in memory. All of it is durable: a restart loses only what is outside it. */
export function createLedger() {
  const runs = new Map();
  const calls = new Map();
  const questions = new Map();
  const attempts = new Map();
  const grants = new Map();
  const queue = [];
  let queued = [];
  let presence = NEVER_CONNECTED;
  let identity;
  let history = NO_HISTORY;

  const ledger = {
    entries: [],
    events: [],
    toInbox: [],
    /** Counts writes, so that a step which throws after one can be caught. */
    writes: 0,
    calls,

    openRuns: () => [...runs.values()].filter((run) => !run.ended),
    findRun: (id) => runs.get(id),
    openCalls: () => [...calls.values()].filter(isOpen),
    findCall: (ref) => calls.get(idOf(ref)),
    findLatestCall: (runId, key) =>
      [...calls.values()].findLast((call) => call.runId === runId && call.key === key),
    findCallByRequest: (id) => calls.get(questions.get(id)),
    callsOfRun: (runId) => [...calls.values()].filter((call) => call.runId === runId),
    findAttempt: (runId, id) => attempts.get(`${runId} ${id}`),
    auditBacklog: () => 0,
    queueLength: () => queue.length,
    identity: () => identity,
    presence: () => presence,
    history: () => history,
    grants: () => [...grants.values()],
    lastSeq: () => ledger.entries.length,
    entriesAfter: (seq) => ledger.entries.slice(seq),

    saveRun: write((run) => runs.set(run.id, run)),
    saveCall: write((call) => {
      calls.set(idOf(call), call);
      if (call.authorizationId) questions.set(call.authorizationId, idOf(call));
    }),
    saveAttempt: write((attempt) => attempts.set(`${attempt.runId} ${attempt.id}`, attempt)),
    enqueue: write((turn) => queue.push(turn)),
    dequeue: () => queue.shift(),
    queuedMessages: () => queued,
    saveQueuedMessages: write((next) => {
      queued = next;
    }),
    saveIdentity: write((next) => {
      identity = next;
    }),
    savePresence: write((next) => {
      presence = next;
    }),
    saveHistory: write((next) => {
      history = next;
    }),
    saveGrant: write((grant) => grants.set(grant.id, grant)),
    deleteGrant: write((id) => grants.delete(id)),
    append: write((run, entry) =>
      ledger.entries.push({ ...entry, seq: ledger.entries.length + 1, runId: run.id }),
    ),
    audit: write((event) => ledger.events.push(event)),
    postToInbox: write((entry) => ledger.toInbox.push(entry)),
    notify: write(() => {}),
    relay: write(() => {}),
  };

  function write(work) {
    return (...args) => {
      ledger.writes += 1;
      return work(...args);
    };
  }
  return ledger;
}
