import { globSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { pythonSignatures, typeScriptSignatures } from "../releases/signatures.ts";
import { surface } from "../releases/surface.ts";

const records = globSync("test/releases/*/surface.txt");

test("there is a record of some release", () => {
  expect(records).not.toEqual([]);
});

const missing = (promised: Iterable<string>, today: Iterable<string>) => [
  ...new Set(promised).difference(new Set(today)),
];
const today = surface();

test.each(records)("every export, signature, flag, route and key in %s is still there", (path) => {
  expect(missing(readFileSync(path, "utf8").trim().split("\n"), today)).toEqual([]);
});

/** The file's text with each of the replacements made. */
function edited(path: string, ...replacements: [from: string, to: string][]): string {
  return replacements.reduce(
    (text, [from, to]) => {
      expect(text).toContain(from);
      return text.replaceAll(from, to);
    },
    readFileSync(path, "utf8"),
  );
}

describe("a record made today", { timeout: 60_000 }, () => {
  const RUN = "src/sdk/guard/run.ts";
  const PYTHON = "python/countersign.py";
  const promised = today.filter((fact) => fact.startsWith("signature countersign"));

  test("notices a changed type, result, option or number of arguments", () => {
    const changed = edited(
      RUN,
      ["threadId: string;", "threadId: number;"],
      ["end(): Promise<void>;", "end(): void;"],
      [
        "RelayedOptions extends GatewayOptions {",
        "RelayedOptions extends GatewayOptions { tenant: string;",
      ],
      ["child(agent: string)", "child(agent: string, why: string)"],
      ["unguarded?: string[] | undefined;", "unguarded: string[];"],
    );
    expect(missing(promised, typeScriptSignatures({ [RUN]: changed }))).toEqual(
      expect.arrayContaining([
        "signature countersign/guard AttachOptions.threadId: string",
        "signature countersign/guard OwnedRun.end(): Promise",
        "signature countersign/guard relayed(0) requires {agent,request}",
        "signature countersign/guard Run.child() requires 1 arguments",
        "signature countersign/guard Run.discover(1).unguarded is optional",
      ]),
    );
  });

  test("lets an optional argument or option be added, and a private name change", () => {
    const changed = edited(
      RUN,
      [
        "RelayedOptions extends GatewayOptions {",
        "RelayedOptions extends GatewayOptions { tenant?: string;",
      ],
      ["child(agent: string)", "child(delegate: string, why?: string)"],
      ["DiscoverOptions", "ListingOptions"],
    );
    expect(missing(promised, typeScriptSignatures({ [RUN]: changed }))).toEqual([]);
  });

  test("notices a renamed argument in Python, and lets an optional one be added", () => {
    const lostAfter = (to: string) =>
      missing(
        today.filter((fact) => fact.startsWith("signature python Run.")),
        pythonSignatures(edited(PYTHON, ["def child(self, agent: str)", to]), ["Run"]),
      );
    expect(lostAfter("def child(self, name: str)")).toContain(
      "signature python Run.child(1) agent: str",
    );
    expect(lostAfter("def child(self, agent: str, *, why: str = '')")).toEqual([]);
  });
});
