package ruddle.spring;

import java.util.Collection;
import org.jspecify.annotations.Nullable;
import org.springframework.cache.Cache;
import org.springframework.cache.transaction.TransactionAwareCacheDecorator;
import org.springframework.data.redis.cache.CacheStatisticsCollector;
import org.springframework.data.redis.cache.RedisCache;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.cache.RedisCacheManager;
import org.springframework.data.redis.cache.RedisCacheWriter;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.util.ClassUtils;

/**
 * A {@link RedisCacheManager} under which {@code @Cacheable} makes one query for each miss, across
 * all processes, and never stores what an eviction has overtaken.
 */
public final class RuddleCacheManager extends RedisCacheManager {
  private final Ruddle ruddle;
  private final RedisCacheManager plain;

  /**
   * For an application that defines its own manager. That gives the caches' names and settings, but
   * not the writer.
   */
  public RuddleCacheManager(Ruddle ruddle, RedisCacheManager plain) {
    this(ruddle, plain, false);
  }

  RuddleCacheManager(Ruddle ruddle, RedisCacheManager plain, boolean collectsStatistics) {
    super(writer(ruddle.factory, collectsStatistics), RedisCacheConfiguration.defaultCacheConfig());
    this.ruddle = ruddle;
    this.plain = plain;
    setTransactionAware(plain.isTransactionAware());
  }

  private static RedisCacheWriter writer(
      RedisConnectionFactory factory, boolean collectsStatistics) {
    RedisCacheWriter writer =
        ClassUtils.hasAtLeastOneMethodWithName(RedisCacheWriter.class, "create")
            ? ImmediateWriter.create(factory)
            : RedisCacheWriter.nonLockingRedisCacheWriter(factory);
    return collectsStatistics
        ? writer.withStatisticsCollector(CacheStatisticsCollector.create())
        : writer;
  }

  /**
   * By default Spring Boot 4 does not wait for an eviction, and the next read could still find the
   * old value. Spring Boot 3 always waits, and cannot load this class.
   */
  private static final class ImmediateWriter {
    static RedisCacheWriter create(RedisConnectionFactory factory) {
      return RedisCacheWriter.create(factory, options -> options.immediateWrites());
    }
  }

  @Override
  protected Collection<RedisCache> loadCaches() {
    plain.initializeCaches();
    return plain.getCacheNames().stream().map(this::getMissingCache).toList();
  }

  @Override
  protected @Nullable RedisCache getMissingCache(String name) {
    Cache cache = plain.getCache(name);
    if (cache instanceof TransactionAwareCacheDecorator decorator) {
      cache = decorator.getTargetCache();
    }
    return cache instanceof RedisCache model
        ? new RuddleCache(ruddle, name, getCacheWriter(), model.getCacheConfiguration())
        : null;
  }
}
