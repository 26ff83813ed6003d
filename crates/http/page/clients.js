// The list of connections.

import { ask, explain } from "./api.js";
import { box, empty, find, list, make, offer, refresh } from "./dom.js";
import { bytes, count, span, visible, whole } from "./format.js";
import { place, remember } from "./place.js";

/** @typedef {{ total: number, clients: (import("./api.js").Info & { states: string[] })[] }} Clients */

const filter = find("client-filter", HTMLInputElement);
let lastRequest = 0;

filter.oninput = () => remember({ filter: filter.value || null });
const chosenOrder = offer(box("client-order"), "sort", "tot-cmds", [
  ["Busiest", "tot-cmds"],
  ["Largest", "tot-mem"],
  ["Longest idle", "idle"],
  ["Newest", "id"],
]);

/** @param {Clients} answer */
function showList({ clients }) {
  if (clients.length === 0) return empty(filter.value ? "No client matches." : "No client is connected.");
  const rows = clients.map((client) => [
    String(client.id),
    String(client.addr),
    [client.name, client["lib-name"] && `(${client["lib-name"]})`].filter(Boolean).join(" "),
    visible(String(client.user)),
    String(client.db),
    client.states.length ? make("span", "", ...client.states.flatMap((it) => [make("span", "badge", it), " "])) : "",
    String(client.command),
    count(Number(client["tot-cmds"])),
    bytes(Number(client["tot-mem"])),
    span(Number(client.idle)),
    span(Number(client.age)),
  ]);
  return list(
    [
      ["Id"],
      ["Address", "mono plain"],
      ["Name", "lead"],
      ["User"],
      ["DB", "right"],
      ["State", "plain"],
      ["Last command", "mono"],
      ["Commands", "right"],
      ["Memory", "right"],
      ["Idle", "right"],
      ["Age", "right"],
    ],
    rows,
    clients.map(({ id }) => String(id)),
  );
}

export async function showClients() {
  const [request, wanted] = [++lastRequest, place().query.get("filter") ?? ""];
  if (filter.value !== wanted) filter.value = wanted;
  const [content, summary] = await ask("clients", { filter: wanted, sort: chosenOrder() }).then(
    (json) => {
      const answer = /** @type {Clients} */ (json);
      const shown = `${whole(answer.clients.length)} of ${whole(answer.total)} shown`;
      return /** @type {const} */ ([showList(answer), shown]);
    },
    (error) => /** @type {const} */ ([empty(explain(error)), ""]),
  );
  if (request !== lastRequest) return;
  refresh(box("client-list"), content);
  refresh(box("client-count"), new Text(summary));
}

export function forgetClients() {
  filter.value = "";
}
