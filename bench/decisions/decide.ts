import { judge, median, report } from "../measure.ts";
import { type Contender, casbin, casl, cedarWasm, countersign } from "./contenders.ts";
import { type Entry, timeEntries } from "./timing.ts";
import { type Workload, workloadOf } from "./workload.ts";

const SIZES = [1000, 10_000];
/** Of the calls, for a contender that reads every rule. */
const FEW = 30;

const CONTENDERS: Record<string, (workload: Workload) => Contender | Promise<Contender>> = {
  "Countersign, a read": countersign,
  "Countersign, an audited write": (workload) => countersign(workload, "external-write"),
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
      // A denial is audited, so it would cost what a write does.
      const ask = casl(workload).prebuilt;
      const answers = await Promise.all(workload.calls.map((call) => ask(call)()));
      const allowed = workload.calls.filter((_, n) => answers[n]);
      const calls = make === casbin ? allowed.slice(0, FEW) : allowed;
      return calls.map(await make(workload));
    },
  })),
);

export async function benchDecide(): Promise<void> {
  const samples = await timeEntries(import.meta.url, "ENTRIES");
  report("One decision that allows, by number of rules (ns)", samples);
  const ratio = (one: string, other: string): number =>
    median(samples[one]) / median(samples[other]);
  const [read, write] = ["Countersign, a read", "Countersign, an audited write"];
  judge(
    "growth with ten times the rules",
    ratio(`${read}, 10000`, `${read}, 1000`),
    "at most",
    1.3,
  );
  judge("a read beside CASL prebuilt", ratio(`${read}, 1000`, "CASL prebuilt, 1000"), "at most", 5);
  judge(
    "a write beside CASL built per request",
    ratio(`${write}, 1000`, "CASL built per request, 1000"),
    "at most",
    1,
  );
}
