/** Sending commands through reconnects and failovers. Each command of this library is safe to send twice. */

import { setTimeout as sleep } from "node:timers/promises";

import type { Driver } from "./drivers.js";
import { RuddleError, UnsupportedServerError } from "./errors.js";

const ERROR_REPLY = /^[A-Z]{3,} /;
const PASSING_REPLY = /^(BUSY|CLUSTERDOWN|LOADING|MASTERDOWN|NOREPLICAS|READONLY|TRYAGAIN) /;
const UNSUPPORTED_REPLY = /^ERR (unknown command|syntax error)/;
const RETRY_PAUSE_MS = 100;

export class Server {
  constructor(
    private readonly driver: Driver,
    private readonly retryForMs: number,
  ) {}

  /** Tries again after an error that may pass, until `retryForMs` is over or `signal` is aborted. */
  async call(command: string, key: string, args: (string | number)[], signal?: AbortSignal): Promise<unknown> {
    const deadline = performance.now() + this.retryForMs;
    for (;;) {
      signal?.throwIfAborted();
      try {
        return await within(this.driver.send(command, key, args.map(String)), deadline, signal);
      } catch (error) {
        const text = error instanceof Error ? error.message : "";
        if (UNSUPPORTED_REPLY.test(text)) {
          throw new UnsupportedServerError(
            `This server lacks ${command} as this library uses it. It needs Ruddle later than 0.1.0, not Redis or Valkey.`,
            { cause: error },
          );
        }
        if (!this.mayPass(error) || performance.now() + RETRY_PAUSE_MS >= deadline) throw error;
      }
      await sleep(RETRY_PAUSE_MS);
    }
  }

  mayPass(error: unknown): boolean {
    if (!(error instanceof Error) || error instanceof TypeError || error instanceof UnsupportedServerError)
      return false;
    if ("syscall" in error) return !this.driver.isClosed();
    return ERROR_REPLY.test(error.message) ? PASSING_REPLY.test(error.message) : !this.driver.isClosed();
  }
}

/** A client that is reconnecting may hold a command for ever. */
function within(reply: Promise<unknown>, deadline: number, signal?: AbortSignal): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const tidy = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    };
    const fail = (error: Error) => {
      tidy();
      reject(error);
    };
    const abort = () => fail(signal?.reason as Error);
    const timer = setTimeout(() => fail(new RuddleError("The server does not answer")), deadline - performance.now());
    signal?.addEventListener("abort", abort);
    reply.then(resolve, reject).finally(tidy);
  });
}

/** A string of a reply, which the client's settings may have made a buffer or a number. */
export function text(reply: unknown): string | undefined {
  return (reply as string | Buffer | number | null | undefined)?.toString();
}
