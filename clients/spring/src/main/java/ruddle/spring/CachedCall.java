package ruddle.spring;

import java.lang.reflect.AccessibleObject;
import java.lang.reflect.Method;
import java.util.HashMap;
import java.util.Map;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.cache.interceptor.BeanFactoryCacheOperationSourceAdvisor;
import org.springframework.core.PriorityOrdered;

/**
 * The loads of one call of a method that has cache annotations.
 *
 * <p>Spring tells a cache of a miss and later of the result, but not that the method has thrown or
 * that {@code unless} has turned its result down. So its interceptor is wrapped, and what is left
 * at the end of the call is passed on.
 */
final class CachedCall {
  private static final ThreadLocal<@Nullable CachedCall> CURRENT = new ThreadLocal<>();

  /** By the key in the server. */
  final Map<String, Load> loads = new HashMap<>();

  /** The call whose interceptor is running. The method's own body is in none. */
  static @Nullable CachedCall current() {
    return CURRENT.get();
  }

  private interface Work {
    @Nullable Object run() throws Throwable;
  }

  private static @Nullable Object within(@Nullable CachedCall call, Work work) throws Throwable {
    CachedCall outer = CURRENT.get();
    CURRENT.set(call);
    try {
      return work.run();
    } finally {
      CURRENT.set(outer);
    }
  }

  private static @Nullable Object intercept(MethodInterceptor springs, MethodInvocation invocation)
      throws Throwable {
    CachedCall call = new CachedCall();
    try {
      return within(call, () -> springs.invoke(new Body(invocation)));
    } finally {
      call.loads.values().forEach(Load::close);
    }
  }

  /** Wraps Spring's interceptor. It comes before the processor that makes the proxies. */
  static final class Installer implements BeanPostProcessor, PriorityOrdered {
    @Override
    public Object postProcessAfterInitialization(Object bean, String name) {
      if (bean instanceof BeanFactoryCacheOperationSourceAdvisor advisor
          && advisor.getAdvice() instanceof MethodInterceptor springs) {
        advisor.setAdvice((MethodInterceptor) invocation -> intercept(springs, invocation));
      }
      return bean;
    }

    @Override
    public int getOrder() {
      return LOWEST_PRECEDENCE;
    }
  }

  private record Body(MethodInvocation invocation) implements MethodInvocation {
    @Override
    public @Nullable Object proceed() throws Throwable {
      return within(null, invocation::proceed);
    }

    @Override
    public Method getMethod() {
      return invocation.getMethod();
    }

    @Override
    public @Nullable Object[] getArguments() {
      return invocation.getArguments();
    }

    @Override
    public @Nullable Object getThis() {
      return invocation.getThis();
    }

    @Override
    public AccessibleObject getStaticPart() {
      return invocation.getStaticPart();
    }
  }
}
