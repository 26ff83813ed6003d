package ruddle.spring;

import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import org.springframework.scheduling.concurrent.CustomizableThreadFactory;

/**
 * Runs the library's own work. A task may hang on the network, so none runs on the timer's thread.
 */
final class Threads implements Executor, AutoCloseable {
  private final ExecutorService workers;
  private final ScheduledThreadPoolExecutor timer;

  Threads() {
    var factory = new CustomizableThreadFactory("ruddle-");
    factory.setDaemon(true);
    workers = Executors.newCachedThreadPool(factory);
    timer = new ScheduledThreadPoolExecutor(1, factory, new ThreadPoolExecutor.DiscardPolicy());
    timer.setRemoveOnCancelPolicy(true);
  }

  @Override
  public void execute(Runnable task) {
    workers.execute(task);
  }

  /** The time is one of {@link System#nanoTime}. */
  Future<?> at(long time, Runnable task) {
    return timer.schedule(() -> execute(task), time - System.nanoTime(), TimeUnit.NANOSECONDS);
  }

  @Override
  public void close() {
    timer.shutdownNow();
    workers.shutdown();
  }
}
