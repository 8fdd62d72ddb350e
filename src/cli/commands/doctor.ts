import * as z from "zod";
import {
  DIAGNOSTICS_PATH,
  type DiagnosticResult,
  diagnosticResultSchema,
  resultsOf,
  settingFailure,
} from "../../core/protocol/diagnostics.ts";
import { type CliCommand, CliError, EXIT } from "../command.ts";
import { callGateway, GatewayError, gatewayUrl } from "../gateway.ts";
import { counted, type Line, styled } from "../output/text.ts";

const COLOURS = { ok: "green", warning: "yellow", failed: "red", skipped: "dim" } as const;
const healthSchema = z.object({ status: z.literal("ok") });
const diagnosticsSchema = z.object({ findings: z.array(diagnosticResultSchema) });

export const doctor: CliCommand = {
  name: "doctor",
  summary: "check a deployment, and say how to repair it",
  examples: [
    "countersign doctor",
    "COUNTERSIGN_URL=https://gateway.example.com countersign doctor",
  ],

  async run(_command, output) {
    const url = gatewayUrl();
    const findings = await examine();
    const failures = findings.filter(({ status }) => status === "failed").length;
    const summary =
      failures === 0 ? `${url} is ready.` : `${url} needs ${counted(failures, "repair")}.`;
    const lines = [...findings.flatMap(linesOf), "", summary];
    output.result({ url, ok: failures === 0, findings }, lines);
    return failures === 0 ? EXIT.ok : EXIT.failed;
  },
};

async function examine(): Promise<DiagnosticResult[]> {
  // First and without the token, which a server that is no gateway then never sees.
  const publicFindings = await checkHealth();
  try {
    return (await callGateway({ path: DIAGNOSTICS_PATH }, diagnosticsSchema)).findings;
  } catch (error) {
    const lacksToken =
      error instanceof CliError &&
      ["setting", "unauthorized", "capability_unavailable"].includes(error.code);
    if (!lacksToken) throw error;
    const message = `the other checks did not run: ${error.message}`;
    const repair = "set COUNTERSIGN_TOKEN to the gateway's ADMIN_TOKEN, and run this again";
    return [...publicFindings, resultsOf("token").failed(message, repair)];
  }
}

/** What the gateway tells anybody. */
async function checkHealth(): Promise<DiagnosticResult[]> {
  try {
    await callGateway({ path: "/health", anonymous: true }, healthSchema);
    return [resultsOf("health").ok("the settings and migrations are in place")];
  } catch (error) {
    if (!(error instanceof GatewayError)) throw error;
    if (!error.code.endsWith("unavailable")) {
      const message = `${gatewayUrl()} has no gateway's /health (${error.code}); check COUNTERSIGN_URL`;
      throw new CliError("not_a_gateway", message);
    }
    if (error.details.length > 0) return error.details.map(settingFailure);
    return [resultsOf("health").failed(error.message)];
  }
}

function linesOf({ check, status, message, repair }: DiagnosticResult): Line[] {
  const line = [styled(COLOURS[status], status.padEnd(9)), `${check.padEnd(11)} ${message}`];
  return repair ? [line, [styled("bold", "repair: ".padStart(29)), repair]] : [line];
}
