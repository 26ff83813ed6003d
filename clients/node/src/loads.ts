/** A load may ask for its own key, as when two layers cache the same thing. It must not wait for itself. */

import { AsyncLocalStorage } from "node:async_hooks";

/** The key is taken out when the load ends, since what that has started may outlive it. */
const outerLoads = new AsyncLocalStorage<{ key?: string }[]>();

export function isWithinLoadOf(key: string): boolean {
  return outerLoads.getStore()?.some((outer) => outer.key === key) ?? false;
}

export async function runLoad<T>(key: string, load: () => T | Promise<T>): Promise<T> {
  const running: { key?: string } = { key };
  const outer = outerLoads.getStore()?.filter(({ key }) => key !== undefined) ?? [];
  try {
    return await outerLoads.run([...outer, running], load);
  } finally {
    running.key = undefined;
  }
}
