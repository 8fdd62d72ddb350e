import { announceListed, answer } from "../../src/core/runs/answer.ts";
import { cancel, report } from "../../src/core/runs/attempts.ts";
import { openChild } from "../../src/core/runs/children.ts";
import { discover } from "../../src/core/runs/discover.ts";
import { revokeGrant } from "../../src/core/runs/grants.ts";
import { notePresence } from "../../src/core/runs/presence.ts";
import { acceptMessage, attachRun, endRun, stopAll } from "../../src/core/runs/runs.ts";
import { takeBackendEvent } from "../../src/core/runs/streamed.ts";
import { submit } from "../../src/core/runs/submit.ts";
import { publish, VARIANTS } from "./policies.ts";

const TO_THE_END = 20;
const AMOUNTS = [9, 9, 240, 240, 2000, 2000];
const TOOLS = [...Array(10).fill("refund"), "lookup", "hidden"];
const TICKS_MS = [1, 999, 5000, 25_000, 45_000, 60_000];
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

const waits = (choose) => choose([TO_THE_END, TO_THE_END, TO_THE_END, 1, 2]);
const recent = (items) => items.slice(-3);

function turnOf(world, conversation) {
  const identity = { principalId: "requester", tenantId: "tenant", claims: {} };
  const caller = { identity, conversationId: conversation.id, agent: "assistant" };
  return { caller, text: "hello", settings: world.policy.agent.settings, policyVersion: 0 };
}

/** A backend learns of each new run, and discovers its tools. */
export function adoptRuns(world) {
  for (const conversation of world.conversations) {
    for (const { id, catalog } of conversation.ledger.openRuns()) {
      if (catalog) continue;
      world.step(conversation, (step) =>
        discover(step, id, world.policies[0].policyContext, undefined),
      );
      world.runs.push({ conversation, id });
    }
  }
}

function fileInbox(world, conversation) {
  const entries = conversation.ledger.toInbox.splice(0);
  for (const entry of entries) world.inbox.set(entry.authorizationId, { ...entry, conversation });
  return entries.map(({ authorizationId }) => authorizationId);
}

function* deliverInbox(world, conversation) {
  const ids = fileInbox(world, conversation);
  yield;
  world.step(conversation, (step) => announceListed(step, ids));
}

function* ask(world, attempt, isReplyLost) {
  const { conversation, submission } = attempt;
  for (let judged; ; ) {
    const progress = world.step(conversation, (step) => submit(step, submission, judged));
    if (progress.released) world.rules.onRelease(attempt, progress.reply, judged);
    else world.total -= judged?.charged ?? 0;
    judged = undefined;
    if (progress.is === "reply") return world.rules.onReply(attempt, progress.reply, isReplyLost);
    yield;
    if (progress.is === "needs_listing") yield* deliverInbox(world, conversation);
    else judged = { ...world.weigh(progress.case), headVersion: world.policies.length - 1 };
    yield;
  }
}

function* reply(world, entry, given, person) {
  for (let judged; ; ) {
    const { conversation } = entry;
    const lacking = world.step(conversation, (step) => answer(step, given, person, judged));
    if (lacking instanceof Error) return;
    if (!lacking) return world.rules.onAnswer(entry, given, person);
    yield;
    judged = world.weigh(lacking.case);
    yield;
  }
}

function onAttempt(act) {
  return (world, choose) => {
    const attempt = choose(recent(world.attempts));
    if (attempt) act(world, attempt, choose);
  };
}

function onRun(act) {
  return (world, choose) => {
    const run = choose(recent(world.runs));
    if (run) act(world, run, choose);
  };
}

function inConversation(work) {
  return (world, choose) => {
    const conversation = choose(world.conversations);
    world.step(conversation, (step) => work(step, conversation, world, choose));
  };
}

function startAttempt(world, conversation, call, choose) {
  const attempt = { conversation, submission: { ...call, attempt: `attempt ${world.randomId()}` } };
  world.attempts.push(attempt);
  world.send(conversation, ask(world, attempt, false), waits(choose));
}

/** By name: how often it is drawn, and what it does. */
export const ACTIONS = {
  call: [
    12,
    onRun((world, { conversation, id }, choose) => {
      const [tool, amount, toolCallId] = [
        choose(TOOLS),
        choose(AMOUNTS),
        choose(["call_0", "call_1"]),
      ];
      const call = {
        runId: id,
        tool,
        toolCallId,
        input: { amount },
        inputDigest: `${tool} ${amount};`,
      };
      startAttempt(world, conversation, call, choose);
    }),
  ],
  rival: [
    4,
    onAttempt((world, it, choose) => startAttempt(world, it.conversation, it.submission, choose)),
  ],
  poll: [
    20,
    onAttempt((world, attempt, choose) => {
      const steps = ask(world, attempt, choose([false, false, false, true]));
      world.send(attempt.conversation, steps, waits(choose));
    }),
  ],
  report: [
    4,
    onAttempt((world, { conversation, submission, hasRun }) => {
      const result = { attempt: submission.attempt, output: "ok", isError: false };
      if (hasRun) world.step(conversation, (step) => report(step, submission.runId, result));
    }),
  ],
  cancel: [
    1,
    onAttempt((world, { conversation, submission }) =>
      world.step(conversation, (step) => cancel(step, submission.runId, submission.attempt)),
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
      world.step(conversation, (step) => takeBackendEvent(step, runId, world.policy.agent, event));
    }),
  ],
  answer: [
    26,
    (world, choose) => {
      const entry = choose([...world.inbox.values()].slice(-2));
      if (!entry) return;
      const amount = choose([120, 3000]);
      const edit = { input: { amount }, inputDigest: `refund ${amount};` };
      const extra = choose([
        {},
        {},
        {},
        {},
        {},
        { allow: false },
        { edit },
        { edit },
        { remember: "1m" },
      ]);
      const given = { authorizationId: entry.authorizationId, allow: true, ...extra };
      world.send(entry.conversation, reply(world, entry, given, choose(PEOPLE)), waits(choose));
    },
  ],
  resume: [
    8,
    (world, choose) => {
      const request = choose(world.requests);
      if (request) world.resume(request, waits(choose));
    },
  ],
  lose: [
    1,
    (world, choose) => {
      const lost = choose(world.requests);
      world.requests = world.requests.filter((request) => request !== lost);
    },
  ],
  courier: [
    4,
    (world, choose) => {
      const conversation = choose(world.conversations);
      world.send(conversation, deliverInbox(world, conversation), waits(choose));
    },
  ],
  /** Time passes with no alarm: one may be late. */
  tick: [
    5,
    (world, choose) => {
      const ms = choose(TICKS_MS);
      world.now += ms;
      if (ms >= 5000) world.cached = world.policies.length - 1;
    },
  ],
  alarm: [1, inConversation(() => {})],
  publish: [
    3,
    (world, choose) => {
      world.policies.push(publish(choose([...VARIANTS.keys()]), world.policies.length));
    },
  ],
  outage: [
    2,
    (world, choose) => {
      world.isPolicyDown = choose([true, false, false]);
    },
  ],
  restart: [1, (world, choose) => world.restart(choose(world.conversations))],
  connect: [
    2,
    inConversation((step, conversation) => {
      conversation.tabs += 1;
      notePresence(step, true);
    }),
  ],
  disconnect: [
    1,
    (world, choose) => {
      const conversation = choose(world.conversations);
      conversation.tabs = 0;
      world.step(conversation);
    },
  ],
  attach: [
    2,
    inConversation((step, conversation, world) => {
      const { caller, settings } = turnOf(world, conversation);
      attachRun(step, caller, settings, 0);
    }),
  ],
  message: [
    2,
    inConversation((step, conversation, world) => acceptMessage(step, turnOf(world, conversation))),
  ],
  delegate: [
    1,
    onRun((world, { conversation, id }) =>
      world.step(conversation, (step) =>
        openChild(step, id, world.policy.policyContext, "assistant"),
      ),
    ),
  ],
  end: [
    1,
    onRun((world, { conversation, id }, choose) =>
      world.step(conversation, choose([stopAll, (step) => endRun(step, id, { type: "done" })])),
    ),
  ],
  revoke: [
    1,
    inConversation((step, conversation, world) => {
      const [grant] = step.ledger.grants();
      if (!grant) return;
      revokeGrant(step, grant.id, turnOf(world, conversation).caller);
      world.rules.onRevoke(conversation, grant);
    }),
  ],
};
