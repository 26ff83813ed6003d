// Where the reader is, as in `#keys?db=3&pattern=a*`. It lives in the address, so a reload, a link and Back keep it.

export function place() {
  const [page, query] = location.hash.slice(1).split("?");
  return { page: page || "overview", query: new URLSearchParams(query) };
}

/**
 * @param {Record<string, string | null>} changes Null takes a parameter away.
 * @param {boolean} isStep Whether Back is to undo it.
 */
export function remember(changes, isStep = false) {
  const { page, query } = place();
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) query.delete(name);
    else query.set(name, value);
  }
  history[isStep ? "pushState" : "replaceState"](null, "", `#${page}${query.size ? "?" : ""}${query}`);
  dispatchEvent(new Event("hashchange"));
}
