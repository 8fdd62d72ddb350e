/** What a conversation remembers between calls: the tools that it has run. */
import type { Step } from "./store.ts";

/** What conditions see as `history`. */
export type History = { untrusted: boolean; tools: string[] };

export const NO_HISTORY: History = { untrusted: false, tools: [] };

export function addToHistory({ ledger }: Step, untrusted: boolean, tool?: string): void {
  const history = ledger.history();
  const isNewTool = tool !== undefined && !history.tools.includes(tool);
  if (!isNewTool && (history.untrusted || !untrusted)) return;
  ledger.saveHistory({
    untrusted: history.untrusted || untrusted,
    tools: isNewTool ? [...history.tools, tool] : history.tools,
  });
}
