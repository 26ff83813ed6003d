// The other servers: replicas and their lag, who serves which slots, and what a sentinel watches.

import { box, draw, empty, list, make, refresh, stateBadge } from "./dom.js";
import { bytes, percent, span, visible, whole } from "./format.js";

/** @typedef {{ address: string, state: string, silence: number | null, behind: number | null }} Link */
/** @typedef {{ address: string, isThis: boolean, state: string }} ClusterNode */
/** @typedef {{ slots: [first: number, last: number][], nodes: [ClusterNode, ...ClusterNode[]] }} Shard */
/** @typedef {[answering: number, all: number]} Share */
/** @typedef {{ name: string, address: string, state: string, replicas: Share, sentinels: Share, needed: number }} Watched */

const SLOTS = 16384;
const TONES = [1, 2, 4, 3, 5];

/**
 * @param {Link | null} primary
 * @param {Link[]} replicas
 */
export function showReplication(primary, replicas) {
  const links = [...(primary ? [primary] : []), ...replicas.toSorted((a, b) => a.address.localeCompare(b.address))];
  const rows = links.map((link) => [
    link.address,
    link === primary ? "primary" : "replica",
    stateBadge(link.state),
    link.behind === null ? "" : bytes(link.behind),
    link.silence === null ? "" : `${span(link.silence)} ago`,
  ]);
  box("replication-card").hidden = rows.length === 0;
  /** @type {import("./dom.js").Column[]} */
  const columns = [
    ["Address", "mono lead"],
    ["Role", "plain"],
    ["State", "plain"],
    ["Behind by", "right"],
    ["Last heard", "right"],
  ];
  refresh(box("replication"), list(columns, rows));
}

/** @param {Shard} shard */
const size = ({ slots }) => slots.reduce((sum, [first, last]) => sum + last - first + 1, 0);

/** @param {ClusterNode} node */
const name = ({ address, isThis }) => {
  // A node learns its own host from the first one that it meets.
  const shown = address.startsWith(":") && isThis ? location.hostname + address : address;
  return isThis ? `${shown} (this)` : shown;
};

/**
 * @param {boolean} isCluster
 * @param {Shard[] | null} shards
 */
export function showSlots(isCluster, shards) {
  box("cluster-card").hidden = !isCluster;
  const served = shards?.reduce((sum, shard) => sum + size(shard), 0) ?? 0;
  const summary = shards ? `${whole(served)} of ${whole(SLOTS)} assigned` : "";
  refresh(box("slot-summary"), make("span", served < SLOTS ? "problem" : "", summary));
  if (!shards) return refresh(box("cluster"), empty("This user may not run CLUSTER SHARDS."));

  const map = draw("svg", {
    class: "slots",
    viewBox: `0 0 ${SLOTS} 1`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": "Slot map",
  });
  const rows = shards.map((shard, index) => {
    const [primary, ...replicas] = shard.nodes;
    const tone = ["unreachable", "failed"].includes(primary.state) ? "tone-0" : `tone-${TONES[index % TONES.length]}`;
    for (const [first, last] of shard.slots) {
      const title = draw("title", {}, `${first}–${last}: ${name(primary)}`);
      map.append(draw("rect", { x: first, width: last - first + 1, height: 1, class: tone }, title));
    }
    const followers = replicas.map((node) =>
      make("div", "", name(node), ...(node.state === "online" ? [] : [" ", stateBadge(node.state)])),
    );
    return [
      make("span", `swatch ${tone}`, name(primary)),
      stateBadge(primary.state),
      percent(size(shard) / SLOTS),
      followers.length ? make("div", "", ...followers) : "none",
    ];
  });
  /** @type {import("./dom.js").Column[]} */
  const columns = [
    ["Primary", "mono lead"],
    ["State", "plain"],
    ["Slots", "right"],
    ["Replicas", "mono"],
  ];
  refresh(box("cluster"), map, list(columns, rows));
}

/** @param {Share} share */
const answering = ([some, all]) => make("span", some < all ? "problem" : "", `${some} of ${all}`);

/**
 * @param {boolean} isSentinel
 * @param {Watched[] | null} primaries
 */
export function showWatched(isSentinel, primaries) {
  box("watched-card").hidden = !isSentinel;
  if (!primaries) return refresh(box("watched"), empty("This user may not run SENTINEL MASTERS."));
  const rows = primaries.map((primary) => [
    visible(primary.name),
    primary.address,
    stateBadge(primary.state),
    answering(primary.replicas),
    answering(primary.sentinels),
    String(primary.needed),
  ]);
  /** @type {import("./dom.js").Column[]} */
  const columns = [
    ["Name", "lead"],
    ["Primary", "mono plain"],
    ["State", "plain"],
    ["Replicas up", "right"],
    ["Sentinels up", "right"],
    ["Needed for a failover", "right"],
  ];
  refresh(box("watched"), rows.length ? list(columns, rows) : empty("This sentinel watches no primary."));
}
