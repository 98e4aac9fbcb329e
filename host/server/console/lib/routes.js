// Addresses within the console. They live in the fragment, so the daemon serves one page.

import { queryString } from "./api.js";

/**
 * @param {"" | "session" | "compaction" | "preview" | "search" | "plugins" | "start"} page
 * @param {import("./api.js").Query} query
 */
export const link = (page, query = {}) => `#/${page}${queryString(query)}`;

/** @param {Parameters<typeof link>} address */
export const go = (...address) => location.assign(link(...address));

export function currentRoute() {
  const [, page = "", query] = /^#\/(\w*)(\?.*)?$/.exec(location.hash) ?? [];
  return { page, params: new URLSearchParams(query) };
}

/** @param {string} title */
export function setTitle(title) {
  document.title = `${title} · Tersely`;
}
