import { Option } from "commander";
import { AUDIT_KINDS } from "../../core/audit/event.ts";
import { parseCount, parseTime } from "../audit/options.ts";
import { pagesOf } from "../audit/pages.ts";
import { FORMATS, ONE_DOCUMENT, printPages } from "../audit/print.ts";
import { type CliCommand, CliError, EXIT } from "../command.ts";
import { remark } from "../output/output.ts";
import { counted } from "../output/text.ts";
import { exportLog, keygen, verify } from "./audit-proof.ts";

type Options = {
  tenant: string;
  limit?: number;
  follow?: true;
  format?: keyof typeof FORMATS;
  json?: true;
} & Record<string, string>;

export const audit: CliCommand = {
  name: "audit",
  summary: "search, follow, export or verify a tenant's audit log",
  examples: [
    "countersign audit --tenant acme --kind denied --since 24h",
    "countersign audit --tenant acme --since 0s --follow",
    "countersign audit --tenant acme --since 2026-12-01 --format csv > december.csv",
  ],
  subcommands: [keygen, exportLog, verify],

  configure(command) {
    // Commander turns each filter's name into that of the route's parameter.
    command
      .option("--tenant <id>", "whose log; '*' has the changes to the bundle", "default")
      .addOption(new Option("--kind <kind>", "only this kind").choices(AUDIT_KINDS))
      .option("--since <time>", "an ISO 8601 date or time, or how long ago, such as 24h", parseTime)
      .option("--until <time>", "the same; it is exclusive", parseTime)
      .option("--q <text>", "only the calls whose summary or audited fields hold this text")
      .option("--principal-id <id>", "only this principal's events")
      .option("--approver-id <id>", "only this person's answers")
      .option("--resource-id <id>", "only this tool or other resource")
      .option("--conversation-id <id>", "only this conversation")
      .option("--run-id <id>", "only this run")
      .option("--call-id <id>", "only this call")
      .option("--tool-call-id <id>", "only the calls to which the model gave this id")
      .option("--authorization-id <id>", "only this approval request")
      .addOption(new Option("--order <order>", "which come first").choices(["oldest", "newest"]))
      .option("--after <cursor>", "carry on where an earlier search ended")
      .option("--through <cursor>", "stop where an earlier search ended")
      .option("--limit <count>", "stop after this many events; the default is all", parseCount)
      .option("-f, --follow", "keep printing new events")
      .addOption(
        new Option("--format <format>", "the default is text")
          .choices(Object.keys(FORMATS))
          .conflicts("json"),
      );
  },

  async run(command) {
    const { tenant, limit, follow, format, json, ...query } = command.opts<Options>();
    if (follow && query.order === "newest") {
      throw new CliError("usage", "--follow prints the oldest first, so leave out --order newest");
    }
    const pages = pagesOf({ tenant, query, limit: limit ?? Infinity, follow: follow ?? false });
    // A document that is followed would never end.
    const asJson = follow ? FORMATS.jsonl : ONE_DOCUMENT;
    const isExport = format === "csv" || format === "jsonl";
    const printed = await printPages(pages, json ? asJson : FORMATS[format ?? "text"], isExport);
    if (printed && !json) {
      const { count, last } = printed;
      const rest = last.more ? ` For more, add --after ${last.next}` : "";
      remark(`${counted(count, "event")} of the tenant "${tenant}".${rest}`);
    }
    return EXIT.ok;
  },
};
