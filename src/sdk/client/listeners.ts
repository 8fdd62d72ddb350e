/** Returns the way to stop listening. */
export function listen<Listener>(listeners: Set<Listener>, listener: Listener): () => void {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

export function notify<Value>(listeners: Set<(value: Value) => void>, value: Value): void {
  for (const listener of [...listeners]) {
    try {
      listener(value);
    } catch (error) {
      // Reported as any event handler's error is, without costing the others their turn.
      queueMicrotask(() => {
        throw error;
      });
    }
  }
}
