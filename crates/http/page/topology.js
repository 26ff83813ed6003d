// Replicas and their lag, and who serves which slots.

import { box, draw, empty, make, refresh, table } from "./dom.js";
import { bytes, percent, span, whole } from "./format.js";

/** @typedef {import("./api.js").Info} Info */
/** @typedef {{ id: string, endpoint: string, port?: number, "tls-port"?: number, role: string, health: string }} Member */
/** @typedef {{ slots: number[], nodes: Member[] }} Shard */

const SLOTS = 16384;
const TONES = [1, 2, 3, 4, 5, 0];

/**
 * @param {string} text
 * @param {boolean} isWell
 */
const state = (text, isWell) => make("span", `badge tone-${isWell ? 2 : 0}`, text);

/**
 * @param {Info} info
 * @param {import("./api.js").Groups} replicas
 * @param {import("./api.js").Groups} members Those of the server's group, which INFO lists as replicas too.
 */
export function showReplication(info, replicas, members) {
  const addresses = new Set(Object.values(members).map(({ address }) => String(address).replace(/[[\]]/g, "")));
  const others = Object.values(replicas).filter(({ ip, port }) => !addresses.has(`${ip}:${port}`));
  const rows = others.map((replica) => [
    "replica",
    `${replica.ip}:${replica.port}`,
    state(String(replica.state), replica.state === "online"),
    bytes(Math.max(0, Number(info.master_repl_offset) - Number(replica.offset))),
    `${span(Number(replica.lag))} ago`,
  ]);
  if (info.master_host && !info.group_state) {
    const [isUp, silence] = [info.master_link_status === "up", Number(info.master_last_io_seconds_ago)];
    const link = isUp ? "online" : info.master_sync_in_progress === 1 ? "syncing" : "down";
    rows.unshift([
      "primary",
      `${info.master_host}:${info.master_port}`,
      state(link, isUp),
      "",
      silence >= 0 ? `${span(silence)} ago` : "–",
    ]);
  }
  box("replication-card").hidden = rows.length === 0;
  refresh(
    box("replication"),
    table([["Role"], ["Address", "mono wide"], ["State"], ["Behind by", "right"], ["Last heard", "right"]], rows),
  );
}

/**
 * @param {Shard} shard
 * @returns {[first: number, last: number][]}
 */
const ranges = ({ slots }) => slots.flatMap((first, index) => (index % 2 ? [] : [[first, slots[index + 1] ?? first]]));

/** @param {Shard} shard */
const size = (shard) => ranges(shard).reduce((sum, [first, last]) => sum + last - first + 1, 0);

/** @param {Member | undefined} node */
const address = (node) => (node ? `${node.endpoint}:${node.port ?? node["tls-port"]}` : "");

/**
 * @param {boolean} isCluster
 * @param {Shard[] | null} shards
 * @param {string | null} self
 */
export function showSlots(isCluster, shards, self) {
  box("cluster-card").hidden = !isCluster;
  const served = shards?.reduce((sum, shard) => sum + size(shard), 0) ?? 0;
  box("slot-summary").textContent = shards ? `${whole(served)} of ${whole(SLOTS)} assigned` : "";
  if (!shards) return refresh(box("cluster"), empty("This user may not run CLUSTER SHARDS."));

  const map = draw("svg", {
    class: "slots",
    viewBox: `0 0 ${SLOTS} 1`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": "Slot map",
  });
  const rows = shards.map((shard, index) => {
    const [tone, [primary, ...replicas]] = [`tone-${TONES[index % TONES.length]}`, shard.nodes];
    for (const [first, last] of ranges(shard)) {
      const attributes = {
        x: first,
        width: last - first + 1,
        height: 1,
        class: primary?.health === "fail" ? `${tone} failed` : tone,
      };
      map.append(draw("rect", attributes, draw("title", {}, `${first}–${last}: ${address(primary)}`)));
    }
    const name = (/** @type {Member} */ node) => `${address(node)}${node.id === self ? " (this)" : ""}`;
    return [
      make("span", `swatch ${tone}`, primary ? name(primary) : ""),
      state(primary?.health ?? "", primary?.health === "online"),
      percent(size(shard) / SLOTS),
      replicas.map((node) => (node.health === "online" ? name(node) : `${name(node)} (${node.health})`)).join(", ") ||
        "none",
    ];
  });
  refresh(
    box("cluster"),
    map,
    table([["Primary", "mono"], ["State"], ["Slots", "right"], ["Replicas", "mono wide"]], rows),
  );
}
