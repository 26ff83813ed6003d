// Asking the server. The password stays in this variable, and is gone with the page.

let authorization = "";
let session = new AbortController();

export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} reason
   */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/**
 * @param {string} user
 * @param {string} password
 */
export function signIn(user, password) {
  session.abort();
  session = new AbortController();
  const pair = new TextEncoder().encode(`${user}:${password}`);
  authorization = user || password ? `Basic ${btoa(String.fromCharCode(...pair))}` : "";
}

/**
 * A request that was made for an earlier user never ends, so that its answer cannot be shown to the next.
 * @param {string} path
 * @param {Record<string, string | number>} parameters
 * @returns {Promise<unknown>}
 */
export async function ask(path, parameters) {
  const query = new URLSearchParams(Object.entries(parameters).map(([name, value]) => [name, String(value)]));
  const headers = authorization ? { authorization } : undefined;
  const own = session.signal;
  try {
    const signal = AbortSignal.any([own, AbortSignal.timeout(10_000)]);
    const response = await fetch(`api/${path}?${query}`, { headers, signal });
    if (!response.ok) throw new Refusal(response.status, (await response.text()).trim());
    return await response.json();
  } finally {
    if (own.aborted) await new Promise(() => {});
  }
}

/** @param {unknown} error */
export const explain = (error) => (error instanceof Refusal ? error.message : "The server does not answer.");

/** @typedef {Record<string, string | number | undefined>} Info Figures, under their names in INFO. */

/** @typedef {Record<string, Info>} Groups The figures of each database, command or replica. */
