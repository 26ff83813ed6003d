package ruddle.spring;

import java.time.Duration;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;
import org.springframework.util.Assert;

/**
 * The settings under {@code ruddle}. Those of the connection and of caches are Spring's own.
 *
 * @param retryFor how long a command is tried again while the server is away
 * @param poll how often a waiter asks although no message has come; its place lasts three times as
 *     long
 * @param lockLease how long a lock outlasts a holder that has died
 * @param cacheLease how long the others wait for a loader that has died
 * @param cacheTimeout after waiting this long for another's load, a caller runs its own and caches
 *     nothing
 * @param absentTtl the longest that a null result is remembered
 * @param jitter up to this many percent are added to each time to live, at random
 */
@ConfigurationProperties("ruddle")
public record RuddleProperties(
    @DefaultValue("10s") Duration retryFor,
    @DefaultValue("1s") Duration poll,
    @DefaultValue("30s") Duration lockLease,
    @DefaultValue("10s") Duration cacheLease,
    @DefaultValue("30s") Duration cacheTimeout,
    @DefaultValue("30s") Duration absentTtl,
    @DefaultValue("10") int jitter) {

  public RuddleProperties {
    requirePositive("ruddle.retry-for", retryFor);
    requirePositive("ruddle.poll", poll);
    requirePositive("ruddle.lock-lease", lockLease);
    requirePositive("ruddle.cache-lease", cacheLease);
    requirePositive("ruddle.absent-ttl", absentTtl);
    Assert.isTrue(!cacheTimeout.isNegative(), "ruddle.cache-timeout must not be negative");
    Assert.isTrue(jitter >= 0 && jitter <= 100, "ruddle.jitter must be from 0 to 100");
  }

  static void requirePositive(String name, Duration duration) {
    Assert.isTrue(duration.toMillis() > 0, name + " must be at least 1 ms");
  }
}
