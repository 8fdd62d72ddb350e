/** What the provider is shown of the results in a history, and which of them are reported. */
import { createRequestBudget } from "../cel/budget.ts";
import { type Agent, findTool } from "../policy/agent.ts";
import type { PolicyContext } from "../policy/compile.ts";
import { possibleRedactions } from "../policy/tools.ts";
import { type Json, type JsonObject, stringOf } from "../protocol/json.ts";
import { LIMITS } from "../protocol/limits.ts";
import { TOO_LARGE_TO_READ } from "../protocol/outcomes.ts";
import { ERROR_WITHHELD, redactOutput, WITHHELD } from "../protocol/redact.ts";
import { editedResultText } from "../protocol/tool-input.ts";
import { objectsIn } from "../protocol/transcript.ts";
import { isTextPart, textsOf } from "./apis/values.ts";
import { readInput } from "./calls.ts";
import type { RecalledReply, ReleasedCall, ReportedResult } from "./stored-reply.ts";
import { callsIn, type History, type KeyedCall } from "./turns.ts";

/** A call as the history has it, and as the gateway released it. Either may be missing. */
export interface CallPair {
  copy?: KeyedCall;
  released?: ReleasedCall;
}

/** What the policy says of the result of a call that the gateway has no record of. */
export interface ResultPolicy {
  /** Without a call, the result may be any tool's. */
  of(call: { tool: string; input(): Json | undefined } | undefined): {
    redact: string[];
    isUntrusted: boolean;
  };
}

export function resultPolicyOf(policyContext: PolicyContext, agent: Agent): ResultPolicy {
  const budget = createRequestBudget();
  let ofAnyTool: ReturnType<ResultPolicy["of"]> | undefined;
  return {
    of(call) {
      const tool = call && findTool(agent, call.tool);
      if (tool) {
        const redact = possibleRedactions(policyContext, agent, tool, call.input, budget);
        return { redact, isUntrusted: tool.untrusted };
      }
      const tools = [...agent.tools.values()];
      ofAnyTool ??= {
        redact: tools.flatMap((it) =>
          possibleRedactions(policyContext, agent, it, undefined, budget),
        ),
        isUntrusted: tools.some(({ untrusted }) => untrusted),
      };
      return ofAnyTool;
    },
  };
}

interface Source extends CallPair {
  reply: RecalledReply | undefined;
}

/** The calls of one reply that share an id. */
interface Namesakes {
  all: Source[];
  answered: number;
  redact?: string[];
}

/** Goes through a history's results in order, and changes them in place. */
export class Results {
  readonly reports: ReportedResult[] = [];
  isUntrusted = false;
  readonly #history: History;
  readonly #policy: ResultPolicy;
  /** Models reuse ids, so a result belongs to the latest reply that has its id. */
  readonly #byId = new Map<string, Namesakes>();

  constructor(history: History, policy: ResultPolicy) {
    this.#history = history;
    this.#policy = policy;
  }

  /** Takes one turn. Returns the first result of each of its released calls. */
  take(
    following: JsonObject[],
    reply: RecalledReply | undefined,
    calls: CallPair[],
  ): Map<ReleasedCall, JsonObject> {
    const { api, body } = this.#history;
    const sources = calls.map((call) => ({ ...call, reply }));
    for (const [id, all] of Map.groupBy(sources, (it) => (it.copy ?? it.released)?.id ?? "")) {
      this.#byId.set(id, { all, answered: 0 });
    }
    const firstResults = new Map<ReleasedCall, JsonObject>();
    for (const result of following.flatMap(api.resultsOf)) {
      const id = body.expand(stringOf(result[api.resultFields.id]), LIMITS.requestBytes);
      const namesakes = this.#byId.get(id ?? "") ?? { all: [], answered: 0 };
      const { released, reply: stored } = namesakes.all[namesakes.answered++] ?? {};
      // There is no telling which of them a result is of, so the redactions of all apply.
      namesakes.redact ??= this.#redactionsOf(namesakes.all);
      this.#redact(result, namesakes.redact);
      if (!released || !stored) continue;
      firstResults.set(released, result);
      if (stored.isAwaited) this.#report(result, stored.seq, released.attempt);
      if (released.edit !== undefined) this.#tellOfEdit(result, released.edit);
    }
    return firstResults;
  }

  #redactionsOf(sources: Source[]): string[] {
    const fields = (sources.length > 0 ? sources : [undefined]).flatMap((source) => {
      if (source?.released) return source.released.redact;
      const copy = source?.copy;
      const found = this.#policy.of(copy && { tool: copy.tool, input: () => this.#inputOf(copy) });
      this.isUntrusted ||= found.isUntrusted;
      return found.redact;
    });
    return [...new Set(fields)];
  }

  /** Undefined unless the history says for sure. */
  #inputOf({ item, id }: KeyedCall): Json | undefined {
    const [call, another] = callsIn(this.#history, item).filter((it) => it.id === id);
    const read = call && !another ? readInput(call) : undefined;
    return read?.obstacle ? undefined : read?.input;
  }

  #redact(result: JsonObject, fields: string[]): void {
    if (fields.length === 0) return;
    const field = this.#history.api.resultFields.output;
    const output = result[field];
    const texts = this.#textsOf(result, LIMITS.requestBytes);
    const redacted = texts?.map((text) => redactOutput(text, fields));
    const isAllText =
      typeof output === "string" || (Array.isArray(output) && output.every(isTextPart));
    if (!isAllText || !redacted?.every((text) => typeof text === "string")) {
      result[field] = withText(output, result.is_error ? ERROR_WITHHELD : WITHHELD, []);
    } else if (typeof output === "string") {
      result[field] = redacted.join("");
    } else {
      result[field] = objectsIn(output).map((part, at) => ({ ...part, text: redacted[at] ?? "" }));
    }
  }

  #report(result: JsonObject, seq: number, attempt: string): void {
    const output = this.#textsOf(result, LIMITS.storedOutputBytes)?.join("\n") ?? TOO_LARGE_TO_READ;
    this.reports.push({ seq, attempt, output, isError: result.is_error === true });
  }

  #tellOfEdit(result: JsonObject, input: Json): void {
    const field = this.#history.api.resultFields.output;
    const said = this.#textsOf(result, LIMITS.requestBytes)?.join("\n") ?? TOO_LARGE_TO_READ;
    const others = objectsIn(result[field]).filter((part) => !isTextPart(part));
    result[field] = withText(result[field], editedResultText(input, said), others);
  }

  #textsOf(result: JsonObject, mostBytes: number): string[] | undefined {
    const { api, body } = this.#history;
    return body.expand(textsOf(result[api.resultFields.output]), mostBytes);
  }
}

/** An output with this one text. It keeps the form of the last text part, which may have a cache marker. */
function withText(output: Json | undefined, text: string, others: JsonObject[]): Json {
  const last = objectsIn(output).findLast(isTextPart);
  if (!last && others.length === 0) return text;
  const isOpenAi = others.some(({ type }) => stringOf(type).startsWith("input_"));
  const { type = isOpenAi ? "input_text" : "text", cache_control: marker } =
    last ?? ({} as JsonObject);
  return [{ type, text, ...(marker && { cache_control: marker }) }, ...others];
}
