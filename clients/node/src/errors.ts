export class RuddleError extends Error {
  override get name(): string {
    return this.constructor.name;
  }
}

/** The server lacks the commands that this library needs. */
export class UnsupportedServerError extends RuddleError {}

/** The lock was not free within `timeoutMs`. */
export class LockTimeoutError extends RuddleError {}

/** The lock ended before its holder released it, so another may have held it meanwhile. */
export class LockLostError extends RuddleError {}
