import { send } from "./gateway.ts";
import type { Link } from "./link.ts";
import { type Discovery, readCatalog } from "./replies.ts";

export interface DiscoverOptions {
  /**
   * Those of the tools whose calls will not pass through the guard, such as a provider's own.
   * One that the policy gates is left out, and reported as a misconfiguration.
   */
  unguarded?: string[] | undefined;
}

const warnings = new Set<string>();

/** Adds the tools that the policy shows to the run's catalog. `listed` keeps the order given. */
export async function discover(
  { gateway, agent }: Link,
  tools: string[],
  { unguarded }: DiscoverOptions = {},
): Promise<Discovery> {
  const body = JSON.stringify({ agent, tools, unguarded });
  const discovery = readCatalog(await send(gateway, { path: "/v1/run/tools", body }));
  const warnOnce = (tool: string, why: string): void => {
    const warning = `countersign: the tool "${tool}" is hidden ${why} under agents.${agent}.tools`;
    if (!warnings.has(gateway.url + warning)) console.warn(warning);
    warnings.add(gateway.url + warning);
  };
  for (const tool of discovery.undeclared) warnOnce(tool, "until the bundle declares it");
  for (const tool of discovery.unguarded) {
    warnOnce(
      tool,
      "because the policy gates it and no guard sees its calls; run it in the backend, or remove its gates and set runsAt",
    );
  }
  const visible = new Set(discovery.listed);
  return { ...discovery, listed: tools.filter((tool) => visible.has(tool)) };
}
