// The key browser.

import { ask, explain } from "./api.js";
import { box, empty, facts, find, make, refresh, table } from "./dom.js";
import { bytes, clipped, span, whole } from "./format.js";
import { showSeries } from "./series.js";
import { showTree } from "./tree.js";

/** @typedef {import("./format.js").Clipped} Clipped */
/** @typedef {{ name: Clipped, id: string | null, type: string, length: number | null, bytes: number | null, ttl: number | null }} Key */
/** @typedef {{ columns: string[], rows: Clipped[][] }} Table */
/** @typedef {Clipped | Table | { nodes: import("./tree.js").TreeNode[] } | import("./series.js").Series} Value */

/** The names that TYPE gives, with those for people. */
const TYPES = new Map([
  ["string", "string"],
  ["hash", "hash"],
  ["list", "list"],
  ["set", "set"],
  ["zset", "sorted set"],
  ["stream", "stream"],
  ["array", "array"],
  ["ReJSON-RL", "JSON"],
  ["TSDB-TYPE", "time series"],
  ["MBbloom--", "Bloom filter"],
  ["MBbloomCF", "cuckoo filter"],
  ["CMSk-TYPE", "count-min sketch"],
  ["TopK-TYPE", "top-k list"],
  ["TDIS-TYPE", "t-digest"],
]);

/** A search pauses once it has found this many more keys. */
const PAGE_KEYS = 100;

const [pattern, database] = [find("pattern", HTMLInputElement), find("db", HTMLInputElement)];
const type = find("type", HTMLSelectElement);

/** @typedef {{ query: Record<string, string>, cursor: number, keys: Key[] }} Search */
/** @type {Search | null} */
let search = null;
/** @type {Key | null} */
let chosen = null;

type.append(new Option("All types", ""), ...[...TYPES].map(([name, label]) => new Option(label, name)));
type.onchange = startSearch;
database.onchange = startSearch;
box("more").onclick = () => search && continueSearch(search);
box("search").onsubmit = (event) => {
  event.preventDefault();
  startSearch();
};

/** @param {Key} key */
const badge = (key) =>
  make("span", `badge tone-${([...TYPES.keys()].indexOf(key.type) + 1) % 6}`, TYPES.get(key.type) ?? key.type);

/** @param {Key} key */
const lifetime = ({ ttl }) => (ttl === null ? "–" : ttl < 0 ? "none" : ttl < 1000 ? `${ttl}ms` : span(ttl / 1000));

function startSearch() {
  const query = { pattern: pattern.value || "*", db: database.value, ...(type.value && { type: type.value }) };
  search = { query, cursor: 0, keys: [] };
  continueSearch(search);
}

/** @param {Search} own */
async function continueSearch(own) {
  const [status, goal] = [box("search-status"), own.keys.length + PAGE_KEYS];
  box("more").hidden = true;
  status.textContent = "Searching…";
  try {
    do {
      const step = /** @type {{ cursor: number, keys: Key[] }} */ (
        await ask("keys", { ...own.query, cursor: own.cursor })
      );
      if (search !== own) return;
      own.cursor = step.cursor;
      own.keys.push(...step.keys);
      showList(own);
    } while (own.cursor !== 0 && own.keys.length < goal && !box("keys").hidden);
    status.textContent = `${whole(own.keys.length)} ${own.keys.length === 1 ? "key" : "keys"}${own.cursor ? " so far" : ""}`;
  } catch (error) {
    if (search !== own) return;
    status.textContent = explain(error);
    if (own.keys.length === 0) box("key-list").replaceChildren();
  }
  box("more").hidden = own.cursor === 0;
}

/** @param {Search} own */
function showList({ keys, cursor, query }) {
  const order = new Intl.Collator("en", { numeric: true });
  const rows = keys
    .toSorted((a, b) => order.compare(a.name.text, b.name.text))
    .map((key) => {
      const link = make("button", "link mono", clipped(key.name) || '""');
      link.title = key.id === null ? "This name is too long to open." : link.textContent;
      link.disabled = key.id === null;
      link.onclick = () => {
        for (const other of box("key-list").querySelectorAll(".link")) other.ariaCurrent = String(other === link);
        open(key, query.db ?? "0");
      };
      return [link, badge(key), whole(key.length), bytes(key.bytes), lifetime(key)];
    });
  const list = table([["Key", "wide"], ["Type"], ["Length", "right"], ["Memory", "right"], ["TTL", "right"]], rows);
  box("key-list").replaceChildren(rows.length || cursor ? list : empty("No key matches."));
}

/**
 * @param {Key} key
 * @param {Value | null} value
 */
function showValue(key, value) {
  if (!value) return [empty("This user may not read the value.")];
  if ("text" in value) return [make("pre", "scroll", clipped(value, true))];
  if ("nodes" in value) return showTree(value.nodes);
  if ("samples" in value) return showSeries(value, key.length ?? 0);
  const rows = value.rows.map((row) => row.map((cell) => clipped(cell, true)));
  const list = make(
    "div",
    "scroll",
    table(
      value.columns.map((heading) => [heading, "mono wrap"]),
      rows,
    ),
  );
  const shown = key.type === "stream" ? new Set(rows.map(([id]) => id)).size : rows.length;
  // A sketch does not keep its items, and lists its properties in their place.
  const isWhole = value.columns[0] === "property" || shown >= (key.length ?? 0);
  return isWhole ? [list] : [list, make("p", "footer note", `${whole(shown)} of ${whole(key.length)} shown`)];
}

/**
 * @param {Key} wanted
 * @param {string} db
 */
async function open(wanted, db) {
  chosen = wanted;
  const content = [];
  try {
    const { key, value } = /** @type {{ key: Key, value: Value | null }} */ (
      await ask("key", { db, id: wanted.id ?? "" })
    );
    const summary = facts([
      ["Type", badge(key)],
      ["Length", whole(key.length)],
      ["Memory", bytes(key.bytes)],
      ["TTL", lifetime(key)],
    ]);
    content.push(make("dl", "", ...summary), ...showValue(key, value));
  } catch (error) {
    content.push(empty(explain(error)));
  }
  if (chosen !== wanted) return;
  box("key").replaceChildren(make("h2", "mono wrap", clipped(wanted.name)), ...content);
  // On a narrow screen it lies below the list.
  box("key").scrollIntoView({ block: "nearest" });
}

/** Clears what another user was shown. */
export function forgetKeys() {
  [search, chosen] = [null, null];
  box("key-list").replaceChildren();
  box("key").replaceChildren(empty("Choose a key to see its value."));
}

/** @param {import("./api.js").Groups} databases */
export function showKeys(databases) {
  refresh(
    box("databases"),
    ...Object.entries(databases).map(([db, { keys }]) => new Option(`${whole(Number(keys))} keys`, db)),
  );
  if (!search) startSearch();
}
