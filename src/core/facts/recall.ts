/** Finds the facts that a tool declares, among a conversation's earlier results. */
import { withinRequestBudget } from "../cel/budget.ts";
import { ConditionError } from "../cel/index.ts";
import type { DeclaredFact, Tool } from "../policy/agent.ts";
import { compileFact } from "../policy/compile-agent.ts";
import { isSameJson, type Json, type JsonObject } from "../protocol/json.ts";
import type { KeptCall, ResultStore } from "./results.ts";

export interface Found extends Pick<KeptCall, "position" | "callId" | "releasedAt"> {
  tool: string;
  value: Json;
}

/** Plain data, since it is stored with an approval request. */
export interface RecalledFact {
  name: string;
  from: string[];
  where?: string;
  /** Undefined if the fact is absent. */
  found?: Found;
  /** `found` is what people were shown, but it can no longer be relied on. */
  isOutdated?: true;
}

export interface RecallRequest {
  input: Json;
  now: number;
  /** The facts that people were shown. Each stands, however old, unless a newer call has changed it. */
  shown?: readonly RecalledFact[];
  /** The entries of writes that are about to be released, just before this call. */
  writes?: readonly string[];
}

type Results = Pick<ResultStore, "list" | "read">;

/** If the search is too costly, every fact is absent. */
export function recallFacts(
  { facts }: Tool,
  store: Results,
  request: RecallRequest,
): RecalledFact[] {
  if (facts.length === 0) return [];
  const results = readingOnce(store);
  const found = withinRequestBudget(() => facts.map((fact) => recall(fact, results, request)));
  return facts.map(({ name, from, where }, index) => ({
    ...{ name, from, where: where?.source },
    found: found instanceof ConditionError ? undefined : found[index],
  }));
}

function recall(fact: DeclaredFact, results: Results, request: RecallRequest): Found | undefined {
  const { input, now, shown = [], writes = [] } = request;
  if (writes.some((toolId) => fact.from.includes(toolId))) return undefined;
  const standing = shown.find((it) => !it.isOutdated && isSameDeclaration(it, fact))?.found;
  const newest = findNewest(fact, input, results, standing?.position);
  if (newest === "unknown") return undefined;
  if (!newest || (standing && isSameJson(newest.value, standing.value))) return standing;
  return now - newest.releasedAt <= fact.maxAgeMs ? newest : undefined;
}

function findNewest(
  { from, where }: DeclaredFact,
  input: Json,
  results: Results,
  after = Number.NEGATIVE_INFINITY,
): Found | "unknown" | undefined {
  for (const call of results.list()) {
    const { position, callId, releasedAt, toolId, state } = call;
    if (position <= after || state === "reading" || !from.includes(toolId)) continue;
    const result = state === "reported" ? results.read(call) : undefined;
    if (result?.output === undefined) return "unknown";
    if (where && where.test({ input, result }) !== true) continue;
    return { position, callId, releasedAt, tool: result.tool, value: result.output };
  }
  return undefined;
}

function readingOnce(store: Results): Results {
  const calls = store.list();
  const read = new Map<KeptCall, ReturnType<Results["read"]>>();
  return {
    list: () => calls,
    read(call) {
      if (!read.has(call)) read.set(call, store.read(call));
      return read.get(call);
    },
  };
}

function isSameDeclaration(shown: RecalledFact, { name, from, where }: DeclaredFact): boolean {
  return shown.name === name && shown.where === where?.source && isSameJson(shown.from, from);
}

/** Whether these calls change a fact that people were shown. Ask before they are forgotten. */
export function outdates(results: Results, fact: RecalledFact, input: Json): boolean {
  const { name, found, isOutdated } = fact;
  if (!found || isOutdated) return false;
  const request = { input, now: 0, shown: [fact] };
  return withinRequestBudget(() => recall(compileFact(name, fact), results, request)) !== found;
}

export function asOutdated(fact: RecalledFact): RecalledFact {
  return { ...fact, isOutdated: true };
}

export function valuesOf(facts: readonly RecalledFact[] = []): JsonObject {
  return Object.fromEntries(
    facts.flatMap(({ name, found }) => (found ? [[name, found.value]] : [])),
  );
}

export function haveSameValues(a: readonly RecalledFact[], b: readonly RecalledFact[]): boolean {
  return isSameJson(valuesOf(a), valuesOf(b));
}
