// The official conformance suite, against the fixture server and then through a router in front of it.
import { request as httpRequest } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startGateway } from "../../test/support/gateway.ts";
import { serve } from "../../test/support/mcp.ts";
import { startProcess } from "../../test/support/process.ts";
import { startFixture2025, startFixture2026 } from "./mcp-fixture.ts";

/** Scenarios that the 2026 suite runs, but that its revision does not require. */
const OPTIONAL = /^(tasks-|http-.*-validation$|json-schema-2020-12$)/;

async function runSuite(name: string, url: string, args: string[]) {
  const program = join(import.meta.dirname, "node_modules", name, "dist/index.js");
  const suite = startProcess(process.execPath, [program, "server", "--url", url, ...args]);
  await suite.exited;
  const all = [...suite.output().matchAll(/^(\S) ([\w-]+): \d+ passed, (\d+) failed/gm)];
  const rows = all.filter((row) => !(args.includes("--requirements") && OPTIONAL.test(row[2])));
  const failed = rows.filter((row) => row[3] !== "0").map((row) => row[2]);
  return { scenarios: rows.length, failed, output: suite.output() };
}

/** The suite cannot log in, so this adds a token to each of its requests. */
async function startRouter(url: string) {
  const router = {
    type: "mcp-router",
    mcp: [{ name: "fixture", url, resources: true, prompts: true }],
    tools: [{ name: "any", match: "*", effect: "internal-write" }],
  };
  const permissions = ["tool", "mcp_resource", "mcp_prompt"].map((resourceType) => ({
    action: "*",
    resourceType,
  }));
  const bundle = {
    version: 1,
    agents: { router },
    defaultRoles: ["member"],
    roles: { member: { permissions } },
  };
  const gateway = await startGateway({ bundle, vars: { ALLOWED_ORIGINS: "https://app.example" } });
  const authorization = `Bearer ${await gateway.token({ sub: "tester", tenant: "suite" })}`;
  const front = await serve((request, response) => {
    const options = { method: request.method, headers: { ...request.headers, authorization } };
    const onward = httpRequest(`${gateway.url}/v1/agents/router/mcp`, options, (reply) => {
      reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    });
    request.pipe(onward.on("error", () => response.destroy()));
  });
  onTestFinished(() => Promise.all([front.stop(), gateway.stop()]));
  return front.url;
}

test.each([
  {
    revision: "2025",
    name: "@modelcontextprotocol/conformance",
    args: ["--suite", "all"],
    start: startFixture2025,
    scenarios: 32,
    failing: [
      "tools-call-sampling",
      "tools-call-elicitation",
      "elicitation-sep1034-defaults",
      "elicitation-sep1330-enums",
    ],
  },
  {
    revision: "2026",
    name: "conformance-2026",
    args: ["--requirements", "2026-07-28"],
    start: startFixture2026,
    scenarios: 37,
    // One of its checks wants HTTP status 400 for a tool's error, which comes after the stream has begun.
    failing: ["server-stateless"],
  },
])(
  "the $revision suite",
  { timeout: 300_000 },
  async ({ name, args, start, scenarios, failing }) => {
    const fixture = await start();
    onTestFinished(fixture.stop);
    const { output: directOutput, ...direct } = await runSuite(name, fixture.url, args);
    expect(direct, directOutput).toEqual({ scenarios, failed: [] });
    const { output, ...routed } = await runSuite(name, await startRouter(fixture.url), args);
    expect(routed, output).toEqual({ scenarios, failed: failing });
  },
);
