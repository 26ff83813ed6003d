// The metrics of a server, as Prometheus's own tool reads them. PROMTOOL names that.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { setTimeout } from "node:timers/promises";

/** The name is redis_exporter's. */
const KNOWN_REMARK = "redis_rdb_last_bgsave_duration_sec metric names should not contain abbreviated units\n";

const MOST_TRIES = 300;

/** The metrics, once each of `starts` begins a line. */
async function awaitMetrics(server, starts) {
  for (let tries = 1; ; tries++) {
    const text = await (await fetch(`${server.url}metrics`)).text();
    const missing = starts.filter((start) => !text.includes(`\nredis_${start}`));
    if (missing.length === 0) return text;
    assert.ok(tries < MOST_TRIES, `${missing} not in:\n${text}`);
    await setTimeout(200);
  }
}

/** The metrics come to have these lines, promtool has nothing else to say of them, and no series comes twice. */
export async function assertMetrics(server, ...starts) {
  const text = await awaitMetrics(server, starts);
  const remarks = await new Promise((resolve, reject) => {
    const check = execFile(process.env.PROMTOOL, ["check", "metrics"], (error, output, errors) =>
      error && !errors ? reject(error) : resolve(output + errors),
    );
    check.stdin.end(text);
  });
  assert.equal(remarks, text.includes("redis_rdb_") ? KNOWN_REMARK : "");
  const lines = text.split("\n").filter((line) => line.startsWith("redis_"));
  assert.equal(new Set(lines.map((line) => line.replace(/ \S+$/, ""))).size, lines.length);
}
