// A server for a test, and a way to command it. RUDDLE and REDIS_CLI name the programs.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";

async function freePorts(count) {
  const probes = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(probes.map((probe) => once(probe, "listening")));
  const ports = probes.map((probe) => probe.address().port);
  await Promise.all(probes.map((probe) => once(probe.close(), "close")));
  return ports;
}

/** It is stopped when the test ends. `file` is the text of a config file for it. */
export async function startServer(test, settings = "", ports = null, file = "") {
  const [[port, httpPort, busPort], folder] = [ports ?? (await freePorts(3)), await mkdtemp(join(tmpdir(), "ruddle-"))];
  const words = `--bind 127.0.0.1 --port ${port} --http-port ${httpPort} --cluster-port ${busPort} ${settings}`;
  await writeFile(join(folder, "ruddle.conf"), file);
  const child = spawn(process.env.RUDDLE, ["ruddle.conf", "--save", "", ...words.trim().split(" ")], { cwd: folder });
  const exited = once(child, "exit");
  const stop = async () => {
    child.kill("SIGKILL");
    await exited;
    await rm(folder, { recursive: true, force: true });
  };
  test.after(stop);
  await new Promise((resolve, reject) => {
    let log = "";
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (text) => (log += text).includes("Ready to accept connections") && resolve());
    }
    exited.then(() => reject(new Error(log)));
  });

  const cli = ["-h", "127.0.0.1", "-p", String(port)];
  return {
    port,
    busPort,
    ports: [port, httpPort, busPort],
    url: `http://127.0.0.1:${httpPort}/`,
    stop,
    signal: (name) => child.kill(name),
    /** Runs commands, written as at a terminal, on one connection. */
    async run(...commands) {
      const running = promisify(execFile)(process.env.REDIS_CLI, cli);
      running.child.stdin.end(commands.join("\n"));
      return (await running).stdout;
    },
    /** Leaves redis-cli running with these arguments until the test ends. */
    keepRunning(words) {
      const client = spawn(process.env.REDIS_CLI, [...cli, ...words.split(" ")], { stdio: "ignore" });
      test.after(() => client.kill());
    },
  };
}

/** @param lines Its directives, without the word `sentinel`. */
export const startSentinel = (test, lines) =>
  startServer(test, "--sentinel", null, lines.map((line) => `sentinel ${line}\n`).join(""));

/** Three members, of which the first leads once they have formed their group. */
export async function startGroup(test, settings) {
  const free = await freePorts(9);
  const ports = [0, 3, 6].map((first) => free.slice(first, first + 3));
  const members = ports.map(([port]) => `127.0.0.1:${port}`);
  const group = await Promise.all(
    ports.map((own) => startServer(test, `--group-members ${members.join(" ")} ${settings}`, own)),
  );
  while (!(await group[0].run(`GROUP TRANSFER ${members[0]}`)).startsWith("OK")) await setTimeout(100);
  return group;
}
