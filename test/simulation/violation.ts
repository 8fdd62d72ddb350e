export class Violation extends Error {}

export function violated(rule) {
  throw new Violation(rule);
}
