/**
 * The Slack message of an approval request. Text that is not the gateway's own goes only into the
 * text elements of rich text, which Slack never reads as a mention, a link or markup.
 */
import type { Button, KnownBlock, RichTextBlockElement, RichTextElement } from "@slack/types";
import type { ApprovalOutcome, OpenApproval } from "../../../core/protocol/approvals.ts";
import { escapeHidden, hasHidden } from "../../../core/protocol/hidden-characters.ts";
import { LIMITS } from "../../../core/protocol/limits.ts";
import { abridge } from "../../../core/protocol/text.ts";
import { describeNeeds, describeOutcome, EARLIER_CALL } from "../../../core/protocol/wording.ts";

/** Slack's limit for one text. With the two below, a message also stays inside its limit for all blocks. */
const TEXT_LENGTH = 3000;
const MESSAGE_LENGTH = 600;
const DETAIL_LENGTH = 300;
const NAME_LENGTH = 80;

export const ACTIONS = { allow: "allow", deny: "deny", note: "note" } as const;

/** What Slack is shown of a request. It is stored until the message is final. */
export interface SlackRequest {
  authorizationId: string;
  tool: string;
  summary?: string;
  /** JSON text. Absent if Slack could not show it exactly: the call cannot be allowed there. */
  exact?: { input: string; facts?: string };
  /** The facts that the bundle declares. One that is absent has no source. */
  declared?: { name: string; source?: { tool: string; at: string } }[];
  repeats?: string;
  /** Labels and their values. */
  details: [string, string][];
  expiresAt: string;
}

export function toSlackRequest(open: OpenApproval): SlackRequest {
  const { authorizationId, tool, summary, expiresAt, principalId, agent } = open;
  const details = Object.entries({
    "Asked by": `${principalId}, through ${agent}`,
    "Edited by": open.editedBy,
    "Held by": open.askedBy.join(", "),
    Needs: describeNeeds(open, principalId).join("; "),
  }).flatMap(([label, value]): SlackRequest["details"] =>
    value ? [[label, visible(value, DETAIL_LENGTH)]] : [],
  );
  if (open.message) details.push(["Their message", visible(open.message, MESSAGE_LENGTH)]);
  return {
    ...{ authorizationId, expiresAt, details },
    tool: visible(tool, DETAIL_LENGTH),
    summary: summary && visible(summary, 2 * LIMITS.summaryLength),
    exact: exactTextOf(open),
    declared: Object.entries(open.factSources ?? {}).map(([name, source]) => ({
      name: visible(name, NAME_LENGTH),
      source: source ? { tool: visible(source.tool, NAME_LENGTH), at: source.at } : undefined,
    })),
    repeats: open.repeats && EARLIER_CALL[open.repeats.outcome],
  };
}

export function exactTextOf({ input, facts = {} }: OpenApproval): SlackRequest["exact"] {
  const exact = {
    input: JSON.stringify(input, null, 2),
    facts: Object.keys(facts).length > 0 ? JSON.stringify(facts, null, 2) : undefined,
  };
  const whole = exact.input + (exact.facts ?? "");
  return whole.length <= TEXT_LENGTH && !hasHidden(whole) ? exact : undefined;
}

/** On one line, so that it cannot pass for the gateway's next one. */
function visible(text: string, length: number): string {
  return abridge(escapeHidden(text).replaceAll("\n", "\\n"), length);
}

export interface MessageState {
  tenantId: string;
  request: SlackRequest;
  approvedBy: string[];
  outcome?: ApprovalOutcome;
  /** To the request in the console. */
  link: string;
}

export function renderMessage(state: MessageState): { text: string; blocks: KnownBlock[] } {
  const { request, outcome } = state;
  const elements = [...describe(request), particularsOf(state)];
  return {
    // Notifications show this, and Slack reads it as markup.
    text: outcome ? "An approval request is closed." : "A call needs approval.",
    blocks: [{ type: "rich_text", elements }, ...controlsOf(state)],
  };
}

function describe({
  tool,
  summary,
  repeats,
  exact,
  declared = [],
}: SlackRequest): RichTextBlockElement[] {
  const heading = section(
    bold("Allow "),
    { type: "text", text: tool, style: { code: true } },
    bold("?\n"),
    ...(summary ? [plain(`${summary}\n`)] : []),
    ...(repeats ? [bold("A repeat. "), plain(`${repeats}\n`)] : []),
  );
  if (!exact) {
    const why =
      "Its arguments are too long for Slack, or hold hidden characters. It can be allowed only in the console.";
    return [heading, section(plain(`${why}\n`))];
  }
  const factsLabel = declared.length > 0 ? "Facts" : "Facts, from the backend";
  const shown = Object.entries({ Arguments: exact.input, [factsLabel]: exact.facts });
  const panels = shown.flatMap(([label, text]): RichTextBlockElement[] =>
    text === undefined
      ? []
      : [
          section(bold(label)),
          { type: "rich_text_preformatted", elements: [{ type: "text", text }] },
        ],
  );
  const sources = declared.flatMap(({ name, source }) => [
    bold(`${name}: `),
    ...(source ? [plain(`from ${source.tool}, `), date(source.at)] : [plain("no current result")]),
    plain("\n"),
  ]);
  return [heading, ...panels, ...(sources.length > 0 ? [section(...sources)] : [])];
}

/** Slack fills in how far off it is whenever it draws the message. */
function date(time: string): RichTextElement {
  const timestamp = Math.floor(Date.parse(time) / 1000);
  return { type: "date", timestamp, format: "{ago} ({date_short_pretty}, {time})", fallback: time };
}

function particularsOf({ request, approvedBy, outcome, link }: MessageState): RichTextBlockElement {
  const allowedBy = visible(approvedBy.join(", "), DETAIL_LENGTH);
  const rows = [...request.details, ...(allowedBy ? [["Allowed by", allowedBy]] : [])];
  const status: RichTextElement[] = outcome
    ? [bold(visible(describeOutcome(outcome), DETAIL_LENGTH))]
    : [bold("Expires: "), date(request.expiresAt)];
  return section(
    ...rows.flatMap(([label, value]) => [bold(`${label}: `), plain(`${value}\n`)]),
    ...status,
    plain("\n"),
    { type: "link", url: link, text: "Open in the console" },
  );
}

function controlsOf({ tenantId, request, outcome }: MessageState): KnownBlock[] {
  // A deferred call can be denied until it is claimed.
  if (outcome && !(outcome.status === "approved" && outcome.claimBy)) return [];
  const value = JSON.stringify([tenantId, request.authorizationId]);
  const button = (action_id: string, text: string, style: Button["style"]): Button => ({
    ...{ type: "button", action_id, value, style },
    text: { type: "plain_text", text },
  });
  const allow = !outcome && request.exact ? [button(ACTIONS.allow, "Allow", "primary")] : [];
  return [
    {
      type: "input",
      block_id: ACTIONS.note,
      optional: true,
      label: { type: "plain_text", text: "Note for the agent, if you deny" },
      element: { type: "plain_text_input", action_id: ACTIONS.note, max_length: LIMITS.noteLength },
    },
    {
      type: "actions",
      block_id: "answer",
      elements: [...allow, button(ACTIONS.deny, "Deny", "danger")],
    },
  ];
}

/** A short message of the gateway's own. `text` may quote ids, and never becomes markup. */
export function renderRemark(text: string, link?: string): { text: string; blocks: KnownBlock[] } {
  const shown = visible(text, TEXT_LENGTH);
  const more: RichTextElement[] = link ? [plain(" "), { type: "link", url: link }] : [];
  return {
    text: shown.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;"),
    blocks: [{ type: "rich_text", elements: [section(plain(shown), ...more)] }],
  };
}

function section(...elements: RichTextElement[]): RichTextBlockElement {
  return { type: "rich_text_section", elements };
}

function plain(text: string): RichTextElement {
  return { type: "text", text };
}

function bold(text: string): RichTextElement {
  return { type: "text", text, style: { bold: true } };
}
