package ruddle.interop;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.CachePut;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.cache.interceptor.CacheResolver;
import org.springframework.cache.interceptor.SimpleCacheResolver;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.cache.RedisCacheManager;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.data.redis.serializer.RedisSerializationContext.SerializationPair;
import org.springframework.data.redis.serializer.RedisSerializer;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionSynchronizationUtils;
import ruddle.spring.LockLostException;
import ruddle.spring.Ruddle;
import ruddle.spring.RuddleCacheManager;
import ruddle.spring.RuddleLock;
import ruddle.spring.RuddleReadWriteLock;
import ruddle.spring.UnsupportedServerException;
import ruddle.spring.Verdict;

/**
 * Does with the starter what its input says. crates/interop/src/libraries/worker.rs describes the
 * lines.
 */
@EnableAutoConfiguration
@EnableCaching
@Import(Worker.Catalog.class)
public class Worker {
  private static final BlockingQueue<String> ANSWERS = new LinkedBlockingQueue<>();
  private static volatile ConfigurableApplicationContext context;

  /** Nothing here knows of Ruddle. */
  public static class Catalog {
    @Cacheable(cacheNames = "c", unless = "#result == 'unwanted'")
    public String find(String key) {
      return query();
    }

    @Cacheable(cacheNames = "c", sync = true)
    public String findInSync(String key) {
      return query();
    }

    @Cacheable("c")
    public String findThroughAnother(String key) {
      return context.getBean(Catalog.class).find(key);
    }

    @Cacheable(cacheNames = "c", condition = "false")
    public String findUncached(String key) {
      return query();
    }

    @Cacheable(cacheNames = "own", cacheResolver = "own")
    public String findByOwnManager(String key) {
      return query();
    }

    @CachePut("c")
    public String put(String key) {
      return "put";
    }

    @CacheEvict("c")
    public void evict(String key) {}

    @CacheEvict(cacheNames = "c", allEntries = true)
    public void clear() {}
  }

  /** A manager that is no bean, so that Spring Boot still makes its own. */
  @Bean
  CacheResolver own(Ruddle ruddle, RedisConnectionFactory factory) {
    var text = SerializationPair.fromSerializer(RedisSerializer.string());
    var settings =
        RedisCacheConfiguration.defaultCacheConfig()
            .prefixCacheNameWith("my:")
            .entryTtl(Duration.ofHours(1))
            .serializeValuesWith(text);
    var plain = RedisCacheManager.builder(factory).withCacheConfiguration("own", settings).build();
    var manager = new RuddleCacheManager(ruddle, plain);
    manager.afterPropertiesSet();
    return new SimpleCacheResolver(manager);
  }

  public static void main(String[] arguments) throws IOException {
    var input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] words = line.split(" ");
      switch (words[0]) {
        case "connect" -> connect(words[1], words[2], words[3], words[4]);
        case "answer" -> ANSWERS.add(words[1]);
        default -> new Thread(() -> System.out.println(report(words))).start();
      }
    }
    System.exit(0);
  }

  private static void connect(String library, String kind, String addresses, String poll) {
    if (context != null) {
      context.close();
    }
    var settings =
        new ArrayList<>(List.of("--spring.main.banner-mode=off", "--logging.level.root=off"));
    settings.add("--spring.cache.redis.time-to-live=4m");
    settings.add("--spring.cache.redis.enable-statistics=true");
    String redis = "--spring.data.redis.";
    settings.addAll(
        List.of(redis + "client-type=" + library, redis + "repositories.enabled=false"));
    switch (kind) {
      case "cluster" -> settings.add(redis + "cluster.nodes=" + addresses);
      case "sentinel" ->
          settings.addAll(
              List.of(redis + "sentinel.master=main", redis + "sentinel.nodes=" + addresses));
      default -> settings.add(redis + "url=redis://" + addresses);
    }
    if (!poll.equals("default")) {
      settings.addAll(
          List.of(
              "--ruddle.poll=" + poll, "--ruddle.cache-lease=3000", "--ruddle.cache-timeout=10m"));
    }
    context = SpringApplication.run(Worker.class, settings.toArray(String[]::new));
    System.out.println("connected");
  }

  private static String report(String[] words) {
    try {
      return run(words, context.getBean(Ruddle.class), context.getBean(Catalog.class));
    } catch (LockLostException loss) {
      return "lost";
    } catch (UnsupportedServerException error) {
      return "unsupported " + error.getMessage();
    } catch (RuntimeException | InterruptedException error) {
      return "error " + error + (error.getCause() == null ? "" : " from " + error.getCause());
    }
  }

  private static String run(String[] words, Ruddle ruddle, Catalog catalog)
      throws InterruptedException {
    String key = words[1];
    return switch (words[0]) {
      case "get" -> "got " + context.getBean(StringRedisTemplate.class).opsForValue().get(key);
      case "cached" -> value(catalog.find(key));
      case "cached-in-sync" -> value(catalog.findInSync(key));
      case "cached-twice" -> value(catalog.findThroughAnother(key));
      case "uncached" -> value(catalog.findUncached(key));
      case "cached-by-own-manager" -> value(catalog.findByOwnManager(key));
      case "put" -> value(catalog.put(key));
      case "invalidate" -> {
        catalog.evict(key);
        yield "invalidated";
      }
      case "invalidate-in-transaction" -> {
        TransactionSynchronizationManager.initSynchronization();
        catalog.evict(key);
        ask("committing");
        List<TransactionSynchronization> waiting =
            TransactionSynchronizationManager.getSynchronizations();
        TransactionSynchronizationManager.clearSynchronization();
        TransactionSynchronizationUtils.invokeAfterCompletion(
            waiting, TransactionSynchronization.STATUS_COMMITTED);
        yield "invalidated";
      }
      case "clear" -> {
        catalog.clear();
        yield "invalidated";
      }
      case "lock" -> {
        RuddleReadWriteLock both =
            ruddle.readWriteLock(key, Duration.ofMillis(Long.parseLong(words[3])));
        yield hold(
            words[2].equals("shared") ? both.readLock() : both.writeLock(),
            Long.parseLong(words[4]));
      }
      case "reenter" -> reenter(ruddle, key);
      case "id" -> "id " + ruddle.nextId(key);
      case "limit" -> {
        Verdict verdict = ruddle.rateLimit(key, 2, Duration.ofHours(1));
        yield (verdict.allowed() ? "allowed " : "refused ")
            + verdict.remaining()
            + " "
            + verdict.retryAfter().toSeconds();
      }
      case "sell" -> {
        boolean hasSold = true;
        while (hasSold) {
          hasSold = ruddle.withLock(key, token -> sell(Path.of(words[2]), words[3], token));
        }
        yield "sold-out";
      }
      default -> throw new IllegalArgumentException("no such command: " + words[0]);
    };
  }

  private static String ask(String question) {
    System.out.println(question);
    try {
      return ANSWERS.take();
    } catch (InterruptedException interrupt) {
      throw new IllegalStateException(interrupt);
    }
  }

  private static String query() {
    String answer = ask("querying");
    if (answer.equals("fail")) {
      throw new IllegalStateException("the query failed");
    }
    return answer.equals("absent") ? null : answer;
  }

  private static String value(String found) {
    return "value " + (found == null ? "absent" : found);
  }

  private static String hold(RuddleLock lock, long timeoutMillis) throws InterruptedException {
    if (!lock.tryLock(timeoutMillis, TimeUnit.MILLISECONDS)) {
      return "timeout";
    }
    try {
      lock.whenLost().thenRun(() -> System.out.println("losing"));
      ask("holding " + lock.token());
    } finally {
      lock.unlock();
    }
    return "released";
  }

  /** Says what the promises of {@code java.util.concurrent} come to. */
  private static String reenter(Ruddle ruddle, String key) {
    RuddleLock write = ruddle.lock(key);
    RuddleLock read = ruddle.readWriteLock(key).readLock();
    Thread.currentThread().interrupt();
    write.lock();
    boolean keepsInterrupt = Thread.interrupted();
    boolean keepsToken = ruddle.withLock(key, token -> token == write.token());
    read.lock();
    write.unlock();
    ask("holding " + read.token());
    read.unlock();
    read.lock();
    String upgrade = refusal(write::lock);
    read.unlock();
    return String.join(
        " ", "reentered", keepsInterrupt + "", keepsToken + "", upgrade, refusal(read::unlock));
  }

  private static String refusal(Runnable misuse) {
    try {
      misuse.run();
      return "none";
    } catch (RuntimeException error) {
      return error.getClass().getSimpleName();
    }
  }

  private static boolean sell(Path folder, String seller, long token) {
    try {
      int sold = Files.readAllLines(folder.resolve("sales")).size();
      if (sold >= Integer.parseInt(Files.readString(folder.resolve("stock")))) {
        return false;
      }
      Files.writeString(
          folder.resolve("sales"),
          sold + " " + token + " " + seller + "\n",
          StandardOpenOption.APPEND);
      return true;
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
