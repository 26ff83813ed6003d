/** Does with the library what its input says. crates/interop/src/libraries/worker.rs describes the lines. */

import { appendFile, readFile } from "node:fs/promises";
import { createInterface } from "node:readline";

import { Cluster, Redis } from "ioredis";
import { createClient, createCluster, createSentinel } from "redis";
import { LockLostError, LockTimeoutError, type RedisClient, Ruddle, UnsupportedServerError } from "ruddle";

interface Connection {
  client: RedisClient & { get(key: string): Promise<unknown> };
  close(): unknown;
}

function ignore(): void {}

async function connect(library: string, kind: string, list: string, keyPrefix?: string): Promise<Connection> {
  const nodes = list
    .split(",")
    .map((address) => ({ host: address.split(":")[0]!, port: Number(address.split(":")[1]) }));
  const first = nodes[0]!;
  if (library === "ioredis") {
    const address = kind === "sentinel" ? { sentinels: nodes, name: "main" } : first;
    const client = kind === "cluster" ? new Cluster(nodes, { keyPrefix }) : new Redis({ ...address, keyPrefix });
    client.on("error", ignore);
    return { client, close: () => client.disconnect() };
  }
  const client =
    kind === "cluster"
      ? createCluster({ rootNodes: nodes.map((socket) => ({ socket })), keyPrefix })
      : kind === "sentinel"
        ? createSentinel({ name: "main", sentinelRootNodes: nodes, keyPrefix })
        : createClient({ socket: first, keyPrefix });
  client.on("error", ignore);
  await client.connect();
  return { client, close: () => client.destroy() };
}

let connection: Connection | undefined;
let ruddle: Ruddle;
const awaitingAnswers: ((answer: string) => void)[] = [];

function ask(question: string): Promise<string> {
  console.log(question);
  return new Promise((resolve) => awaitingAnswers.push(resolve));
}

async function query(): Promise<string | null> {
  const answer = await ask("querying");
  if (answer === "fail") throw new Error("the query failed");
  return answer === "absent" ? null : answer;
}

async function hold(token: number, lost: AbortSignal): Promise<string> {
  lost.addEventListener("abort", () => console.log("losing"));
  await ask(`holding ${token}`);
  return "released";
}

async function sell(folder: string, seller: string, token: number): Promise<boolean> {
  const sold = (await readFile(`${folder}/sales`, "utf8")).split("\n").length - 1;
  if (sold >= Number(await readFile(`${folder}/stock`, "utf8"))) return false;
  await appendFile(`${folder}/sales`, `${sold} ${token} ${seller}\n`);
  return true;
}

async function run([command, key = "", first = "", second = "", third = "", fourth]: string[]): Promise<string> {
  switch (command) {
    case "connect":
      if (connection) ruddle.close();
      await connection?.close();
      connection = await connect(key, first, second, fourth);
      ruddle = new Ruddle(connection.client, third === "default" ? {} : { pollMs: Number(third) });
      return "connected";
    case "get":
      return `got ${String(await connection?.client.get(key))}`;
    case "cached":
      return `value ${(await ruddle.cached(key, query, first === "default" ? {} : { leaseMs: Number(first) })) ?? "absent"}`;
    case "invalidate":
      await ruddle.invalidate(key);
      return "invalidated";
    case "lock":
      return ruddle.withLock(key, hold, {
        shared: first === "shared",
        leaseMs: Number(second),
        timeoutMs: Number(third),
      });
    case "id":
      return `id ${await ruddle.nextId(key)}`;
    case "limit": {
      const { allowed, remaining, retryAfterSeconds } = await ruddle.rateLimit(key, { count: 2, seconds: 3600 });
      return `${allowed ? "allowed" : "refused"} ${remaining} ${retryAfterSeconds}`;
    }
    case "sell":
      while (await ruddle.withLock(key, (token) => sell(first, second, token)));
      return "sold-out";
    default:
      throw new Error(`no such command: ${command}`);
  }
}

function describe(error: unknown): string {
  if (error instanceof LockLostError) return "lost";
  if (error instanceof LockTimeoutError) return "timeout";
  return `${error instanceof UnsupportedServerError ? "unsupported" : "error"} ${String(error)}`;
}

for await (const line of createInterface({ input: process.stdin })) {
  const words = line.split(" ");
  if (words[0] === "answer") awaitingAnswers.shift()?.(words[1] ?? "");
  else void run(words).catch(describe).then(console.log);
}
await connection?.close();
