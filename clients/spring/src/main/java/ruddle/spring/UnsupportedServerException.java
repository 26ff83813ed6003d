package ruddle.spring;

import org.springframework.dao.InvalidDataAccessResourceUsageException;

/** The server lacks the commands that this library needs. */
public class UnsupportedServerException extends InvalidDataAccessResourceUsageException {
  private static final long serialVersionUID = 1;

  UnsupportedServerException(String command, Throwable cause) {
    super(
        "This server lacks "
            + command
            + " as this library uses it. It needs Ruddle later than 0.1.0, not Redis or Valkey.",
        cause);
  }
}
