import { InvalidArgumentError } from "commander";
import * as z from "zod";
import type { Problem } from "../../core/bundle/read.ts";
import { readBundle } from "../../tooling/lint/index.ts";
import { addVariableOptions, readBundleFile } from "../bundle-file.ts";
import { type CliCommand, EXIT, type ExitCode } from "../command.ts";
import type { SourceFile } from "../files.ts";
import { type AdminRequest, callGateway, GatewayError, gatewayUrl } from "../gateway.ts";
import type { Output } from "../output/output.ts";
import { problemLines, tally } from "../output/problems.ts";

const publishedSchema = z.object({ policyVersion: z.int() });

const problemsSchema = z
  .array(
    z.object({
      severity: z.enum(["error", "warning"]),
      code: z.string(),
      path: z.string(),
      message: z.string(),
      line: z.int().positive(),
      column: z.int().positive(),
      example: z.json().optional(),
    }),
  )
  .min(1);

export const publish: CliCommand = {
  name: "publish",
  summary: "check a bundle, then send it to the gateway",
  examples: ["countersign publish", "countersign publish policy.yaml --if-match 12"],

  configure(command) {
    addVariableOptions(command)
      .argument("[file]", "the bundle, as YAML or JSON", "countersign.yaml")
      .option("--if-match <version>", "only if the bundle is unchanged since then", parseVersion);
  },

  async run(command, output) {
    const file = await readBundleFile(command.processedArgs[0], command);
    const read = readBundle(file.text);
    if (!read.ok) return refuseBundle(output, file, read.problems);

    try {
      const policyVersion = await sendBundle(
        file,
        undefined,
        command.opts<{ ifMatch?: string }>().ifMatch,
      );
      const line = `Published ${file.path} to ${gatewayUrl()} as version ${policyVersion}.`;
      const { problems } = read;
      output.result({ policyVersion, problems }, [...problemLines(file, problems), line]);
      return EXIT.ok;
    } catch (error) {
      // A gateway of another release may find what this one's check did not.
      const problems =
        error instanceof GatewayError && problemsSchema.safeParse(error.details).data;
      if (problems) return refuseBundle(output, file, problems);
      throw error;
    }
  },
};

function parseVersion(text: string): string {
  if (/^\d{1,15}$/.test(text)) return text;
  throw new InvalidArgumentError("It must be a version that publish printed, such as 12");
}

export async function sendBundle(
  file: SourceFile,
  to: AdminRequest["to"],
  ifMatch?: string,
): Promise<number> {
  const headers = {
    "Content-Type": "application/yaml; charset=utf-8",
    ...(ifMatch !== undefined && { "If-Match": `"${ifMatch}"` }),
  };
  const request = { method: "PUT", path: "/v1/admin/bundle", headers, body: file.text, to };
  return (await callGateway(request, publishedSchema)).policyVersion;
}

export function refuseBundle(output: Output, file: SourceFile, problems: Problem[]): ExitCode {
  const summary = `${tally(problems)}. Nothing was published.`;
  output.result({ problems }, [...problemLines(file, problems), summary]);
  return EXIT.failed;
}
