import { VENDORS } from "../../policy/agent.ts";
import { formatPath, type Path, type Report } from "../document/problem.ts";
import { findUrlProblem } from "./backends.ts";
import { type BundleDraft, type Outline, partsOf } from "./outline.ts";

export interface SecretUse {
  name: string;
  path: Path;
}

export function checkChannels({ bundle }: Outline, report: Report): void {
  const ofAgents = new Map(secretsOfAgents(bundle).map((use) => [use.name, use.path]));
  for (const [name, spec] of Object.entries(bundle.channels ?? {})) {
    const error = (key: string, message: string): void =>
      report.error("invalid_channel", ["channels", name, key], message);
    if (spec?.type === "slack") {
      for (const key of ["apiUrl", "consoleUrl"] as const) {
        const problem = spec[key] === undefined ? undefined : findUrlProblem(spec[key]);
        if (problem) error(key, problem);
      }
      if (spec.channel !== undefined && new Set(spec.tenants).size > 1) {
        const message =
          "everybody in a Slack channel sees its requests, so it can serve only one tenant; add an entry and a Slack app for each tenant, or remove channel to send direct messages";
        error("channel", message);
      }
    }
    const [key, secret] =
      spec?.type === "slack"
        ? ["signingSecret", spec.signingSecret]
        : ["key", spec?.type === "bot" ? spec.key : undefined];
    const shared = ofAgents.get(secret?.secret ?? "");
    if (shared) {
      const message = `${secret?.secret} is also at ${formatPath(shared)}, so that agent could answer its own requests; give the channel a secret of its own`;
      error(key, message);
    }
  }
}

/** The secrets that an agent's backend, MCP servers or providers hold. */
export function secretsOfAgents({ agents = {} }: BundleDraft): SecretUse[] {
  return Object.entries(agents).flatMap(([agent, { attach, backend, mcp, model } = {}]) => {
    const base = ["agents", agent];
    const endpoints = [
      { spec: backend ?? {}, path: [...base, "backend"] },
      ...partsOf(mcp, [...base, "mcp"]),
    ];
    const headers = endpoints.flatMap(({ spec, path }) =>
      Object.entries(spec.headers ?? {}).map(([header, value]) => ({
        name: typeof value === "object" ? value.secret : undefined,
        path: [...path, "headers", header],
      })),
    );
    const keys = VENDORS.map((vendor) => ({
      name: model?.[vendor]?.key?.secret,
      path: [...base, "model", vendor, "key"],
    }));
    const uses = [{ name: attach?.secret, path: [...base, "attach"] }, ...headers, ...keys];
    return uses.flatMap(({ name, path }) => (name === undefined ? [] : { name, path }));
  });
}
