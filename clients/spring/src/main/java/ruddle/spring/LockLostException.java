package ruddle.spring;

/** The lock ended before its holder released it, so another may have held it meanwhile. */
public class LockLostException extends IllegalMonitorStateException {
  private static final long serialVersionUID = 1;

  LockLostException(String key) {
    super("The lock " + key + " was lost while it was held");
  }
}
