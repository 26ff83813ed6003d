// The list of connections.

import { ask, explain } from "./api.js";
import { box, empty, find, make, offer, refresh, table } from "./dom.js";
import { bytes, count, span, visible, whole } from "./format.js";

/** @typedef {{ total: number, clients: import("./api.js").Info[] }} Clients */

/** @type {Record<string, string | undefined>} */
const STATES = {
  b: "blocked",
  P: "subscriber",
  x: "in MULTI",
  O: "monitor",
  S: "replica",
  M: "primary",
  t: "tracking",
};

const filter = find("client-filter", HTMLInputElement);
let [sort, lastRequest] = ["tot-cmds", 0];

filter.oninput = showClients;
offer(
  box("client-order"),
  [
    ["Busiest", "tot-cmds"],
    ["Largest", "tot-mem"],
    ["Longest idle", "idle"],
    ["Newest", "id"],
  ],
  sort,
  (field) => {
    sort = field;
    showClients();
  },
);

/** @param {Clients} answer */
function list({ clients }) {
  if (clients.length === 0) return empty(filter.value ? "No client matches." : "No client is connected.");
  const rows = clients.map((client) => [
    String(client.id),
    String(client.addr),
    [client.name, client["lib-name"] && `(${client["lib-name"]})`].filter(Boolean).join(" "),
    visible(String(client.user)),
    String(client.db),
    make(
      "span",
      "",
      ...[...String(client.flags)].flatMap((flag) => (STATES[flag] ? [make("span", "badge", STATES[flag]), " "] : [])),
    ),
    client.cmd === "NULL" ? "" : String(client.cmd).replace("|", " ").toUpperCase(),
    count(Number(client["tot-cmds"])),
    bytes(Number(client["tot-mem"])),
    span(Number(client.idle)),
    span(Number(client.age)),
  ]);
  return table(
    [
      ["Id"],
      ["Address", "mono"],
      ["Name", "wide"],
      ["User"],
      ["DB", "right"],
      ["State"],
      ["Last command", "mono"],
      ["Commands", "right"],
      ["Memory", "right"],
      ["Idle", "right"],
      ["Age", "right"],
    ],
    rows,
  );
}

export async function showClients() {
  const request = ++lastRequest;
  const [content, summary] = await ask("clients", { filter: filter.value, sort }).then(
    (json) => {
      const answer = /** @type {Clients} */ (json);
      return /** @type {const} */ ([list(answer), `${whole(answer.clients.length)} of ${whole(answer.total)} shown`]);
    },
    (error) => /** @type {const} */ ([empty(explain(error)), ""]),
  );
  if (request !== lastRequest) return;
  refresh(box("client-list"), content);
  box("client-count").textContent = summary;
}
