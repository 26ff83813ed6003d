// Servers among others, and servers in trouble.

import assert from "node:assert/strict";
import { test } from "node:test";

import { visit } from "./browser.js";
import { assertMetrics } from "./metrics.js";
import { startGroup, startSentinel, startServer } from "./server.js";

export function outageTests() {
  test("it shows a group's leader and members, and whose keys it lists", async (t) => {
    const [leader, follower, lost] = await startGroup(t, "--group-election-timeout 4000 --group-leader-wait 20000");
    await follower.run("SET greeting hello");
    const { page, see, assertLegible } = await visit(t, leader);
    await see("#identity", "group leader");
    await see("#group-facts", new RegExp(`Leader127.0.0.1:${leader.port}Term\\d+Commit latency[\\d.]+ [µm]?s, p99`));
    await see("#group tr", `127.0.0.1:${leader.port} (this)leaderok0`);
    await see("#group tr", `127.0.0.1:${lost.port}followerok0`);
    assert.equal(await page.isVisible("#replication-card"), false);
    await lost.stop();
    await leader.run("SET second write");
    await see("#group tr", new RegExp(`127.0.0.1:${lost.port}followerunreachable[1-9]`));
    await see("#alerts", `The member 127.0.0.1:${lost.port} is unreachable.`);
    await assertLegible();
    await assertMetrics(leader, "group_is_leader 1", 'problem{problem="member_down",impact="risk"} 1');
    await assertMetrics(follower, "group_is_leader 0", "writable 1");
    await page.click("nav >> text=Keys");
    await page.getByRole("button", { name: "greeting" }).click();
    await see("#key pre", "hello");
    assert.equal(await page.isVisible("#key-source"), false);

    const other = await visit(t, follower, "#keys");
    await other.see("#key-list", "greeting");
    await other.see("#key-source", `a little behind the leader, 127.0.0.1:${leader.port}`);
    await follower.run("CONFIG SET group-leader-wait 1");
    await leader.stop();
    await other.see("#key-source", "may be far behind");
    await other.see("#alerts", "This member has no leader");
  });

  test("it shows the slot map and the replicas", async (t) => {
    const start = () =>
      startServer(t, "--cluster-enabled yes --repl-diskless-sync-delay 0 --repl-ping-replica-period 1");
    const [first, second, replica] = await Promise.all([start(), start(), start()]);
    await first.run("CLUSTER ADDSLOTSRANGE 0 4095 8192 16383");
    await second.run("CLUSTER ADDSLOTSRANGE 4096 8191");
    for (const other of [second, replica]) await other.run(`CLUSTER MEET 127.0.0.1 ${first.port} ${first.busPort}`);
    const { page, see, problems, assertLegible } = await visit(t, first);
    await see("#slot-summary", "16,384 of 16,384 assigned");
    const id = (await first.run("CLUSTER MYID")).trim();
    while (!(await replica.run(`CLUSTER REPLICATE ${id}`)).startsWith("OK")) await page.waitForTimeout(100);
    await see("#cluster tr", `127.0.0.1:${first.port} (this)online75%127.0.0.1:${replica.port}`);
    const ranges = await page.locator(".slots rect").evaluateAll((all) => all.map((it) => it.getAttribute("x")));
    assert.deepEqual(ranges, ["0", "8192", "4096"]);
    await see("#replication tr", new RegExp(`127.0.0.1:${replica.port}replicaonline\\d+ B`));
    await see(".chart", "Replication lag");
    await problems();
    await assertLegible();
    await assertMetrics(replica, "cluster_state 1", "master_last_io_seconds_ago", "ready 1", "writable 0");

    await first.run("CLUSTER DELSLOTS 7");
    await see(
      "#alerts",
      "The cluster is down, so commands on keys are refused. 1 of the 16384 slots belong to no node.",
    );
    await see("#slot-summary .problem", "16,383 of 16,384");

    const other = await visit(t, replica);
    await other.see("#replication tr", `127.0.0.1:${first.port}primaryonline`);
    await first.stop();
    await other.see("#alerts", "not following its primary");
  });

  test("a node that has lost the others says so, also while its table is selected", async (t) => {
    const start = () => startServer(t, "--cluster-enabled yes --cluster-node-timeout 2000");
    const [own, ...others] = await Promise.all([start(), start(), start()]);
    await own.run("CLUSTER ADDSLOTSRANGE 0 9999");
    for (const [index, other] of others.entries()) {
      const slots = ["10000 14999", "15000 16383"][index];
      await other.run(`CLUSTER ADDSLOTSRANGE ${slots}`, `CLUSTER MEET 127.0.0.1 ${own.port} ${own.busPort}`);
    }
    const { page, see, problems, assertLegible } = await visit(t, own);
    await see("#slot-summary", "16,384 of 16,384 assigned");
    await problems();
    await page.locator("#cluster .swatch").last().selectText();

    await Promise.all(others.map((other) => other.stop()));
    await problems("cluster_down", "node_down");
    assert.match(await own.run("GET k"), /^CLUSTERDOWN/);
    await see("#alerts", "cannot reach 2 of the 3 primaries, with 6384 slots");
    await see("#identity", "not ready");
    assert.deepEqual(await page.locator("#cluster .badge").allTextContents(), ["online", "unreachable", "unreachable"]);
    assert.equal(await page.evaluate(() => String(getSelection())), `127.0.0.1:${others[1].port}`);
    await assertLegible();
    await assertMetrics(own, "cluster_state 0", "cluster_slots_pfail", "cluster_slots_fail", "ready 0");
  });

  test("a replica that freezes or goes stays in view", async (t) => {
    const ping = "--repl-ping-replica-period 1";
    const primary = await startServer(
      t,
      `--repl-diskless-sync-delay 0 --min-replicas-to-write 1 --min-replicas-max-lag 600 ${ping}`,
    );
    const replica = await startServer(t, `--replicaof 127.0.0.1 ${primary.port} ${ping}`);
    const { see, problems, assertLegible } = await visit(t, primary);
    const row = (state) => see("#replication tr", `127.0.0.1:${replica.port}replica${state}`);
    await row("online");
    await assertMetrics(primary, "connected_slaves 1", "connected_slave_lag_seconds", "writable 1");
    replica.signal("SIGSTOP");
    await problems("replica_silent");
    await row("silent");
    replica.signal("SIGCONT");
    await problems();

    const other = await visit(t, replica);
    primary.signal("SIGSTOP");
    await other.problems("primary_silent");
    await assertMetrics(replica, "master_link_up", "master_last_io_seconds_ago", "slave_info");
    primary.signal("SIGCONT");

    await replica.stop();
    await problems("too_few_replicas", "replica_lost");
    assert.match(await primary.run("SET k v"), /^NOREPLICAS/);
    await row("down");
    await see("#identity", "takes no writes");
    await assertLegible();
  });

  test("a busy script and full memory have a banner on every page", async (t) => {
    const server = await startServer(t, "--maxmemory 1mb --maxmemory-policy volatile-lru --busy-reply-threshold 10");
    await server.run("SET k v");
    const { see, problems } = await visit(t, server, "#keys?key=6b");
    await see("#key pre", "v");
    const script = server.run(`EVAL "while true do end" 0`);
    await problems("busy");
    await see("#alerts", "SCRIPT KILL");
    await see("#key", "BUSY");
    await see("#key-list-problem", "out of date");
    await server.run("SCRIPT KILL");
    await script;
    await see("#key pre", "v");

    assert.match(await server.run("SETRANGE large 2000000 x", "SET k w"), /OOM/);
    await problems("memory_full");
    await see("#alerts", "volatile-lru finds no key with a TTL to evict");
    await server.run("DEL large");
    await problems();
  });

  test("a sentinel shows what it watches", async (t) => {
    const primary = await startServer(t);
    const sentinel = await startSentinel(t, [
      `monitor orders 127.0.0.1 ${primary.port} 2`,
      "down-after-milliseconds orders 2000",
    ]);
    const { page, see, problems, assertLegible } = await visit(t, sentinel);
    await see("#watched tr", `orders127.0.0.1:${primary.port}online0 of 01 of 12`);
    await problems("no_quorum");
    assert.equal(await page.isVisible("nav >> text=Keys"), false);
    await primary.stop();
    await problems("watched_primary_down", "no_quorum");
    await see("#watched tr", "unreachable");
    await assertLegible();
    const labels = `master_name="orders",master_address="127.0.0.1:${primary.port}"`;
    await assertMetrics(
      sentinel,
      `sentinel_master_status{${labels},master_status="sdown"} 0`,
      `sentinel_master_ok_sentinels{${labels}} 1`,
      "ready 1",
    );
  });
}
