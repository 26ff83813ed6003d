package ruddle.spring;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.data.redis.connection.Message;
import org.springframework.data.redis.connection.MessageListener;
import org.springframework.data.redis.connection.RedisConnection;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.Subscription;
import org.springframework.data.redis.connection.SubscriptionListener;

/**
 * Waiting for a turn without blocking a connection.
 *
 * <p>A caller asks, and asks again when a message names it or a poll is due. Only the replies
 * count, so a lost message costs only time. All callers share one subscription, which is open while
 * anybody has waited lately.
 */
final class Line implements AutoCloseable {
  private static final int POLLS_PER_PLACE = 3;

  /**
   * After this many turns in a row that no message announced, the subscription counts as broken.
   */
  private static final int MOST_MISSED = 3;

  private static final Duration IDLE = Duration.ofSeconds(2);

  /** The arguments of {@code NOTIFY}. */
  final String channel = "ruddle:" + UUID.randomUUID();

  final long placeMillis;

  private final RedisConnectionFactory factory;
  private final Threads threads;
  private final Duration poll;
  private final Map<String, Semaphore> waiters = new ConcurrentHashMap<>();
  private final AtomicInteger missed = new AtomicInteger();
  private @Nullable Listener listener;
  private long lastWait;

  Line(RedisConnectionFactory factory, Threads threads, Duration poll) {
    this.factory = factory;
    this.threads = threads;
    this.poll = poll;
    this.placeMillis = poll.toMillis() * POLLS_PER_PLACE;
  }

  /** Returns the first answer that {@code ask} gives, or null after the timeout. */
  <T> @Nullable T await(String owner, Supplier<@Nullable T> ask, long timeoutNanos)
      throws InterruptedException {
    long start = System.nanoTime();
    var calls = new Semaphore(0);
    waiters.put(owner, calls);
    try {
      boolean wasPolled = false;
      while (true) {
        T answer = ask.get();
        if (answer != null) {
          if (wasPolled && missed.incrementAndGet() >= MOST_MISSED) {
            close();
          }
          return answer;
        }
        long left = timeoutNanos - (System.nanoTime() - start);
        if (left <= 0) {
          return null;
        }
        listen();
        wasPolled = !calls.tryAcquire(Math.min(left, poll.toNanos()), TimeUnit.NANOSECONDS);
        calls.drainPermits();
      }
    } finally {
      waiters.remove(owner);
    }
  }

  private synchronized void listen() {
    lastWait = System.nanoTime();
    if (listener == null) {
      Listener started = new Listener();
      listener = started;
      threads.execute(started);
      closeWhenIdle(started);
    }
  }

  private synchronized void closeWhenIdle(Listener watched) {
    if (listener != watched) {
      return;
    }
    if (waiters.isEmpty() && System.nanoTime() - lastWait > IDLE.toNanos()) {
      close();
    } else {
      threads.at(System.nanoTime() + IDLE.toNanos(), () -> closeWhenIdle(watched));
    }
  }

  @Override
  public synchronized void close() {
    missed.set(0);
    if (listener != null) {
      listener.end();
      listener = null;
    }
  }

  /**
   * Jedis holds the thread that subscribes, and throws when the connection breaks. Lettuce
   * reconnects by itself.
   */
  private final class Listener implements Runnable, MessageListener, SubscriptionListener {
    private final CountDownLatch ended = new CountDownLatch(1);
    private volatile @Nullable RedisConnection heldConnection;

    @Override
    public void run() {
      try {
        Duration pause = Duration.ZERO;
        while (!ended.await(pause.toNanos(), TimeUnit.NANOSECONDS)) {
          pause = subscribe();
        }
      } catch (InterruptedException interrupt) {
        Thread.currentThread().interrupt();
      }
    }

    /** Returns how long to wait before the next attempt. */
    private Duration subscribe() throws InterruptedException {
      try (RedisConnection connection = factory.getConnection()) {
        heldConnection = connection;
        try {
          connection.subscribe(this, Server.bytes(channel));
        } finally {
          heldConnection = null;
        }
        if (connection.isSubscribed()) {
          ended.await();
        }
        return Server.RETRY_PAUSE;
      } catch (RuntimeException error) {
        if (Server.mayPass(error) || waiters.isEmpty()) {
          return Server.RETRY_PAUSE;
        }
        Server.LOG.warn(
            "Waiters must poll, since the subscription failed: " + Server.reason(error));
        return poll;
      }
    }

    void end() {
      ended.countDown();
      RedisConnection connection = heldConnection;
      Subscription subscription = connection == null ? null : connection.getSubscription();
      if (subscription != null) {
        threads.execute(() -> unsubscribe(subscription));
      }
    }

    private void unsubscribe(Subscription subscription) {
      try {
        subscription.close();
      } catch (RuntimeException error) {
        Server.LOG.debug("The subscription was broken already", error);
      }
    }

    @Override
    public void onMessage(Message message, byte @Nullable [] pattern) {
      missed.set(0);
      Semaphore calls = waiters.get(new String(message.getBody(), UTF_8));
      if (calls != null) {
        calls.release();
      }
    }

    /** Messages may have been missed until now. */
    @Override
    public void onChannelSubscribed(byte[] name, long count) {
      waiters.values().forEach(Semaphore::release);
      if (ended.getCount() == 0) {
        end();
      }
    }
  }
}
