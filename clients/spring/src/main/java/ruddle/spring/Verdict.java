package ruddle.spring;

import java.time.Duration;

/**
 * The outcome of a rate limit.
 *
 * @param allowed whether the action may go ahead
 * @param remaining how many more are allowed at once
 * @param retryAfter zero if the action is allowed
 */
public record Verdict(boolean allowed, long remaining, Duration retryAfter) {}
