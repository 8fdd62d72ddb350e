/** Keeps a conversation's results within their limits. */
import { withRequest } from "../approvals/call.ts";
import { asOutdated, outdates } from "../facts/recall.ts";
import { type KeptCall, overflowOf } from "../facts/results.ts";
import type { Transaction } from "./store.ts";

type Store = Pick<Transaction, "store">;

export function forgetOverflow(tx: Store): void {
  forget(tx, overflowOf(tx.store.results));
}

/** Forgets the results of these runs, and all older ones, which they may have replaced. */
export function forgetResultsOf(tx: Store, isPruned: (runId: string) => boolean): void {
  const kept = tx.store.results.list();
  const newest = kept.findIndex(({ runId }) => isPruned(runId));
  if (newest >= 0) forget(tx, kept.slice(newest));
}

/** An open request first learns whether these calls have changed its facts, since nothing will show that later. */
function forget({ store }: Store, calls: readonly KeptCall[]): void {
  if (calls.length === 0) return;
  const leaving = { list: () => calls, read: (call: KeptCall) => store.results.read(call) };
  for (const open of store.openCalls()) {
    const { input, recalled: shown = [] } = open.state.request;
    const recalled = shown.map((fact) =>
      outdates(leaving, fact, input) ? asOutdated(fact) : fact,
    );
    if (recalled.some((fact, index) => fact !== shown[index])) {
      store.saveCall(withRequest(open, { recalled }));
    }
  }
  for (const call of calls) store.results.delete(call);
}
