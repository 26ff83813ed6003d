// Asks the server once a second while the page is seen, and shows the chosen part of it.

import { Refusal, ask, explain, signIn } from "./api.js";
import { forgetClients, showClients } from "./clients.js";
import { box, find, make, refresh } from "./dom.js";
import { clock, count, visible, whole } from "./format.js";
import { showGroup, showKeySource } from "./group.js";
import { forgetKeys, showKeys } from "./keys.js";
import { forgetLoad, showLoad } from "./load.js";
import { forgetOverview, latest, record, showOverview } from "./overview.js";
import { place } from "./place.js";
import { showReplication, showSlots, showWatched } from "./topology.js";

/** @typedef {{ name: string, impact: string, summary: string, details: string[] }} Problem */

/**
 * A part that the user may not see is null.
 * @typedef {object} Overview
 * @property {number} now
 * @property {string} user
 * @property {string} mode
 * @property {string | null} era Changes when the counters start again.
 * @property {Problem[]} problems The worst first.
 * @property {import("./api.js").Info | null} info
 * @property {import("./api.js").Groups} databases
 * @property {import("./api.js").Groups} commands
 * @property {import("./api.js").Groups} members
 * @property {Record<string, (number | null)[]> | null} history
 * @property {import("./overview.js").SlowCommand[] | null} slowlog
 * @property {import("./topology.js").Link | null} primary
 * @property {import("./topology.js").Link[]} replicas
 * @property {import("./topology.js").Shard[] | null} shards
 * @property {import("./topology.js").Watched[] | null} watched
 */

const PERIOD_MS = 1000;

/** An answer that takes longer is late, and what the page shows is no longer live. */
const PATIENCE_MS = 3000;

const MOST_DETAILS = 6;

/** @type {Record<string, string | undefined>} */
const OUTAGES = { not_ready: "not ready", no_writes: "takes no writes" };

const [user, password] = [find("user", HTMLInputElement), find("password", HTMLInputElement)];
const links = [...find("pages", HTMLElement).querySelectorAll("a")];

/** @type {Overview | null} */
let state = null;
let [isSigningIn, hasTried] = [false, false];
let [timer, lastRequest, heardAt] = [0, 0, 0];

/** @param {Problem} problem */
function banner({ name, impact, summary, details }) {
  const more = details.length > MOST_DETAILS ? [`And ${details.length - MOST_DETAILS} more.`] : [];
  const detail = make("span", "", visible([...details.slice(0, MOST_DETAILS), ...more].join(" ")));
  // Its figures change every second.
  detail.ariaLive = "off";
  const alert = make("p", `alert tone-${impact === "risk" ? 3 : 0}`, make("strong", "", summary), " ", detail);
  alert.dataset.key = name;
  return alert;
}

/**
 * @param {string} status
 * @param {Problem[]} problems
 */
function showStatus(status, problems) {
  box("pulse").dataset.state = status;
  refresh(box("pulse"), new Text(status));
  document.body.classList.toggle("stale", status === "offline" && !isSigningIn);
  refresh(box("alerts"), ...problems.map(banner));
  const rate = status === "live" ? latest()?.commands : null;
  document.title = `${problems.length ? "⚠ " : ""}${typeof rate === "number" ? `${count(rate)}/s · ` : ""}Ruddle ${location.host}`;
}

/** @param {string} summary */
function showOffline(summary) {
  const details = [...(state ? [`What is shown is from ${clock(heardAt)}.`] : []), "The page keeps trying."];
  showStatus("offline", [{ name: "offline", impact: "not_ready", summary, details }]);
}

/** @param {Overview} overview */
function identity({ info, mode, problems }) {
  if (!info) return [];
  const role = mode === "sentinel" ? mode : info.role === "slave" ? "replica" : "primary";
  const place = info.group_state ? `group ${info.group_state}` : mode === "cluster" ? `cluster ${role}` : role;
  const outage = OUTAGES[problems[0]?.impact ?? ""];
  return [
    make("span", "mono", `${location.hostname}:${info.tcp_port}`),
    make("span", "badge tone-1", place),
    ...(outage ? [make("span", "badge tone-0", outage)] : []),
    make("span", "", `v${info.ruddle_version}`),
  ];
}

function show() {
  const isSentinel = state?.mode === "sentinel";
  for (const link of links) link.hidden = isSentinel && "needsData" in link.dataset;
  const chosen = links.find((link) => !link.hidden && link.dataset.page === place().page);
  // So that the way back to this page leads to where it was left.
  if (chosen && location.hash) chosen.hash = location.hash;
  const page = chosen?.dataset.page ?? "overview";
  for (const link of links) {
    link.ariaCurrent = String(link.dataset.page === page);
    box(link.dataset.page ?? "").hidden = isSigningIn || !state || link.dataset.page !== page;
  }
  box("sign-in").hidden = !isSigningIn;
  refresh(box("account"), ...(state ? [new Text(visible(state.user))] : []));
  refresh(box("identity"), ...(state ? identity(state) : []));
  if (!state) return;
  const [info, databases] = [state.info ?? {}, Object.entries(state.databases)];
  refresh(box("databases"), ...databases.map(([db, { keys }]) => new Option(`${whole(Number(keys))} keys`, db)));
  if (page === "keys") {
    showKeySource(info);
    showKeys();
  }
  if (page === "load") showLoad();
  if (page === "clients") showClients();
  if (page === "overview") {
    showGroup(info, state.members);
    showReplication(state.primary, state.replicas);
    showSlots(state.mode === "cluster", state.shards);
    showWatched(isSentinel, state.watched);
    showOverview(state.info, state.slowlog, isSentinel);
  }
}

/** Leaves nothing of what the last user was shown or has typed. */
function forget() {
  for (const element of document.querySelectorAll("[data-filled]")) element.replaceChildren();
  forgetOverview();
  forgetKeys();
  forgetLoad();
  forgetClients();
  for (const link of links) link.hash = link.dataset.page ?? "";
  history.replaceState(null, "", `#${place().page}`);
}

/** @param {string} problem */
function askForPassword(problem) {
  clearTimeout(timer);
  lastRequest++;
  signIn("", "");
  if (state) forget();
  [isSigningIn, state] = [true, null];
  box("sign-in-problem").textContent = problem;
  showStatus("signed out", []);
  show();
  password.focus();
}

async function poll() {
  clearTimeout(timer);
  if (document.hidden) return;
  const request = ++lastRequest;
  timer = setTimeout(() => showOffline("The server does not answer."), PATIENCE_MS);
  const answer = await ask("overview", { since: latest()?.time ?? 0 }).then(
    (overview) => ({ overview: /** @type {Overview} */ (overview) }),
    (/** @type {unknown} */ error) => ({ error }),
  );
  if (request !== lastRequest) return;
  clearTimeout(timer);
  timer = setTimeout(poll, PERIOD_MS);
  if ("overview" in answer) {
    [state, isSigningIn, heardAt, user.value] = [answer.overview, false, Date.now(), ""];
    record(state);
    showStatus("live", state.problems);
    show();
  } else if (answer.error instanceof Refusal && answer.error.status === 401) {
    askForPassword(hasTried ? "The user or the password is wrong." : "");
  } else {
    showOffline(explain(answer.error));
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
