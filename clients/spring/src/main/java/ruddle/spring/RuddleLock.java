package ruddle.spring;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.Lock;
import org.jspecify.annotations.Nullable;

/**
 * A lock across processes, or one side of a read-write lock. It is given in the order of asking,
 * belongs to a thread, and is reentrant. Its lease is renewed while that thread lives.
 *
 * <p>A writer may also take the read side, and the lock stays exclusive until it has released both.
 * A reader cannot take the write side.
 */
public final class RuddleLock implements Lock {
  /**
   * What each thread holds, by key. Holds are counted here, since a request that adds one could not
   * be sent twice.
   */
  static final class Holds extends ThreadLocal<Map<String, Hold>> {
    @Override
    protected Map<String, Hold> initialValue() {
      return new HashMap<>();
    }
  }

  private static final class Hold {
    final String owner;
    final long token;
    final boolean isShared;
    final Lease lease;
    int reads;
    int writes;

    Hold(String owner, long token, boolean isShared, Lease lease) {
      this.owner = owner;
      this.token = token;
      this.isShared = isShared;
      this.lease = lease;
    }
  }

  private final Ruddle ruddle;
  private final String key;
  private final boolean isShared;
  private final Duration lease;

  RuddleLock(Ruddle ruddle, String key, boolean isShared, Duration lease) {
    RuddleProperties.requirePositive("The lease", lease);
    this.ruddle = ruddle;
    this.key = key;
    this.isShared = isShared;
    this.lease = lease;
  }

  @Override
  public void lock() {
    acquireUninterruptibly(Long.MAX_VALUE);
  }

  @Override
  public void lockInterruptibly() throws InterruptedException {
    tryLock(Long.MAX_VALUE, TimeUnit.NANOSECONDS);
  }

  /** Fails also if the lock is free but others are in line for it. */
  @Override
  public boolean tryLock() {
    return acquireUninterruptibly(0);
  }

  @Override
  public boolean tryLock(long time, TimeUnit unit) throws InterruptedException {
    if (Thread.interrupted()) {
      throw new InterruptedException();
    }
    String owner = UUID.randomUUID().toString();
    try {
      return acquire(owner, Math.max(0, unit.toNanos(time)));
    } catch (InterruptedException interrupt) {
      release(owner);
      throw interrupt;
    }
  }

  /**
   * Releases one hold.
   *
   * @throws LockLostException from the last release, if the lock did not last until then
   */
  @Override
  public void unlock() {
    Hold hold = hold();
    if ((isShared ? hold.reads : hold.writes) == 0) {
      throw new IllegalMonitorStateException(
          "This thread holds only the other side of the lock " + key);
    }
    count(hold, -1);
    if (hold.reads + hold.writes > 0) {
      return;
    }
    ruddle.holds.get().remove(key);
    boolean hasLasted = hold.lease.confirm();
    release(hold.owner);
    if (!hasLasted) {
      throw new LockLostException(key);
    }
  }

  /** The fencing token of this thread's hold. Each new holder gets a larger one. */
  public long token() {
    return hold().token;
  }

  /** Whether this thread's hold has been lost. */
  public boolean isLost() {
    return hold().lease.isLost();
  }

  /** Completes, usually on another thread, if this thread's hold is lost. */
  public CompletionStage<@Nullable Void> whenLost() {
    return hold().lease.whenLost();
  }

  @Override
  public Condition newCondition() {
    throw new UnsupportedOperationException("A lock across processes has no conditions");
  }

  private Hold hold() {
    Hold hold = ruddle.holds.get().get(key);
    if (hold == null) {
      throw new IllegalMonitorStateException("This thread does not hold the lock " + key);
    }
    return hold;
  }

  private void count(Hold hold, int change) {
    if (isShared) {
      hold.reads += change;
    } else {
      hold.writes += change;
    }
  }

  /** The owner stays the same through an interrupt, and so keeps its place. */
  private boolean acquireUninterruptibly(long timeoutNanos) {
    String owner = UUID.randomUUID().toString();
    boolean wasInterrupted = false;
    try {
      while (true) {
        try {
          return acquire(owner, timeoutNanos);
        } catch (InterruptedException interrupt) {
          wasInterrupted = true;
        }
      }
    } finally {
      if (wasInterrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  private boolean acquire(String owner, long timeoutNanos) throws InterruptedException {
    Hold hold = ruddle.holds.get().get(key);
    if (hold == null) {
      hold = ruddle.line.await(owner, () -> ask(owner, true), timeoutNanos);
      if (hold == null) {
        release(owner);
        return false;
      }
      ruddle.holds.get().put(key, hold);
    } else if (hold.isShared && !isShared) {
      throw new IllegalStateException(
          "A reader of the lock " + key + " cannot take its write side");
    } else if (hold.lease.isLost()) {
      throw new LockLostException(key);
    }
    count(hold, 1);
    return true;
  }

  private @Nullable Hold ask(String owner, boolean mayRepeat) {
    var request =
        new ArrayList<Object>(
            List.of(
                owner, lease.toMillis(), "NOTIFY", ruddle.line.channel, ruddle.line.placeMillis));
    if (isShared) {
      request.add("SHARED");
    }
    long askedAt = System.nanoTime();
    if (!(ruddle.server.call("LOCK.ACQUIRE", Server.bytes(key), request.toArray()).get(0)
        instanceof Long token)) {
      return null;
    }
    // After a slow reply, little of the lease may be left.
    if (mayRepeat && System.nanoTime() - askedAt > lease.toNanos() / 3) {
      return ask(owner, false);
    }
    return new Hold(
        owner, token, isShared, new Lease(ruddle.threads, lease, askedAt, () -> renew(owner)));
  }

  private @Nullable Long renew(String owner) {
    return ruddle.server.tidy("LOCK.RENEW", Server.bytes(key), owner, lease.toMillis());
  }

  private void release(String owner) {
    ruddle.server.tidy("LOCK.RELEASE", Server.bytes(key), owner);
  }
}
