// Figures for people. A missing one is a dash.

/** @typedef {(value: number | null) => string} Format */

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/**
 * @param {number} step
 * @param {string[]} units
 * @returns {Format}
 */
function scaled(step, units) {
  return (value) => {
    if (value === null || Number.isNaN(value)) return "–";
    let [rest, index] = [value, 0];
    for (; rest >= 999.5 && index + 1 < units.length; index++) rest /= step;
    return `${threeDigits.format(rest)}${units[index]}`;
  };
}

export const count = scaled(1000, ["", "k", "M", "G"]);
export const bytes = scaled(1024, [" B", " KB", " MB", " GB", " TB"]);
export const micros = scaled(1000, [" µs", " ms", " s"]);

/** @type {Format} */
export const whole = (value) => (value === null ? "–" : Math.round(value).toLocaleString("en"));

/** @type {Format} */
export const percent = (share) => (share === null ? "–" : `${Math.round(share * 1000) / 10}%`);

/** @param {number} seconds */
export function span(seconds) {
  const [days, hours, minutes] = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor);
  if (days) return `${days}d ${hours}h`;
  if (hours) return `${hours}h ${minutes}m`;
  return `${minutes ? `${minutes}m ` : ""}${Math.floor(seconds % 60)}s`;
}

/** @param {number | null} ms Negative for a key that does not expire. */
export const lifetime = (ms) => (ms === null ? "–" : ms < 0 ? "none" : ms < 1000 ? `${ms}ms` : span(ms / 1000));

/** @param {number} unixMs */
export const clock = (unixMs) => new Date(unixMs).toLocaleTimeString("en-GB");

/**
 * Shows the characters that would otherwise hide, or reorder their neighbours. Tabs and line ends stay in a `block`.
 * @param {string} text
 */
export function visible(text, block = false) {
  return text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (character) => {
    if (block && "\t\r\n".includes(character)) return character;
    const code = character.charCodeAt(0);
    return code < 0x80 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u{${code.toString(16)}}`;
  });
}

/** @typedef {{ text: string, more: number }} Clipped The start of a text, and how many bytes follow. */

/** @param {Clipped} start */
export const clipped = ({ text, more }, block = false) =>
  visible(text, block) + (more ? `… (${bytes(more)} more)` : "");

/** @param {Clipped} name */
export const keyName = (name) => clipped(name) || '""';
