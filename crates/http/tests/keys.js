// The key browser.

import assert from "node:assert/strict";
import { test } from "node:test";

import { PHONE, visit } from "./browser.js";
import { startServer } from "./server.js";

const MARKUP = "<img src=x onerror=alert(1)><b>bold</b>";

export function keyTests() {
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
    const { page, see, search } = await visit(t, server, "#keys");
    await see("#search-status", "keys so far");
    while ((await page.textContent("#search-status")) !== "454 keys") {
      await page.click("#more");
      await see("#search-status", "keys");
    }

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
    const { page, see, open, assertLegible } = await visit(t, server, "#keys");
    await open("profile");
    await see(".tree .leaf", `${MARKUP}: "${MARKUP}"`);
    await see(".tree .leaf", "tags: [] 0 elements");
    assert.equal(await page.getByText("10115").isVisible(), false);
    await page.locator("summary", { hasText: "place" }).click();
    await see(".tree .leaf", "zip: 10115");
    assert.equal(await page.locator("#key :is(img, b, .footer)").count(), 0);
    await server.run("JSON.SET profile $.address.place.zip 20095");
    await see(".tree .leaf", "zip: 20095");
    await assertLegible();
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
    await assertLegible();
    await open("lone");
    await see("#key .headline", "-1.5at 5");
    await open("unused");
    await see("#key", "no samples");
    await open("seats");
    await see("#key tr", "5000000000ann");
    await open("counts");
    await see("#key tr", "count900");
    assert.equal(await page.locator("#key .footer").count(), 0);

    await page.selectOption("#type", { label: "JSON" });
    await see("#search-status", /^2 keys$/);
  });

  test("a key is shown with its database, and as it is now", async (t) => {
    const server = await startServer(t);
    await server.run("SET session old EX 7200", "SET other v", "SELECT 3", "SET session third");
    const { page, see, open } = await visit(t, server, "#keys");
    await open("session");
    await see("#key", /Database0.*TTL(2h 0m|1h 59m)\s*old/s);
    await server.run("SET session new EX 600");
    await see("#key", /TTL9m \d+s\s*new/);
    await see("#key-list tr", /^session.*9m \d+s$/);
    await server.run("PEXPIRE session 1");
    await see("#key", "This key has gone.");
    await see("#key-list tr", /^sessiongone$/);

    await open("other");
    await page.fill("#db", "3");
    await page.press("#db", "Tab");
    await see("#key-list-title", "Database 3");
    assert.equal((await page.innerText("#key")).trim(), "Choose a key to see its value.");
    await page.fill("#pattern", "s*");
    await page.selectOption("#type", "string");
    await open("session");
    await page.reload();
    await see("#key", /Database3.*third/s);
    const form = await Promise.all(["#pattern", "#type", "#db"].map((input) => page.inputValue(input)));
    assert.deepEqual(form, ["s*", "string", "3"]);
    await see("#key-list tr", "sessionstring");

    await server.stop();
    await see("#pulse", "offline");
    await startServer(t, "", server.ports);
    await see("#key", "This key has gone.");
    await see("#key-list tr", /^sessiongone$/);
  });

  test("what is left out is said, and a name as it is shown finds its key", async (t) => {
    const server = await startServer(t);
    const names = new Map([
      [String.raw`"a\xff\n"`, String.raw`a\xff\x0a`],
      [String.raw`"a\\xff\n"`, String.raw`a\\xff\x0a`],
      [String.raw`"b[1]\xfe\xe2\x80\xae"`, String.raw`b[1]\xfe\u{202e}`],
      ['""', '""'],
    ]);
    await server.run(
      ...Array.from({ length: 67 }, (_, n) => `XADD log ${n + 1}-0 a 1 b 2 c 3`),
      `XADD wide 1-0 ${Array.from({ length: 201 }, (_, n) => `f${n} v`).join(" ")}`,
      `HSET poem text ${"中".repeat(400)}`,
      ...[...names.keys()].map((name) => `SET ${name} v`),
    );
    const { page, see, search, open } = await visit(t, server, "#keys");
    await open("log");
    await see("#key .footer", "66 of 67 shown");
    assert.equal(await page.locator("#key tbody tr").count(), 66 * 3);
    await open("wide");
    await see("#key .footer", "Only the first 200 fields of this entry");
    await open("poem");
    await see("#key td", /^中{341}… \(177 B more\)$/);
    for (const shown of names.values()) {
      await search(shown, /^1 key$/);
      await open(shown);
    }
    await search(String.raw`*\xff*`, /^1 key$/);
  });

  test("on a phone, long keys can be told apart and a value comes into view", async (t) => {
    const server = await startServer(t);
    const name = (n) => `application:production:eu-central:session:cache:user:${n}:profile`;
    await server.run(`MSET ${Array.from({ length: 60 }, (_, n) => `${name(n)} value-${n}`).join(" ")}`);
    const { page, see, open, assertLegible } = await visit(t, server, "#keys");
    await see("#search-status", "60 keys");
    await assertLegible();
    await page.setViewportSize(PHONE);
    const isCut = (all) => all.some((it) => it.scrollWidth > it.clientWidth || it.scrollHeight > it.clientHeight);
    assert.equal(await page.locator("#key-list :is(td, button)").evaluateAll(isCut), false);
    const isInView = async (locator) => {
      const { y, height } = await locator.boundingBox();
      return y >= 0 && y + height <= PHONE.height;
    };
    await open(name(40));
    await see("#key pre", "value-40");
    assert.ok(await isInView(page.locator("#key pre")));
    await page.click("#close-key");
    assert.ok(await isInView(page.getByRole("button", { name: name(40) })));
    await open(name(41));
    await page.goBack();
    await see("#key-list", name(41));
  });
}
