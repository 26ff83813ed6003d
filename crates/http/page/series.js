// The latest samples of a time series as a chart, with its settings and labels.

import { draw, empty, make, table } from "./dom.js";
import { clipped, whole } from "./format.js";

/** @typedef {import("./format.js").Clipped} Clipped */
/** @typedef {[time: number, value: number | null]} Sample A value that is not finite is null. */
/** @typedef {{ samples: Sample[], details: Clipped[][] }} Series */

/** A series may count anything. Only times from 2001 to 2286 are taken for dates. */
const isDate = (/** @type {number} */ time) => time >= 1e12 && time < 1e13;

/** Sweden writes dates as ISO 8601 does. */
const moment = (/** @type {number} */ time) => (isDate(time) ? new Date(time).toLocaleString("sv") : String(time));

/** Fewer samples than this get a dot each. */
const MOST_DOTS = 40;

const CHARACTER_WIDTH = 7;

/**
 * The values to draw lines at, with the fewest digits that tell them apart.
 * @param {number} low
 * @param {number} high
 */
function marks(low, high) {
  const values = [...new Set([low, low / 2 + high / 2, high])];
  const labels = (/** @type {number} */ digits) => values.map((value) => String(Number(value.toPrecision(digits))));
  let digits = 4;
  while (digits < 17 && new Set(labels(digits)).size < values.length) digits++;
  return values.map((value, index) => ({ value, label: labels(digits)[index] ?? "" }));
}

/**
 * How far along a range a number lies. Halves keep the widest range finite.
 * @param {number} number
 * @param {number} low
 * @param {number} high
 */
const share = (number, low, high) => (high / 2 > low / 2 ? (number / 2 - low / 2) / (high / 2 - low / 2) : 0.5);

/** @param {Sample[]} samples */
function chart(samples) {
  const [start, end] = [samples[0]?.[0] ?? 0, samples.at(-1)?.[0] ?? 0];
  const values = samples.flatMap(([, value]) => value ?? []);
  const [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 0];
  const lines = marks(low, high);
  const margin = 10 + CHARACTER_WIDTH * Math.max(...lines.map(({ label }) => label.length));

  const [headline, when] = [make("span", ""), make("span", "unit")];
  const plot = draw("svg", { role: "img", "aria-label": `Values from ${low} to ${high} over time` });
  const x = (/** @type {number} */ time) => margin + share(time, start, end) * (plot.clientWidth - margin - 3);

  /** @param {Sample | undefined} pointed */
  function show(pointed) {
    const [time, value] = pointed ?? samples.at(-1) ?? [0, null];
    headline.textContent = String(value ?? "not finite");
    when.textContent = `at ${moment(time)}`;

    const [width, floor] = [plot.clientWidth, plot.clientHeight - 20];
    const y = (/** @type {number} */ value) => floor - share(value, low, high) * (floor - 6);
    let [curve, isBroken] = ["", true];
    const dots = [];
    for (const [time, value] of samples) {
      if (value !== null) {
        curve += `${isBroken ? "M" : "L"}${x(time).toFixed(1)} ${y(value).toFixed(1)}h0`;
        if (samples.length < MOST_DOTS) dots.push(draw("circle", { class: "dot", cx: x(time), cy: y(value), r: 2.5 }));
      }
      isBroken = value === null;
    }
    plot.replaceChildren(
      ...lines.flatMap(({ value, label }) => [
        draw("path", { class: "grid", d: `M${margin} ${y(value)}H${width}` }),
        draw("text", { x: margin - 8, y: y(value), dy: 4, "text-anchor": "end" }, label),
      ]),
      draw("text", { x: margin, y: floor + 18 }, moment(start)),
      draw("text", { x: width, y: floor + 18, "text-anchor": "end" }, moment(end)),
      draw("path", { class: "line", d: curve }),
      ...dots,
      ...(pointed ? [draw("path", { class: "cursor", d: `M${x(time)} 0V${floor}` })] : []),
    );
  }

  plot.onpointerleave = () => show(undefined);
  plot.onpointermove = ({ clientX }) => {
    const place = clientX - plot.getBoundingClientRect().left;
    const distances = samples.map(([time]) => Math.abs(x(time) - place));
    show(samples[distances.indexOf(Math.min(...distances))]);
  };
  new ResizeObserver(() => plot.clientWidth > 0 && show(undefined)).observe(plot);
  return make("div", "chart series tone-1", make("p", "headline", headline, when), plot);
}

/**
 * @param {Series} series
 * @param {number} length How many samples it has in all.
 */
export function showSeries({ samples, details }, length) {
  const notice = `Only the latest ${whole(samples.length)} of ${whole(length)} samples are shown.`;
  const rows = details.map((pair) => pair.map((cell) => clipped(cell)));
  const columns = ["property", "value"].map((heading) => /** @type {[string, string]} */ ([heading, "mono wrap"]));
  return [
    samples.length ? chart(samples) : empty("This series has no samples."),
    ...(samples.length < length ? [make("p", "note", notice)] : []),
    make("div", "scroll", table(columns, rows)),
  ];
}
