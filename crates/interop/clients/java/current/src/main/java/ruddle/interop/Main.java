package ruddle.interop;

import java.util.List;
import org.redisson.api.RedissonClient;
import org.springframework.context.ConfigurableApplicationContext;

/** Runs the checks of the current clients. */
public final class Main {
  /** Leaves out the checks of {@code BF.*}, for a server that lacks those commands. */
  private static final String NO_BLOOM = "--no-bloom";

  /** The target is the sentinel ports of a group, whose leader will be taken away. */
  private static final String GROUP = "--group";

  private static final int REDISSON_DEFAULT_TIMEOUT_MS = 3000;

  private Main() {}

  /** Takes a target such as {@code single:127.0.0.1:6379}. */
  public static void main(String[] args) {
    Checks.exitAfter(() -> run(Target.parse(args[0]), List.of(args)));
  }

  private static void run(Target target, List<String> flags) throws Exception {
    RedissonClient redisson = Redissons.connect(target);
    try (JedisChecks jedis = new JedisChecks(target);
        ConfigurableApplicationContext spring = SpringChecks.start(target)) {
      jedis.run();
      spring.getBean(SpringChecks.class).run(target);
      new RedissonChecks(redisson).run(target);
      if (!flags.contains(NO_BLOOM)) {
        BloomChecks.run(jedis.client(), spring, redisson);
      }
      if (flags.contains(GROUP)) {
        RedissonClient prompt = Redissons.connect(target, REDISSON_DEFAULT_TIMEOUT_MS);
        new GroupChecks(jedis.client(), spring, prompt).run();
        prompt.shutdown();
      } else if (target.kind() == Target.Kind.SENTINEL) {
        Checks.check(
            "all three follow a failover",
            () -> FailoverCheck.run(target, jedis.client(), spring, redisson));
      }
    } finally {
      redisson.shutdown();
    }
  }
}
