package ruddle.interop;

import static ruddle.interop.Checks.eventually;

import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.data.redis.core.StringRedisTemplate;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.Jedis;
import redis.clients.jedis.UnifiedJedis;

/** Clients that are already connected end up writing to the primary that the sentinels choose. */
final class FailoverCheck {
  private FailoverCheck() {}

  static void run(Target target, UnifiedJedis jedis, BeanFactory spring, RedissonClient redisson)
      throws Exception {
    StringRedisTemplate template = spring.getBean(StringRedisTemplate.class);
    Map<String, Consumer<String>> writers =
        Map.of(
            "Jedis", key -> jedis.set(key, "v"),
            "Lettuce", key -> template.opsForValue().set(key, "v"),
            "Redisson", key -> redisson.getBucket(key, StringCodec.INSTANCE).set("v"));
    try (Jedis sentinel = new Jedis(HostAndPort.from(target.nodes().get(0)), JedisChecks.RESP2)) {
      List<String> old = sentinel.sentinelGetMasterAddrByName(Target.PRIMARY);
      sentinel.sentinelFailover(Target.PRIMARY);
      eventually(
          "another server is the primary",
          () -> !sentinel.sentinelGetMasterAddrByName(Target.PRIMARY).equals(old));
      for (var writer : writers.entrySet()) {
        eventually(
            writer.getKey() + " writes to the new primary",
            () -> arrives(sentinel, writer.getValue(), "after:" + writer.getKey()));
      }
    }
  }

  /** While the roles change, a connection may be dropped or a write refused. */
  private static boolean arrives(Jedis sentinel, Consumer<String> writer, String key) {
    List<String> address = sentinel.sentinelGetMasterAddrByName(Target.PRIMARY);
    try (Jedis primary = connect(address.get(0), Integer.parseInt(address.get(1)))) {
      writer.accept(key);
      return primary.exists(key);
    } catch (RuntimeException problem) {
      System.out.println("trying again after " + problem);
      return false;
    }
  }

  private static Jedis connect(String host, int port) {
    return new Jedis(new HostAndPort(host, port), JedisChecks.RESP2);
  }
}
