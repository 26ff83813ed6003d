package ruddle.spring;

import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.output.CommandOutput;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.springframework.data.redis.connection.RedisConnection;
import org.springframework.data.redis.connection.lettuce.LettuceConnection;

/**
 * Lettuce must be told the shape of a reply, and Spring takes that of an unknown command for one
 * string. This class is loaded only if Lettuce is there.
 */
final class LettuceCommands {
  private LettuceCommands() {}

  static boolean canUse(RedisConnection connection) {
    return connection instanceof LettuceConnection;
  }

  static @Nullable Object execute(RedisConnection connection, String command, byte[][] arguments) {
    return ((LettuceConnection) connection).execute(command, new Values(), arguments);
  }

  /** A lone value, or the elements of an array. */
  private static final class Values extends CommandOutput<byte[], byte[], List<@Nullable Object>> {
    Values() {
      super(ByteArrayCodec.INSTANCE, new ArrayList<>());
    }

    @Override
    public void set(@Nullable ByteBuffer bytes) {
      output.add(bytes == null ? null : codec.decodeValue(bytes));
    }

    @Override
    public void set(long integer) {
      output.add(integer);
    }

    /** A command whose reply was cut off is sent again with the same output. */
    @Override
    public void multi(int count) {
      output.clear();
    }
  }
}
