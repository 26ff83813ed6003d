// The key that is open in the key browser, with its value. It is read again every second.

import { Refusal, ask, explain } from "./api.js";
import { box, empty, facts, make, refresh, table } from "./dom.js";
import { bytes, clipped, keyName, lifetime, whole } from "./format.js";
import { showSeries } from "./series.js";
import { showTree } from "./tree.js";

/** @typedef {import("./format.js").Clipped} Clipped */
/** @typedef {{ name: Clipped, id: string | null, type: string, length: number | null, bytes: number | null, ttl: number | null }} Key */
/** @typedef {{ columns: string[], rows: Clipped[][] }} Table */
/** @typedef {Clipped | Table | { nodes: import("./tree.js").TreeNode[] } | import("./series.js").Series} Value */
/** @typedef {{ key: Key, value: Value | null, cutShort: boolean }} Look */

/** The names that TYPE gives, with those for people. */
export const TYPES = new Map([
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
  ["vectorset", "vector set"],
  ["trietype0", "suggestions"],
]);

/** @param {string} type */
export const typeBadge = (type) =>
  make("span", `badge tone-${([...TYPES.keys()].indexOf(type) + 1) % 6}`, TYPES.get(type) ?? type);

/** @typedef {{ db: string, id: string, isAsking: boolean, shown: string }} OpenKey */
/** @type {OpenKey | null} */
let open = null;

/** @param {string} text */
const notice = (text) => make("p", "footer note", text);

/**
 * @param {Key} key
 * @param {Table} value
 */
function showTable(key, value) {
  const rows = value.rows.map((row) => row.map((cell) => clipped(cell, true)));
  const columns = value.columns.map((heading) => /** @type {[string, string]} */ ([heading, "mono wrap"]));
  const list = make("div", "scroll", table(columns, rows));
  const shown = key.type === "stream" ? new Set(rows.map(([id]) => id)).size : rows.length;
  // A sketch does not keep its items, and lists its properties in their place.
  const isWhole = value.columns[0] === "property" || shown >= (key.length ?? 0);
  return isWhole ? [list] : [list, notice(`${whole(shown)} of ${whole(key.length)} shown`)];
}

/** @param {Look} look */
function showValue({ key, value, cutShort }) {
  if (!value) return [empty("This user may not read the value.")];
  if ("text" in value) return [make("pre", "scroll", clipped(value, true))];
  if ("nodes" in value) return showTree(value.nodes);
  if ("samples" in value) {
    const cut = notice(`Only the first ${value.details.length} properties are shown.`);
    return [...showSeries(value, key.length ?? 0), ...(cutShort ? [cut] : [])];
  }
  const cut = notice(`Only the first ${value.rows.length} fields of this entry are shown.`);
  return [...showTable(key, value), ...(cutShort ? [cut] : [])];
}

/** @param {OpenKey} own */
async function read(own) {
  own.isAsking = true;
  const answer = await ask("key", { db: own.db, id: own.id }).then(
    (look) => /** @type {Look} */ (look),
    (/** @type {unknown} */ error) => ({ error }),
  );
  own.isAsking = false;
  if (open !== own) return;
  /** @type {[string, import("./dom.js").Content][]} */
  const summary = [["Database", own.db]];
  if ("error" in answer) {
    const isGone = answer.error instanceof Refusal && answer.error.status === 404;
    const gone = `This key ${box("key-name").textContent ? "has gone" : "does not exist"}.`;
    refresh(box("key-value"), empty(isGone ? gone : explain(answer.error)));
    own.shown = "";
  } else {
    const { key, value } = answer;
    refresh(box("key-name"), new Text(keyName(key.name)));
    summary.push(["Type", typeBadge(key.type)], ["Length", whole(key.length)]);
    summary.push(["Memory", bytes(key.bytes)], ["TTL", lifetime(key.ttl)]);
    const shown = JSON.stringify([value, key.length]);
    // A chart has handlers that hold its samples, so it cannot be updated in place.
    if (shown !== own.shown && value && "samples" in value) box("key-value").replaceChildren();
    if (shown !== own.shown) refresh(box("key-value"), ...showValue(answer));
    own.shown = shown;
  }
  const isFirst = !box("key-facts").hasChildNodes();
  refresh(box("key-facts"), ...facts(summary));
  if (isFirst) box("key").scrollIntoView({ block: "nearest" });
}

export function closeKey() {
  open = null;
  box("keys").classList.remove("opened");
  box("key-name").replaceChildren();
  box("key-facts").replaceChildren();
  box("key-value").replaceChildren(empty("Choose a key to see its value."));
}

/**
 * @param {string} db
 * @param {string | null} id
 */
export function showKey(db, id) {
  if (open && (open.db !== db || open.id !== id)) closeKey();
  if (id === null) return;
  if (!open) box("key-value").replaceChildren(empty("Reading…"));
  open ??= { db, id, isAsking: false, shown: "" };
  box("keys").classList.add("opened");
  if (!open.isAsking) read(open);
}
