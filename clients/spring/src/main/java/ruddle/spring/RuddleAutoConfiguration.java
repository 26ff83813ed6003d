package ruddle.spring;

import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.annotation.Bean;
import org.springframework.core.env.Environment;
import org.springframework.data.redis.cache.RedisCacheManager;
import org.springframework.data.redis.connection.RedisConnectionFactory;

/**
 * Makes a {@link Ruddle}, and protects the cache manager that Spring Boot makes for Redis. It uses
 * no class that has moved between Spring Boot 3 and 4.
 */
@AutoConfiguration(
    afterName = {
      "org.springframework.boot.autoconfigure.data.redis.RedisAutoConfiguration",
      "org.springframework.boot.data.redis.autoconfigure.DataRedisAutoConfiguration"
    })
@ConditionalOnBean(RedisConnectionFactory.class)
@EnableConfigurationProperties(RuddleProperties.class)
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
  static BeanPostProcessor ruddleCacheManagerInstaller(
      ConfigurableListableBeanFactory beans, Environment environment) {
    return new BeanPostProcessor() {
      @Override
      public Object postProcessBeforeInitialization(Object bean, String name) {
        if (!(bean instanceof RedisCacheManager plain) || !isMadeByBoot(beans, name)) {
          return bean;
        }
        boolean collectsStatistics =
            environment.getProperty("spring.cache.redis.enable-statistics", Boolean.class, false);
        return new RuddleCacheManager(beans.getBean(Ruddle.class), plain, collectsStatistics);
      }
    };
  }

  /** An application's own manager may be for another server. */
  private static boolean isMadeByBoot(ConfigurableListableBeanFactory beans, String name) {
    String maker =
        beans.containsBeanDefinition(name)
            ? beans.getBeanDefinition(name).getFactoryBeanName()
            : null;
    return maker != null && maker.startsWith("org.springframework.boot.");
  }
}
