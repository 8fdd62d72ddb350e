/** The current time and a source of ids. The core is given one, so that it stays pure. */
export interface Clock {
  /** In milliseconds since the epoch. */
  now: number;
  /** 32 random hex digits. */
  randomId(): string;
}
