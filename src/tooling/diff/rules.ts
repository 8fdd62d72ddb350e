/** What permissions, restrictions and gates now do that they did not, and the reverse. */
import type { Expressions } from "../conditions/expressions.ts";
import { whom } from "../explain/words.ts";
import { type Change, type Direction, directionOf, oneLine, paired } from "./change.ts";
import { type Effect, includes, type RuleClause } from "./clauses.ts";
import { canExceed } from "./strength.ts";

export interface RuleSet {
  clauses: readonly RuleClause[];
  /** A holder, with those whose clauses count for it too. */
  holdersFor(holder: string | undefined): (string | undefined)[];
}

interface Shift extends Omit<Change, "message"> {
  clause: RuleClause;
  /** What the same rule has begun to do in its place. */
  instead: string[];
}

export function diffRules(was: RuleSet, now: RuleSet, expressions: Expressions): Change[] {
  const [before, after] = [indexOf(was), indexOf(now)];
  const cellsOf = ({ clauses }: RuleSet): Map<string, RuleClause[]> =>
    Map.groupBy(clauses, (it) => placeOf(it) + JSON.stringify(it.effect));

  const shifts = paired(cellsOf(was), cellsOf(now)).flatMap(
    ([, old = [], fresh = []]): Shift | [] => {
      const [dropped, taken] = [unlike(old, fresh), unlike(fresh, old)];
      const [clause] = [...taken, ...dropped];
      if (!clause) return [];
      const added = canExceed(fresh, before.covering(clause), expressions);
      const removed = canExceed(old, after.covering(clause), expressions);
      const direction =
        clause.effect.is === "grant" ? directionOf(added, removed) : directionOf(removed, added);
      if (!direction) return [];

      const subject = [...new Set([...dropped, ...taken].map((it) => it.subject))]
        .sort()
        .join(", ");
      const kept = new Set(before.beside(clause));
      const instead = taken.length > 0 ? [] : after.beside(clause).filter((it) => !kept.has(it));
      return {
        direction,
        subject,
        was: conditionsOf(dropped),
        now: conditionsOf(taken),
        clause,
        instead,
      };
    },
  );

  const alike = Map.groupBy(shifts, ({ clause: { id, ...clause }, ...rest }) =>
    JSON.stringify([rest, clause.resourceType, clause.action, clause.effect, id === undefined]),
  );
  return [...alike.values()].flatMap((group) => group.slice(0, 1).map((it) => inWords(it, group)));
}

function placeOf(clause: Pick<RuleClause, "holder" | "resourceType" | "action" | "id">): string {
  return JSON.stringify([clause.holder, clause.resourceType, clause.action, clause.id]);
}

function indexOf({ clauses, holdersFor }: RuleSet): {
  covering(clause: RuleClause): RuleClause[];
  beside(clause: RuleClause): string[];
} {
  const byPlace = Map.groupBy(clauses, placeOf);
  return {
    covering: ({ holder: own, resourceType, action: named, id: listed, effect }) =>
      holdersFor(own)
        .flatMap((holder) =>
          [...new Set([named, "*"])].flatMap((action) =>
            [...new Set([listed, undefined])].map((id) =>
              placeOf({ holder, resourceType, action, id }),
            ),
          ),
        )
        .flatMap((place) => byPlace.get(place) ?? [])
        .filter((it) => includes(it.effect, effect)),
    beside: (clause) =>
      (byPlace.get(placeOf(clause)) ?? [])
        .filter(({ subject }) => subject === clause.subject)
        .map(({ effect }) => verbOf(effect)),
  };
}

function unlike(clauses: readonly RuleClause[], others: readonly RuleClause[]): RuleClause[] {
  const known = new Set(others.map(({ when }) => when));
  return clauses.filter(({ when }) => !known.has(when));
}

const ALWAYS = "always";

/** Undefined for no clause at all. */
function conditionsOf(clauses: readonly RuleClause[]): string | undefined {
  const conditions = clauses.map(({ when }) =>
    when === undefined ? ALWAYS : `when ${oneLine(when)}`,
  );
  return [...new Set(conditions)].sort().join(", or ") || undefined;
}

function verbOf(effect: Effect): string {
  switch (effect.is) {
    case "grant":
      return "grants";
    case "deny":
      return "denies";
    case "requester":
      return "asks the requester about";
    case "approvers":
      return `asks ${whom({ requester: false, approvers: [effect.approvers] })} about`;
    case "redact":
      return `redacts ${effect.field} from`;
  }
}

function inWords({ direction, subject, was, now, clause, instead }: Shift, group: Shift[]): Change {
  const { resourceType, action, id, effect } = clause;
  const ids = group.map((it) => it.clause.id).join(", ");
  const what = id === undefined ? `any ${resourceType}` : `${resourceType} ${ids}`;
  const deed = action === "*" ? "every action on" : `"${action}" on`;
  const does = `${verbOf(effect)} ${resourceType === "tool" ? "calls of" : deed} ${what}`;
  if (was !== undefined && now !== undefined) {
    return { direction, subject, message: altering(does, direction, effect), was, now };
  }
  const condition = was ?? now;
  const whole = condition === ALWAYS ? does : `${does} ${condition}`;
  if (was === undefined) return { direction, subject, message: `now ${whole}` };
  const successor = instead.length > 0 ? `; instead it ${instead.join(" and ")} them` : "";
  return { direction, subject, message: `no longer ${whole}${successor}` };
}

function altering(does: string, direction: Direction, effect: Effect): string {
  if (direction === "may_widen")
    return `${does} under another condition, not proven to be as strict`;
  const isMore = (direction === "widens") === (effect.is === "grant");
  return `${does} in ${isMore ? "more" : "fewer"} cases`;
}
