// Hits in the original text of all sessions, compacted or not.

/** @import { Hit, Page } from "../types.js" */
import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { moment, plural, shortKey } from "../lib/format.js";
import { link, setTitle } from "../lib/routes.js";
import { marking } from "../lib/text.js";
import { speakerOf } from "../transcript/message.js";

const LIMIT = 100;

/** @type {Page} */
export async function searchPage(root, params, signal) {
  const q = params.get("q") ?? "";
  setTitle("Search");
  /** @type {{ hits: Hit[] }} */
  const { hits } = await get("/v1/search", { q, limit: LIMIT }, signal);
  const mark = marking(q.split(/\s+/), "found", (text) => text.toLowerCase());
  /** @param {Hit} hit */
  const row = ({ key, sessionId, entryId, role, timestamp, snippet }) =>
    h(
      "a",
      { class: "hit", href: link("session", { key, sessionId, at: entryId }) },
      h(
        "span",
        "meta",
        h("strong", {}, shortKey(key)),
        h("span", {}, speakerOf({ role })),
        h("span", {}, moment(timestamp)),
      ),
      h("span", "snippet", ...mark(snippet)),
    );
  const found = hits.length === LIMIT ? `The best ${LIMIT} hits` : plural(hits.length, "hit");
  const lead = hits.length
    ? `${found} in the original messages, compacted or not.`
    : "Nothing matches. Try fewer or other words.";
  fill(root, h("div", "sheet", h("h1", {}, `“${q}”`), h("p", "lead", lead), h("div", "hits", ...hits.map(row))));
}
