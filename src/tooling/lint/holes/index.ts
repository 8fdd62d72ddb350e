import type { Path, Report } from "../../../core/bundle/document/problem.ts";
import type { Outline } from "../../../core/bundle/validate/outline.ts";
import { obliges } from "../reach.ts";
import { findHoles, type Hole, mayHaveHole, type Setting } from "./find.ts";
import { describeHole } from "./message.ts";
import type { Reading } from "./reading.ts";
import { applyEdits } from "./repair.ts";
import type { Meter } from "./search.ts";
import { type PlacedTool, Settings } from "./settings.ts";

// Each gate adds its share of work to a common fund, and may draw on what the others left.
// So an intricate gate is searched in full, and the whole grows only with the number of gates.
const OPENING_FUND = { bundle: 4_000_000, tenant: 100_000 };
const SHARE_OF_A_GATE = 1000;
const MOST_FOR_A_GATE = 1_000_000;
const REPAIR_ROUNDS = 4;

/** Warns of each gate whose free side is open where its author probably thought it closed. */
export function checkHoles(outline: Outline, report: Report): void {
  const settings = new Settings(outline);
  let fund = outline.isTenant ? OPENING_FUND.tenant : OPENING_FUND.bundle;

  /** Closing one hole can lay another open, where two tests of a field covered for each other. */
  function repair(gate: Reading, holes: Hole[], setting: Setting, meter: Meter, round = 1): string {
    const edits = holes.flatMap(({ suspicion }) => suspicion.repair());
    const source = applyEdits(gate.source, edits);
    const mayOpenAnother = gate.textTests.length > 0 && round < REPAIR_ROUNDS;
    const repaired = mayOpenAnother && settings.read(source);
    if (!repaired) return source;
    const guards = setting.guards.map((list) => list.filter((guard) => guard !== gate));
    const rest = { ...setting, guards };
    const left = findHoles(repaired, rest, meter);
    return left.length > 0 ? repair(repaired, left, rest, meter, round + 1) : source;
  }

  function check(source: unknown, path: Path, tools: Iterable<PlacedTool>, policy?: string): void {
    const gate = typeof source === "string" ? settings.read(source) : undefined;
    if (!gate || !mayHaveHole(gate)) return;
    fund += SHARE_OF_A_GATE;
    const meter = { left: Math.min(fund, MOST_FOR_A_GATE) };
    fund -= meter.left;
    for (const placed of tools) {
      if (meter.left-- <= 0) break;
      if (policy !== undefined && policy !== placed.agent.spec.authorizationPolicyId) continue;
      const setting = settings.of(placed);
      const holes = setting ? findHoles(gate, setting, meter) : [];
      if (!setting || holes.length === 0) continue;
      const repaired = repair(gate, holes, setting, meter);
      for (const hole of holes) {
        const message = describeHole(hole, placed.tool.spec.name ?? "", repaired);
        report.warning("gate_hole", path, message, hole.suspicion.offset, hole.example);
      }
      break;
    }
    fund += Math.max(0, meter.left);
  }

  for (const placed of outline.isTenant ? [] : settings.tools) {
    check(placed.tool.spec.authorize, [...placed.tool.path, "authorize"], [placed]);
  }
  for (const rule of outline.rules) {
    if (rule.spec.resourceType !== "tool" || !obliges(rule, "requires-approval")) continue;
    check(rule.spec.when, [...rule.path, "when"], settings.toolsNamedBy(rule), rule.policy);
  }
}
