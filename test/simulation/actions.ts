import { LIMITS } from "../../src/core/protocol/limits.ts";
import { cancel, report } from "../../src/core/runs/attempts.ts";
import { openChild } from "../../src/core/runs/children.ts";
import { discover } from "../../src/core/runs/discover.ts";
import { revokeGrant } from "../../src/core/runs/grants.ts";
import { notePresence } from "../../src/core/runs/presence.ts";
import { cancelProxied, leaveProxied } from "../../src/core/runs/proxied.ts";
import { prepareResumed, resumeAttached } from "../../src/core/runs/resume.ts";
import { acceptMessage, attachRun, endRun, stopAll } from "../../src/core/runs/runs.ts";
import { takeBackendEvent } from "../../src/core/runs/streamed.ts";
import { settleOutcome } from "../../src/core/runs/unknown-outcomes.ts";
import { CARD, GATES_ALL, OFFICE, PLAIN } from "./policies.ts";
import { digestOf } from "./world.ts";

const TO_THE_END = 150;
const AMOUNTS = [9, 9, 240, 240, 2000, 2000];
const TOOLS = [...Array(10).fill("refund"), "lookup", "lookup", "hidden"];
const TICKS_MS = [1, 999, 5000, 25_000, 45_000, 60_000];
const HOUR_MS = 3_600_000;
const NIGHTS_MS = [HOUR_MS, 13 * HOUR_MS, 24 * HOUR_MS - 1, 25 * HOUR_MS];
const BACKLOGS = [0, 0, LIMITS.outboxEvents, 2 * LIMITS.outboxEvents];
const PEOPLE = ["requester", "requester", "requester", "m1", "m1", "m2", "m2", "m3", "stranger"];

/** Each action draws its choices from one number, so any list of actions is a valid history. */
export function chooser(number) {
  let rest = number;
  return (options) => {
    const count = Math.max(options.length, 1);
    const option = options[rest % count];
    rest = Math.floor(rest / count);
    return option;
  };
}

const steps = (choose) => choose([TO_THE_END, TO_THE_END, TO_THE_END, TO_THE_END, 1, 2, 3]);
const recent = (items) => items.slice(-3);

function turnOf(world, conversation) {
  const identity = { principalId: "requester", tenantId: "tenant", claims: {} };
  const caller = { identity, conversationId: conversation.id, agent: "assistant" };
  return { caller, text: "hello", settings: world.policy.agent.settings, policyVersion: 0 };
}

/** A backend learns of each new run, and discovers its tools. */
export function adoptRuns(world) {
  for (const conversation of world.conversations) {
    for (const { id, kind, resumes } of conversation.store.openRuns()) {
      if (world.runs.some((run) => run.id === id)) continue;
      const { policyContext } = world.policy;
      if (resumes && kind === "relayed") {
        world.transact(conversation, (tx) => prepareResumed(tx, id, policyContext));
      }
      const { resume = [] } = world.transact(conversation, (tx) => discover(tx, id, policyContext));
      world.runs.push({ conversation, id, resume });
    }
  }
}

function poll(world, attempt, choose) {
  const { conversation, submission } = attempt;
  const waitSeconds = choose([0, 0, 20]);
  const isReplyLost = choose([false, false, false, true]);
  // Replies to requests that overlap may arrive in any order.
  const isAfterFinal = attempt.reply !== undefined;
  attempt.polledAt = world.now;
  const versionAsked = world.policies.length - 1;
  attempt.firstVersion ??= versionAsked;
  return world.scheduler.start(async () => {
    const reply = await conversation.orchestrator.submit({
      ...submission,
      ...attempt.edit,
      waitSeconds,
    });
    world.rules.onReply(attempt, reply, { isLost: isReplyLost, isAfterFinal, versionAsked });
    if (!reply.edited) return;
    const edited = { input: reply.edited.input, facts: submission.facts };
    attempt.edit = { edited, editedDigest: digestOf(submission.tool, edited.input, edited.facts) };
  }, steps(choose));
}

function startAttempt(world, conversation, call, choose) {
  const attempt = { conversation, submission: { ...call, attempt: `attempt ${world.randomId()}` } };
  world.attempts.push(attempt);
  return poll(world, attempt, choose);
}

/** Makes an action that acts on one of the items that `list` gives, if there are any. */
const onOneOf = (list) => (act) => (world, choose) => {
  const item = choose(list(world));
  return item && act(world, item, choose);
};
const onAttempt = onOneOf((world) => recent(world.attempts));
/** Mostly one that is still open. */
const onRun = onOneOf(({ runs }) => {
  const open = recent(runs.filter(({ conversation, id }) => !conversation.store.findRun(id).ended));
  return [...open, ...open, ...open, ...runs.slice(-1)];
});
const onConversation = onOneOf((world) => world.conversations);
const onWait = onOneOf((world) => world.scheduler.waits.filter(({ isShort }) => isShort));
const onRequest = onOneOf(({ inbox }) => {
  const all = [...inbox.values()];
  const pending = all.filter(({ open }) => open).slice(-1);
  return [...pending, ...pending, ...all.slice(-2)];
});

/** The backend of conversation "b" looks up facts. */
function guarded(world, { conversation }, choose) {
  const facts = conversation.id === "b" ? { edition: world.edition } : undefined;
  return {
    toolCallId: choose(["call_0", "call_1"]),
    honours: choose([["redact"], ["redact"], []]),
    canDefer: choose([true, true, true, true, true, false]),
    ...(facts && { facts, refreshesFacts: choose([true, true, false]) }),
  };
}

function proxied(world) {
  const key = `request ${world.randomId()}`;
  return {
    toolCallId: key,
    honours: ["redact"],
    canDefer: true,
    proxy: { key, timeoutMs: 45_000 },
  };
}

function callIn(world, run, { tool, input }, detailsOf, choose) {
  const details = detailsOf(world, run, choose);
  const inputDigest = digestOf(tool, input, details.facts);
  const contentDigest = details.facts && digestOf(tool, input);
  const call = { runId: run.id, tool, input, inputDigest, contentDigest, ...details };
  return startAttempt(world, run.conversation, call, choose);
}

const callBy = (detailsOf) =>
  onRun((world, run, choose) => {
    const call = { tool: choose(TOOLS), input: { amount: choose(AMOUNTS) } };
    return callIn(world, run, call, detailsOf, choose);
  });

/** The model proxy submits the calls of one reply together, and again until none is pending. */
function pollTogether(world, batch, stepCount) {
  const [{ conversation }] = batch;
  const wasReleased = batch.some(({ reply }) => reply?.status === "allowed");
  return world.scheduler.start(async () => {
    // It sends one request at a time.
    if (batch.sentTo === conversation.orchestrator) return;
    batch.sentTo = conversation.orchestrator;
    const submissions = batch.map(({ submission }) => submission);
    const { parked } = await conversation.orchestrator.submitTogether(submissions).finally(() => {
      batch.sentTo = undefined;
    });
    if (!wasReleased) world.rules.onBatch(batch, parked);
  }, stepCount);
}

function newBatch(world, { conversation, id: runId }, calls) {
  const batch = calls.map(([tool, amount]) => {
    const [input, id] = [{ amount }, world.randomId()];
    const call = { runId, tool, input, inputDigest: digestOf(tool, input), toolCallId: "call_0" };
    const proxy = { key: `model ${id}`, timeoutMs: 240_000, withholds: true };
    const options = {
      attempt: `attempt ${id}`,
      honours: ["redact"],
      canDefer: true,
      waitSeconds: 0,
    };
    return { conversation, submission: { ...call, ...options, proxy } };
  });
  world.batches.push(batch);
  return batch;
}

function startBatch(world, run, choose) {
  const length = choose([1, 2, 2, 3]);
  const calls = Array.from({ length }, () => [choose(TOOLS), choose(AMOUNTS)]);
  return pollTogether(world, newBatch(world, run, calls), steps(choose));
}

/** Both calls are free, until a policy that gates every refund arrives between their releases. */
async function publishDuringBatch(world, run, choose) {
  const batch = newBatch(world, run, [
    ["lookup", 9],
    ["refund", 9],
  ]);
  await pollTogether(world, batch, choose([1, 2, 3, 4, 5, 6]));
  world.change({ variant: GATES_ALL });
  await world.scheduler.advance(5000, 0);
  await world.scheduler.settle(TO_THE_END);
}

const onBatch = onOneOf((world) => world.batches.slice(-2));

/** By name: how often it is drawn, and what it does. */
export const ACTIONS = {
  call: [12, callBy(guarded)],
  modelReply: [0, onRun(startBatch)],
  publishDuringModelReply: [0, onRun(publishDuringBatch)],
  pollModelReply: [0, onBatch((world, batch, choose) => pollTogether(world, batch, steps(choose)))],
  leaveModelReply: [
    0,
    onBatch((world, batch) => {
      for (const { conversation, submission } of batch) {
        world.transact(conversation, (tx) =>
          leaveProxied(tx, submission.runId, submission.attempt),
        );
      }
    }),
  ],
  proxiedCall: [2, callBy(proxied)],
  /** A resumed run submits its approved call, or a model makes an earlier call again. */
  callAgain: [
    2,
    onRun((world, run, choose) => {
      const earlier = world.attempts.filter(
        ({ conversation }) => conversation === run.conversation,
      );
      const deferred = earlier.filter(({ reply }) => reply?.status === "deferred").slice(-2);
      const call = choose([
        ...[...run.resume, ...run.resume, ...run.resume],
        ...[...deferred, ...deferred].map((it) => it.submission),
        ...earlier.slice(-2).map((it) => it.submission),
      ]);
      return call && callIn(world, run, call, choose([guarded, guarded, guarded, proxied]), choose);
    }),
  ],
  resumeRun: [
    1,
    onOneOf((world) => recent(world.attempts.filter(({ reply }) => reply?.resumeId)))(
      (world, { conversation, reply }) =>
        world.transact(conversation, (tx) =>
          resumeAttached(tx, world.policy.agent, 0, reply.resumeId),
        ),
    ),
  ],
  settle: [
    1,
    onConversation((world, conversation, choose) => {
      const { callId } = choose(conversation.store.toUnknownList) ?? {};
      const outcome = choose(["succeeded", "failed", "not_run"]);
      world.transact(conversation, (tx) => settleOutcome(tx, callId, { outcome }, "operator"));
    }),
  ],
  night: [0, (world, choose) => world.scheduler.advance(choose(NIGHTS_MS), steps(choose))],
  changeFacts: [
    0,
    (world) => {
      world.edition += 1;
    },
  ],
  changeMembers: [
    0,
    (world, choose) => {
      const managers = ["requester", "m1", "m2", "m3"].toSpliced(choose([1, 2, 4]), 1);
      world.change({ managers });
    },
  ],
  rival: [
    4,
    onAttempt((world, it, choose) => startAttempt(world, it.conversation, it.submission, choose)),
  ],
  poll: [20, onAttempt(poll)],
  watch: [
    1,
    onAttempt((world, { conversation, submission: { runId, attempt } }) =>
      world.scheduler.start(() => conversation.orchestrator.watch(runId, [attempt], 20_000), 0),
    ),
  ],
  report: [
    4,
    onAttempt((world, { conversation, submission, hasRun, mustRedact }) => {
      // As from a guard that failed to redact.
      const output = mustRedact ? { card: CARD } : "ok";
      const result = { attempt: submission.attempt, output, isError: false };
      if (hasRun) world.transact(conversation, (tx) => report(tx, submission.runId, result));
    }),
  ],
  cancel: [
    1,
    onAttempt((world, { conversation, submission: { runId, attempt, proxy } }) =>
      world.transact(conversation, (tx) =>
        proxy ? cancelProxied(tx, runId, proxy.key) : cancel(tx, runId, attempt),
      ),
    ),
  ],
  stream: [
    3,
    onAttempt((world, { conversation, submission, reply }, choose) => {
      const { runId, tool, toolCallId, input } = submission;
      const event = choose([
        { type: "tool_call", tool, toolCallId, input, rejected: false },
        { type: "tool_result", toolCallId, output: "ok", isError: reply?.status !== "allowed" },
      ]);
      world.transact(conversation, (tx) => takeBackendEvent(tx, runId, world.policy.agent, event));
    }),
  ],
  answer: [
    28,
    onRequest((world, entry, choose) => {
      const edit = { input: { amount: choose([120, 3000]) } };
      const remember = { remember: "1m" };
      const extra = choose([
        {},
        {},
        {},
        {},
        {},
        {},
        { allow: false },
        edit,
        edit,
        remember,
        remember,
      ]);
      const given = { authorizationId: entry.authorizationId, allow: true, ...extra };
      const principalId = choose(world.isOffice ? [...PEOPLE, "n1", "d1", "d1"] : PEOPLE);
      const via = choose([undefined, "slack", "bot"]);
      const roles = world.policy.rolesOf(principalId);
      const person = { principalId, roles, claimedRoles: [], via };
      return world.scheduler.start(async () => {
        await entry.conversation.orchestrator.answer(given, person);
        world.rules.onAnswer(entry, given, person);
      }, steps(choose));
    }),
  ],
  resume: [10, onWait((world, wait, choose) => world.scheduler.resume(wait, steps(choose)))],
  lose: [1, onWait((world, wait) => world.scheduler.remove(wait))],
  flushInbox: [
    4,
    onConversation((world, conversation, choose) =>
      world.scheduler.start(() => world.flushInbox(conversation), steps(choose)),
    ),
  ],
  tick: [5, (world, choose) => world.scheduler.advance(choose(TICKS_MS), steps(choose))],
  alarm: [2, onConversation((world, conversation) => world.fireAlarm(conversation))],
  publish: [
    3,
    (world, choose) =>
      world.change({ variant: choose(world.isOffice ? [...OFFICE, ...OFFICE, 5, 9] : PLAIN) }),
  ],
  pause: [
    0,
    (world, choose) => {
      const pause = { reason: "an incident", since: new Date(world.now + 1).toISOString() };
      world.change({ pauses: choose([[], [], [], [pause], [{ ...pause, tool: "refund" }]]) });
      return world.scheduler.advance(1, 0);
    },
  ],
  outage: [
    2,
    (world, choose) => {
      world.isPolicyDown = choose([true, false, false, false]);
      world.isInboxDown = choose([true, false, false, false]);
    },
  ],
  backlog: [
    1,
    onConversation((_, { store }, choose) => {
      store.backlog = choose(BACKLOGS);
    }),
  ],
  restart: [1, onConversation((world, conversation) => world.restart(conversation))],
  connect: [
    2,
    onConversation((world, conversation) =>
      world.transact(conversation, (tx) => {
        conversation.tabs += 1;
        notePresence(tx, true);
      }),
    ),
  ],
  disconnect: [
    1,
    onConversation((_, conversation, choose) => {
      conversation.tabs = 0;
      conversation.orchestrator.onDisconnected(choose([true, false]));
    }),
  ],
  attach: [
    2,
    onConversation((world, conversation) => {
      const { caller, settings } = turnOf(world, conversation);
      world.transact(conversation, (tx) => attachRun(tx, caller, settings, 0));
    }),
  ],
  message: [
    2,
    onConversation((world, conversation) =>
      world.transact(conversation, (tx) => acceptMessage(tx, turnOf(world, conversation))),
    ),
  ],
  delegate: [
    1,
    onRun((world, { conversation, id }) =>
      world.transact(conversation, (tx) =>
        openChild(tx, id, world.policy.policyContext, "assistant"),
      ),
    ),
  ],
  end: [
    1,
    onRun((world, { conversation, id }, choose) => {
      const ending = choose([{ type: "done" }, { type: "error", code: "backend_unavailable" }]);
      world.transact(conversation, choose([stopAll, (tx) => endRun(tx, id, ending)]));
    }),
  ],
  revoke: [
    1,
    onConversation((world, conversation) =>
      world.transact(conversation, (tx) => {
        const [grant] = tx.store.grants();
        if (!grant) return;
        revokeGrant(tx, grant.id, turnOf(world, conversation).caller);
        world.rules.onRevoke(conversation, grant);
      }),
    ),
  ],
};

/** A history that starts under `deferAfter` draws these more often, or it would seldom reach a claim. */
export const DEFERRING_WEIGHTS = {
  ...{
    call: 6,
    callAgain: 16,
    resumeRun: 6,
    poll: 12,
    answer: 36,
    resume: 6,
    attach: 5,
    end: 2,
    report: 6,
  },
  ...{ night: 2, changeFacts: 1, changeMembers: 2, publish: 2, outage: 1, rival: 2 },
};

export const MODEL_WEIGHTS = {
  ...DEFERRING_WEIGHTS,
  ...{ call: 2, callAgain: 3, poll: 3, resume: 14, publish: 4 },
  ...{ modelReply: 12, publishDuringModelReply: 2, pollModelReply: 24, leaveModelReply: 1 },
};

export const OFFICE_WEIGHTS = { ...DEFERRING_WEIGHTS, pause: 7, tick: 7, answer: 44, night: 1 };
