const KiB = 1024;
const MiB = 1024 * KiB;

/** Past any of these, input is refused with a message that names the limit. */
export const LIMITS = {
  requestBytes: 4 * MiB,
  /** Of a request that is read before its sender is known. */
  tokenlessBodyBytes: 8 * KiB,
  bundleBytes: 4 * MiB,
  /** Every isolate keeps these two in memory, for each active tenant and principal. */
  tenantPolicyBytes: 64 * KiB,
  membershipBytes: 64 * KiB,
  tenantRestrictions: 100,
  toolInputBytes: 256 * KiB,
  /** A larger output still reaches live clients whole, and is stored cut. */
  storedOutputBytes: 256 * KiB,
  /** The facts that one tool declares. */
  declaredFacts: 16,
  /** The results that a conversation keeps for facts, each with its input. */
  keptResults: 64,
  keptResultBytes: 64 * KiB,
  /** Those, and the calls among them that have no result to keep. */
  keptCalls: 256,
  jsonDepth: 64,
  idLength: 256,
  toolCallIdLength: 4096,
  noteLength: 2000,
  tokenLength: 32 * KiB,
  /** Deferred calls count too. */
  parkedCalls: 64,
  /** The approved calls that one resumed run is given. */
  resumedCalls: 8,
  /** The calls with an unknown outcome that a tenant's list holds. */
  unknownCalls: 10_000,
  connections: 32,
  queuedMessages: 16,
  /** How much of a queued message's text the transcript shows. */
  queuedTextLength: 2000,
  /** The messages that one stop may name. */
  droppedMessages: 64,
  openRuns: 1024,
  /** Calls that an AG-UI stream has begun and not yet answered. */
  unansweredCalls: 1024,
  grants: 64,
  /** Audit events that one object holds while D1 cannot take them. */
  outboxEvents: 10_000,
  /** All the pauses of the administrator, or of one tenant. */
  pausesBytes: 32 * KiB,
  pauseReasonLength: 500,
  /** Also the most people that one rule may name. */
  quorum: 32,
  escalations: 8,
  /** For one approval request. */
  reminders: 100,
  /** Those who are told of one request, and the memberships that are read to find them. */
  recipients: 100,
  recipientSearch: 10_000,
  /** A longer summary, or a longer message under `showMessage`, is cut. */
  summaryLength: 300,
  shownMessageLength: 2000,
  identities: 16,
  /** The requests of one tenant whose Slack messages are kept up to date. */
  slackPosts: 10_000,
  slackRequestBytes: 256 * KiB,
  inboxPage: 200,
  /** Under `order=needsYou`, only this many of a reader's oldest requests are listed. */
  inboxRanked: 1000,
  /** One run's text, and any one event of a backend's stream, in UTF-16 units. */
  replyLength: 16 * MiB,
  /** How much of the log one page of the transcript, or a backend's history, is read from. */
  transcriptPageLength: 8 * MiB,
  /** The entries of one agent that have `match`. */
  toolPatterns: 256,
  /** A request to the model proxy, images included. */
  modelRequestBytes: 32 * MiB,
  /** What is left of such a request without its long strings. */
  modelStructureBytes: 8 * MiB,
  /** The tools that one conversation has offered to its model. */
  offeredTools: 4096,
  /** The keys by which one tenant's programs that name no thread are recognized. */
  threadKeys: 500_000,
  /** In one reply of a model. */
  replyCalls: 128,
  /** How often the model is asked for one reply, while none of its calls is released. */
  modelRounds: 5,
  mcpServers: 16,
  uriLength: 2048,
  /** Of one list of an MCP server. */
  mcpListPages: 64,
  conditionSteps: 100_000,
  /** For all the conditions of one decision, discovery, scope or AuthZEN batch. */
  requestSteps: 500_000,
  /** For checking one input against its tool's schema. */
  schemaSteps: 1_000_000,
  auditPage: 1000,
  /** In one AuthZEN batch. Each may name a subject whose membership has to be read. */
  evaluations: 100,
  /** A page of versions or of members. */
  listPage: 100,
} as const;

export const TIMING = {
  /** The longest that a request about a parked call is held. */
  maxWaitSeconds: 25,
  /** A guard that has not polled its pending call for this long counts as silent. */
  silentGuardMs: 30_000,
  /** How much longer that call is kept. The gateway's own downtime does not count. */
  silentGuardGraceMs: 30_000,
  /** How long the caller of an approved call has to ask for its release, before it is deferred. */
  releaseWindowMs: 10_000,
  /** How long after its run's end a write may go without a result, before its outcome is unknown. */
  resultAfterRunMs: 60_000,
  /** How long the Worker that holds an MCP call has to come back after its object restarts. */
  proxyReturnMs: 2000,
  /** How long a socket that dropped without a close frame has to return, if no `disconnectGrace` is set. */
  droppedSocketMs: 10_000,
  /** How long a socket ticket lasts. */
  ticketMs: 10_000,
  /** How long after its run's deadline a run token can still collect final replies. */
  collectAfterRunMs: 300_000,
  /** The least time that a person has to reconnect after a restart. */
  reconnectAfterRestartMs: 15_000,
  /** A socket that has pinged and is then silent for this long counts as closed. */
  silentSocketMs: 90_000,
  /** The longest that an answer can be remembered. */
  grantMs: 86_400_000,
  /** How long an MCP server has to connect and list its tools. A call has no such limit. */
  mcpListMs: 8000,
  /** How long a session with an MCP server is kept without a use. */
  mcpSessionMs: 86_400_000,
  /** How long a client has to give the input that an MCP tool asks for. */
  mcpInputMs: 900_000,
  /** How long an unstreamed model request waits for people. Clients give up at 300 s. */
  unstreamedWaitMs: 240_000,
  /** The oldest that a cached policy may be when it decides. */
  policyMaxAgeMs: 5000,
} as const;

export function formatBytes(bytes: number): string {
  return bytes >= MiB ? `${bytes / MiB} MiB` : `${bytes / KiB} KiB`;
}
