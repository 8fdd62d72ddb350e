// node test/simulation/coverage.ts
import { join, relative } from "node:path";
import { run } from "node:test";

/** Which lines of the pipeline and the runs so many histories execute. */
export async function coverageOf(histories) {
  const events = run({
    files: [join(import.meta.dirname, "main.ts")],
    argv: [String(histories)],
    coverage: true,
    coverageIncludeGlobs: ["src/core/{approvals,runs}/*.ts"],
  });
  let files;
  for await (const { type, data } of events) {
    if (type === "test:fail")
      throw new Error("a history broke a rule; run test/simulation/main.ts");
    if (type === "test:coverage") files = data.summary.files;
  }
  return files;
}

if (import.meta.main) {
  for (const { path, lines, coveredLinePercent } of await coverageOf(3000)) {
    const missed = lines.filter(({ count }) => count === 0).map(({ line }) => line);
    console.log(
      `${coveredLinePercent.toFixed(0).padStart(3)}%`,
      relative(".", path),
      missed.join(" "),
    );
  }
}
