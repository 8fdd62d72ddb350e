import { writeFile } from "node:fs/promises";
import { type CliCommand, CliError, EXIT } from "../command.ts";
import { ATTACH_SECRET, firstBundle } from "../import/first-bundle.ts";
import { fromModule } from "../import/from-module.ts";
import { fromRequest } from "../import/from-request.ts";
import type { Source } from "../import/source.ts";
import { remark, writePart } from "../output/output.ts";
import { counted, type Line, warningLine } from "../output/text.ts";

interface ImportOptions {
  header?: string[];
  export?: string;
  agent: string;
  out: string;
  json?: true;
}

export const importTools: CliCommand = {
  name: "import",
  summary:
    "write a first bundle from a module's tools, an MCP server or a model request, all gated",
  examples: [
    "countersign import src/tools.ts",
    "countersign import request.json",
    'countersign import https://mcp.example.com/mcp --header "Authorization: Bearer $KEY"',
  ],

  configure(command) {
    command
      .argument("<source>", "a module (it is run), an MCP server's URL, or a model request")
      .option(
        "-H, --header <header>",
        '"Name: value" for the server; the bundle names a secret in its place',
        (header, earlier: string[] = []) => [...earlier, header],
      )
      .option("--export <name>", "which of the module's exports holds the tools")
      .option("--agent <name>", "the agent's name in the bundle", "assistant")
      .option("-o, --out <file>", "a new file, or - for standard output", "countersign.yaml");
  },

  async run(command, output) {
    const options = command.opts<ImportOptions>();
    const source = await readTools(command.processedArgs[0], options);
    const { text, tools, warnings } = firstBundle(source, options.agent);
    const path = options.out === "-" ? undefined : options.out;
    if (path !== undefined) await create(path, text);

    const secrets = [ATTACH_SECRET, ...source.secrets];
    const hidden = tools.filter(({ runsAt }) => runsAt).map(({ name }) => name);
    const gated = tools.filter(({ authorize }) => authorize).map(({ name }) => name);
    const lines: Line[] = [
      ...warnings.map(warningLine),
      `Wrote ${path ?? "a bundle"}, with ${counted(gated.length, "tool")} whose every call asks a person.`,
      ...(hidden.length > 0 ? [`Hidden, since no guard can hold them: ${hidden.join(", ")}`] : []),
      `Secrets to set on the gateway: ${secrets.join(", ")}`,
      "Next, set each tool's effect and narrow its gate. Then run `countersign check`.",
    ];
    if (path !== undefined || options.json) {
      output.result({ path, bundle: text, gated, hidden, secrets, warnings }, lines);
    } else if (await writePart(text)) {
      lines.forEach(remark);
    }
    return EXIT.ok;
  },
};

async function readTools(source: string, options: ImportOptions): Promise<Source> {
  if (!/^https?:\/\//i.test(source)) {
    if (options.header) {
      throw new CliError("usage", "--header is for an MCP server, whose URL starts with https://");
    }
    const isModule = options.export !== undefined || /\.[cm]?[jt]sx?$/i.test(source);
    return isModule ? fromModule(source, options.export) : fromRequest(source);
  }
  if (options.export) throw new CliError("usage", "--export is for a module, not an MCP server");
  // Loaded here, so that no other command waits for the MCP client.
  const { fromMcp } = await import("../import/from-mcp.ts");
  return fromMcp(source, options.header ?? []);
}

async function create(path: string, text: string): Promise<void> {
  await writeFile(path, text, { flag: "wx" }).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "EEXIST") throw error;
    const message = `${path} exists, and is kept as it is; name a new file with --out, or print the bundle with --out -`;
    throw new CliError("exists", message);
  });
}
