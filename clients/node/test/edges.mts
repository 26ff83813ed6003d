/** What only the library for Node can get wrong. Its argument is the port of a server. It must end by itself. */

import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Redis } from "ioredis";
import { createClient } from "redis";
import { createClient as createClient4 } from "redis4";
import { type RedisClient, Ruddle } from "ruddle";

const port = Number(process.argv[2]);
const PATIENCE_MS = 60_000;

// This fires only if something else keeps the process alive.
setTimeout(() => assert.fail("the process does not end"), 2 * PATIENCE_MS).unref();

const clients: Record<string, () => Promise<[RedisClient, () => unknown]>> = {
  async "node-redis"() {
    const client = await createClient({ socket: { port }, database: 3, RESP: 2 }).connect();
    return [client, () => client.close()];
  },
  async "node-redis 4"() {
    const client = await createClient4({ socket: { port }, database: 3 }).connect();
    return [client, () => client.quit()];
  },
  ioredis() {
    const client = new Redis({ port, db: 3, lazyConnect: true, enableAutoPipelining: true });
    return Promise.resolve([client, () => client.quit()]);
  },
};

for (const [name, connect] of Object.entries(clients)) {
  const [client, close] = await connect();
  const ruddle = new Ruddle(client, { pollMs: 600_000 });
  const observer = new Redis({ port, db: 3 });
  const awaitWaiters = async (count: number) => {
    while (!(await observer.info("clients")).includes(`reservations:${count}\r`)) await sleep(10);
  };

  await describe(name, { timeout: PATIENCE_MS }, () => {
    void test("an empty value is not an absent one", async () => {
      const codec = { stringify: String, parse: String };
      assert.equal(await ruddle.cached(`${name}:empty`, () => "", { codec }), "");
      assert.equal(await ruddle.cached(`${name}:empty`, () => "again", { codec }), "");
      assert.equal(await ruddle.cached(`${name}:absent`, () => undefined), null);
    });

    void test("a load does not wait for itself", async () => {
      const key = `${name}:layered`;
      assert.equal(await ruddle.cached(key, () => ruddle.cached(key, () => 7, { timeoutMs: Infinity })), 7);
      assert.equal(await observer.get(key), "7");
    });

    void test("a hung load loses its lease", async () => {
      const key = `${name}:hung`;
      await new Promise<void>((started) => {
        void ruddle.cached(key, () => new Promise(() => started()), { leaseMs: 100, timeoutMs: 0 });
      });
      await ruddle.cached(key, () => 1);
      assert.equal(await observer.get(key), "1");
    });

    void test("an aborted waiter leaves the line", async () => {
      const controller = new AbortController();
      await ruddle.withLock(name, async () => {
        const waiter = ruddle.withLock(name, () => assert.fail("two holders"), { signal: controller.signal });
        await awaitWaiters(1);
        controller.abort();
        await assert.rejects(waiter, { name: "AbortError" });
        await awaitWaiters(0);
      });
      assert.equal(await observer.exists(name), 0);
      assert.deepEqual(getEventListeners(controller.signal, "abort"), []);
    });
  });
  await Promise.all([close(), observer.quit()]);
}
