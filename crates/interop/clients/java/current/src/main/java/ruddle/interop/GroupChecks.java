package ruddle.interop;

import static ruddle.interop.Checks.check;
import static ruddle.interop.Checks.eventually;
import static ruddle.interop.Checks.expect;
import static ruddle.interop.Checks.expectEqual;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.redisson.api.RLock;
import org.redisson.api.RScript;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.data.redis.core.script.RedisScript;
import redis.clients.jedis.UnifiedJedis;

/**
 * All three clients sell from one stock and take turns at one lock, while the program that started
 * this one takes the group's leader away. As in any application, a request that fails is repeated,
 * so each must be safe to repeat.
 */
final class GroupChecks {
  /** When a sale is sold out the next begins, so that one is under way at every fault. */
  private static final int UNITS = 10;

  private static final int THREADS_PER_CLIENT = 2;
  private static final Duration LEASE = Duration.ofSeconds(4);
  private static final long PAUSE_MS = 30;

  private static final String BUY =
      """
      redis.call('set', KEYS[1], ARGV[2], 'nx')
      if redis.call('sismember', KEYS[2], ARGV[1]) == 1 then return 1 end
      if tonumber(redis.call('get', KEYS[1])) <= 0 then return 0 end
      redis.call('decr', KEYS[1])
      return redis.call('sadd', KEYS[2], ARGV[1])
      """;
  private static final String ACQUIRE =
      "return redis.call('lock.acquire', KEYS[1], ARGV[1], ARGV[2]) or 0";
  private static final String RELEASE = "return redis.call('lock.release', KEYS[1], ARGV[1])";
  private static final List<String> LOCK = List.of("group:lock");

  private interface Scripts {
    long eval(String script, List<String> keys, String... arguments);
  }

  /** Counts the purchases and the turns at the lock that began after the last fault. */
  private record Progress(AtomicInteger purchases, AtomicInteger turns) {
    Progress() {
      this(new AtomicInteger(), new AtomicInteger());
    }
  }

  /** The times are those between which its holder was entitled to the lock. */
  private record Hold(long token, long fromNanos, long untilNanos) {}

  private final UnifiedJedis jedis;
  private final RLock longLock;
  private final Map<String, Scripts> clients;
  private final Map<String, Progress> progress = new ConcurrentHashMap<>();
  private final AtomicInteger sale = new AtomicInteger();
  private final Map<Integer, Set<String>> buyers = new ConcurrentHashMap<>();
  private final Set<Hold> holds = ConcurrentHashMap.newKeySet();
  private volatile boolean isOver;

  GroupChecks(UnifiedJedis jedis, BeanFactory spring, RedissonClient redisson) {
    StringRedisTemplate template = spring.getBean(StringRedisTemplate.class);
    RScript scripts = redisson.getScript(StringCodec.INSTANCE);
    this.jedis = jedis;
    longLock = redisson.getLock("group:long-lock");
    clients =
        Map.of(
            "Jedis",
            (script, keys, arguments) -> (Long) jedis.eval(script, keys, List.of(arguments)),
            "Lettuce",
            (script, keys, arguments) ->
                template.execute(RedisScript.of(script, Long.class), keys, (Object[]) arguments),
            "Redisson",
            (script, keys, arguments) ->
                scripts.<Long>eval(
                    RScript.Mode.READ_WRITE,
                    script,
                    RScript.ReturnType.LONG,
                    List.<Object>copyOf(keys),
                    (Object[]) arguments));
  }

  void run() throws Exception {
    insist(() -> longLock.tryLock(0, 1, TimeUnit.HOURS));
    List<Future<?>> workers = new ArrayList<>();
    for (String name : clients.keySet()) {
      progress.put(name, new Progress());
      for (int thread = 0; thread < THREADS_PER_CLIENT; thread++) {
        workers.add(Checks.inBackground(() -> work(name)));
      }
    }
    BufferedReader faults =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    do {
      awaitProgress();
      expect(!Checks.onAnotherThread(() -> insist(longLock::tryLock)), "the RLock stays taken");
      System.out.println("working");
    } while (faults.readLine() != null);
    isOver = true;
    for (Future<?> worker : workers) {
      worker.get();
    }
    expect(insist(longLock::isHeldByCurrentThread), "the RLock still has its holder");
    check("all three: each flash sale sold exactly its stock", this::checkSales);
    check("all three: the lock had one holder at a time, with rising tokens", this::checkHolds);
  }

  private void awaitProgress() throws Exception {
    progress.replaceAll((name, old) -> new Progress());
    for (var client : progress.entrySet()) {
      eventually(client.getKey() + " sells", () -> client.getValue().purchases().get() > 0);
      eventually(client.getKey() + " gets the lock", () -> client.getValue().turns().get() > 0);
    }
  }

  private void work(String name) throws Exception {
    while (!isOver) {
      Progress counts = progress.get(name);
      counts.purchases().addAndGet(buy(clients.get(name)) ? 1 : 0);
      counts.turns().addAndGet(takeTurn(clients.get(name)) ? 1 : 0);
      Thread.sleep(PAUSE_MS);
    }
  }

  private static List<String> keysOf(int sale) {
    return List.of("group:stock:" + sale, "group:buyers:" + sale);
  }

  private boolean buy(Scripts client) throws Exception {
    int current = sale.get();
    String buyer = UUID.randomUUID().toString();
    if (insist(() -> client.eval(BUY, keysOf(current), buyer, String.valueOf(UNITS))) == 0) {
      sale.compareAndSet(current, current + 1);
      return false;
    }
    return buyers.computeIfAbsent(current, any -> ConcurrentHashMap.newKeySet()).add(buyer);
  }

  private boolean takeTurn(Scripts client) throws Exception {
    String owner = UUID.randomUUID().toString();
    long asked = System.nanoTime();
    long token = insist(() -> client.eval(ACQUIRE, LOCK, owner, String.valueOf(LEASE.toMillis())));
    if (token == 0) {
      return false;
    }
    long granted = System.nanoTime();
    Thread.sleep(PAUSE_MS / 3);
    long until = Math.min(System.nanoTime(), asked + LEASE.toNanos());
    // A reply that comes after the lease has ended entitles to nothing.
    boolean isInTime = granted < until && holds.add(new Hold(token, granted, until));
    insist(() -> client.eval(RELEASE, LOCK, owner));
    return isInTime;
  }

  private static <T> T insist(Callable<T> request) throws Exception {
    long deadline = System.nanoTime() + Checks.PATIENCE.toNanos();
    while (true) {
      try {
        return request.call();
      } catch (RuntimeException problem) {
        if (System.nanoTime() > deadline) {
          problem.printStackTrace();
          throw problem;
        }
        Thread.sleep(PAUSE_MS);
      }
    }
  }

  private void checkSales() throws Exception {
    while (sale.get() == 0 || buyers.containsKey(sale.get())) {
      buy(clients.get("Jedis"));
    }
    for (int number = 0; number < sale.get(); number++) {
      List<String> keys = keysOf(number);
      expectEqual(UNITS, buyers.get(number).size(), "units sold in sale " + number);
      expectEqual("0", insist(() -> jedis.get(keys.get(0))), "its stock");
      expectEqual(buyers.get(number), insist(() -> jedis.smembers(keys.get(1))), "its buyers");
    }
  }

  private void checkHolds() {
    List<Hold> inOrder = new ArrayList<>(holds);
    inOrder.sort((one, other) -> Long.compare(one.fromNanos(), other.fromNanos()));
    for (int at = 1; at < inOrder.size(); at++) {
      Hold earlier = inOrder.get(at - 1);
      Hold later = inOrder.get(at);
      expect(earlier.untilNanos() <= later.fromNanos(), earlier + " ends before " + later);
      expect(earlier.token() < later.token(), earlier + " has a smaller token than " + later);
    }
  }
}
