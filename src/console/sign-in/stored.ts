/** What the console remembers. It is this tab's alone, and goes when the tab is closed. */
interface TabStorage {
  token: string;
  /** The one that the administrator is looking at. */
  tenant: string;
  /** A sign-in that has left for the issuer, as JSON. */
  attempt: string;
  /** Set from a sign-out to the next sign-in. */
  signedOut: string;
}

export function recall(name: keyof TabStorage): string | undefined {
  return sessionStorage.getItem(`countersign.${name}`) ?? undefined;
}

export function remember(name: keyof TabStorage, value: string): void {
  sessionStorage.setItem(`countersign.${name}`, value);
}

export function forget(...names: (keyof TabStorage)[]): void {
  for (const name of names) sessionStorage.removeItem(`countersign.${name}`);
}
