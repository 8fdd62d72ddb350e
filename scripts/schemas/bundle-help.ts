/** What an editor shows for each key. It is kept out of the zod schema, and so out of the Worker. */
import { DEFAULT_TIMEOUTS } from "../../src/core/policy/spec.ts";
import { DURATION } from "../../src/core/protocol/time.ts";

interface Entry {
  description: string;
  default?: unknown;
  pattern?: string;
  keys?: Help;
}

export type Help = Record<string, string | Entry>;

function section(description: string, keys: Help): Entry {
  return { description, keys };
}

function duration(meaning: string, byDefault?: string): Entry {
  const description = `${meaning} A duration with a unit, such as 500ms, 90s or 1h30m.`;
  return { description, pattern: DURATION.source, default: byDefault };
}

const secret = { secret: "The name of a secret of the Worker. It must start with BACKEND_." };
const headers = section("Sent with each request. A value is text or {secret: BACKEND_X}.", secret);

function provider(description: string, example: string): Entry {
  return section(description, {
    url: `The base URL, as the vendor's own client takes it, such as ${example}.`,
    key: section("The provider's API key.", secret),
  });
}

const tool: Help = {
  name: "The tool's name, as the model calls it.",
  match:
    "Makes the entry stand for every tool whose name fits, such as mcp__github__*. An exact name wins, then the longest pattern.",
  effect: "What a call does. Every released call that is not a `read` is audited.",
  description: "Shown by discovery.",
  category: "A label of your own, which rules read as `resource.category`.",
  inputSchema: "A JSON Schema that every call must fit.",
  authorize:
    'The gate: true, or a condition under which a person is asked. Say what is free and negate it, in quotes: "!(input.amount >= 0.0 && input.amount <= 10.0)".',
  facts: section("Facts that are the outputs of earlier calls in the conversation, by name.", {
    from: "The tools whose newest result is the fact. List every tool that changes it too.",
    where:
      "Which results count: a condition over `input` and `result`, which has `tool`, `input` and `output`.",
    maxAge: duration("The fact is absent once its result is older than this."),
  }),
  auditFields: "Dotted paths of the input that the audit log keeps.",
  summary:
    'One sentence for approvers and the audit log: an expression over `input` and `facts`, such as "Refund " + string(input.amount).',
  runsAt: "Marks a tool that no guard can wrap. It can be listed or hidden, and never gated.",
  editable:
    "Whether the requester's answer may replace the call's arguments. With `anyone`, an approver's may too, and the requester is then asked.",
  remember:
    "Which later calls a remembered answer frees: a condition over `input` and `approved`, the input that was allowed.",
  untrusted:
    "Its output is somebody else's text. From its release on, `history.untrusted` is true.",
};

const agent: Help = {
  type: {
    description: "An `mcp-router` serves people's own MCP clients.",
    default: "ai-agent",
  },
  mode: {
    description: "`observe` runs every call, and audits what would have happened.",
    default: "enforce",
  },
  backend: section("Where the gateway sends messages, for relayed runs.", {
    url: "The backend's chat route. Redirects are not followed.",
    service: "A service binding to send through, for a backend that is a Worker.",
    protocol: "What the backend's stream speaks.",
    historyLimit: "The most history that it is sent, in bytes. The oldest turns are left out.",
    headers,
    forwardAuthorization: "Passes on the user's JWT, with which the backend could answer as them.",
    threadIds:
      "`client` passes the client's own thread id instead of the conversation's opaque one.",
  }),
  attach: section("The key with which a backend that keeps its own chat route opens runs.", secret),
  mcp: section("The MCP servers whose tools the gateway runs itself.", {
    name: "Names the server in errors.",
    url: "Its Streamable HTTP endpoint.",
    service: "A service binding to send through, for a server that is a Worker.",
    headers,
    resources: "Serves its resources too, under `read` on `mcp_resource`.",
    prompts: "Serves its prompts too, under `get` on `mcp_prompt`.",
  }),
  mcpTimeout: duration("How long an MCP call waits for a person.", DEFAULT_TIMEOUTS.mcpTimeout),
  approvals:
    "`inbox` lets an `mcp-router` ask: a call that needs an approval goes to the inbox and the channels.",
  model: section("The providers behind this agent's model proxy.", {
    openai: provider("Serves Chat Completions and Responses.", "https://api.openai.com/v1"),
    anthropic: provider("Serves Messages.", "https://api.anthropic.com"),
  }),
  authorizationPolicyId: "An entry of `policies` that narrows this agent alone.",
  delegates: "The agents that may stand in one of this agent's tool slots.",
  tools: section("A tool that is not listed can be neither seen nor called.", tool),
  authorizeTimeout: duration(
    "How long an approval request stays open.",
    DEFAULT_TIMEOUTS.authorizeTimeout,
  ),
  deferAfter: duration(
    "How long a caller waits for an answer before it goes on without one. The request stays open, and the call runs later if it is approved. Unset: never.",
  ),
  claimTimeout: duration(
    "How long an approved call that was deferred waits to be claimed.",
    DEFAULT_TIMEOUTS.claimTimeout,
  ),
  runTimeout: duration("How long a run lives.", DEFAULT_TIMEOUTS.runTimeout),
  ifClosed:
    "With nobody connected: `deny` parked calls, also `stop` the run, or `wait` for the timeout. The default is `deny`, or `wait` without a backend.",
  disconnectGrace: duration(
    "How long before `ifClosed` applies. Unset: at once after a clean close, and 10s after a socket drops.",
  ),
  emit: "The frame types that clients get, beside `ready` and `error`. The default is all.",
  stream: { description: "false leaves out `text` frames; `done` has the text.", default: true },
  showMessage: {
    description: "Approvers also see the user's message that led to a call.",
    default: false,
  },
  memoryThreadId: "An expression over `body` and `vars` that names the thread.",
  authorizeId: "An expression over `body` and `vars`: the call that an HTTP request answers.",
  authorizeAllow: "A condition over `body` and `vars`: whether that answer allows.",
};

const permission: Help = {
  action: 'An action, a list of actions, or "*".',
  resourceType:
    "`tool`, `conversation`, `audit`, `policy`, `member`, `mcp_resource`, `mcp_prompt`, or one of `resourceTypes`.",
  ids: "Only these resources: names of tools, or of agents for a conversation.",
  when: "A condition over `principal`, `resource` and `now`; for tools also `input`, `tool`, `facts`, `totals` and `history`.",
};

const restrictions = section("Denials and obligations that hold whatever the role.", {
  ...permission,
  id: "Names the restriction in decisions and in the audit log.",
  deny: "Denies, with this reason. Give either this or `obligations`.",
  obligations: section("What must be done for the action to go ahead.", {
    kind: "`requires-approval` asks a person, and `redact` removes fields.",
    approvers: section("Asks others instead of the requester.", {
      roles: "An approver holds one of these.",
      count: { description: "How many different people must allow it.", default: 1 },
      principals:
        "Names approvers, beside or in place of `roles`: an expression over `principal` and `facts`, such as [principal.attributes.manager].",
      escalate: section("More roles that may answer after a time.", {
        after: duration("How long the request has waited by then."),
        roles: "An approver may then hold one of these instead.",
      }),
      remindEvery: duration(
        "How often the webhook and Slack remind those who are still to answer.",
      ),
    }),
    fields: "Dotted paths to remove. They pass through lists.",
  }),
});

export const BUNDLE_HELP: Help = {
  version: "The version of this format.",
  defaultAgent: "The agent behind /chat. Not needed with only one.",
  agents: section("The agents, by name.", agent),
  resourceTypes: section("Your own kinds of resource, by name.", {
    attributes: "Each attribute's type. A `list` holds strings.",
    columns: "The SQL column of `id`, `tenantId` or an attribute, where it has another name.",
  }),
  totals: section("Running sums over released calls, which conditions read as `totals.name`.", {
    tools: "The tools whose calls are added up.",
    sum: "What one call adds: an expression such as `input.amount`, or a number.",
    per: "Whose calls are added together.",
    window: duration("How far back the sum goes."),
  }),
  auditSink: section("Where every tenant's audit events are posted, at least once.", {
    url: "The whole address. For OTLP it usually ends in /v1/logs.",
    format: "`ndjson`: an event on each line. `otlp`: OTLP/HTTP logs, as JSON.",
    headers,
  }),
  webhook: section("Where approval requests are announced.", {
    url: "Gets a signed POST when an approval request opens or is settled.",
    secret: section("The key that signs it.", secret),
    consoleUrl: "The console's address, for the link in each notice.",
    details: {
      description: "Adds the call's `summary`, and who may answer as `recipients`.",
      default: false,
    },
  }),
  channels: section("The other places where people answer, by name.", {
    type: "`slack`, or `bot` for a program of your own that the webhook feeds.",
    tenants: "The tenants that it serves.",
    botToken: section("The Slack app's bot token.", secret),
    signingSecret: section("The Slack app's signing secret.", secret),
    channel: "The id of the Slack channel to post in, for one tenant. Unset: direct messages.",
    apiUrl: { description: "Slack's Web API.", default: "https://slack.com/api" },
    consoleUrl: "The console's address, for the link in each message.",
    key: section("What the bot shows with each answer. No agent may use this secret.", secret),
  }),
  defaultRoles: "Held by everybody with a valid token.",
  roles: section("The roles, by name. Whatever no role permits is denied.", {
    inherits: "Roles whose permissions this one has too.",
    permissions: section("What the role may do.", permission),
  }),
  restrictions,
  policies: section("Lists of restrictions for `authorizationPolicyId`, by name.", {
    restrictions,
  }),
};
