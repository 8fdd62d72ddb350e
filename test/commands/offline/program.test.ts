import { expect, test } from "vitest";
import { COMMANDS } from "../../../src/cli/program.ts";
import { LIMITS } from "../../../src/core/protocol/limits.ts";
import { countersign, folderWith } from "../../support/cli.ts";

test.each(COMMANDS)("$name --help shows an example and --json", async ({ name }) => {
  const { code, stdout } = await countersign([name, "--help"]);
  expect(code).toBe(0);
  expect(stdout).toContain(`$ countersign ${name}`);
  expect(stdout).toContain("--json");
});

test.each([
  [["pubish"], "Did you mean publish?"],
  [["publish", "--if-match", "latest"], "must be a version"],
  [["publish", "missing.yaml"], "missing.yaml: no such file"],
  [["publish", "."], "is a folder"],
  [["publish", "huge.yaml"], "larger than the limit of 4 MiB"],
  [["doctor"], "COUNTERSIGN_URL is not set"],
])("%j exits 2 with one line that names the cause", async (args, cause) => {
  const cwd = await folderWith({ "huge.yaml": "#".repeat(LIMITS.bundleBytes + 1) });
  const { code, stderr } = await countersign(args, { cwd });
  expect(code).toBe(2);
  expect(stderr).toMatch(/^error: .*\n$/);
  expect(stderr).toContain(cause);
});

test("under --json an error is JSON too", async () => {
  const { stdout } = await countersign(["doctor", "--json", "--nonsense"]);
  expect(JSON.parse(stdout).error.code).toBe("usage");
});

const MISTAKE = "version: 1\nroles: {member: {}}\ndefaultRoles: [membr]\n";

test.each([
  ["UTF-8", MISTAKE],
  ["UTF-8 with a BOM and CRLF", `\uFEFF${MISTAKE.replaceAll("\n", "\r\n")}`],
  ["UTF-16", Buffer.from(`\uFEFF${MISTAKE}`, "utf16le")],
])("a problem in %s is located and underlined, with no gateway", async (_form, content) => {
  const cwd = await folderWith({ "countersign.yaml": content });
  const { code, stdout } = await countersign(["publish"], { cwd });
  expect(code).toBe(1);
  expect(stdout).toMatch(/^countersign\.yaml:3:16: error: .*did you mean "member"/);
  expect(stdout).toContain("\n 3 | defaultRoles: [membr]\n   |                ^^^^^\n");
});

test.each([[[]], [["--json"]]])("a file cannot drive the terminal, with %j", async (flags) => {
  const cwd = await folderWith({
    "countersign.yaml": 'version: 1\ndefaultRoles: ["\\e[2J\\x9b\u202e"]\n',
  });
  const { stdout } = await countersign(["publish", ...flags], { cwd });
  expect(stdout).toContain("\\u202e");
  expect(stdout.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\p{Cf}]/u);
});
