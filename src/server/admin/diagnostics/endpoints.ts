import type { Path } from "../../../core/bundle/document/problem.ts";
import type { Bundle } from "../../../core/policy/spec.ts";

/** An address that the gateway calls, and where the bundle gives it. */
export interface Endpoint {
  path: Path;
  url: string;
  headers?: Record<string, string | { secret: string }> | undefined;
}

export function endpointsOf({ agents = {}, webhook }: Bundle): Endpoint[] {
  const ofAgents = Object.entries(agents).flatMap(([name, { backend, mcp = [] }]) => [
    ...(backend ? [{ ...backend, path: ["agents", name, "backend"] }] : []),
    ...mcp.map((upstream, index) => ({ ...upstream, path: ["agents", name, "mcp", index] })),
  ]);
  return webhook ? [...ofAgents, { path: ["webhook"], url: webhook.url }] : ofAgents;
}
