package ruddle.spring;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.jspecify.annotations.Nullable;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.dao.DataAccessException;
import org.springframework.data.redis.connection.RedisClusterConnection;
import org.springframework.data.redis.connection.RedisConnection;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.util.ClassUtils;

/**
 * Sends commands through reconnects and failovers. Each command of this library is safe to send
 * twice.
 */
final class Server {
  static final Log LOG = LogFactory.getLog(Ruddle.class);
  static final Duration RETRY_PAUSE = Duration.ofMillis(100);

  private static final boolean HAS_LETTUCE =
      ClassUtils.isPresent("io.lettuce.core.RedisClient", Server.class.getClassLoader());
  private static final Pattern ERROR_REPLY = Pattern.compile("[A-Z]{3,} ");
  private static final Pattern PASSING_REPLY =
      Pattern.compile("(ASK|BUSY|CLUSTERDOWN|LOADING|MASTERDOWN|NOREPLICAS|READONLY|TRYAGAIN) ");
  private static final Pattern UNSUPPORTED_REPLY =
      Pattern.compile("ERR (unknown command|syntax error)");

  private final RedisConnectionFactory factory;
  private final Duration retryFor;

  Server(RedisConnectionFactory factory, Duration retryFor) {
    this.factory = factory;
    this.retryFor = retryFor;
  }

  /**
   * Returns the elements of the reply, or a list of the one value. It tries again after an error
   * that may pass, and leaves an interrupt for the caller to find.
   */
  List<?> call(String command, byte[] key, Object... arguments) {
    byte[][] words =
        Stream.concat(Stream.of(key), Arrays.stream(arguments).map(Server::bytes))
            .toArray(byte[][]::new);
    long deadline = System.nanoTime() + retryFor.toNanos();
    boolean wasInterrupted = Thread.interrupted();
    try {
      while (true) {
        try {
          Object reply = send(command, words);
          return reply instanceof List<?> elements ? elements : Collections.singletonList(reply);
        } catch (DataAccessException error) {
          if (UNSUPPORTED_REPLY.matcher(reason(error)).lookingAt()) {
            throw new UnsupportedServerException(command, error);
          }
          if (!mayPass(error) || System.nanoTime() - deadline >= 0) {
            throw error;
          }
        }
        wasInterrupted |= Thread.interrupted();
        LockSupport.parkNanos(RETRY_PAUSE.toNanos());
      }
    } finally {
      if (wasInterrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  /**
   * For a command whose failure the caller need not know, since a lease ends by itself. Returns
   * null then.
   */
  @Nullable Long tidy(String command, byte[] key, Object... arguments) {
    try {
      return (Long) call(command, key, arguments).get(0);
    } catch (DataAccessException error) {
      LOG.warn(command + " failed: " + reason(error));
      return null;
    }
  }

  /**
   * The connection is the factory's own, and never that of a transaction which is bound to the
   * thread.
   */
  private @Nullable Object send(String command, byte[][] words) {
    try (RedisConnection connection = factory.getConnection()) {
      if (HAS_LETTUCE && LettuceCommands.canUse(connection)) {
        return LettuceCommands.execute(connection, command, words);
      }
      if (connection instanceof RedisClusterConnection cluster) {
        return cluster.execute(command, words[0], Arrays.asList(words).subList(1, words.length));
      }
      return connection.execute(command, words);
    }
  }

  static boolean mayPass(Throwable error) {
    String reason = reason(error);
    return error instanceof DataAccessException
        && (!ERROR_REPLY.matcher(reason).lookingAt() || PASSING_REPLY.matcher(reason).lookingAt());
  }

  static String reason(Throwable error) {
    return String.valueOf(NestedExceptionUtils.getMostSpecificCause(error).getMessage());
  }

  static byte[] bytes(Object argument) {
    return argument instanceof byte[] bytes ? bytes : argument.toString().getBytes(UTF_8);
  }
}
