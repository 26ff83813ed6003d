package ruddle.spring;

import java.time.Duration;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ThreadLocalRandom;
import org.jspecify.annotations.Nullable;
import org.springframework.cache.support.NullValue;
import org.springframework.data.redis.cache.RedisCache;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.cache.RedisCacheWriter;
import org.springframework.data.redis.cache.RedisCacheWriter.TtlFunction;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** Spring's cache, with the same keys and values, whose misses go through a {@link Load}. */
final class RuddleCache extends RedisCache {
  private static final Duration DEFAULT_TTL = Duration.ofMinutes(5);
  private static final Duration MARK_TTL = Duration.ofDays(1);

  private final Ruddle ruddle;
  private final byte[] markKey;

  RuddleCache(
      Ruddle ruddle, String name, RedisCacheWriter writer, RedisCacheConfiguration configuration) {
    super(name, writer, configuration.entryTtl(ttlFunction(configuration, ruddle.properties)));
    this.ruddle = ruddle;
    // Beside the cache's keys, where an ACL rule for them is likely to reach, but not among them.
    String prefix = configuration.usePrefix() ? configuration.getKeyPrefixFor(name) : "";
    this.markKey =
        serializeCacheKey(prefix.substring(0, Math.max(0, prefix.length() - 1)) + "~cleared");
  }

  private static TtlFunction ttlFunction(
      RedisCacheConfiguration configuration, RuddleProperties properties) {
    return (key, value) -> {
      long millis = configuration.getTtlFunction().getTimeToLive(key, value).toMillis();
      if (millis <= 0) {
        millis = DEFAULT_TTL.toMillis();
      }
      // With a time to idle, Spring also asks without a value on each read.
      if ((value == null || value instanceof NullValue) && !configuration.isTimeToIdleEnabled()) {
        millis = Math.min(millis, properties.absentTtl().toMillis());
      }
      return Duration.ofMillis(
          millis + ThreadLocalRandom.current().nextLong(millis * properties.jitter() / 100 + 1));
    };
  }

  @Override
  protected @Nullable Object lookup(Object key) {
    Object found = super.lookup(key);
    CachedCall call = CachedCall.current();
    if (found != null || call == null) {
      return found;
    }
    String name = createCacheKey(key);
    if (call.loads.containsKey(name)) {
      return null;
    }
    Load load = new Load(ruddle, serializeCacheKey(name), markKey);
    call.loads.put(name, load);
    byte[] stored = load.await();
    if (stored == null) {
      return null;
    }
    call.loads.remove(name).close();
    return deserializeCacheValue(stored);
  }

  @Override
  public void put(Object key, @Nullable Object value) {
    CachedCall call = CachedCall.current();
    try (Load load = call == null ? null : call.loads.remove(createCacheKey(key))) {
      if (load == null) {
        super.put(key, value);
      } else {
        fill(load, key, value);
      }
    }
  }

  @Override
  @SuppressWarnings("unchecked")
  public <T> @Nullable T get(Object key, Callable<T> loader) {
    Object found = super.lookup(key);
    if (found != null) {
      return (T) fromStoreValue(found);
    }
    try (Load load = new Load(ruddle, serializeCacheKey(createCacheKey(key)), markKey)) {
      byte[] stored = load.await();
      if (stored != null) {
        return (T) fromStoreValue(deserializeCacheValue(stored));
      }
      T value = loadCacheValue(key, loader);
      fill(load, key, value);
      return value;
    }
  }

  private void fill(Load load, Object key, @Nullable Object value) {
    Duration ttl = getCacheConfiguration().getTtlFunction().getTimeToLive(key, value);
    load.fill(serializeCacheValue(toStoreValue(value)), ttl);
  }

  @Override
  public void evict(Object key) {
    repeatAfterTransaction(() -> super.evict(key));
    super.evict(key);
  }

  @Override
  public boolean evictIfPresent(Object key) {
    repeatAfterTransaction(() -> super.evict(key));
    return super.evictIfPresent(key);
  }

  @Override
  public void clear() {
    clear("*");
  }

  @Override
  public void clear(String pattern) {
    Runnable clear =
        () -> {
          changeMark();
          super.clear(pattern);
        };
    repeatAfterTransaction(clear);
    clear.run();
  }

  @Override
  public boolean invalidate() {
    repeatAfterTransaction(this::clear);
    changeMark();
    return super.invalidate();
  }

  private void changeMark() {
    ruddle.server.call("SET", markKey, UUID.randomUUID(), "PX", MARK_TTL.toMillis());
  }

  /** Until the transaction has ended, a reader can still load the old row. */
  private static void repeatAfterTransaction(Runnable removal) {
    if (TransactionSynchronizationManager.isSynchronizationActive()) {
      TransactionSynchronizationManager.registerSynchronization(
          new TransactionSynchronization() {
            @Override
            public void afterCompletion(int status) {
              removal.run();
            }
          });
    }
  }
}
