// What a user sees on hovering a public export.
import { describe, expect, test } from "vitest";
import { type Compiled, compile, ENTRY_POINTS, isOwn } from "../releases/compiler.ts";

const OPTIONS = /(Options|Config|Deps|Call)$/;

/** The exports, and the fields of the option types, that have no TSDoc. */
function undocumented({ checker, exports }: Compiled): string[] {
  return exports.flatMap(({ entry, name, symbol }) => {
    const type = OPTIONS.test(name) ? checker.getDeclaredTypeOfSymbol(symbol) : undefined;
    const variants = type?.isUnionType() ? type.getTypes() : [type ?? []].flat();
    const options = variants.flatMap((it) => it.getProperties().filter(isOwn));
    return [symbol, ...options]
      .filter((it) => it.getDocumentationComment(checker) === "")
      .map((it) => `${entry} ${it === symbol ? name : `${name}.${it.name}`}`);
  });
}

/** The code of each `@example` that imports from the entry point which exports its subject. */
function examplesOf({ checker, exports }: Compiled): { entry: string; code: string }[] {
  return exports.flatMap(({ entry, symbol }) =>
    symbol
      .getJsDocTags(checker)
      .filter(({ name, text }) => name === "example" && text.includes(`from "${entry}"`))
      .map(({ text }) => ({ entry, code: text.replace(/^```.*/gm, "") })),
  );
}

const CONFIGS = [...Map.groupBy(ENTRY_POINTS, ({ config }) => config)];

describe.each(CONFIGS)("the entry points of %s", { timeout: 60_000 }, (config, entries) => {
  test("have TSDoc on every export and option", () => {
    expect(compile(config, {}, undocumented)).toEqual([]);
  });

  test("each have an example that type-checks", () => {
    const examples = compile(config, {}, examplesOf);
    expect(new Set(examples.map(({ entry }) => entry))).toEqual(
      new Set(entries.map(({ name }) => name)),
    );
    const files = Object.fromEntries(examples.map(({ code }, at) => [`example-${at}.ts`, code]));
    const errors = compile(config, files, ({ errorsIn }) => Object.keys(files).flatMap(errorsIn));
    expect(errors).toEqual([]);
  });
});

test("a missing comment, a missing example and a wrong one are found", { timeout: 60_000 }, () => {
  const overlay = {
    "src/sdk/scope/index.ts": `export const bare = 1;
      /** Documented. */
      export interface SomeOptions { size: number }`,
    "example.ts": 'import { connect } from "countersign"; connect({});',
  };
  compile("tsconfig.sdk.json", overlay, (compiled) => {
    expect(undocumented(compiled)).toEqual([
      "countersign/scope bare",
      "countersign/scope SomeOptions.size",
    ]);
    expect(examplesOf(compiled).map(({ entry }) => entry)).not.toContain("countersign/scope");
    expect(compiled.errorsIn("example.ts")).toEqual([expect.stringContaining("token")]);
  });
});
