// Asks the server once a second while the page is seen, and shows the chosen part of it.

import { Refusal, ask, explain, signIn } from "./api.js";
import { showClients } from "./clients.js";
import { box, find, make, refresh } from "./dom.js";
import { count, visible } from "./format.js";
import { groupProblems, showGroup, showKeySource } from "./group.js";
import { forgetKeys, showKeys } from "./keys.js";
import { latest, record, showOverview } from "./overview.js";
import { showReplication, showSlots } from "./topology.js";

/** @typedef {import("./api.js").Info} Info */

/**
 * A part that the user may not see is null.
 * @typedef {object} Overview
 * @property {number} now
 * @property {string} user
 * @property {Info | null} info
 * @property {import("./api.js").Groups} databases
 * @property {import("./api.js").Groups} commands
 * @property {import("./api.js").Groups} replicas
 * @property {import("./api.js").Groups} members
 * @property {Record<string, (number | null)[]> | null} history
 * @property {import("./overview.js").SlowCommand[] | null} slowlog
 * @property {import("./topology.js").Shard[] | null} shards
 * @property {string | null} self
 */

const PERIOD_MS = 1000;
const PAGES = ["overview", "keys", "clients"];

const [user, password] = [find("user", HTMLInputElement), find("password", HTMLInputElement)];

/** @type {Overview | null} */
let state = null;
let [isSigningIn, hasTried] = [false, false];
let [timer, lastRequest] = [0, 0];

/** @param {Overview} overview */
function problems({ info, shards, members }) {
  if (!info) return [];
  const isFull = Number(info.maxmemory) > 0 && Number(info.used_memory) > 0.95 * Number(info.maxmemory);
  const failed = shards?.flatMap(({ nodes }) => nodes).filter(({ health }) => health === "fail").length;
  return [
    info.loading === 1 && `The data is being loaded: ${Math.floor(Number(info.loading_loaded_perc ?? 0))}% so far.`,
    info.aof_last_write_status === "err" && "The AOF cannot be written, so writes are refused. See the server's log.",
    info.rdb_last_bgsave_status === "err" && "The last snapshot failed. See the server's log.",
    info.aof_last_bgrewrite_status === "err" && "The last rewrite of the AOF failed. See the server's log.",
    ...groupProblems(info, members),
    !info.group_state &&
      info.master_link_status === "down" &&
      "This replica is not following its primary, and its data may be old.",
    (info.paused_actions ?? "none") !== "none" && `Clients are paused (${info.paused_actions}).`,
    isFull &&
      info.maxmemory_policy === "noeviction" &&
      "Memory is close to maxmemory, beyond which writes are refused.",
    Number(info.connected_clients) >= 0.95 * Number(info.maxclients) && "Clients are close to maxclients.",
    failed && `${failed} of the cluster's nodes ${failed === 1 ? "has" : "have"} failed.`,
  ].filter((problem) => typeof problem === "string");
}

/**
 * @param {string} status
 * @param {string[]} alerts
 */
function showStatus(status, alerts) {
  box("pulse").dataset.state = status;
  refresh(box("pulse"), new Text(status));
  document.querySelector("main")?.classList.toggle("stale", status === "offline" && !isSigningIn);
  refresh(box("alerts"), ...alerts.map((alert) => make("p", "alert", alert)));
  const rate = status === "live" ? latest()?.commands : null;
  document.title = `${alerts.length ? "⚠ " : ""}${typeof rate === "number" ? `${count(rate)}/s · ` : ""}Ruddle ${location.host}`;
}

/** @param {Info | null} info */
function identity(info) {
  if (!info) return [];
  const role = info.redis_mode === "sentinel" ? "sentinel" : info.role === "slave" ? "replica" : "primary";
  const place = info.group_state ? `group ${info.group_state}` : info.cluster_enabled === 1 ? `cluster ${role}` : role;
  const badge = make("span", "badge tone-1", place);
  return [
    make("span", "mono", `${location.hostname}:${info.tcp_port}`),
    badge,
    make("span", "", `v${info.ruddle_version}`),
  ];
}

function show() {
  const page = PAGES.find((name) => location.hash === `#${name}`) ?? "overview";
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = String(link.getAttribute("href") === `#${page}`);
  for (const name of PAGES) box(name).hidden = isSigningIn || !state || name !== page;
  box("sign-in").hidden = !isSigningIn;
  refresh(box("account"), ...(state && !isSigningIn ? [new Text(visible(state.user))] : []));
  refresh(box("identity"), ...identity(state?.info ?? null));
  if (isSigningIn || !state) return;
  const info = state.info ?? {};
  if (page === "keys") {
    showKeySource(info);
    showKeys(state.databases);
  }
  if (page === "clients") showClients();
  if (page === "overview") {
    showGroup(info, state.members);
    showReplication(info, state.replicas, state.members);
    showSlots(info.cluster_enabled === 1, state.shards, state.self);
    showOverview(state.info, state.slowlog);
  }
}

/** @param {string} problem */
function askForPassword(problem) {
  clearTimeout(timer);
  lastRequest++;
  [isSigningIn, state] = [true, null];
  signIn("", "");
  forgetKeys();
  box("client-list").replaceChildren();
  box("sign-in-problem").textContent = problem;
  showStatus("signed out", []);
  show();
  password.focus();
}

async function poll() {
  clearTimeout(timer);
  if (document.hidden) return;
  const request = ++lastRequest;
  const answer = await ask("overview", { since: latest()?.time ?? 0 }).then(
    (overview) => ({ overview: /** @type {Overview} */ (overview) }),
    (/** @type {unknown} */ error) => ({ error }),
  );
  if (request !== lastRequest) return;
  timer = setTimeout(poll, PERIOD_MS);
  if ("overview" in answer) {
    [state, isSigningIn] = [answer.overview, false];
    record(state.now, state.history, state.commands);
    showStatus("live", problems(state));
    show();
  } else if (answer.error instanceof Refusal && answer.error.status === 401) {
    askForPassword(hasTried ? "The user or the password is wrong." : "");
  } else {
    showStatus("offline", [`${explain(answer.error)} Trying again every second.`]);
  }
}

box("account").onclick = () => askForPassword("");
box("sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn(user.value, password.value);
  [password.value, hasTried] = ["", true];
  poll();
};
addEventListener("hashchange", show);
document.addEventListener("visibilitychange", () => isSigningIn || poll());
poll();
