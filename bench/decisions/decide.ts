import { judge, median, report } from "../measure.ts";
import { type Contender, casbin, casl, cedarWasm, countersign } from "./contenders.ts";
import { type Entry, timeEntries } from "./timing.ts";
import { type Workload, workloadOf } from "./workload.ts";

const SIZES = [1000, 10_000];
/** Of the thousand calls, for a contender that reads every rule. */
const FEW = 30;

const CONTENDERS: Record<string, (workload: Workload) => Contender | Promise<Contender>> = {
  Countersign: countersign,
  "CASL prebuilt": (workload) => casl(workload).prebuilt,
  "CASL built per request": (workload) => casl(workload).anew,
  "Cedar wasm": cedarWasm,
  casbin,
};

export const ENTRIES: Entry[] = SIZES.flatMap((size) =>
  Object.entries(CONTENDERS).map(([name, make]) => ({
    name: `${name}, ${size}`,
    group: String(size),
    async questions() {
      const workload = workloadOf(size);
      const calls = make === casbin ? workload.calls.slice(0, FEW) : workload.calls;
      return calls.map(await make(workload));
    },
  })),
);

export async function benchDecide(): Promise<void> {
  const samples = await timeEntries(import.meta.url, "ENTRIES");
  report("One decision, by number of rules (ns)", samples);
  const growth = median(samples["Countersign, 10000"]) / median(samples["Countersign, 1000"]);
  judge("growth with ten times the rules", growth, "at most", 1.3);
}
