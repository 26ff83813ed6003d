package ruddle.spring;

import java.util.LinkedHashSet;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.cache.autoconfigure.CacheAutoConfiguration;
import org.springframework.boot.cache.autoconfigure.CacheManagerCustomizer;
import org.springframework.boot.cache.autoconfigure.CacheManagerCustomizers;
import org.springframework.boot.cache.autoconfigure.CacheProperties;
import org.springframework.boot.cache.autoconfigure.RedisCacheManagerBuilderCustomizer;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.data.redis.autoconfigure.DataRedisAutoConfiguration;
import org.springframework.cache.CacheManager;
import org.springframework.cache.interceptor.CacheAspectSupport;
import org.springframework.context.annotation.Bean;
import org.springframework.core.io.ResourceLoader;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.cache.RedisCacheManager;
import org.springframework.data.redis.connection.RedisConnectionFactory;

/**
 * Makes a {@link Ruddle}, and under {@code @EnableCaching} a cache manager in place of Spring
 * Boot's for Redis.
 */
@AutoConfiguration(after = DataRedisAutoConfiguration.class, before = CacheAutoConfiguration.class)
@ConditionalOnBean(RedisConnectionFactory.class)
@EnableConfigurationProperties({RuddleProperties.class, CacheProperties.class})
public final class RuddleAutoConfiguration {
  @Bean
  @ConditionalOnMissingBean
  Ruddle ruddle(RedisConnectionFactory factory, RuddleProperties properties) {
    return new Ruddle(factory, properties);
  }

  @Bean
  static CachedCall.Installer ruddleCachedCallInstaller() {
    return new CachedCall.Installer();
  }

  @Bean
  @ConditionalOnBean(CacheAspectSupport.class)
  @ConditionalOnMissingBean(value = CacheManager.class, name = "cacheResolver")
  @ConditionalOnProperty(name = "spring.cache.type", havingValue = "redis", matchIfMissing = true)
  RuddleCacheManager cacheManager(
      Ruddle ruddle,
      CacheProperties properties,
      ResourceLoader resources,
      ObjectProvider<RedisCacheConfiguration> defaults,
      ObjectProvider<RedisCacheManagerBuilderCustomizer> builderCustomizers,
      ObjectProvider<CacheManagerCustomizer<?>> managerCustomizers) {
    var builder = RedisCacheManager.builder(ruddle.factory);
    builder.cacheDefaults(
        defaults.getIfAvailable(() -> configuration(properties.getRedis(), resources)));
    builder.initialCacheNames(new LinkedHashSet<>(properties.getCacheNames()));
    builderCustomizers.orderedStream().forEach(customizer -> customizer.customize(builder));
    var manager =
        new RuddleCacheManager(ruddle, builder, properties.getRedis().isEnableStatistics());
    return new CacheManagerCustomizers(managerCustomizers.orderedStream().toList())
        .customize(manager);
  }

  private static RedisCacheConfiguration configuration(
      CacheProperties.Redis properties, ResourceLoader resources) {
    var configuration = RedisCacheConfiguration.defaultCacheConfig(resources.getClassLoader());
    if (properties.getTimeToLive() != null) {
      configuration = configuration.entryTtl(properties.getTimeToLive());
    }
    if (properties.getKeyPrefix() != null) {
      configuration = configuration.prefixCacheNameWith(properties.getKeyPrefix());
    }
    if (!properties.isCacheNullValues()) {
      configuration = configuration.disableCachingNullValues();
    }
    return properties.isUseKeyPrefix() ? configuration : configuration.disableKeyPrefix();
  }
}
