package ruddle.interop;

import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;

/** What the clients connect to: the addresses of one server, of sentinels, or of a cluster. */
record Target(Kind kind, List<String> nodes) {
  static final String HOST = "127.0.0.1";

  /** What the sentinels call the primary. */
  static final String PRIMARY = "main";

  enum Kind {
    SINGLE,
    SENTINEL,
    CLUSTER
  }

  /** From an argument such as {@code cluster:127.0.0.1:7000,127.0.0.1:7001}. */
  static Target parse(String argument) {
    String[] words = argument.split(":", 2);
    return new Target(
        Kind.valueOf(words[0].toUpperCase(Locale.ROOT)), List.of(words[1].split(",")));
  }

  String argument() {
    return kind + ":" + String.join(",", nodes);
  }

  Stream<String> addresses() {
    return nodes.stream();
  }
}
