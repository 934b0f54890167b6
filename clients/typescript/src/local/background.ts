// The timers that poll and upload, and what happens when the process or the page ends.

import { Busy, Unavailable } from "../errors.js";
import { backoffMs, sleep, type Transport } from "../transport.js";
import type { Settings } from "./decider.js";
import type { Outbox } from "./outbox.js";

// How long closing waits for rewards whose assignments another process has yet to upload.
const LAST_PATIENCE_MS = 2_000;

export class Background {
  isStarted = false;
  #isStopped = false;
  #closing: Promise<void> | undefined;

  constructor(
    private readonly transport: Transport,
    private readonly settings: Settings,
    private readonly outbox: Outbox,
    private readonly poll: () => Promise<void>,
  ) {}

  start(): void {
    if (this.isStarted || this.#isStopped) return;
    this.isStarted = true;
    void this.#repeat("refresh the allocation", this.poll, () => this.settings.pollMs);
    const upload = () => this.outbox.sendBatch();
    void this.#repeat("upload", upload, () =>
      this.outbox.hasBacklog ? 0 : this.settings.uploadMs,
    );
    if (exits.size === 0) listenForExit();
    exits.add(this);
  }

  /** Waits for what is queued now, and not for what is added meanwhile. */
  flush(): Promise<void> {
    const last = this.outbox.added;
    return this.#sendUntil(() => this.outbox.handled >= last, this.transport.deadlineMs);
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  /** The first request starts before the page's next task, so it can outlive the page. */
  sendNow(): void {
    this.outbox.sendBatch().catch(() => {}); // The timer tries again, and reports the failure.
  }

  async #close(): Promise<void> {
    this.#isStopped = true;
    exits.delete(this);
    try {
      await this.flush();
      await this.#sendUntil(() => this.outbox.queued === 0, LAST_PATIENCE_MS);
    } catch (error) {
      if (!(error instanceof Unavailable)) throw error;
    } finally {
      this.outbox.close();
      this.outbox.reportDrops();
    }
  }

  /** Gives up when nothing has moved for that long. */
  async #sendUntil(isDone: () => boolean, deadlineMs: number): Promise<void> {
    let end = performance.now() + deadlineMs;
    let cause = "";
    for (let failures = 0; !isDone(); ) {
      if (performance.now() >= end) {
        throw new Unavailable(`${this.outbox.queued} items are still queued${cause}`);
      }
      const { handled, sent } = this.outbox;
      await this.outbox.sendBatch().catch((error) => (cause = `: ${error}`));
      if (this.outbox.handled > handled || this.outbox.sent > sent) {
        end = performance.now() + deadlineMs;
      } else if (!isDone()) {
        await sleep(Math.min(backoffMs(++failures), end - performance.now()));
      }
    }
  }

  async #repeat(what: string, step: () => Promise<void>, pauseMs: () => number): Promise<void> {
    let failures = 0;
    await idle(pauseMs());
    while (!this.#isStopped) {
      let wait: number;
      try {
        await step();
        [failures, wait] = [0, pauseMs()];
      } catch (error) {
        // An outage is reported when it starts, and then ever more rarely.
        if (Number.isInteger(Math.log2(++failures)))
          this.transport.warn(`Cannot ${what}: ${error}`);
        wait = Math.max(
          pauseMs(),
          backoffMs(failures),
          error instanceof Busy ? error.retryAfterMs : 0,
        );
      }
      this.outbox.reportDrops();
      await idle(wait);
    }
  }
}

/** A wait that does not keep Node.js running. In a browser a timer is a plain number. */
function idle(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms).unref?.());
}

const exits = new Set<Background>();

function closeAll(): void {
  for (const background of exits) void background.close();
}

function sendAll(): void {
  for (const background of exits) background.sendNow();
}

function listenForExit(): void {
  globalThis.process?.off?.("beforeExit", closeAll).on("beforeExit", closeAll);
  globalThis.document?.addEventListener("visibilitychange", sendAll);
  globalThis.addEventListener?.("pagehide", sendAll);
}
