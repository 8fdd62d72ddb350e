import { PRINCIPAL_HEADER, TENANT_HEADER } from "../../protocol/runs.ts";
import type { Report } from "../document/problem.ts";
import { checkEndpoint } from "./backends.ts";
import { type AgentPart, type Outline, partsOf, wrote } from "./outline.ts";

const MCP_HEADERS = [
  ...[PRINCIPAL_HEADER, TENANT_HEADER, "Accept", "Last-Event-ID"],
  ...["Mcp-Session-Id", "Mcp-Protocol-Version", "Mcp-Method", "Mcp-Name"],
];
const ASKING_KEYS = ["authorize", "editable", "remember"] as const;
const INBOX_KEYS = ["mcpTimeout", "authorizeTimeout", "claimTimeout"] as const;
const CONVERSATION_KEYS = [
  ...(["backend", "attach", "delegates", "emit", "stream", "ifClosed", "disconnectGrace"] as const),
  ...(["deferAfter", "runTimeout"] as const),
  ...(["memoryThreadId", "authorizeId", "authorizeAllow", "showMessage", "model"] as const),
];

export function checkMcp({ agents }: Outline, report: Report): void {
  const routers = new Set(agents.flatMap((it) => (it.spec.type === "mcp-router" ? it.name : [])));
  for (const agent of agents) {
    const { spec, path } = agent;
    checkServers(agent, report);
    if (routers.has(agent.name)) {
      checkRouter(agent, report);
    } else if (wrote(spec, "approvals")) {
      const message = "approvals is for an mcp-router; an ai-agent always asks";
      report.error("invalid_mcp", [...path, "approvals"], message, "key");
    } else if (wrote(spec, "mcpTimeout") && !wrote(spec, "mcp")) {
      const message = "mcpTimeout does nothing without mcp; a guard waits for authorizeTimeout";
      report.error("invalid_mcp", [...path, "mcpTimeout"], message, "key");
    }
    for (const delegate of partsOf(spec.delegates, [...path, "delegates"])) {
      if (!routers.has(delegate.spec)) continue;
      const message = `"${delegate.spec}" is an mcp-router, which has no runs to delegate to`;
      report.error("invalid_mcp", delegate.path, message);
    }
  }
}

function checkServers(agent: AgentPart, report: Report): void {
  const names = new Set<string | undefined>();
  for (const server of partsOf(agent.spec.mcp, [...agent.path, "mcp"])) {
    const { name } = server.spec;
    if (name !== undefined && names.has(name)) {
      report.error("invalid_mcp", [...server.path, "name"], `two MCP servers are named "${name}"`);
    }
    names.add(name);
    const taken = new Map(MCP_HEADERS.map((header) => [header.toLowerCase(), "the gateway"]));
    checkEndpoint(server, "invalid_mcp", taken, report);
  }
}

function checkRouter({ spec, path, tools }: AgentPart, report: Report): void {
  if (!wrote(spec, "mcp")) {
    report.error(
      "invalid_mcp",
      [...path, "type"],
      "an mcp-router needs mcp: the servers behind it",
    );
  }
  for (const key of CONVERSATION_KEYS.filter((key) => wrote(spec, key))) {
    const message = `an mcp-router has no conversation, so it cannot have ${key}`;
    report.error("invalid_mcp", [...path, key], message, "key");
  }
  const hasInbox = wrote(spec, "approvals");
  for (const key of INBOX_KEYS.filter((key) => !hasInbox && wrote(spec, key))) {
    const message = `an mcp-router has no conversation, so it cannot have ${key}, unless it has approvals: inbox`;
    report.error("invalid_mcp", [...path, key], message, "key");
  }
  for (const tool of tools) {
    for (const key of ASKING_KEYS.filter((key) => wrote(tool.spec, key))) {
      const message = hasInbox
        ? `an mcp-router's tools cannot have ${key}; ask with a restriction that requires approval`
        : `an mcp-router has nobody to ask, so its tools cannot have ${key}; use type: ai-agent, or approvals: inbox with a restriction that requires approval`;
      report.error("invalid_mcp", [...tool.path, key], message, "key");
    }
  }
}
