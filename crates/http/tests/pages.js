// The overview, the clients, and signing in and out.

import assert from "node:assert/strict";
import { test } from "node:test";

import { visit } from "./browser.js";
import { assertMetrics } from "./metrics.js";
import { startServer } from "./server.js";

const MARKUP = "<img src=x onerror=alert(1)><b>bold</b>";

export function pageTests() {
  test("charts follow the traffic, and say when the server is gone", async (t) => {
    const server = await startServer(t, "--maxmemory 64mb");
    await server.run("SET a 1", "SET b 2");
    server.keepRunning("-r -1 -i 0.02 MGET a b a missing");
    const { page, see, assertLegible } = await visit(t, server);
    const chart = (title) => `.chart:has(h2:text-matches("^${title}"))`;
    await see(`${chart("Hit rate")} .headline`, "75%");
    await see(`${chart("Keys")} .headline`, /^2$/);
    await see(`${chart("Throughput")} .headline`, /^[1-9]/);
    await see(`${chart("Latency")} .headline`, /\d [µm]s/);
    await see(`${chart("Memory")} .headline`, /\d [KM]B/);
    await see("#commands tr", "MGET");
    await see("#facts", "64 MB, noeviction");
    await page.getByRole("button", { name: "1m", exact: true }).click();
    await page
      .locator(`${chart("Throughput")} path.line[d*="L"]`)
      .first()
      .waitFor({ state: "attached" });

    const plot = await page.locator(`${chart("Memory")} svg`).boundingBox();
    await page.mouse.move(plot.x + plot.width - 1, plot.y + 20);
    await see(`${chart("Latency")} h2`, /at \d\d:\d\d:\d\d/);

    await assertLegible();
    await page.reload();
    await see("#spans [aria-pressed=true]", "1m");
    // All that the alerts and the dashboards of redis_exporter use, outside replication and the cluster.
    const exported = `up 1|uptime_in_seconds|blocked_clients|connected_clients|connected_slaves|config_maxclients|
      commands_total{cmd="mget"}|commands_duration_seconds_total{cmd="mget"}|commands_processed_total|db_keys{db="db0"} 2|
      db_keys_expiring{db="db1"} 0|evicted_keys_total|expired_keys_total|keyspace_hits_total|keyspace_misses_total|
      memory_max_bytes|memory_used_bytes|memory_used_rss_bytes|total_system_memory_bytes|net_input_bytes_total|
      net_output_bytes_total`;
    await assertMetrics(server, ...exported.split(/\|\s*/));

    server.signal("SIGSTOP");
    await see("#alerts", /The server does not answer. What is shown is from \d\d:/);
    server.signal("SIGCONT");
    await see("#pulse", "live");
    await server.stop();
    await see("#alerts", "The server does not answer.");
  });

  test("what clients wrote stays text", async (t) => {
    const server = await startServer(t, "--slowlog-log-slower-than 0");
    await server.run(
      "ACL SETUSER <b>user</b> on nopass +@all ~*",
      `SET "${MARKUP}" "${MARKUP}"`,
      `HSET hash "${MARKUP}" "${MARKUP}"`,
    );
    server.keepRunning("--user <b>user</b> --pass x BLPOP queue 0");
    const { page, see } = await visit(t, server);
    await see("#slowlog", `SET ${MARKUP}`);
    await page.click("text=Keys");
    await page.getByRole("button", { name: "hash" }).click();
    await see("#key td", MARKUP);
    await page.getByRole("button", { name: MARKUP }).click();
    await see("#key pre", MARKUP);
    await page.click("nav >> text=Clients");
    await see("#client-list tr", /<b>user<\/b>0blocked BLPOP/);
    assert.equal(await page.locator("main img, main :not(.legend *):is(b)").count(), 0);
    await page.fill("#client-filter", "nobody");
    await see("#client-list", "No client matches.");
  });

  test("it asks for the password, and shows a user what the rules allow", async (t) => {
    const server = await startServer(t, "--requirepass pässword --slowlog-log-slower-than 0");
    await server.run("AUTH pässword", "MSET shop:a 1 secret 2", "ACL SETUSER shop on >p ~shop:* +@read");
    server.keepRunning("-a pässword -r -1 BLPOP queue 0.1");
    const { page, see, search, open } = await visit(t, server, "#keys");
    const signIn = async (user, password) => {
      await page.fill("#user", user);
      await page.fill("#password", password);
      await page.press("#password", "Enter");
    };
    await signIn("", "wrong");
    await see("#sign-in-problem", "wrong");
    await signIn("", "pässword");
    await search("secret*", /^1 key$/);
    await open("secret");
    await page.reload();
    await signIn("", "pässword");
    await see("#key pre", "2");
    await page.click("nav >> text=Overview");
    await see("#slowlog", "secret");
    await see("#commands", "BLPOP");
    await see(".headline", /\d [KM]B/);
    await page.click("nav >> text=Load");
    await see("#biggest", "secret");
    await page.click("nav >> text=Clients");
    await page.fill("#client-filter", "blpop");
    await see("#client-list", "BLPOP");

    await page.click("#account");
    const typed = await page.locator("input").evaluateAll((all) => all.map((input) => input.value));
    const left = [await page.content(), page.url(), ...typed].join().replaceAll(server.url, "");
    assert.doesNotMatch(left, /secret|736563726574|blpop|127\.0\.0\.1:\d+<\/(td|span)|\d [KM]B|noeviction/i);
    await page.click("nav >> text=Keys");
    await signIn("shop", "p");
    await see("#search-status", /^1 key$/);
    assert.doesNotMatch(await page.textContent("body"), /secret/);
    await page.click("text=Overview");
    await see("#no-info", "may not run INFO");
    await see("#slowlog", "may not run SLOWLOG GET");

    await server.run("AUTH pässword", "ACL SETUSER shop off");
    await see("#sign-in", "Sign in");
  });

  test("clients are found by what the page shows of them", async (t) => {
    const server = await startServer(t, "--slowlog-log-slower-than 0");
    await server.run("CLIENT SETNAME billing", `SET k a${"中".repeat(100)}`, "CONFIG SET slowlog-log-slower-than -1");
    server.keepRunning("-r -1 -i 0.2 GET k");
    server.keepRunning("-n 3 BLPOP queue 0");
    const { page, see, assertLegible } = await visit(t, server);
    await see("#slowlog tr", /SET k a中{42}… \(174 B more\)127\.0\.0\.1:\d+ billing/);
    await page.click("nav >> text=Clients");
    await see("#client-count", "2 of 2");
    await assertLegible();
    for (const [filter, found] of [
      ["GET", "GET"],
      ["Blocked", "BLPOP"],
      ["user", "No client matches."],
      ["db=3", "BLPOP"],
      ["default get", "GET"],
      ["db=3 get", "No client matches."],
      ["blpop", "BLPOP"],
    ]) {
      await page.fill("#client-filter", filter);
      await see("#client-list", found);
      await see("#client-count", found.startsWith("No") ? "0 of 0" : "1 of 1");
    }
    await page.reload();
    await see("#client-count", "1 of 1");
    assert.equal(await page.inputValue("#client-filter"), "blpop");
  });

  test("it shows where the load and the memory are", async (t) => {
    const server = await startServer(t);
    const pairs = (count, name) => Array.from({ length: count }, (_, n) => `${name(n)} ${"v".repeat(40)}`).join(" ");
    await server.run(
      `MSET ${pairs(1500, (n) => `user:${n}:profile`)} ${pairs(400, (n) => `cart[eu]:${n}`)}`,
      ...Array.from({ length: 100 }, (_, n) => `EXPIRE cart[eu]:${n} 600`),
      `SETRANGE "report${MARKUP}" 999999 x`,
      `LOCK.ACQUIRE lock:stock "${MARKUP}" 600000`,
      "LOCK.ACQUIRE lock:idle worker-2 600000 SHARED",
    );
    server.keepRunning("-r -1 -i 0.02 GET user:7:profile");
    server.keepRunning("LOCK.ACQUIRE lock:stock worker-3 600000 WAIT 600000");
    const { page, see, assertLegible } = await visit(t, server, "#load");
    await see("#hot-keys tbody tr:first-child", /^user:7:profile\d/);
    await see("#prefixes-note", "all keys");
    await see("#prefixes tr", /^user:\*.*KB1,500100%$/);
    await see("#prefixes tr", /^cart\[eu\]:\*.*KB40075%$/);
    await see("#biggest tbody tr:first-child", `report${MARKUP}string`);
    await see("#locks tbody tr:first-child", /^lock:stockexclusive<img.* \d+m \d+s left127\.0\.0\.1:\d+$/);
    await see("#locks tr", /^lock:idlesharedworker-2.*none$/);
    assert.equal(await page.locator("#load :is(img, b)").count(), 0);
    await page.getByRole("button", { name: "Keys", exact: true }).click();
    await see("#prefixes tbody tr:first-child", /^user:\*78\.8%/);
    await assertLegible();

    await page.getByRole("link", { name: "cart[eu]:*" }).click();
    await see("#key-list", "cart[eu]:");
    await page.goBack();
    await page.locator("#biggest a", { hasText: "report" }).click();
    await see("#key-facts", "1,000,000");
    await page.goBack();
    await page.fill("#load-db", "5");
    await page.press("#load-db", "Tab");
    await see("#prefixes", "There are no keys.");
    await see("#locks", "No lock has been found.");
  });

  test("shares start again after CONFIG RESETSTAT", async (t) => {
    const server = await startServer(t);
    await server.run("SAVE", `EVAL "for i = 1, 3000000 do end" 0`);
    const { page, see } = await visit(t, server);
    await see("#commands", "No commands are running.");
    await page.evaluate(() => {
      const list = document.querySelector("#commands");
      window.shown = [];
      const note = () => window.shown.push(list.textContent);
      new MutationObserver(note).observe(list, { subtree: true, childList: true, characterData: true });
    });
    // There are more calls than before, which have taken less time.
    await server.run("CONFIG RESETSTAT", ...Array(5).fill(`EVAL "return 1" 0`));
    server.keepRunning("-r -1 -i 0.05 EVAL return 0");
    await see("#commands tr", /^EVAL100%/);
    assert.doesNotMatch((await page.evaluate(() => window.shown)).join(), /-\d/);
  });
}
