package ruddle.interop;

import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;
import org.redisson.config.ReadMode;

/** Connects Redisson, with the calls that both of its releases have. */
final class Redissons {
  /** The lease of a lock that names none. The watchdog renews it after a third. */
  static final long WATCHDOG_MS = 9000;

  private Redissons() {}

  /** A command that times out is sent again, and would then be applied twice. */
  static RedissonClient connect(Target target) {
    return connect(target, (int) Checks.PATIENCE.toMillis());
  }

  /** Redisson waits out the timeout of a command whose connection has been closed. */
  static RedissonClient connect(Target target, int timeout) {
    Config config = new Config();
    config.setLockWatchdogTimeout(WATCHDOG_MS);
    String[] addresses = target.addresses().map("redis://"::concat).toArray(String[]::new);
    // By default it reads from replicas, which need not have what it has just written.
    ReadMode reads = ReadMode.MASTER;
    switch (target.kind()) {
      case SINGLE -> config.useSingleServer().setAddress(addresses[0]).setTimeout(timeout);
      case SENTINEL ->
          config
              .useSentinelServers()
              .setMasterName(Target.PRIMARY)
              .addSentinelAddress(addresses)
              .setReadMode(reads)
              .setTimeout(timeout);
      case CLUSTER ->
          config
              .useClusterServers()
              .addNodeAddress(addresses)
              .setReadMode(reads)
              .setTimeout(timeout);
    }
    return Redisson.create(config);
  }
}
