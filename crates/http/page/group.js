// A member's group: who leads, and how each member is.

import { box, empty, facts, list, make, refresh, stateBadge } from "./dom.js";
import { bytes, micros, whole } from "./format.js";

/** @typedef {import("./api.js").Info} Info */
/** @typedef {import("./api.js").Groups} Groups */

/** @param {string | number | undefined} figure */
const known = (figure) => (typeof figure === "number" && figure >= 0 ? figure : null);

/**
 * Says whose keys the key browser shows, unless they are the leader's.
 * @param {Info} info
 */
export function showKeySource(info) {
  box("key-source").hidden = !info.group_state || info.group_is_leader === 1;
  const text = info.group_leader
    ? `These are this follower's own keys: committed, and perhaps a little behind the leader, ${info.group_leader}.`
    : "This member has no leader, so its keys may be far behind the group's.";
  refresh(box("key-source"), new Text(text));
}

/**
 * @param {Info} info
 * @param {Groups} members
 */
export function showGroup(info, members) {
  box("group-card").hidden = !info.group_state;
  if (!info.group_state) return;
  const [median, tail] = [info.group_commit_latency_p50_usec, info.group_commit_latency_p99_usec].map(known);
  const unmeasured = info.group_leader && info.group_is_leader !== 1 ? "shown on the leader" : "–";
  const summary = facts([
    ["Leader", make("span", "mono", String(info.group_leader || "none"))],
    ["Term", whole(known(info.group_term))],
    ["Commit latency", median && tail ? `${micros(median)}, p99 ${micros(tail)}` : unmeasured],
    ["Committed entries", whole(known(info.group_commit_index))],
    ["Log", bytes(known(info.group_log_bytes))],
  ]);
  refresh(box("group-facts"), ...summary);
  const rows = Object.values(members).map(({ address, id, role, health, lag }) => [
    `${address}${id === info.group_node_id ? " (this)" : ""}`,
    make("span", role === "leader" ? "badge tone-1" : "badge", String(role)),
    stateBadge(String(health)),
    whole(known(lag)),
  ]);
  const shown = list(
    [
      ["Member", "mono lead"],
      ["Role", "plain"],
      ["Health", "plain"],
      ["Entries behind", "right"],
    ],
    rows,
  );
  refresh(box("group"), rows.length ? shown : empty("The members are not known yet."));
}
