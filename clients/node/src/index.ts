import { randomUUID } from "node:crypto";

import { driverFor, type RedisClient } from "./drivers.js";
import { LockLostError, LockTimeoutError } from "./errors.js";
import { Lease } from "./lease.js";
import { Line } from "./line.js";
import { isWithinLoadOf, runLoad } from "./loads.js";
import { Server, text } from "./server.js";

export type { RedisClient };
export * from "./errors.js";

export interface Options {
  /** How long a command is tried again while the server is away. Default: 10,000. */
  retryForMs?: number;
  /** How often a waiter asks although no message has come. Its place lasts three times as long. Default: 1,000. */
  pollMs?: number;
  /** Hears of failures that cost only time, such as a fill that was refused. Default: a warning of the process. */
  onError?: (error: unknown) => void;
}

export interface CacheOptions<T> {
  /** Default: 300,000. */
  ttlMs?: number;
  /** How long `null` or `undefined` is remembered. Default: 30,000, or `ttlMs` if that is less. */
  absentTtlMs?: number;
  /** Up to this many percent are added to each TTL, at random. Default: 10. */
  jitterPercent?: number;
  /** How long the others wait for a loader that has died. It is renewed while `load` runs. Default: 10,000. */
  leaseMs?: number;
  /** After waiting this long for another's `load`, the caller runs its own and caches nothing. Default: 30,000. */
  timeoutMs?: number;
  /** Default: `JSON`. It never sees an absent value. */
  codec?: { stringify(value: NonNullable<T>): string; parse(text: string): T };
  /** Ends the waiting. */
  signal?: AbortSignal;
}

export interface LockOptions {
  /** Takes the read side. */
  shared?: boolean;
  /** How long the lock outlasts a holder that has died. It is renewed while the work runs. Default: 30,000. */
  leaseMs?: number;
  /** How long to wait for the lock. Default: for ever. */
  timeoutMs?: number;
  /** Ends the waiting. */
  signal?: AbortSignal;
}

export interface RateLimit {
  /** How many actions are allowed in `seconds`, evenly. */
  count: number;
  seconds: number;
  /** How many are allowed at once. Default: `count`. */
  burst?: number;
  /** What this action counts for. Default: 1. */
  cost?: number;
}

export interface Verdict {
  allowed: boolean;
  remaining: number;
  /** 0 if the action is allowed, and `Infinity` if it costs more than the burst. */
  retryAfterSeconds: number;
}

/** `undefined` comes back as `null`, as it does from the cache. */
export type Cached<T> = undefined extends T ? Exclude<T, undefined> | null : T;

/** The longest delay of a timer. */
const LONGEST_MS = 2 ** 31 - 1;

/** An empty string stands for an absent value, so what a codec encodes as one is stored as this. */
const EMPTY = "\0ruddle:empty";

/** A load that hangs must not keep its key from being cached for ever. */
const TIMEOUTS_UNTIL_HUNG = 10;

function whole(name: string, value: number, least = 1, most = LONGEST_MS): number {
  if (Number.isInteger(value) && value >= least && value <= most) return value;
  throw new RangeError(`${name} must be a whole number from ${least} to ${most}, not ${value}`);
}

function timeout(ms: number): number {
  if (ms >= 0) return ms;
  throw new RangeError(`timeoutMs must be 0 or more, not ${ms}`);
}

/** Cache fills, locks, ids and rate limits on an application's own client. Make one for each client, and keep it. */
export class Ruddle {
  private readonly server: Server;
  private readonly line: Line;
  private readonly onError: (error: unknown) => void;

  constructor(client: RedisClient, { retryForMs = 10_000, pollMs = 1000, onError }: Options = {}) {
    const driver = driverFor(client);
    this.onError = onError ?? ((error) => process.emitWarning(String(error), "RuddleWarning"));
    this.server = new Server(driver, whole("retryForMs", retryForMs));
    this.line = new Line(driver, whole("pollMs", pollMs, 1, 1_200_000), this.onError);
  }

  /**
   * Returns the cached value of `key`. On a miss one caller, in whichever process, runs `load`, and the others get its
   * result. If it throws, that caller gets the error and the next one loads.
   */
  async cached<T>(key: string, load: () => T | Promise<T>, options: CacheOptions<T> = {}): Promise<Cached<T>> {
    const { codec = JSON, signal } = options;
    const ttlMs = whole("ttlMs", options.ttlMs ?? 300_000, 1, 2 ** 46);
    const absentTtlMs = whole("absentTtlMs", options.absentTtlMs ?? Math.min(ttlMs, 30_000), 1, 2 ** 46);
    const jitter = whole("jitterPercent", options.jitterPercent ?? 10, 0, 100);
    const leaseMs = whole("leaseMs", options.leaseMs ?? 10_000, 1, 86_400_000);
    const timeoutMs = timeout(options.timeoutMs ?? 30_000);
    const encode = (value: T) => {
      if (value === null || value === undefined) return "";
      const stored = codec.stringify(value);
      return stored === "" ? EMPTY : stored;
    };
    const decode = (stored: string) =>
      (stored === "" ? null : codec.parse(stored === EMPTY ? "" : stored)) as Cached<T>;

    const owner = randomUUID();
    const leave = () => this.tidy("CACHE.LEAVE", key, [owner]);
    const ask = async () => {
      const askedAt = performance.now();
      const request = ["LEASE", leaseMs, "OWNER", owner, ...this.line.notify];
      const [value, token, isInLine] = (await this.server.call("CACHE.GET", key, request, signal)) as unknown[];
      return Number(isInLine) ? undefined : { value: text(value), token: text(token), askedAt };
    };
    const answer = await this.line
      .wait(owner, ask, isWithinLoadOf(key) ? 0 : timeoutMs, signal)
      .catch((error: unknown) => {
        // The request may have run although its reply never came.
        if (signal?.aborted || this.server.mayPass(error)) void leave();
        throw error;
      });
    if (answer?.value !== undefined) return decode(answer.value);
    const token = answer?.token;
    if (!answer || token === undefined) {
      await leave();
      return decode(encode(await load()));
    }

    const hungAt = answer.askedAt + TIMEOUTS_UNTIL_HUNG * Math.max(timeoutMs, leaseMs);
    // The server decides whether a fill is still good, so a lost lease needs no action.
    const renew = async () =>
      performance.now() < hungAt && Number(await this.server.call("CACHE.RENEW", key, [token, leaseMs])) === 1;
    const lease = new Lease(leaseMs, answer.askedAt, renew, () => {});
    let isSettled = false;
    try {
      const stored = encode(await runLoad(key, load));
      const result = decode(stored);
      const ttl = stored === "" ? absentTtlMs : ttlMs;
      isSettled = await this.tidy("CACHE.FILL", key, [token, stored, "PX", ttl, "JITTER", jitter]);
      return result;
    } finally {
      lease.stop();
      if (!isSettled) await leave();
    }
  }

  /** Removes a cached value, and voids any load of it that is under way. Call it after the database has committed. */
  async invalidate(key: string): Promise<void> {
    await this.server.call("DEL", key, []);
  }

  /**
   * Runs `work` with the lock at `key`, which is given in the order of asking and is not reentrant.
   *
   * `token` is the fencing token. If the lock is lost, `lost` is aborted, and once `work` has ended this throws
   * {@link LockLostError}.
   */
  async withLock<T>(
    key: string,
    work: (token: number, lost: AbortSignal) => T | Promise<T>,
    options: LockOptions = {},
  ): Promise<T> {
    const leaseMs = whole("leaseMs", options.leaseMs ?? 30_000);
    const owner = randomUUID();
    const { token, askedAt } = await this.acquire(key, owner, leaseMs, options);

    const loss = new AbortController();
    const lose = () => loss.abort(new LockLostError(`The lock ${key} was lost while it was held`));
    const renew = async () => Number(await this.server.call("LOCK.RENEW", key, [owner, leaseMs])) === 1;
    const lease = new Lease(leaseMs, askedAt, renew, lose);
    try {
      const result = await work(token, loss.signal);
      // The reply to a release cannot tell, since that may have been sent twice.
      if (!lease.stop() || !(await renew().catch(() => true))) lose();
      loss.signal.throwIfAborted();
      return result;
    } finally {
      lease.stop();
      await this.tidy("LOCK.RELEASE", key, [owner]);
    }
  }

  private async acquire(key: string, owner: string, leaseMs: number, options: LockOptions) {
    const timeoutMs = timeout(options.timeoutMs ?? Infinity);
    const request = [owner, leaseMs, ...(options.shared ? ["SHARED"] : []), ...this.line.notify];
    const askOnce = async () => {
      const askedAt = performance.now();
      const token = await this.server.call("LOCK.ACQUIRE", key, request, options.signal);
      return token === null ? undefined : { token: Number(token), askedAt };
    };
    // After a slow reply, little of the lease may be left.
    const ask = async () => {
      const held = await askOnce();
      return held && performance.now() > held.askedAt + leaseMs / 3 ? askOnce() : held;
    };
    const held = await this.line.wait(owner, ask, timeoutMs, options.signal).catch((error: unknown) => {
      // The request may have run although its reply never came.
      if (options.signal?.aborted || this.server.mayPass(error)) void this.tidy("LOCK.RELEASE", key, [owner]);
      throw error;
    });
    if (held) return held;
    await this.tidy("LOCK.RELEASE", key, [owner]);
    throw new LockTimeoutError(`The lock ${key} was not free within ${timeoutMs} ms`);
  }

  /** Returns a 64-bit id that is larger than all that `key` has given. */
  async nextId(key: string): Promise<bigint> {
    return BigInt(String(await this.server.call("ID.NEXT", key, [])));
  }

  /** Counts an action against the limit at `key`. A refused one costs nothing. */
  async rateLimit(key: string, { count, seconds, burst = count, cost = 1 }: RateLimit): Promise<Verdict> {
    const rate = [whole("count", count), whole("seconds", seconds)];
    const request = [whole("burst", burst) - 1, ...rate, whole("cost", cost, 0)];
    const reply = (await this.server.call("CL.THROTTLE", key, request)) as unknown[];
    const [isRefused, , remaining = 0, retryAfter = 0] = reply.map(Number);
    const retryAfterSeconds = !isRefused ? 0 : retryAfter < 0 ? Infinity : retryAfter;
    return { allowed: !isRefused, remaining, retryAfterSeconds };
  }

  /** Closes the connection on which waiters are told, which otherwise closes once it is idle. The client stays open. */
  close(): void {
    this.line.close();
  }

  /** Sends a command whose failure the caller need not know, since a lease ends by itself. Returns whether it ran. */
  private async tidy(command: string, key: string, args: (string | number)[]): Promise<boolean> {
    try {
      await this.server.call(command, key, args);
      return true;
    } catch (error) {
      this.onError(error);
      return false;
    }
  }
}
