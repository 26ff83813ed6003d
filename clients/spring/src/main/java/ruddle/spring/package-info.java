/** Ruddle's cache fills, locks, ids and rate limits, on an application's own connection factory. */
@NullMarked
package ruddle.spring;

import org.jspecify.annotations.NullMarked;
