/** What differs between node-redis and ioredis. Neither is imported, so an application needs only its own. */

import type { EventEmitter } from "node:events";

/** A client, cluster or sentinel of node-redis, or a `Redis` or `Cluster` of ioredis. */
export interface RedisClient {
  sendCommand(...args: never[]): unknown;
  duplicate(...args: never[]): unknown;
}

export interface Driver {
  /** Sends a command whose first argument is its key, which gets the client's `keyPrefix`. */
  send(command: string, key: string, args: string[]): Promise<unknown>;
  isClosed(): boolean;
  /** Subscribes on a connection of its own, and returns the function that closes that. */
  subscribe(channel: string, listener: ChannelListener): () => void;
}

export interface ChannelListener {
  message(text: string): void;
  /** Messages may have been missed until now. */
  subscribed(): void;
  /** The subscription has ended, or could not begin. */
  failed(error: unknown): void;
}

export function driverFor(client: RedisClient): Driver {
  return "defineCommand" in client ? ioredis(client as unknown as Ioredis) : nodeRedis(client as unknown as NodeRedis);
}

function ignore(): void {}

interface NodeRedis extends EventEmitter {
  isOpen: boolean;
  _self?: { _keyPrefix?: string | Buffer };
  sendCommand(...args: unknown[]): Promise<unknown>;
  duplicate(): NodeRedis;
  connect(): Promise<unknown>;
  subscribe(channel: string, listener: (message: string) => void): Promise<unknown>;
  destroy?(): unknown;
  /** What version 4 has in place of `destroy`. */
  disconnect(): unknown;
}

function nodeRedis(client: NodeRedis): Driver {
  // Only the plain client shows its options, but all three kinds have this.
  const prefix = client._self?._keyPrefix ?? "";
  return {
    send(command, name, args) {
      const key = typeof prefix === "string" ? prefix + name : Buffer.concat([prefix, Buffer.from(name)]);
      const request = [command, key, ...args];
      if ("getSlotMaster" in client) return client.sendCommand(key, false, request);
      return "getMasterNode" in client ? client.sendCommand(false, request) : client.sendCommand(request);
    },
    isClosed: () => !client.isOpen,
    subscribe(channel, listener) {
      const subscriber = client.duplicate();
      let isWanted = true;
      const close = async () => {
        if (subscriber.isOpen) await (subscriber.destroy ? subscriber.destroy() : subscriber.disconnect());
      };
      const start = async () => {
        await subscriber.connect();
        // A socket that was still connecting outlives `destroy`.
        if (!isWanted) return close();
        await subscriber.subscribe(channel, (text) => listener.message(text));
        // It subscribes again by itself, before it is ready again.
        subscriber.on("ready", () => listener.subscribed());
        listener.subscribed();
      };
      let isConnecting = true;
      subscriber.on("error", () => void (isConnecting && !isWanted && close().catch(ignore)));
      start()
        .catch((error) => listener.failed(error))
        .finally(() => (isConnecting = false));
      return () => {
        isWanted = false;
        if (!isConnecting) close().catch(ignore);
      };
    },
  };
}

interface IoredisCommand {
  getKeys(): string[];
}

interface Ioredis extends EventEmitter {
  status: string;
  options: { keyPrefix?: string };
  call(this: object, name: string, ...args: string[]): unknown;
  sendCommand(command: IoredisCommand): Promise<unknown>;
  duplicate(): Ioredis;
  connect(): Promise<unknown>;
  subscribe(channel: string): Promise<unknown>;
  disconnect(): void;
}

function ioredis(client: Ioredis): Driver {
  // ioredis does not know where these commands have their key, so it would neither prefix nor route them. With this in
  // the client's place, `call` returns the command instead of sending it.
  const builder = { options: {}, sendCommand: (command: IoredisCommand) => command };
  return {
    send(name, unprefixed, args) {
      const key = (client.options.keyPrefix ?? "") + unprefixed;
      const command = client.call.call(builder, name, key, ...args) as IoredisCommand;
      command.getKeys = () => [key];
      return client.sendCommand(command);
    },
    isClosed: () => client.status === "end",
    subscribe(channel, listener) {
      const subscriber = client.duplicate();
      subscriber.on("error", ignore);
      subscriber.on("message", (_: string, text: string) => listener.message(text));
      subscriber.on("end", () => listener.failed(new Error("The connection has ended")));
      subscriber.on("ready", () => {
        subscriber.subscribe(channel).then(
          () => listener.subscribed(),
          (error) => listener.failed(error),
        );
      });
      if (subscriber.status === "wait") subscriber.connect().catch(ignore);
      return () => subscriber.disconnect();
    },
  };
}
