import { useRef, useState } from "react";
import { type CountersignError, unavailable } from "../../core/protocol/errors.ts";

export interface Action {
  /** Does nothing while another is under way, so a double click sends one request. */
  run(work: () => Promise<unknown>): Promise<void>;
  isBusy: boolean;
  error?: Error;
}

/** A change that a page sends. `refresh` reads what is now so, after a failure too. */
export function useAction(refresh: () => unknown): Action {
  const [state, setState] = useState<Omit<Action, "run">>({ isBusy: false });
  const isRunning = useRef(false);

  async function run(work: () => Promise<unknown>): Promise<void> {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ isBusy: true });
    const error = await work().then(() => undefined, explain);
    await refresh();
    isRunning.current = false;
    setState({ isBusy: false, error });
  }

  return { ...state, run };
}

function explain(error: CountersignError): Error {
  if (error.code !== "unavailable") return error;
  return unavailable(`Could not confirm the change: ${error.message}. It may have been made.`);
}
