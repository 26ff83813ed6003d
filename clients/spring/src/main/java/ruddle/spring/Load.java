package ruddle.spring;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/**
 * One caller's way through a miss: it gets another's value, or the right to fill the key, or after
 * a timeout neither.
 *
 * <p>Clearing a cache deletes the keys that exist, and so voids no token of a missing one. It
 * therefore also changes a mark, and a load that sees the mark change leaves nothing behind.
 */
final class Load implements AutoCloseable {
  /** A cached method may call another with the same key, which must not wait for its own caller. */
  private static final ThreadLocal<Set<ByteBuffer>> KEYS_OF_THREAD =
      ThreadLocal.withInitial(HashSet::new);

  /** A query that hangs must not keep its key from being cached for ever. */
  private static final int TIMEOUTS_UNTIL_HUNG = 10;

  private final String owner = UUID.randomUUID().toString();
  private final Ruddle ruddle;
  private final byte[] key;
  private final byte[] markKey;
  private byte @Nullable [] mark;
  private byte @Nullable [] token;
  private @Nullable Lease lease;
  private boolean mustLeave;
  private boolean isOutermost;

  Load(Ruddle ruddle, byte[] key, byte[] markKey) {
    this.ruddle = ruddle;
    this.key = key;
    this.markKey = markKey;
  }

  private record Answer(byte @Nullable [] value, byte @Nullable [] token, long askedAt) {}

  /** Returns the stored value, or null if this caller must load it. */
  byte @Nullable [] await() {
    isOutermost = KEYS_OF_THREAD.get().add(ByteBuffer.wrap(key));
    if (!isOutermost) {
      return null;
    }
    Answer answer = null;
    try {
      answer = ruddle.line.await(owner, this::ask, ruddle.properties.cacheTimeout().toNanos());
    } catch (InterruptedException interrupt) {
      // The caller's own query will find the interrupt.
      Thread.currentThread().interrupt();
    }
    if (answer == null) {
      ruddle.server.tidy("CACHE.LEAVE", key, owner);
      return null;
    }
    byte[] granted = answer.token();
    if (granted != null) {
      token = granted;
      mustLeave = true;
      Duration length = ruddle.properties.cacheLease();
      Duration patience = Collections.max(List.of(length, ruddle.properties.cacheTimeout()));
      long askedAt = answer.askedAt();
      // The server decides whether a fill is still good, so a lost lease needs no action.
      lease =
          new Lease(
              ruddle.threads,
              length,
              askedAt,
              () ->
                  (System.nanoTime() - askedAt) / TIMEOUTS_UNTIL_HUNG > patience.toNanos()
                      ? Long.valueOf(0)
                      : ruddle.server.tidy("CACHE.RENEW", key, granted, length.toMillis()));
      mark = readMark();
    }
    return answer.value();
  }

  private @Nullable Answer ask() {
    long askedAt = System.nanoTime();
    long leaseMillis = ruddle.properties.cacheLease().toMillis();
    Line line = ruddle.line;
    List<?> reply =
        ruddle.server.call(
            "CACHE.GET",
            key,
            "LEASE",
            leaseMillis,
            "OWNER",
            owner,
            "NOTIFY",
            line.channel,
            line.placeMillis);
    return (Long) reply.get(2) == 1
        ? null
        : new Answer((byte[]) reply.get(0), (byte[]) reply.get(1), askedAt);
  }

  void fill(byte[] value, Duration ttl) {
    if (token == null || !Arrays.equals(mark, readMark())) {
      return;
    }
    mustLeave = ruddle.server.tidy("CACHE.FILL", key, token, value, "PX", ttl.toMillis()) == null;
    if (!Arrays.equals(mark, readMark())) {
      ruddle.server.call("DEL", key);
    }
  }

  /** Unlike {@code GET}, this is never sent to a replica. */
  private byte @Nullable [] readMark() {
    return (byte[]) ruddle.server.call("GETEX", markKey).get(0);
  }

  /** Passes on a lease that was not used. */
  @Override
  public void close() {
    if (isOutermost) {
      KEYS_OF_THREAD.get().remove(ByteBuffer.wrap(key));
    }
    if (lease != null) {
      lease.stop();
    }
    if (mustLeave) {
      mustLeave = false;
      ruddle.server.tidy("CACHE.LEAVE", key, owner);
    }
  }
}
