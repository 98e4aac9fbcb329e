// Addresses within the console. They live in the fragment, so the daemon serves one page.

import { queryString } from "./api.js";

/**
 * @param {"" | "session" | "compaction" | "preview" | "search" | "plugins" | "start"} page
 * @param {import("./api.js").Query} query
 */
export const link = (page, query = {}) => `#/${page}${queryString(query)}`;

/**
 * Opens a page; afresh, if it is the one that is open.
 * @param {Parameters<typeof link>} address
 */
export function go(...address) {
  if (location.hash === link(...address)) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.assign(link(...address));
}

export function currentRoute() {
  const [, page = "", query] = /^#\/(\w*)(\?.*)?$/.exec(location.hash) ?? [];
  return { page, params: new URLSearchParams(query) };
}

/** @param {string} title */
export function setTitle(title) {
  document.title = `${title} · Tersely`;
}
