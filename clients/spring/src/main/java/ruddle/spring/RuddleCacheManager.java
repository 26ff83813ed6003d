package ruddle.spring;

import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.springframework.data.redis.cache.RedisCache;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.cache.RedisCacheManager;
import org.springframework.data.redis.cache.RedisCacheWriter;

/**
 * A {@link RedisCacheManager} under which {@code @Cacheable} makes one query for each miss, across
 * all processes, and never stores what an eviction has overtaken.
 */
public final class RuddleCacheManager extends RedisCacheManager {
  private final Ruddle ruddle;

  /**
   * For an application that defines its own manager. The builder gives the caches' settings, but
   * not the writer.
   */
  public RuddleCacheManager(Ruddle ruddle, RedisCacheManagerBuilder builder) {
    this(ruddle, builder, false);
  }

  RuddleCacheManager(Ruddle ruddle, RedisCacheManagerBuilder builder, boolean collectsStatistics) {
    this(ruddle, builder, builder.build(), writer(ruddle, collectsStatistics));
  }

  private RuddleCacheManager(
      Ruddle ruddle,
      RedisCacheManagerBuilder builder,
      RedisCacheManager built,
      RedisCacheWriter writer) {
    super(
        writer,
        builder.cacheDefaults(),
        built.isAllowRuntimeCacheCreation(),
        configuredCaches(builder));
    this.ruddle = ruddle;
    setTransactionAware(built.isTransactionAware());
  }

  /**
   * By default Spring does not wait for an eviction, and the next read could still find the old
   * value.
   */
  private static RedisCacheWriter writer(Ruddle ruddle, boolean collectsStatistics) {
    return RedisCacheWriter.create(
        ruddle.factory,
        options -> {
          options.immediateWrites();
          if (collectsStatistics) {
            options.collectStatistics();
          }
        });
  }

  private static Map<String, RedisCacheConfiguration> configuredCaches(
      RedisCacheManagerBuilder builder) {
    Map<String, RedisCacheConfiguration> caches = new HashMap<>();
    for (String name : builder.getConfiguredCaches()) {
      builder
          .getCacheConfigurationFor(name)
          .ifPresent(configuration -> caches.put(name, configuration));
    }
    return caches;
  }

  @Override
  protected RedisCache createRedisCache(
      String name, @Nullable RedisCacheConfiguration configuration) {
    return new RuddleCache(
        ruddle,
        name,
        getCacheWriter(),
        configuration == null ? getDefaultCacheConfiguration() : configuration);
  }
}
