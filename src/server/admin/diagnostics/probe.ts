import type { Finding } from "../../../core/protocol/diagnostics.ts";

export const PROBE_TIMEOUT_MS = 5000;
/** A Worker queues a seventh request, whose time would run out while it waits. */
const AT_ONCE = 6;
const MAX_PROBES = 36;

/** Runs checks that use the network, a few at a time, each with its own time limit. */
export async function probeEach<T>(
  check: string,
  targets: T[],
  probe: (target: T, signal: AbortSignal) => Promise<Finding>,
): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (let start = 0; start < Math.min(targets.length, MAX_PROBES); start += AT_ONCE) {
    const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
    const batch = targets.slice(start, start + AT_ONCE);
    findings.push(...(await Promise.all(batch.map((target) => probe(target, signal)))));
  }
  if (targets.length > MAX_PROBES) {
    const message = `only the first ${MAX_PROBES} of ${targets.length} were tried`;
    findings.push({ check, status: "skipped", message });
  }
  return findings;
}
