// The subjects that this process remembers, so that a returning one keeps its arms.

import type { Reported } from "./outbox.js";

export interface Drawn {
  arms: readonly string[];
  holdout: boolean;
  propensities: readonly number[] | null;
}

export interface Subject {
  id: string;
  createdAt: Date;
  version: number;
  drawn: Drawn;
  enrolment: number;
  /**
   * When its time with these arms began. Where the unit is the subject, it is infinite until the
   * service confirms the upload. The service's window runs from the upload, so the client's never
   * ends first.
   */
  since: number;
  standIns?: readonly string[];
}

export interface AssignmentReceipt {
  ignored: number;
  standing: {
    id: string;
    arms: string[];
    holdout: boolean;
    enrolment: number;
    seconds: number | null;
  }[];
}

/** Forgets the least recently seen first. */
export class Subjects {
  readonly #byName = new Map<string, Subject>();
  #salt = "";

  constructor(private readonly room: number) {}

  recall(name: string, salt: string): Subject | undefined {
    if (salt !== this.#salt) {
      // The experiment was deleted, and another has taken its key.
      this.#salt = salt;
      this.#byName.clear();
    }
    const subject = this.#byName.get(name);
    if (subject && this.#byName.delete(name)) this.#byName.set(name, subject);
    return subject;
  }

  remember(name: string, subject: Subject): void {
    this.#byName.set(name, subject);
    if (this.#byName.size <= this.room) return;
    // A tenth at a time, since finding a Map's oldest entry walks past all that were deleted.
    for (const oldest of this.#byName.keys()) {
      if (this.#byName.size <= Math.ceil(0.9 * this.room)) return;
      this.#byName.delete(oldest);
    }
  }

  /**
   * Takes the service's word on uploaded enrolments. No receipt means that it refused them.
   *
   * A subject that another process enrolled first gets the arms that stand. One that was not taken
   * is forgotten, so that its next visit enrols it.
   */
  settle(assignments: Reported[], receipt: AssignmentReceipt | undefined, keepMs: number): void {
    const standing = new Map(receipt?.standing.map((each) => [each.id, each]));
    const now = performance.now();
    for (const { id, subject: name, enrolment } of assignments) {
      const subject = enrolment !== undefined && this.#byName.get(name as string);
      if (!subject || subject.id !== id) continue;
      subject.since = now;
      const first = standing.get(subject.id);
      if (!receipt || receipt.ignored) this.#byName.delete(name as string);
      else if (first) {
        const { arms, holdout, seconds } = first;
        subject.enrolment = first.enrolment;
        if (seconds !== null) subject.since += 1000 * seconds - keepMs;
        const isSame = arms.every((arm, slot) => arm === subject.drawn.arms[slot]);
        if (!isSame || holdout !== subject.drawn.holdout)
          subject.drawn = { arms, holdout, propensities: null };
      }
    }
  }
}
