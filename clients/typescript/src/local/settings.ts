export interface LocalOptions {
  /** Between requests for the allocation. 1,000 by default. */
  pollMs?: number;
  /** Between uploads. A backlog is sent without pause. 200 by default. */
  uploadMs?: number;
  /** How many decisions, rewards and events may wait. 100,000 by default. */
  queue?: number;
  /** How many subjects to remember, for `sticky_seconds` and `unit: subject`. 100,000 by default. */
  subjects?: number;
}

/** The counts are of decisions, rewards and events together. */
export interface LocalStatus {
  version: number | null;
  /** Since the service last confirmed that version. */
  ageMs: number | null;
  queued: number;
  sent: number;
  dropped: number;
}

export type Settings = Required<LocalOptions>;

export function settingsOf(options: LocalOptions): Settings {
  const { pollMs = 1_000, uploadMs = 200, queue = 100_000, subjects = 100_000 } = options;
  const settings = { pollMs, uploadMs, queue, subjects };
  for (const [name, value] of Object.entries(settings)) {
    if (!(value > 0)) throw new RangeError(`${name} must be positive, not ${value}`);
  }
  return settings;
}
