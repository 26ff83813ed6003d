// The first page: charts, and the commands that are busy or slow.

import { Chart } from "./chart.js";
import { bar, box, empty, facts, list, make, offer, refresh } from "./dom.js";
import { bytes, clipped, clock, count, micros, percent, span, whole } from "./format.js";

/** @typedef {import("./api.js").Info} Info */
/** @typedef {import("./chart.js").Sample} Sample */
/** @typedef {{ id: number, time: number, micros: number, words: import("./format.js").Clipped[], address: string, name: string }} SlowCommand */

const HOUR_MS = 3_600_000;
const BUSY_WINDOW_MS = 10_000;

/**
 * @param {string} name
 * @param {string} label
 * @param {number} tone
 * @returns {import("./chart.js").Series}
 */
const figure = (name, label, tone) => ({ label, tone, of: (sample) => sample[name] });

/** @param {Sample} sample */
const hitRate = ({ hits, misses }) => (hits || misses ? (hits ?? 0) / ((hits ?? 0) + (misses ?? 0)) : null);

/** @type {import("./chart.js").Spec[]} */
const SPECS = [
  {
    title: "Throughput",
    unit: "commands/s",
    format: count,
    series: [figure("commands", "all", 0), figure("errors", "errors", 3)],
  },
  {
    title: "Latency",
    unit: "p99, in the server",
    format: micros,
    logarithmic: true,
    series: [figure("p99", "p99", 1), figure("p50", "median", 2), figure("p999", "p99.9", 4)],
  },
  {
    title: "Memory",
    unit: "in use",
    format: bytes,
    series: [figure("memory", "in use", 4), figure("resident", "resident", 1)],
  },
  { title: "Hit rate", unit: "of reads", format: percent, top: 1, series: [{ label: "", tone: 2, of: hitRate }] },
  { title: "Keys", small: true, format: whole, series: [figure("keys", "", 4)] },
  {
    title: "Expired and evicted",
    unit: "keys/s",
    small: true,
    format: count,
    series: [{ label: "", tone: 3, of: (it) => (it.expired ?? 0) + (it.evicted ?? 0) }],
  },
  { title: "Clients", small: true, format: whole, series: [figure("clients", "", 2)] },
  {
    title: "Network",
    unit: "a second",
    small: true,
    format: bytes,
    series: [{ label: "", tone: 1, of: (it) => (it.input ?? 0) + (it.output ?? 0) }],
  },
  { title: "CPU", unit: "of one core", small: true, format: percent, series: [figure("cpu", "", 0)] },
  { title: "Replication lag", small: true, format: bytes, series: [figure("lag", "", 5)] },
];

/** A sentinel has no data, and reports no memory. */
const OF_SENTINEL = ["Throughput", "Latency", "Clients", "Network", "CPU"];

/** @type {Sample[]} */
let samples = [];
/** @type {{ time: number, era: string, commands: Map<string, Info> }[]} */
let readings = [];
/** @type {number | null} */
let pointer = null;
let [now, spanMs] = [0, 300_000];

const charts = SPECS.map((spec) => {
  const chart = new Chart(spec, (share) => {
    pointer = share;
    drawCharts();
  });
  box(spec.small ? "small-charts" : "main-charts").append(chart.card);
  return chart;
});

const chosenSpan = offer(box("spans"), "minutes", "5", [
  ["1m", "1"],
  ["5m", "5"],
  ["15m", "15"],
  ["1h", "60"],
]);
new ResizeObserver(drawCharts).observe(box("main-charts"));

function drawCharts() {
  const end = samples.at(-1)?.time ?? now;
  // A young server's history fills the width too.
  const start = end - Math.min(spanMs, Math.max(60_000, end - (samples[0]?.time ?? end)));
  const shown = samples.filter(({ time }) => (time ?? 0) >= start);
  const lag = charts.at(-1);
  // A group counts its lag in entries, and has a card for it.
  if (lag) lag.card.hidden = !box("group-card").hidden || shown.every((sample) => sample.lag === null);
  const view = { samples: shown, start, end, pointed: pointer === null ? null : start + pointer * (end - start) };
  for (const chart of charts) chart.show(view);
}

export const latest = () => samples.at(-1);

export function forgetOverview() {
  [samples, readings] = [[], []];
  drawCharts();
}

/** @param {import("./main.js").Overview} overview */
export function record({ now: serverTime, history, commands, era }) {
  now = serverTime;
  const columns = Object.entries(history ?? {});
  const added = (history?.time ?? []).map((_, index) =>
    Object.fromEntries(columns.map(([name, values]) => [name, values[index] ?? null])),
  );
  // Samples from the future are left over from before the server's clock was set back.
  samples = history
    ? [...samples, ...added].filter(({ time }) => (time ?? 0) > now - HOUR_MS && (time ?? 0) <= now)
    : [];
  readings = readings.filter((it) => it.era === era && it.time >= now - BUSY_WINDOW_MS && it.time < now);
  if (era) readings.push({ time: now, era, commands: new Map(Object.entries(commands)) });
}

function busiestCommands() {
  const [first, last] = [readings[0], readings.at(-1)];
  if (!first || !last || first === last) return empty("Measuring…");
  const growth = (/** @type {string} */ name, /** @type {string} */ part) =>
    Number(last.commands.get(name)?.[part]) - Number(first.commands.get(name)?.[part] ?? 0);
  const busy = [...last.commands.keys()]
    .map((name) => ({ name, calls: growth(name, "calls"), time: growth(name, "usec") }))
    .filter(({ calls }) => calls > 0)
    .sort((a, b) => b.time - a.time);
  if (busy.length === 0) return empty("No commands are running.");
  const total = busy.reduce((sum, { time }) => sum + time, 0) || 1;
  const rows = busy.map(({ name, calls, time }) => {
    const rate = (calls * 1000) / (last.time - first.time);
    return [name.replace("|", " ").toUpperCase(), bar(time / total), count(rate), micros(time / calls)];
  });
  return list(
    [
      ["Command", "mono lead"],
      ["Share of time", "right"],
      ["Calls/s", "right"],
      ["Mean", "right"],
    ],
    rows,
    busy.map(({ name }) => name),
  );
}

/** @param {SlowCommand[] | null} slowlog */
function slowCommands(slowlog) {
  if (!slowlog) return empty("This user may not run SLOWLOG GET.");
  if (slowlog.length === 0) return empty("Nothing has taken as long as slowlog-log-slower-than.");
  const rows = slowlog.map(({ time, micros: duration, words, address, name }) => {
    const command = make("span", "brief", words.map((word) => clipped(word)).join(" "));
    command.title = command.textContent;
    const client = make("span", "", make("span", "mono", address), ...(name ? [" ", make("span", "aside", name)] : []));
    return [
      now - time < 24 * HOUR_MS ? clock(time) : `${span((now - time) / 1000)} ago`,
      micros(duration),
      command,
      client,
    ];
  });
  const ids = slowlog.map(({ id }) => String(id));
  return list(
    [
      ["When", "plain"],
      ["Took", "right"],
      ["Command", "mono lead"],
      ["Client", "plain"],
    ],
    rows,
    ids,
  );
}

/**
 * @param {Info} info
 * @returns {[string, string][]}
 */
function settings(info) {
  const limit = Number(info.maxmemory);
  const unsaved = Number(info.rdb_changes_since_last_save);
  // Until the first save, that time is the start. The count of saves is not enough, since CONFIG RESETSTAT zeroes it.
  const age = now / 1000 - Number(info.rdb_last_save_time);
  const hasSaved = Number(info.rdb_saves) > 0 || age < Number(info.uptime_in_seconds) - 1;
  const saved = hasSaved ? `${span(age)} ago` : "not yet";
  /** @type {[string, string][]} */
  const files = [
    ["AOF", info.aof_rewrite_in_progress === 1 ? "rewriting" : info.aof_enabled === 1 ? "on" : "off"],
    ["Snapshot", info.rdb_bgsave_in_progress === 1 ? "saving" : `${saved}, ${count(unsaved)} changes since`],
  ];
  /** @type {[string, string]} */
  const uptime = ["Up", span(Number(info.uptime_in_seconds))];
  if (info.maxmemory === undefined) return [uptime];
  return [
    uptime,
    ["Threads", String(info.threads ?? "")],
    ["Memory limit", limit ? `${bytes(limit)}, ${info.maxmemory_policy}` : "none"],
    // A group's log takes the place of both.
    ...(info.group_state ? [] : files),
  ];
}

/**
 * @param {Info | null} info
 * @param {SlowCommand[] | null} slowlog
 * @param {boolean} isSentinel
 */
export function showOverview(info, slowlog, isSentinel) {
  spanMs = Number(chosenSpan()) * 60_000;
  for (const { card, spec } of charts) card.hidden = isSentinel && !OF_SENTINEL.includes(spec.title);
  box("command-cards").hidden = isSentinel;
  box("no-info").hidden = info !== null;
  box("figures").hidden = info === null;
  refresh(box("facts"), ...facts(info ? settings(info) : []));
  refresh(box("commands"), info ? busiestCommands() : empty("This user may not run INFO."));
  refresh(box("slowlog"), slowCommands(slowlog));
  drawCharts();
}
