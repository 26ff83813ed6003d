package ruddle.spring;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.time.Duration;
import java.util.List;
import java.util.function.LongFunction;
import org.jspecify.annotations.Nullable;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.util.Assert;

/**
 * Locks, ids and rate limits. The starter makes this bean, on the application's connection factory.
 */
public final class Ruddle implements AutoCloseable {
  final RedisConnectionFactory factory;
  final RuddleProperties properties;
  final Server server;
  final Line line;
  final Threads threads = new Threads();
  final RuddleLock.Holds holds = new RuddleLock.Holds();

  public Ruddle(RedisConnectionFactory factory, RuddleProperties properties) {
    this.factory = factory;
    this.properties = properties;
    this.server = new Server(factory, properties.retryFor());
    this.line = new Line(factory, threads, properties.poll());
  }

  /** The exclusive lock at a key. All objects for one key are the same lock. */
  public RuddleLock lock(String key) {
    return readWriteLock(key).writeLock();
  }

  public RuddleReadWriteLock readWriteLock(String key) {
    return readWriteLock(key, properties.lockLease());
  }

  /** The lease is how long the lock outlasts a holder that has died. */
  public RuddleReadWriteLock readWriteLock(String key, Duration lease) {
    return new RuddleReadWriteLock(
        new RuddleLock(this, key, true, lease), new RuddleLock(this, key, false, lease));
  }

  /**
   * Runs {@code work} with the exclusive lock at a key, and gives it the fencing token.
   *
   * @throws LockLostException if the lock did not last until the work ended
   */
  public <T extends @Nullable Object> T withLock(String key, LongFunction<T> work) {
    RuddleLock lock = lock(key);
    lock.lock();
    T result;
    try {
      result = work.apply(lock.token());
    } catch (Throwable failure) {
      try {
        lock.unlock();
      } catch (LockLostException loss) {
        failure.addSuppressed(loss);
      }
      throw failure;
    }
    lock.unlock();
    return result;
  }

  /** Returns a positive id that is larger than all that the key has given. */
  public long nextId(String key) {
    return Long.parseLong(
        new String((byte[]) server.call("ID.NEXT", Server.bytes(key)).get(0), US_ASCII));
  }

  /**
   * Counts an action against a limit of {@code count} in a period of whole seconds. A refused one
   * costs nothing.
   */
  public Verdict rateLimit(String key, int count, Duration period) {
    return rateLimit(key, count, period, count, 1);
  }

  /** The same, where {@code burst} are allowed at once and this action counts for {@code cost}. */
  public Verdict rateLimit(String key, int count, Duration period, int burst, int cost) {
    Assert.isTrue(
        period.toSeconds() > 0 && period.toNanosPart() == 0, "The period must be whole seconds");
    Assert.isTrue(count > 0 && burst > 0, "The count and the burst must be 1 or more");
    Assert.isTrue(cost >= 0 && cost <= burst, "The cost must be from 0 to the burst");
    List<?> reply =
        server.call("CL.THROTTLE", Server.bytes(key), burst - 1, count, period.toSeconds(), cost);
    Duration retryAfter = Duration.ofSeconds(Math.max(0, (Long) reply.get(3)));
    return new Verdict((Long) reply.get(0) == 0, (Long) reply.get(2), retryAfter);
  }

  /** Stops renewing and listening. Locks that are still held end with their leases. */
  @Override
  public void close() {
    line.close();
    threads.close();
  }
}
