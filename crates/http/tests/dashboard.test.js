// The page in headless Chromium, against real servers. CHROMIUM names the browser.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";

import { chromium } from "playwright-core";

import { startGroup, startServer } from "./server.js";

const MARKUP = "<img src=x onerror=alert(1)><b>bold</b>";

let browser;
before(async () => {
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
});
after(() => browser.close());

/** Opens the page, and fails the test if it throws, breaks its content policy or asks another server. */
async function visit(t, server, hash = "") {
  const [page, faults] = [await browser.newPage(), []];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on(
    "console",
    (line) => line.type() === "error" && !/Failed to load/.test(line.text()) && faults.push(line.text()),
  );
  page.on("request", (request) => request.url().startsWith(server.url) || faults.push(request.url()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(server.url + hash);
  const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
  return { page, see };
}

describe("the dashboard", { concurrency: 2 }, () => {
  test("charts follow the traffic, and say when the server is gone", async (t) => {
    const server = await startServer(t, "--maxmemory 64mb");
    await server.run("SET a 1", "SET b 2");
    server.keepRunning("-r -1 -i 0.02 MGET a b a missing");
    const { page, see } = await visit(t, server);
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

    await page.setViewportSize({ width: 390, height: 800 });
    await page.waitForFunction(() => document.documentElement.scrollWidth <= 390);
    await server.stop();
    await see("#alerts", "The server does not answer.");
  });

  test("keys are found by pattern and type, and open with their values", async (t) => {
    const server = await startServer(t);
    await server.run(
      `MSET ${Array.from({ length: 450 }, (_, n) => `n:${n} v`).join(" ")}`,
      "HSET user:1 name 张三",
      "EXPIRE user:1 7230",
      "ZADD user:scores 1.5 ann",
      "XADD user:log 1-1 event login",
      'SET "bin:\\xff\\n" "\\x00\\xfe"',
      "SELECT 3",
      "SET elsewhere v",
    );
    const { page, see } = await visit(t, server, "#keys");
    await see("#search-status", "keys so far");
    while ((await page.textContent("#search-status")) !== "454 keys") {
      await page.click("#more");
      await see("#search-status", "keys");
    }

    const search = async (pattern, status) => {
      await page.fill("#pattern", pattern);
      await page.press("#pattern", "Enter");
      await see("#search-status", status);
    };
    await search("user:*", /^3 keys$/);
    await see("#key-list tr", /user:1hash1\d+ B(2h 0m|1h 59m)/);
    for (const [name, content] of [
      ["user:1", "name张三"],
      ["user:scores", "ann1.5"],
      ["user:log", "1-1eventlogin"],
    ]) {
      await page.getByRole("button", { name, exact: true }).click();
      await see("#key tr", content);
    }
    await page.selectOption("#type", "zset");
    await see("#search-status", /^1 key$/);
    await page.selectOption("#type", "");
    await search("bin*", /^1 key$/);
    await page.getByRole("button", { name: "bin:\\xff\\x0a" }).click();
    await see("#key pre", "\\x00\\xfe");
    await page.fill("#db", "3");
    await search("*", /^1 key$/);
    await see("#key-list", "elsewhere");
  });

  test("a document is a tree, and a series is a chart", async (t) => {
    const server = await startServer(t);
    const profile = { name: "Ann", [MARKUP]: MARKUP, tags: [], address: { place: { zip: 10115, known: true } } };
    const samples = Array.from({ length: 1200 }, (_, n) => `heat ${1.8e12 + n * 60_000} ${20 + (n % 300) / 10}`);
    await server.run(
      `JSON.SET profile $ '${JSON.stringify(profile)}'`,
      `JSON.SET long $ '${JSON.stringify({ rows: Array(5000).fill(1) })}'`,
      `TS.CREATE heat LABELS "${MARKUP}" a`,
      `TS.MADD ${samples.join(" ")}`,
      "TS.CREATE unused",
      "TS.ADD lone 5 -1.5",
      "ARSET seats 5000000000 ann",
      "CMS.INITBYDIM counts 10 2",
      "CMS.INCRBY counts a 900",
    );
    const { page, see } = await visit(t, server, "#keys");
    const open = async (name) => {
      await page.getByRole("button", { name, exact: true }).click();
      await see("#key h2", name);
    };

    await open("profile");
    await see(".tree .leaf", `${MARKUP}: "${MARKUP}"`);
    await see(".tree .leaf", "tags: [] 0 elements");
    assert.equal(await page.getByText("10115").isVisible(), false);
    await page.locator("summary", { hasText: "place" }).click();
    await see(".tree .leaf", "zip: 10115");
    assert.equal(await page.locator("#key :is(img, b, .footer)").count(), 0);
    await open("long");
    await see("#key .footer", /Only the first [\d,]+ values/);
    await see(".tree .note", /4,\d\d\d more not shown/);

    await open("heat");
    await see("#key .headline", /^49\.9at 2027-/);
    await see("#key .note", "Only the latest 1,000 of 1,200 samples");
    await see("#key td", MARKUP);
    assert.equal((await page.getAttribute("#key path.line", "d")).split("L").length, 1000);
    await page.locator("#key svg").hover({ position: { x: 1, y: 50 } });
    await see("#key .headline", /^40at/);
    await open("lone");
    await see("#key .headline", "-1.5at 5");
    await open("unused");
    await see("#key", "no samples");
    await open("seats");
    await see("#key tr", "5000000000ann");
    await open("counts");
    await see("#key tr", "count900");
    assert.equal(await page.locator("#key .footer").count(), 0);

    await page.setViewportSize({ width: 390, height: 800 });
    for (const name of ["profile", "heat"]) {
      await open(name);
      await page.waitForFunction(() => document.documentElement.scrollWidth <= 390);
    }
    await page.selectOption("#type", { label: "JSON" });
    await see("#search-status", /^2 keys$/);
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
    const server = await startServer(t, "--requirepass pässword");
    await server.run("AUTH pässword", "MSET shop:a 1 secret 2", "ACL SETUSER shop on >p ~shop:* +@read");
    const { page, see } = await visit(t, server, "#keys");
    const signIn = async (user, password) => {
      await page.fill("#user", user);
      await page.fill("#password", password);
      await page.press("#password", "Enter");
    };
    await signIn("", "wrong");
    await see("#sign-in-problem", "wrong");
    await signIn("", "pässword");
    await see("#key-list", "secret");

    await page.click("#account");
    await signIn("shop", "p");
    await see("#search-status", /^1 key$/);
    assert.doesNotMatch(await page.textContent("body"), /secret/);
    await page.click("text=Overview");
    await see("#no-info", "may not run INFO");
    await see("#slowlog", "may not run SLOWLOG GET");

    await server.run("AUTH pässword", "ACL SETUSER shop off");
    await see("#sign-in", "Sign in");
  });

  test("it shows a group's leader and members, and whose keys it lists", async (t) => {
    const [leader, follower, lost] = await startGroup(t, "--group-election-timeout 4000 --group-leader-wait 20000");
    await follower.run("SET greeting hello");
    const { page, see } = await visit(t, leader);
    await see("#identity", "group leader");
    await see("#group-facts", new RegExp(`Leader127.0.0.1:${leader.port}Term\\d+Commit latency[\\d.]+ [µm]?s, p99`));
    await see("#group tr", `127.0.0.1:${leader.port} (this)leaderok0`);
    await see("#group tr", `127.0.0.1:${lost.port}followerok0`);
    assert.equal(await page.isVisible("#replication-card"), false);
    await lost.stop();
    await leader.run("SET second write");
    await see("#group tr", new RegExp(`127.0.0.1:${lost.port}followerunreachable[1-9]`));
    await see("#alerts", `The member 127.0.0.1:${lost.port} is unreachable.`);
    await page.setViewportSize({ width: 390, height: 800 });
    await page.waitForFunction(() => document.documentElement.scrollWidth <= 390);
    await page.click("nav >> text=Keys");
    await page.getByRole("button", { name: "greeting" }).click();
    await see("#key pre", "hello");
    assert.equal(await page.isVisible("#key-source"), false);

    const other = await visit(t, follower, "#keys");
    await other.see("#key-list", "greeting");
    await other.see("#key-source", `a little behind the leader, 127.0.0.1:${leader.port}`);
    await leader.stop();
    await other.see("#key-source", "may be far behind");
    await other.see("#alerts", "This member has no leader");
  });

  test("it shows the slot map and the replicas", async (t) => {
    const start = () => startServer(t, "--cluster-enabled yes --repl-diskless-sync-delay 0");
    const [first, second, replica] = await Promise.all([start(), start(), start()]);
    await first.run("CLUSTER ADDSLOTSRANGE 0 4095 8192 16383");
    await second.run("CLUSTER ADDSLOTSRANGE 4096 8191");
    for (const other of [second, replica]) await other.run(`CLUSTER MEET 127.0.0.1 ${first.port} ${first.busPort}`);
    const { page, see } = await visit(t, first);
    await see("#slot-summary", "16,384 of 16,384 assigned");
    const id = (await first.run("CLUSTER MYID")).trim();
    while (!(await replica.run(`CLUSTER REPLICATE ${id}`)).startsWith("OK")) await page.waitForTimeout(100);
    await see("#cluster tr", `127.0.0.1:${first.port} (this)online75%127.0.0.1:${replica.port}`);
    const ranges = await page.locator(".slots rect").evaluateAll((all) => all.map((it) => it.getAttribute("x")));
    assert.deepEqual(ranges, ["0", "8192", "4096"]);
    await see("#replication tr", new RegExp(`replica127.0.0.1:${replica.port}online\\d+ B`));
    await see(".chart", "Replication lag");

    const other = await visit(t, replica);
    await other.see("#replication tr", `primary127.0.0.1:${first.port}online`);
    await first.stop();
    await other.see("#alerts", "not following its primary");
  });
});
