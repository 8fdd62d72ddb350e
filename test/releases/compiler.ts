// The package's entry points, as the TypeScript compiler sees them.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { serverFS } from "typescript/fs";
import { API, type Checker, SymbolFlags, type Symbol as TsSymbol } from "typescript/sync";
import { ROOT } from "../../scripts/lib/wrangler.ts";

export const manifest = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));

/** Text that stands in for files, by their paths from the root. A new file is compiled too. */
export type Overlay = Record<string, string>;

export interface EntryPoint {
  /** As it is imported: `countersign/guard`. */
  name: string;
  path: string;
  config: string;
}

export const ENTRY_POINTS: EntryPoint[] = Object.entries(manifest.exports).map(([key, files]) => {
  const path = join(files["countersign-source"]);
  const config = path === "src/worker.ts" ? "tsconfig.json" : "tsconfig.sdk.json";
  return { name: join("countersign", key), path, config };
});

export interface Compiled {
  checker: Checker;
  exports: { entry: string; name: string; symbol: TsSymbol }[];
  errorsIn(path: string): string[];
}

/** Compiles the entry points of one tsconfig. What `read` is given lasts until it returns. */
export function compile<T>(config: string, overlay: Overlay, read: (compiled: Compiled) => T): T {
  const texts = new Map(Object.entries(overlay).map(([path, text]) => [join(ROOT, path), text]));
  const { useOS } = serverFS;
  const api = new API({
    cwd: ROOT,
    fs: {
      readFile: (path) => texts.get(path) ?? useOS,
      fileExists: (path) => texts.has(path) || useOS,
      directoryExists: useOS,
      getAccessibleEntries: useOS,
      realpath: useOS,
      stat: useOS,
      writeFile: serverFS.error,
      removeFile: serverFS.error,
    },
  });
  try {
    const entries = ENTRY_POINTS.filter((entry) => entry.config === config);
    const roots = [...entries.map(({ path }) => join(ROOT, path)), ...texts.keys()];
    const program = api.createProgram(roots, api.parseConfigFile(join(ROOT, config)).options);
    const { checker } = program.getProject();
    const exports = entries.flatMap(({ name: entry, path }) =>
      checker.getExportsOfModule(checker.getSymbolOfSourceFile(join(ROOT, path))).map((it) => ({
        entry,
        name: it.name,
        symbol: it.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(it) : it,
      })),
    );
    const errorsIn = (path: string) =>
      [
        ...program.getSyntacticDiagnostics(join(ROOT, path)),
        ...program.getSemanticDiagnostics(join(ROOT, path)),
      ].map(({ text }) => text);
    return read({ checker, exports, errorsIn });
  } finally {
    api.close();
  }
}

/** Whether this package declares it, and not the language or a dependency. */
export function isOwn(symbol: TsSymbol | undefined): boolean {
  const source = join(ROOT, "src/").toLowerCase();
  return symbol?.declarations.some(({ path }) => path.toLowerCase().startsWith(source)) ?? false;
}
