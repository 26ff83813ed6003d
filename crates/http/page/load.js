// Where the load and the memory are: hot keys, memory by prefix, the biggest keys, and the locks that are held.

import { ask, explain } from "./api.js";
import { bar, box, empty, find, list, make, offer, refresh } from "./dom.js";
import { bytes, clipped, count, keyName, lifetime, micros, percent, span, whole } from "./format.js";
import { place, remember } from "./place.js";
import { typeBadge } from "./value.js";

/** @typedef {import("./format.js").Clipped} Clipped */
/** @typedef {import("./dom.js").Column} Column */
/** @typedef {{ sampleRatio: number, calls: number, keys: { name: Clipped, calls: number, micros: number, bytes: number }[] }} Heat */
/** @typedef {{ keys: number, bytes: number, lasting: number }} Tally */
/** @typedef {{ name: Clipped, id: string | null, type: string, bytes: number, expires: boolean }} BigKey */
/** @typedef {{ share: number, age: number | null, total: Tally, prefixes: { prefix: Clipped, tally: Tally }[], biggest: BigKey[] }} Survey */
/** @typedef {{ owner: Clipped, mode: string, token: number, left: number }} Holder */
/** @typedef {{ name: Clipped, id: string | null, holders: Holder[], holderCount: number, waiters: string[], waiterCount: number }} Lock */

/** @typedef {[content: Node, note?: string]} Card */

const database = find("load-db", HTMLInputElement);
const chosenOrder = offer(box("prefix-order"), "by", "bytes", [
  ["Memory", "bytes"],
  ["Keys", "keys"],
  ["Without TTL", "lasting"],
]);

/** @type {string | null} */
let db = null;
/** The requests that are under way. */
let asking = new Set();

database.onchange = () => {
  if (database.reportValidity()) remember({ db: database.valueAsNumber ? String(database.valueAsNumber) : null });
};

/**
 * @param {string} label
 * @param {Record<string, string> | null} wanted What the key browser is to show.
 */
function link(label, wanted) {
  if (!wanted) return make("span", "mono", label);
  const anchor = make("a", "link mono", label);
  anchor.href = `#keys?${new URLSearchParams({ db: db ?? "0", ...wanted })}`;
  return anchor;
}

/** @param {Clipped} name */
const literal = (name) => clipped(name).replace(/[*?[]/g, "\\$&");

/** @param {{ name: Clipped, id: string | null }} key */
const keyLink = ({ name, id }) => link(keyName(name), id === null ? null : { pattern: literal(name), key: id });

/**
 * @param {Heat | null} heat
 * @returns {Card}
 */
function hotKeys(heat) {
  if (!heat) return [empty("Measuring…")];
  const note = `all databases, last 2 seconds${heat.sampleRatio > 1 ? `, one command in ${heat.sampleRatio}` : ""}`;
  if (heat.keys.length === 0) return [empty("No key is in use."), note];
  const rows = heat.keys.map((key) => [
    keyName(key.name),
    bar(key.calls / heat.calls),
    count(key.calls),
    micros(key.micros),
    bytes(key.bytes),
  ]);
  /** @type {Column[]} */
  const columns = [
    ["Key", "mono lead"],
    ["Share", "right"],
    ["Calls/s", "right"],
    ["Time/s", "right"],
    ["Traffic/s", "right"],
  ];
  return [
    list(
      columns,
      rows,
      heat.keys.map(({ name }) => name.text),
    ),
    note,
  ];
}

/**
 * @param {Survey} survey
 * @returns {[prefixes: Card, biggest: Card]}
 */
function memory({ share, age, total, prefixes, biggest }) {
  const note = age === null ? `from ${percent(share)} of the keys so far` : `all keys, ${span(age)} ago`;
  if (total.keys === 0) {
    const none = age === null ? "Measuring…" : "There are no keys.";
    return [[empty(none), note], [empty(none)]];
  }
  const [about, order] = [age === null ? "≈ " : "", /** @type {keyof Tally} */ (chosenOrder())];
  const sorted = prefixes.toSorted((a, b) => b.tally[order] - a.tally[order]);
  const prefixRows = sorted.map(({ prefix, tally }) => [
    prefix.text ? link(`${clipped(prefix)}*`, { pattern: `${literal(prefix)}*` }) : make("span", "note", "all others"),
    bar(tally[order] / (total[order] || 1)),
    about + bytes(tally.bytes / share),
    about + whole(tally.keys / share),
    percent(tally.lasting / tally.keys),
  ]);
  /** @type {Column[]} */
  const prefixColumns = [
    ["Prefix", "lead"],
    ["Share", "right"],
    ["Memory", "right"],
    ["Keys", "right"],
    ["Without TTL", "right"],
  ];
  const keyRows = biggest.map((key) => [
    keyLink(key),
    typeBadge(key.type),
    bytes(key.bytes),
    key.expires ? "yes" : "no",
  ]);
  /** @type {Column[]} */
  const keyColumns = [
    ["Key", "lead"],
    ["Type", "plain"],
    ["Memory", "right"],
    ["Expires", "right"],
  ];
  return [
    [
      list(
        prefixColumns,
        prefixRows,
        sorted.map(({ prefix }) => prefix.text),
      ),
      note,
    ],
    [
      list(
        keyColumns,
        keyRows,
        biggest.map(({ name }) => name.text),
      ),
      note,
    ],
  ];
}

/**
 * @param {import("./dom.js").Content[]} items
 * @param {number} all
 */
function lines(items, all) {
  const rest = all > items.length ? [items.length ? `and ${whole(all - items.length)} more` : whole(all)] : [];
  return all === 0 ? "none" : make("div", "", ...[...items, ...rest].map((item) => make("div", "", item)));
}

/**
 * @param {{ locks: Lock[], hasMore: boolean }} answer
 * @returns {Card}
 */
function heldLocks({ locks, hasMore }) {
  if (locks.length === 0) return [empty("No lock has been found.")];
  const holder = (/** @type {Holder} */ { owner, token, left }) => {
    const line = make("span", "", clipped(owner), " ", make("span", "note", `${lifetime(left)} left`));
    line.title = `Fencing token ${token}`;
    return line;
  };
  const rows = locks.map((lock) => [
    keyLink(lock),
    make("span", "badge", lock.holders[0]?.mode ?? ""),
    lines(lock.holders.map(holder), lock.holderCount),
    lines(lock.waiters, lock.waiterCount),
  ]);
  /** @type {Column[]} */
  const columns = [
    ["Lock", "lead"],
    ["Mode", "plain"],
    ["Held by", "mono owners"],
    ["Waiting", "mono"],
  ];
  const note = `${hasMore ? `the first ${locks.length}, ` : ""}most waiters first`;
  return [
    list(
      columns,
      rows,
      locks.map(({ name }) => name.text),
    ),
    note,
  ];
}

/**
 * Fills cards from the answer to one request, unless the last one is still under way.
 * @template T
 * @param {string} path
 * @param {string[]} ids
 * @param {(answer: T) => Card[]} show
 */
async function fill(path, ids, show) {
  const own = asking;
  if (own.has(path)) return;
  own.add(path);
  const cards = await ask(path, { db: db ?? "0" }).then(
    (answer) => show(/** @type {T} */ (answer)),
    (error) => ids.map(() => /** @type {Card} */ ([empty(explain(error))])),
  );
  own.delete(path);
  if (own !== asking) return;
  for (const [index, [content, note]] of cards.entries()) {
    const id = ids[index] ?? "";
    refresh(box(id), content);
    refresh(box(`${id}-note`), new Text(note ?? ""));
  }
}

export function forgetLoad() {
  [db, asking, database.value] = [null, new Set(), "0"];
}

export function showLoad() {
  const wanted = place().query.get("db") ?? "0";
  if (wanted !== db) {
    [db, asking, database.value] = [wanted, new Set(), wanted];
    for (const element of box("load").querySelectorAll("[data-filled]")) element.replaceChildren();
  }
  chosenOrder();
  fill("hot-keys", ["hot-keys"], (/** @type {Heat | null} */ heat) => [hotKeys(heat)]);
  fill("survey", ["prefixes", "biggest"], memory);
  fill("locks", ["locks"], (/** @type {Parameters<typeof heldLocks>[0]} */ answer) => [heldLocks(answer)]);
}
