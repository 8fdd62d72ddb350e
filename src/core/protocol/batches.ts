/** A batch passes `mostBytes` only if one item alone does. */
export function* inBatches<T>(
  items: Iterable<T>,
  bytesOf: (item: T) => number,
  mostBytes: number,
  mostItems = Infinity,
): Generator<T[]> {
  let [batch, bytes]: [T[], number] = [[], 0];
  for (const item of items) {
    const size = bytesOf(item);
    if (batch.length > 0 && (bytes + size > mostBytes || batch.length === mostItems)) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(item);
    bytes += size;
  }
  if (batch.length > 0) yield batch;
}
