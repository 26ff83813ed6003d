package ruddle.spring;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Future;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Keeps a lease alive for as long as the thread lives that took it, and notices when it is lost.
 *
 * <p>A lease counts from when its request was sent, so it ends here before it ends on the server.
 */
final class Lease {
  private final Thread holder = Thread.currentThread();
  private final CompletableFuture<@Nullable Void> loss = new CompletableFuture<>();
  private final Threads threads;
  private final long length;
  private final Supplier<@Nullable Long> renew;
  private long endsAt;
  private boolean isOver;
  private boolean isLost;
  private Future<?> renewal = CompletableFuture.completedFuture(null);
  private Future<?> expiry = renewal;

  /** {@code renew} returns the server's 1 or 0, or null if it has no answer. */
  Lease(Threads threads, Duration length, long askedAt, Supplier<@Nullable Long> renew) {
    this.threads = threads;
    this.length = length.toNanos();
    this.renew = renew;
    runFrom(askedAt);
  }

  synchronized boolean isLost() {
    return isLost || (!isOver && System.nanoTime() - endsAt >= 0);
  }

  CompletionStage<@Nullable Void> whenLost() {
    return loss.minimalCompletionStage();
  }

  synchronized void stop() {
    isLost = isLost();
    isOver = true;
    renewal.cancel(false);
    expiry.cancel(false);
  }

  /**
   * Stops, and returns whether the lease has lasted. The reply to a release cannot tell: it may be
   * sent twice.
   */
  boolean confirm() {
    stop();
    boolean hasLasted = !isLost() && !Long.valueOf(0).equals(renew.get());
    if (!hasLasted) {
      loss.complete(null);
    }
    return hasLasted;
  }

  private synchronized void runFrom(long askedAt) {
    endsAt = askedAt + length;
    expiry.cancel(false);
    expiry = threads.at(endsAt, this::lose);
    renewal = threads.at(askedAt + length / 3, this::tryToRenew);
  }

  private void tryToRenew() {
    long askedAt = System.nanoTime();
    Long reply = holder.isAlive() ? renew.get() : Long.valueOf(0);
    if (!goOn(askedAt, reply)) {
      lose();
    }
  }

  private synchronized boolean goOn(long askedAt, @Nullable Long reply) {
    if (isOver || isLost()) {
      return false;
    }
    if (reply == null) {
      renewal = threads.at(askedAt + length / 10, this::tryToRenew);
    } else if (reply == 1) {
      runFrom(askedAt);
    }
    return reply == null || reply == 1;
  }

  private void lose() {
    synchronized (this) {
      if (isOver) {
        return;
      }
      isLost = true;
      stop();
    }
    loss.complete(null);
  }
}
