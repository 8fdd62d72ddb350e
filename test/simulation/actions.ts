import { LIMITS } from "../../src/core/protocol/limits.ts";
import { cancel, report } from "../../src/core/runs/attempts.ts";
import { openChild } from "../../src/core/runs/children.ts";
import { discover } from "../../src/core/runs/discover.ts";
import { revokeGrant } from "../../src/core/runs/grants.ts";
import { notePresence } from "../../src/core/runs/presence.ts";
import { cancelProxied } from "../../src/core/runs/proxied.ts";
import { acceptMessage, attachRun, endRun, stopAll } from "../../src/core/runs/runs.ts";
import { takeBackendEvent } from "../../src/core/runs/streamed.ts";
import { CARD, publish, VARIANTS } from "./policies.ts";
import { digestOf } from "./world.ts";

const TO_THE_END = 150;
const AMOUNTS = [9, 9, 240, 240, 2000, 2000];
const TOOLS = [...Array(10).fill("refund"), "lookup", "lookup", "hidden"];
const TICKS_MS = [1, 999, 5000, 25_000, 45_000, 60_000];
const BACKLOGS = [0, 0, LIMITS.outboxEvents, 2 * LIMITS.outboxEvents];
const PEOPLE = [
  ...Array(3).fill({ principalId: "requester", roles: ["manager"] }),
  ...["m1", "m1", "m2", "m2"].map((principalId) => ({ principalId, roles: ["manager"] })),
  { principalId: "m2", roles: [] },
];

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
    for (const { id, catalog } of conversation.store.openRuns()) {
      if (catalog) continue;
      world.transact(conversation, (tx) => discover(tx, id, world.policies[0].policyContext));
      world.runs.push({ conversation, id });
    }
  }
}

function poll(world, attempt, choose) {
  const { conversation, submission } = attempt;
  const waitSeconds = choose([0, 0, 20]);
  const isReplyLost = choose([false, false, false, true]);
  // Replies to requests that overlap may arrive in any order.
  const isAfterFinal = attempt.reply !== undefined;
  return world.scheduler.start(async () => {
    const reply = await conversation.orchestrator.submit({ ...submission, waitSeconds });
    world.rules.onReply(attempt, reply, { isLost: isReplyLost, isAfterFinal });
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
const onRun = onOneOf((world) => recent(world.runs));
const onConversation = onOneOf((world) => world.conversations);
const onWait = onOneOf((world) => world.scheduler.waits.filter(({ isShort }) => isShort));
const onRequest = onOneOf((world) => [...world.inbox.values()].slice(-2));

const callBy = (detailsOf) =>
  onRun((world, { conversation, id: runId }, choose) => {
    const [tool, input] = [choose(TOOLS), { amount: choose(AMOUNTS) }];
    const toolCallId = choose(["call_0", "call_1"]);
    const call = { runId, tool, toolCallId, input, inputDigest: digestOf(tool, input) };
    return startAttempt(world, conversation, { ...call, ...detailsOf(world, choose) }, choose);
  });

/** By name: how often it is drawn, and what it does. */
export const ACTIONS = {
  call: [12, callBy((_, choose) => ({ honours: choose([["redact"], ["redact"], []]) }))],
  proxiedCall: [
    2,
    callBy((world) => {
      const key = `request ${world.randomId()}`;
      return { toolCallId: key, honours: ["redact"], proxy: { key, timeoutMs: 45_000 } };
    }),
  ],
  rival: [
    4,
    onAttempt((world, it, choose) => startAttempt(world, it.conversation, it.submission, choose)),
  ],
  poll: [20, onAttempt(poll)],
  watch: [
    1,
    onAttempt((world, { conversation, submission: { runId, attempt } }) =>
      world.scheduler.start(() => conversation.orchestrator.watch(runId, attempt, 20_000), 0),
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
      const extra = choose([{}, {}, {}, {}, {}, { allow: false }, edit, edit, { remember: "1m" }]);
      const given = { authorizationId: entry.authorizationId, allow: true, ...extra };
      const person = choose(PEOPLE);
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
    (world, choose) => {
      world.policies.push(publish(choose([...VARIANTS.keys()]), world.policies.length));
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
    onRun((world, { conversation, id }, choose) =>
      world.transact(conversation, choose([stopAll, (tx) => endRun(tx, id, { type: "done" })])),
    ),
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
