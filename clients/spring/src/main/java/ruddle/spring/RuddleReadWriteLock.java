package ruddle.spring;

import java.util.concurrent.locks.ReadWriteLock;

/**
 * Both sides of one lock. New readers queue behind a waiting writer.
 *
 * @param readLock the side that many can hold
 * @param writeLock the side that excludes all others
 */
public record RuddleReadWriteLock(RuddleLock readLock, RuddleLock writeLock)
    implements ReadWriteLock {}
