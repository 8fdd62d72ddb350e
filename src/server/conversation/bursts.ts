const BURST = { ms: 1, bytes: 16_384 };

/** Batches the chunks that arrive together, so that a fast stream costs few transactions. */
export async function* inBursts(stream: ReadableStream<Uint8Array>): AsyncGenerator<Uint8Array[]> {
  const reader = stream.getReader();
  // A failure becomes a value, so that the chunks before it are yielded first.
  const read = (): Promise<ReadableStreamReadResult<Uint8Array> | { error: unknown }> =>
    reader.read().catch((error: unknown) => ({ error }));
  let reading = read();
  for (;;) {
    let next: Awaited<typeof reading> | undefined = await reading;
    if ("error" in next) throw next.error;
    if (next.done) return;

    const timeIsUp = scheduler.wait(BURST.ms).then(() => undefined);
    const chunks: Uint8Array[] = [];
    let bytes = 0;
    while (next && "value" in next && next.value) {
      chunks.push(next.value);
      bytes += next.value.length;
      reading = read();
      next = bytes < BURST.bytes ? await Promise.race([timeIsUp, reading]) : undefined;
    }
    yield chunks;
  }
}
