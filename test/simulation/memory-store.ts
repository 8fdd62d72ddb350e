import { isOpen } from "../../src/core/approvals/call.ts";
import { NO_HISTORY } from "../../src/core/approvals/evaluate.ts";
import { MemoryResultStore } from "../../src/core/facts/results.ts";
import { NEVER_CONNECTED } from "../../src/core/runs/presence.ts";

const idOf = ({ runId, key, generation }) => `${runId} ${key} ${generation}`;

/** A conversation's store in memory. All of it is durable: a restart loses only what is outside it. */
export function createStore() {
  const runs = new Map();
  const calls = new Map();
  const requests = new Map();
  const attempts = new Map();
  const grants = new Map();
  const receipts = new Map();
  const index = new Map();
  const queue = [];
  let queued = [];
  let presence = NEVER_CONNECTED;
  let identity;
  let history = NO_HISTORY;

  const store = {
    entries: [],
    events: [],
    toInbox: [],
    toUnknownList: [],
    notices: [],
    /** Counts writes, so that a transaction which throws after one can be caught. */
    writes: 0,
    /** How many audit events D1 is behind by. */
    backlog: 0,
    calls,
    results: new MemoryResultStore(),

    openRuns: () => [...runs.values()].filter((run) => !run.ended),
    findRun: (id) => runs.get(id),
    nextAwaitingResults: () =>
      [...runs.values()]
        .filter((run) => run.resultsDueAt)
        .sort((a, b) => a.resultsDueAt - b.resultsDueAt)[0],
    findIndexed: (key, limit) =>
      (index.get(key) ?? [])
        .map((id) => calls.get(id))
        .sort((a, b) => b.callSeq - a.callSeq)
        .slice(0, limit),
    openCalls: () => [...calls.values()].filter(isOpen),
    findCall: (ref) => calls.get(idOf(ref)),
    findLatestCall: (runId, key) =>
      [...calls.values()].findLast((call) => call.runId === runId && call.key === key),
    findCallByRequest: (id) => calls.get(requests.get(id)),
    callsOfRun: (runId) => [...calls.values()].filter((call) => call.runId === runId),
    findAttempt: (runId, id) => attempts.get(`${runId} ${id}`),
    auditBacklog: () => store.backlog,
    queueLength: () => queue.length,
    identity: () => identity,
    presence: () => presence,
    history: () => history,
    grants: () => [...grants.values()],
    lastSeq: () => store.entries.length,
    entriesAfter: (seq) => store.entries.slice(seq),

    saveRun: write((run) => runs.set(run.id, run)),
    markUsed() {},
    saveCall: write((call) => {
      calls.set(idOf(call), call);
      const id = call.authorizationId;
      if (id && !requests.has(id)) requests.set(id, idOf(call));
    }),
    saveAttempt: write((attempt) => attempts.set(`${attempt.runId} ${attempt.id}`, attempt)),
    enqueue: write((turn) => queue.push(turn)),
    dequeue: () => queue.shift(),
    findReceipt: (id) => receipts.get(id),
    saveReceipt: write((receipt) => receipts.set(receipt.messageId, receipt)),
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
      store.entries.push({ ...entry, seq: store.entries.length + 1, runId: run.id }),
    ),
    audit: write((event) => store.events.push(event)),
    postToTenant: write((entry) => {
      if (entry.authorizationId) store.toInbox.push(entry);
      else store.toUnknownList.push(entry);
    }),
    setIndexed: write((key, call, isIndexed) => {
      const others = (index.get(key) ?? []).filter((id) => id !== idOf(call));
      index.set(key, isIndexed ? [...others, idOf(call)] : others);
    }),
    notify: write((_run, notice, context) => store.notices.push({ ...notice, ...context })),
    relay: write(() => {}),
  };

  function write(work) {
    return (...args) => {
      store.writes += 1;
      return work(...args);
    };
  }
  return store;
}
