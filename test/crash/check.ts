import type { AuditEvent } from "../../src/core/audit/event.ts";
import { CREDIT_CAP, FREE_UP_TO, MANAGERS_ABOVE } from "./bundle.ts";
import type { Fact, History, Plan, Remains } from "./history.ts";

type Found = Generator<string>;

const only = (facts: Fact[], is: Fact["is"]) => facts.filter((fact) => fact.is === is);
const count = (events: AuditEvent[], like: Partial<AuditEvent>) =>
  events.filter((event) => Object.entries(like).every(([key, it]) => event[key] === it)).length;

/** Compares what the backend and the people saw with each other, and with what the gateway holds. */
export function violationsOf({ plans, facts }: History, { events, inbox }: Remains): string[] {
  const factsOf = Map.groupBy(facts, (fact) => fact.call ?? fact.frame.toolCallId);
  const eventsOf = Map.groupBy(events, (event) => event.toolCallId);
  const ofCalls = [...plans.values()].flatMap((plan) => {
    const [seen, logged] = [factsOf.get(plan.id) ?? [], eventsOf.get(plan.id) ?? []];
    return [...checkExecutions(plan, seen), ...checkLog(plan, seen, logged)].map(
      (violation) => `${violation} (${plan.id})`,
    );
  });
  return [
    ...ofCalls,
    ...checkTotals(plans, only(facts, "executed")),
    ...checkRequests(only(facts, "heard"), events),
    ...inbox.map((id) => `stuck: still in the inbox (${id})`),
  ];
}

function* checkExecutions({ tool, amount, requester }: Plan, seen: Fact[]): Found {
  const executions = only(seen, "executed");
  if (executions.length > 1) yield `doubled: it ran ${executions.length} times`;
  for (const execution of executions) {
    const before = seen.slice(0, seen.indexOf(execution));
    const yeses = only(before, "answering").filter(({ allow }) => allow);
    const own = yeses.find(({ by }) => by === requester);
    const managers = new Set(yeses.map(({ by }) => by).filter((by) => by !== requester));
    if (tool === "refund_order" && amount > FREE_UP_TO && !own) yield "unapproved: no yes";
    if (amount > MANAGERS_ABOVE && managers.size < 2) yield "unapproved: no two managers";
    if (execution.amount !== (own?.amount ?? amount)) yield "unapproved: another amount ran";
    if (only(seen, "answered").some(({ allow, reply }) => !allow && reply === "accepted")) {
      yield "unapproved: it ran though a no was accepted";
    }
  }
}

function* checkLog({ attempts }: Plan, seen: Fact[], logged: AuditEvent[]): Found {
  function* once(what: string, like: Partial<AuditEvent>, most = 1): Found {
    const times = count(logged, like);
    if (times === 0) yield `unrecorded: ${what}`;
    if (times > most) yield `recorded twice: ${what}`;
  }

  const [execution] = only(seen, "executed");
  const release = logged.find(({ kind }) => kind === "allowed_write");
  if (execution || release) yield* once("the release", { kind: "allowed_write" });
  if (execution && release && release.input.amount !== execution.amount) {
    yield "misrecorded: the amount";
  }
  const hasResult = only(seen, "heard").some(({ frame }) => frame.isError === false);
  if (hasResult) yield* once("the result", { kind: "executed" });
  // A guard that gave up on a release whose reply was lost reports it as failed.
  const gaveUp = !execution && only(seen, "refused").some(({ code }) => code === "unavailable");
  const withdrawn = gaveUp ? Math.min(count(logged, { kind: "executed", code: "failed" }), 1) : 0;
  if (count(logged, { kind: "executed" }) - withdrawn > Number(!!execution))
    yield "misrecorded: a result";

  for (const { code } of only(seen, "refused")) {
    // The guard says `unavailable` by itself when it cannot reach the gateway.
    if (code !== "unavailable")
      yield* once(`the denial ${code}`, { kind: "denied", code }, attempts);
    if (code === "timeout") yield "stuck: it was answered, and timed out";
  }
  for (const { by, allow, reply } of only(seen, "answered")) {
    // A rival that comes after a denial is asked afresh, so there can be a request for each.
    const like = { kind: allow ? "approved" : "denied", approverId: by };
    if (reply === "accepted") yield* once(`the answer of ${by}`, like, attempts);
    else if (reply !== "conflict") yield `stuck: an answer got ${reply}`;
  }
  for (const { kind, approverId, authorizationId } of logged) {
    if (!approverId || kind === "allowed_write") continue;
    const allow = kind === "approved";
    if (!only(seen, "answering").some((it) => it.by === approverId && it.allow === allow)) {
      yield "misrecorded: an answer that nobody gave";
    }
    yield* once(`the answer of ${approverId}`, { kind, approverId, authorizationId });
  }
}

function* checkTotals(plans: History["plans"], executions: Fact[]): Found {
  const credits = executions.filter(({ call }) => plans.get(call).tool === "issue_credit");
  for (const [who, theirs] of Map.groupBy(credits, ({ call }) => plans.get(call).requester)) {
    const sum = theirs.reduce((total, { amount }) => total + amount, 0);
    if (sum > CREDIT_CAP) yield `over the total: ${sum} were credited (${who})`;
  }
}

/** Each approval request is logged once and ends once, and its tab and the log agree on how. */
function* checkRequests(heard: Fact[], events: AuditEvent[]): Found {
  for (const [thread, ofThread] of Map.groupBy(heard, (fact) => fact.thread)) {
    const seqs = ofThread.map(({ frame }) => frame.seq);
    if (seqs.some((seq, at) => at > 0 && seq <= seqs[at - 1])) yield `seq reused (${thread})`;
  }
  const framesOf = Map.groupBy(
    heard.map(({ frame }) => frame),
    (frame) => frame.authorizationId,
  );
  const eventsOf = Map.groupBy(events, (event) => event.authorizationId);
  for (const id of new Set([...framesOf.keys(), ...eventsOf.keys()])) {
    if (id === undefined) continue;
    const logged = (eventsOf.get(id) ?? []).filter(({ code }) => code !== "already_released");
    const asked = count(logged, { kind: "obligation" });
    const endings = logged.filter(({ kind }) => kind === "denied" || kind === "allowed_write");
    const signals = (framesOf.get(id) ?? []).filter(({ type }) => type === "signal");
    if (asked !== 1) yield `${asked ? "recorded twice" : "unrecorded"}: the request (${id})`;
    if (endings.length === 0) yield `stuck: neither released nor denied (${id})`;
    const told = signals.map(({ code }) => code ?? "allowed").join();
    const kept = endings.map(({ kind, code }) => (kind === "denied" ? code : "allowed")).join();
    if (told !== kept || endings.length > 1) {
      yield `two outcomes: the tab has "${told}" and the log "${kept}" (${id})`;
    }
  }
}
