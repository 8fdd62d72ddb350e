import { misconfigurationEvent } from "../../core/audit/event.ts";
import type { Agent } from "../../core/policy/agent.ts";
import { digestOf } from "../../core/protocol/tool-input.ts";
import { ClientStream } from "../client-stream.ts";
import { systemClock } from "../clock.ts";
import { conversationOf } from "../conversation/client.ts";
import type { Conversation } from "../conversation/conversation.ts";
import type { ToolRoute } from "../conversation/mcp-sessions.ts";
import type { ObjectClient } from "../durable/object.ts";
import { logFailure } from "../log.ts";
import { SESSION_HEADER } from "../mcp-client/request.ts";
import type { Env } from "../settings/settings.ts";
import { recordEvents } from "../tenant/client.ts";
import {
  type Directory,
  type McpMisconfiguration,
  type Obstacle,
  offerOf,
  routeOf,
  routesIn,
  survey,
} from "./directory.ts";
import type { McpGuard } from "./guard.ts";
import { Upstream } from "./upstream.ts";

export interface McpRequest {
  env: Env;
  agent: Agent;
  policyVersion: number;
  guard: McpGuard;
  request: Request;
}

const serverDigests = new WeakMap<Agent, string>();

/** What the handlers of one HTTP request work with. */
export class McpExchange {
  readonly env: Env;
  readonly agent: Agent;
  readonly guard: McpGuard;
  readonly client = new ClientStream();
  readonly upstreams: readonly Upstream[];
  /** The client speaks the 2026 revision. */
  readonly isStateless: boolean;
  readonly #incoming: McpRequest;
  readonly #ask: ObjectClient<Conversation>["retrying"];

  constructor(incoming: McpRequest) {
    const { env, agent, guard, request } = incoming;
    const { who } = guard;
    this.env = env;
    this.agent = agent;
    this.guard = guard;
    this.isStateless = (request.headers.get("Mcp-Protocol-Version") ?? "") >= "2026";
    this.#incoming = incoming;
    this.#ask = conversationOf(env, guard).retrying;
    this.upstreams = agent.mcp.map(
      (server) =>
        new Upstream(env, server, who, (lost) =>
          this.#ask((it) =>
            it.openMcpSession({ agent: agent.name, server, who, lost }, guard.owner),
          ),
        ),
    );
  }

  /** What the client would name a request by, to cancel it. */
  keyOf(requestId: string | number): Promise<string> {
    return digestOf([this.#incoming.request.headers.get(SESSION_HEADER), requestId]);
  }

  setLogLevel(level: string): Promise<void> {
    return this.#ask((it) => it.setMcpLogLevel(level));
  }

  /** Lists every server, and remembers which has which tool. */
  async survey(): Promise<Directory> {
    const directory = await survey(this.agent, this.upstreams);
    await this.#saveRoutes(routesIn(directory));
    return directory;
  }

  /** The servers are listed only for a tool that the last listing did not have. */
  async routeTo(tool: string): Promise<ToolRoute | Obstacle> {
    const version = await this.#serversDigest();
    const known = await this.#ask((it) => it.findMcpRoute(this.agent.name, version, tool));
    if (known) return known;
    const offer = offerOf(await this.survey(), tool);
    return "obstacle" in offer ? offer : routeOf(offer);
  }

  forgetRoutes(): Promise<void> {
    return this.#saveRoutes(new Map());
  }

  /** A failure to report one blocks no call. */
  async report(misconfigurations: readonly McpMisconfiguration[]): Promise<void> {
    const { env, agent, policyVersion, guard } = this.#incoming;
    const events = misconfigurations.map((found) => {
      const resource = {
        type: found.mistake === "unreachable" ? "mcp-server" : "tool",
        id: found.id,
      };
      const subject = {
        who: guard.who,
        agent: agent.name,
        policyVersion,
        action: "execute",
        resource,
      };
      return misconfigurationEvent(systemClock(), subject, found);
    });
    await recordEvents(env, events).catch((error: unknown) =>
      logFailure("misconfiguration_unrecorded", error),
    );
  }

  async #saveRoutes(byTool: Map<string, ToolRoute>): Promise<void> {
    const version = await this.#serversDigest();
    await this.#ask((it) => it.saveMcpRoutes(this.agent.name, { version, byTool })).catch(
      (error: unknown) => logFailure("mcp_routes_unsaved", error),
    );
  }

  async #serversDigest(): Promise<string> {
    const digest =
      serverDigests.get(this.agent) ?? (await digestOf(JSON.stringify(this.agent.mcp)));
    serverDigests.set(this.agent, digest);
    return digest;
  }
}
