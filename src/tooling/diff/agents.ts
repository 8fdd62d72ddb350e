import {
  type Agent,
  type Backend,
  findTool,
  type McpServer,
  type Provider,
  type RunSettings,
  type Tool,
  VENDORS,
} from "../../core/policy/agent.ts";
import type { ANSWER_PATH_KEYS } from "../../core/policy/compile-agent.ts";
import type { AgentSpec } from "../../core/policy/spec.ts";
import { nameFittingBoth } from "../../core/policy/tool-pattern.ts";
import { isSameJson } from "../../core/protocol/json.ts";
import { formatDuration } from "../../core/protocol/time.ts";
import {
  about,
  altered,
  type Change,
  type ChangeDetail,
  change,
  grown,
  paired,
  switched,
  UNPROVEN,
} from "./change.ts";
import { type DiffContext, diffTool } from "./tools.ts";

/** Compared elsewhere: as rules, tool by tool, and as part of `emit`. */
type Elsewhere = "authorizationPolicyId" | "tools" | "stream";

const PATIENCE = ["stop", "deny", "wait"];
const OBSERVES =
  "in observe mode: every tool is listed and runs, and nothing is asked, denied or redacted";

export function diffAgent(
  name: string,
  was: Agent | undefined,
  now: Agent | undefined,
  context: DiffContext,
): Change[] {
  const subject = `agent ${name}`;
  if (!now) return about(subject, change("narrows", "is removed"));
  const own = was
    ? diffSettings(was, now, context)
    : change("widens", now.mode === "observe" ? `is new, and ${OBSERVES}` : "is new");
  const tools = paired(was?.tools ?? new Map(), now.tools).flatMap(([tool, old, fresh]) =>
    about(`tool ${name}/${tool}`, fresh ? diffTool(old, fresh, context) : diffRemoval(old, now)),
  );
  return [...about(subject, own), ...tools];
}

/** The calls of a removed entry fall to any pattern that fits them, which may ask less. */
function diffRemoval(removed: Tool | undefined, now: Agent): ChangeDetail[] {
  const { id = "", match } = removed ?? {};
  const heir =
    findTool(now, id) ??
    now.patterns.find((it) => match && nameFittingBoth(match, it.match) !== undefined);
  return heir
    ? change("may_widen", `is removed, and its calls may fall to the entry ${heir.id}`)
    : change("narrows", "is removed");
}

function diffSettings(was: Agent, now: Agent, { expressions }: DiffContext): ChangeDetail[] {
  const [old, fresh] = [was.settings, now.settings];
  const answerPath = (key: (typeof ANSWER_PATH_KEYS)[number]): ChangeDetail[] => {
    const [a, b] = [was.answerPath?.[key]?.source, now.answerPath?.[key]?.source];
    return expressions.areSame(a, b)
      ? []
      : altered("may_widen", `reads requests differently: ${key} ${UNPROVEN}`, a, b);
  };
  const waitsLonger = PATIENCE.indexOf(fresh.ifClosed) > PATIENCE.indexOf(old.ifClosed);
  const byName = ({ mcp }: Agent): Map<string, McpServer> =>
    new Map(mcp.map((it) => [it.name, it]));

  // Every key has an entry, so that a new one cannot be left uncompared.
  const byKey: Record<Exclude<keyof AgentSpec, Elsewhere>, ChangeDetail[]> = {
    type: altered(
      "may_widen",
      "has another type, so other callers reach its tools",
      was.type,
      now.type,
    ),
    mode: switched(
      was.mode === "observe",
      now.mode === "observe",
      `is now ${OBSERVES}`,
      "now enforces its rules",
    ),
    showMessage: switched(
      old.showMessage === true,
      fresh.showMessage === true,
      "now shows approvers the user's message",
      "no longer shows approvers the user's message",
    ),
    backend: diffBackend(was.backend, now.backend),
    attach: altered(
      now.attach ? "widens" : "narrows",
      now.attach ? "lets the holder of a new key open runs" : "no longer takes attached runs",
      was.attach?.secret,
      now.attach?.secret,
    ),
    mcp: paired(byName(was), byName(now)).flatMap((it) => diffServer(...it)),
    approvals: switched(
      was.approvals === "inbox",
      now.approvals === "inbox",
      "now asks for the approvals that it used to deny",
      "now denies every call that needs an approval",
    ),
    model: VENDORS.flatMap((it) => diffProvider(it, was.model[it], now.model[it])),
    delegates: grown(
      was.delegates,
      now.delegates,
      "may now delegate to",
      "may no longer delegate to",
    ),
    mcpTimeout: diffDuration("mcpTimeout", was.mcpTimeoutMs, now.mcpTimeoutMs),
    authorizeTimeout: diffDuration(
      "authorizeTimeout",
      old.authorizeTimeoutMs,
      fresh.authorizeTimeoutMs,
    ),
    deferAfter: diffDeferAfter(old.deferral?.afterMs, fresh.deferral?.afterMs),
    claimTimeout:
      old.deferral && fresh.deferral
        ? diffDuration("claimTimeout", old.deferral.claimTimeoutMs, fresh.deferral.claimTimeoutMs)
        : [],
    runTimeout: diffDuration("runTimeout", old.runTimeoutMs, fresh.runTimeoutMs),
    disconnectGrace: diffGrace(old, fresh),
    ifClosed: altered(
      waitsLonger ? "widens" : "narrows",
      `lets ${waitsLonger ? "more" : "less"} go on once nobody is connected (ifClosed)`,
      old.ifClosed,
      fresh.ifClosed,
    ),
    emit: grown(old.emit, fresh.emit, "now sends clients", "no longer sends clients"),
    memoryThreadId: answerPath("memoryThreadId"),
    authorizeId: answerPath("authorizeId"),
    authorizeAllow: answerPath("authorizeAllow"),
  };
  return Object.values(byKey).flat();
}

/** Unset and `0s` differ only for a socket that drops. */
function diffGrace(was: RunSettings, now: RunSettings): ChangeDetail[] {
  return was.disconnectGraceMs === now.disconnectGraceMs
    ? diffDuration("grace for a dropped socket", was.dropGraceMs ?? 0, now.dropGraceMs ?? 0)
    : diffDuration("disconnectGrace", was.disconnectGraceMs, now.disconnectGraceMs);
}

/** The sooner a call is deferred, the sooner it outlives its run and its connection. */
function diffDeferAfter(wasMs = Infinity, nowMs = Infinity): ChangeDetail[] {
  const isSooner = nowMs < wasMs;
  const message = `lets calls outlive their run ${isSooner ? "sooner" : "later"} (deferAfter)`;
  const [was, now] = [wasMs, nowMs].map((ms) => (ms === Infinity ? "never" : formatDuration(ms)));
  return altered(isSooner ? "widens" : "narrows", message, was, now);
}

function diffDuration(key: string, wasMs: number, nowMs: number): ChangeDetail[] {
  const isLonger = nowMs > wasMs;
  const message = `has a ${isLonger ? "longer" : "shorter"} ${key}`;
  const [was, now] = [wasMs, nowMs].map(formatDuration);
  return altered(isLonger ? "widens" : "narrows", message, was, now);
}

function diffBackend(was: Backend | undefined, now: Backend | undefined): ChangeDetail[] {
  if (!now) return was ? change("narrows", "no longer has a backend") : [];
  return [
    ...diffAddress("its backend", was, now),
    ...(was
      ? altered("may_widen", "speaks another protocol to its backend", was.protocol, now.protocol)
      : []),
    ...(was ? altered("other", "has another historyLimit", limitOf(was), limitOf(now)) : []),
    ...switched(
      was?.forwardAuthorization === true,
      now.forwardAuthorization,
      "now gives its backend the user's token, with which it could answer as the user",
      "no longer gives its backend the user's token",
    ),
    ...switched(
      was?.threadIds === "client",
      now.threadIds === "client",
      "now gives its backend thread ids that clients choose",
      "no longer gives its backend thread ids that clients choose",
    ),
  ];
}

function limitOf({ historyLimit }: Backend): string {
  return String(historyLimit ?? "none");
}

function diffServer(name: string, was?: McpServer, now?: McpServer): ChangeDetail[] {
  const server = `the MCP server ${name}`;
  const serves = (what: "resources" | "prompts"): ChangeDetail[] =>
    switched(
      was?.[what] === true,
      now?.[what] === true,
      `now serves the ${what} of ${server}`,
      `no longer serves the ${what} of ${server}`,
    );
  if (now) return [...diffAddress(server, was, now), ...serves("resources"), ...serves("prompts")];
  return change("may_widen", `no longer has ${server}, whose tools may now run elsewhere`);
}

function diffProvider(vendor: string, was?: Provider, now?: Provider): ChangeDetail[] {
  const what = `its ${vendor} provider`;
  if (!now) return was ? change("narrows", `no longer has ${what}`) : [];
  const addressOf = ({ url, key }: Provider): Address => ({ url, headers: { key } });
  return diffAddress(what, was && addressOf(was), addressOf(now));
}

type Address = Pick<Backend, "url" | "service" | "headers">;

function destinationOf({ url, service }: Address): string {
  return service ? `${url} through ${service}` : url;
}

function diffAddress(what: string, was: Address | undefined, now: Address): ChangeDetail[] {
  const message = `sends users' data to a new address for ${what}`;
  const moved = altered("widens", message, was && destinationOf(was), destinationOf(now));
  if (!was || isSameJson(was.headers, now.headers)) return moved;
  // Their values stay unprinted, in case one is a key.
  return [...moved, ...change("may_widen", `sends other headers to ${what}`)];
}
