// The key browser's search, and its list. The rows in view are read again every second.

import { Refusal, ask, explain } from "./api.js";
import { box, empty, find, list, make, refresh } from "./dom.js";
import { bytes, clock, keyName, lifetime, whole } from "./format.js";
import { place, remember } from "./place.js";
import { TYPES, closeKey, showKey, typeBadge } from "./value.js";

/** @typedef {import("./value.js").Key & { isGone?: boolean }} Key */
/** @typedef {{ db: string, pattern: string, type?: string }} Query */
/** @typedef {{ query: Query, cursor: number, keys: Key[], isUpdating: boolean, isPutOff: boolean }} Search */

/** A search pauses once it has found this many more keys. The server updates at most as many at once. */
const PAGE_KEYS = 100;

/** The ids of one request, which must fit into its head. */
const LONGEST_IDS = 12_000;

const [pattern, database] = [find("pattern", HTMLInputElement), find("db", HTMLInputElement)];
const type = find("type", HTMLSelectElement);
const order = new Intl.Collator("en", { numeric: true });

/** @type {Search | null} */
let search = null;

function submit() {
  if (!database.reportValidity()) return;
  search = null;
  const db = String(database.valueAsNumber);
  remember({ db: db === "0" ? null : db, pattern: pattern.value || null, type: type.value || null, key: null });
}

type.append(new Option("All types", ""), ...[...TYPES].map(([name, label]) => new Option(label, name)));
type.onchange = submit;
database.onchange = submit;
box("search").onsubmit = (event) => {
  event.preventDefault();
  submit();
};
box("more").onclick = () => search && continueSearch(search);
box("key-list").onclick = ({ target }) => {
  if (target instanceof HTMLButtonElement) remember({ key: target.value }, true);
};
box("close-key").onclick = () => {
  const chosen = box("key-list").querySelector("[aria-current=true]");
  remember({ key: null });
  chosen?.scrollIntoView({ block: "center" });
};

/** @param {Query} query */
function startSearch(query) {
  [database.value, pattern.value, type.value] = [query.db, place().query.get("pattern") ?? "", query.type ?? ""];
  search = { query, cursor: 0, keys: [], isUpdating: false, isPutOff: false };
  clearList();
  box("key-list-title").append(`Database ${query.db}`, make("span", "note", `searched at ${clock(Date.now())}`));
  continueSearch(search);
}

/** @param {Search} own */
async function continueSearch(own) {
  const [status, goal] = [box("search-status"), own.keys.length + PAGE_KEYS];
  box("more").hidden = true;
  if (!own.isPutOff) status.textContent = "Searching…";
  own.isPutOff = false;
  try {
    do {
      const step = /** @type {{ cursor: number, keys: Key[] }} */ (
        await ask("keys", { ...own.query, cursor: own.cursor })
      );
      if (search !== own) return;
      own.cursor = step.cursor;
      own.keys = [...own.keys, ...step.keys].sort((a, b) => order.compare(a.name.text, b.name.text));
      showList(own);
    } while (own.cursor !== 0 && own.keys.length < goal && !box("keys").hidden);
    status.textContent = `${whole(own.keys.length)} ${own.keys.length === 1 ? "key" : "keys"}${own.cursor ? " so far" : ""}`;
  } catch (error) {
    if (search !== own) return;
    status.textContent = explain(error);
    own.isPutOff = !(error instanceof Refusal) || error.status === 503;
  }
  box("more").hidden = own.cursor === 0 || own.isPutOff;
}

/** @param {Key} key */
function row(key) {
  const link = make("button", `link mono${key.isGone ? " gone" : ""}`, keyName(key.name));
  link.value = key.id ?? "";
  link.disabled = key.id === null;
  link.ariaCurrent = String(key.id !== null && key.id === place().query.get("key"));
  if (key.id === null) link.title = "This name is too long to open.";
  if (key.isGone) return [link, make("span", "badge", "gone"), "", "", ""];
  return [link, typeBadge(key.type), whole(key.length), bytes(key.bytes), lifetime(key.ttl)];
}

/** @type {import("./dom.js").Column[]} */
const COLUMNS = [
  ["Key", "lead"],
  ["Type", "plain"],
  ["Length", "right"],
  ["Memory", "right"],
  ["TTL", "right"],
];

/** @param {Search} own */
function showList({ keys, cursor }) {
  const ids = keys.map(({ id, name }) => id ?? name.text);
  refresh(box("key-list"), keys.length || cursor ? list(COLUMNS, keys.map(row), ids) : empty("No key matches."));
}

/** @param {Search} own */
function keysInView({ keys }) {
  const frame = box("key-list").getBoundingClientRect();
  const [top, bottom] = [Math.max(frame.top, 0), Math.min(frame.bottom, innerHeight)];
  const rows = box("key-list").querySelectorAll("tbody tr");
  return keys.flatMap((key, index) => {
    const [element, bounds] = [rows[index], rows[index]?.getBoundingClientRect()];
    return element && bounds && key.id !== null && bounds.bottom > top && bounds.top < bottom ? [{ key, element }] : [];
  });
}

/** @param {Search} own */
async function updateList(own) {
  own.isUpdating = true;
  let problem = "";
  try {
    for (const left = keysInView(own); left.length > 0;) {
      let length = 0;
      const fitting = left.findIndex(({ key }) => (length += (key.id ?? "").length + 3) > LONGEST_IDS);
      const batch = left.splice(0, Math.min(fitting < 0 ? Infinity : fitting, PAGE_KEYS));
      const ids = batch.map(({ key }) => key.id).join();
      const found = /** @type {(Key | null)[]} */ (await ask("facts", { db: own.query.db, ids }));
      if (search !== own) return;
      for (const [index, { key, element }] of batch.entries()) {
        Object.assign(key, found[index], { isGone: !found[index] });
        refresh(element, ...list(COLUMNS, [row(key)]).querySelectorAll("td"));
      }
    }
  } catch (error) {
    if (search !== own) return;
    problem = `This list is out of date. ${explain(error)}`;
  }
  box("key-list-problem").textContent = problem;
  own.isUpdating = false;
}

function clearList() {
  for (const id of ["key-list-title", "key-list-problem", "key-list", "search-status"]) box(id).replaceChildren();
  box("more").hidden = true;
}

export function forgetKeys() {
  search = null;
  find("search", HTMLFormElement).reset();
  clearList();
  closeKey();
}

export function showKeys() {
  const { query: wanted } = place();
  const [kind, id] = [wanted.get("type"), wanted.get("key")];
  const query = { db: wanted.get("db") ?? "0", pattern: wanted.get("pattern") ?? "*", ...(kind && { type: kind }) };
  if (!search || JSON.stringify(query) !== JSON.stringify(search.query)) startSearch(query);
  else if (search.isPutOff) continueSearch(search);
  else if (!search.isUpdating) updateList(search);
  for (const link of box("key-list").querySelectorAll("button")) {
    link.ariaCurrent = String(!link.disabled && link.value === id);
  }
  showKey(query.db, id);
}
