/**
 * Keeps a lease alive, and notices when it is lost.
 *
 * A lease counts from when its request was sent, so it ends here before it ends on the server.
 */
export class Lease {
  private isOver = false;
  private endsAt = 0;
  private renewal?: NodeJS.Timeout;
  private expiry?: NodeJS.Timeout;

  /** `renew` says whether the server still has the lease. `onLost` is called at most once, and not after `stop`. */
  constructor(
    private readonly leaseMs: number,
    askedAt: number,
    private readonly renew: () => Promise<boolean>,
    private readonly onLost: () => void,
  ) {
    this.runFrom(askedAt);
  }

  /** Returns whether the lease has lasted until now. */
  stop(): boolean {
    const hasLasted = !this.isOver && performance.now() < this.endsAt;
    this.isOver = true;
    clearTimeout(this.renewal);
    clearTimeout(this.expiry);
    return hasLasted;
  }

  private runFrom(askedAt: number): void {
    this.endsAt = askedAt + this.leaseMs;
    clearTimeout(this.expiry);
    this.expiry = setTimeout(() => this.lose(), Math.max(0, this.endsAt - performance.now())).unref();
    this.renewIn(askedAt + this.leaseMs / 3 - performance.now());
  }

  private renewIn(ms: number): void {
    this.renewal = setTimeout(() => void this.tryToRenew(), Math.max(0, ms)).unref();
  }

  private async tryToRenew(): Promise<void> {
    const askedAt = performance.now();
    const isHeld = await this.renew().catch(() => undefined);
    if (this.isOver) return;
    if (isHeld === undefined) this.renewIn(this.leaseMs / 10);
    else if (isHeld) this.runFrom(askedAt);
    else this.lose();
  }

  private lose(): void {
    this.stop();
    this.onLost();
  }
}
