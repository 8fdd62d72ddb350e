export interface Payout {
  payee: string;
  amount: number;
}

/** Stands in for a bank's API, which takes a key so that a repeated request pays once. */
export function pay({ payee, amount }: Payout, idempotencyKey: string): string {
  console.log(`The bank paid ${amount} to ${payee} (${idempotencyKey}).`);
  return `Paid ${amount} to ${payee}.`;
}
