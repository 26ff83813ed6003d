/**
 * Waiting for a turn without blocking a connection.
 *
 * A caller asks, and asks again when a message names it or `pollMs` has passed. Only the replies count, so a lost message
 * costs only time. All callers share one subscription, which is open while anybody has waited lately.
 */

import { randomUUID } from "node:crypto";

import type { Driver } from "./drivers.js";

/** How many polls a place in line outlasts. */
const POLLS_PER_PLACE = 3;

/** After this many turns in a row that no message announced, the subscription counts as broken. */
const MOST_MISSED = 3;

const IDLE_MS = 2000;

interface Waiter {
  isCalled: boolean;
  wake?: () => void;
}

export class Line {
  /** The words that ask for a place and a message. */
  readonly notify: (string | number)[];
  private readonly channel = `ruddle:${randomUUID()}`;
  private readonly waiters = new Map<string, Waiter>();
  private unsubscribe?: () => void;
  private idleTimer?: NodeJS.Timeout;
  private missed = 0;
  private failedAt = -Infinity;

  constructor(
    private readonly driver: Driver,
    private readonly pollMs: number,
    private readonly onError: (error: unknown) => void,
  ) {
    this.notify = ["NOTIFY", this.channel, pollMs * POLLS_PER_PLACE];
  }

  /** Returns the first answer that `ask` gives, or nothing after `timeoutMs`. */
  async wait<T>(
    owner: string,
    ask: () => Promise<T | undefined>,
    timeoutMs: number,
    signal?: AbortSignal,
  ): Promise<T | undefined> {
    const deadline = performance.now() + timeoutMs;
    const waiter: Waiter = { isCalled: false };
    const wake = () => waiter.wake?.();
    this.waiters.set(owner, waiter);
    signal?.addEventListener("abort", wake);
    try {
      for (let wasPolled = false; ; wasPolled = !waiter.isCalled) {
        waiter.isCalled = false;
        const answer = await ask();
        if (answer !== undefined) {
          if (wasPolled && ++this.missed >= MOST_MISSED) this.close();
          return answer;
        }
        const leftMs = deadline - performance.now();
        if (leftMs <= 0) return undefined;
        this.listen();
        if (!waiter.isCalled && !signal?.aborted) await nap(waiter, Math.min(leftMs, this.pollMs));
      }
    } finally {
      signal?.removeEventListener("abort", wake);
      this.waiters.delete(owner);
    }
  }

  close(): void {
    const unsubscribe = this.unsubscribe;
    this.unsubscribe = undefined;
    this.missed = 0;
    clearTimeout(this.idleTimer);
    unsubscribe?.();
  }

  private listen(): void {
    if (this.unsubscribe) return void this.idleTimer?.refresh();
    if (performance.now() < this.failedAt + IDLE_MS) return;
    const unsubscribe = this.driver.subscribe(this.channel, {
      message: (owner) => {
        this.missed = 0;
        call(this.waiters.get(owner));
      },
      subscribed: () => this.waiters.forEach(call),
      failed: (error) => {
        if (this.unsubscribe !== unsubscribe) return;
        this.failedAt = performance.now();
        this.close();
        this.onError(error);
      },
    });
    this.unsubscribe = unsubscribe;
    // An open connection would keep the process alive.
    this.idleTimer = setTimeout(() => (this.waiters.size > 0 ? this.idleTimer?.refresh() : this.close()), IDLE_MS);
    this.idleTimer.unref();
  }
}

function call(waiter?: Waiter): void {
  if (!waiter) return;
  waiter.isCalled = true;
  waiter.wake?.();
}

function nap(waiter: Waiter, ms: number): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms);
    waiter.wake = () => {
      clearTimeout(timer);
      resolve();
    };
  });
}
