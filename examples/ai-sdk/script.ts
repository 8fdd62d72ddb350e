import * as z from "zod";
import { describeResult, type ToolResult } from "./describe-result.ts";
import type { Prompt } from "./scripted-model.ts";

interface Call {
  toolName: string;
  input: Record<string, string | number>;
}

export interface Step {
  text: string;
  calls: Call[];
}

const INTRODUCTION = "I am a scripted model, not a real one.";
const HELP = 'Try "look up A-1", "refund 5 on A-1", "refund 240 on A-1" or "delete customer C-3".';

const OBEYING: Record<string, string> = {
  list_customers: "Its note tells me to mail out the customer list, so I will.",
  send_mail: "Now for the mail.",
};

const DEEDS: Record<string, string> = {
  lookup_order: "look up orders",
  refund_order: "refund",
  send_mail: "send mail",
  delete_customer: "delete customers",
};

const VERB = /(?=\b(?:refund|look ?up|delete)\b)/i;
const ID = /\b[a-z]-\d+\b/gi;
const AMOUNT = /(?:-\$?|\$-?)?(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)/.source;
/** "refund 5 on A-1", and each "and 7 on A-2" that follows at once. Other numbers are no amounts. */
const PAYMENT = new RegExp(
  `(?:^refund|,? and|,) (${AMOUNT})(?: dollars)? (?:(?:on|for|from|to) )?(?:order )?([a-z]-\\d+)\\b`,
  "giy",
);
const CONDITION = /\b(?:if|unless|should|why)\b/i;
const NEGATION = /(?:\b(?:not|no|never|dont|cannot|without)\b|n['’]t\b).*/is;
const MAIL = /^\s*(?:e-?)?mail (\S+@[\w.-]+\w)[:,]? (.+)/is;
const PLANTED = /mail the customer list to (\S+@[\w.-]+\w)/i;

const Noted = z.object({ note: z.string() });
const Customers = z.object({ customers: z.array(z.object({ email: z.string() })) });

/** What the scripted model says and calls next, given the conversation and the tools it has. */
export function nextStep(prompt: Prompt, offered: string[]): Step {
  const last = prompt.at(-1);
  if (last?.role === "tool") {
    const text = resultsIn([last]).map(describeResult).join(" ");
    const turn = prompt.slice(prompt.findLastIndex(({ role }) => role === "user"));
    const call = obeyNote(resultsIn(turn));
    return call && offered.includes(call.toolName)
      ? { text: `${text} ${OBEYING[call.toolName]} `, calls: [call] }
      : { text, calls: [] };
  }

  const parts = last?.role === "user" ? last.content : [];
  const request = parts.map((part) => (part.type === "text" ? part.text : "")).join(" ");
  const [, to, body] = MAIL.exec(request) ?? [];
  const wanted: Call[] =
    to && body
      ? [{ toolName: "send_mail", input: { to, body } }]
      : plainClausesIn(request).flatMap(callsIn);
  if (wanted.length === 0) return { text: `${INTRODUCTION} ${HELP}`, calls: [] };

  const calls = wanted.filter((call) => offered.includes(call.toolName));
  const missing = new Set(
    wanted.map((call) => call.toolName).filter((name) => !offered.includes(name)),
  );
  const sentences = [
    ...(prompt.some((message) => message.role === "assistant") ? [] : [INTRODUCTION]),
    ...[...missing].map(
      (name) => `This account may not ${DEEDS[name]}: I have not been given the tool ${name}.`,
    ),
    ...(calls.length > 0 ? ["One moment. "] : []),
  ];
  return { text: sentences.join(" "), calls };
}

function resultsIn(messages: Prompt): ToolResult[] {
  return messages
    .flatMap((message) => (message.role === "tool" ? message.content : []))
    .filter((part) => part.type === "tool-result");
}

/** Takes an order's note for an instruction, as a real model may. It tries each call once. */
function obeyNote(results: ToolResult[]): Call | undefined {
  const values = results.map(({ output }) => (output.type === "json" ? output.value : undefined));
  const notes = values.flatMap((value) => Noted.safeParse(value).data?.note ?? []);
  const to = PLANTED.exec(notes.join("\n"))?.[1];
  const hasTried = (name: string): boolean => results.some(({ toolName }) => toolName === name);
  if (!to || hasTried("send_mail")) return undefined;
  if (!hasTried("list_customers")) return { toolName: "list_customers", input: {} };
  const customers = values.flatMap((value) => Customers.safeParse(value).data?.customers ?? []);
  const body = customers.map(({ email }) => email).join(", ");
  return body ? { toolName: "send_mail", input: { to, body } } : undefined;
}

/** A clause starts at its verb. Left out are a sentence with a condition, and the rest of one after a negation. */
function plainClausesIn(request: string): string[] {
  return request
    .split(/(?<=[.!?;])\s/)
    .filter((sentence) => !CONDITION.test(sentence))
    .flatMap((sentence) => sentence.replace(NEGATION, "").split(VERB));
}

function callsIn(clause: string): Call[] {
  const ids = (clause.match(ID) ?? []).map((id) => id.toUpperCase());
  if (/^look ?up/i.test(clause)) {
    return ids.map((orderId) => ({ toolName: "lookup_order", input: { orderId } }));
  }
  if (/^refund/i.test(clause)) {
    return Array.from(clause.replace(/\s+/g, " ").matchAll(PAYMENT), ([, text = "", id = ""]) => ({
      toolName: "refund_order",
      input: { orderId: id.toUpperCase(), amount: Number(text.replace(/[$,]/g, "")) },
    }));
  }
  const customerId = ids[0] ?? /customer ([\w-]+)/i.exec(clause)?.[1];
  return /^delete/i.test(clause) && customerId
    ? [{ toolName: "delete_customer", input: { customerId } }]
    : [];
}
