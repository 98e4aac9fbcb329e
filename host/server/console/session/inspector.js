// Beside the transcript: what fills the window, and the session's compactions, pins and branches.

/** @import { Branch, Checkpoint, Kind } from "../types.js" */
/** @import { State } from "./page.js" */
import { attemptList } from "../compaction/report.js";
import { bar, h } from "../lib/dom.js";
import { count, moment, percent, shrinkage } from "../lib/format.js";
import { actionButton } from "../lib/notices.js";
import { link } from "../lib/routes.js";
import { continueFrom, isProxied, pin } from "./actions.js";

/** @type {Record<Kind, string>} */
export const KINDS = {
  system: "System and tools",
  summary: "Summary",
  user: "User",
  assistant: "Assistant",
  toolResult: "Tool results",
};

/** @type {Record<string, string>} */
const SOURCES = {
  config: "from the configuration",
  server: "from the model's server",
  learned: "learnt from an overflow",
  catalogue: "from the catalogue",
};

/** @param {string} title @param {import("../lib/dom.js").Child[]} children */
const section = (title, ...children) => h("section", { "aria-label": title }, h("h2", {}, title), ...children);

/** @param {State} state */
function windowNow({ detail, window: now }) {
  if (!detail || !now) return section("In the window now", h("p", "muted", "Counting…"));
  const { window, windowSource } = detail;
  const kinds = /** @type {Kind[]} */ (Object.keys(KINDS));
  const rows = kinds.map((kind) => {
    const tokens = now.kinds[kind] ?? 0;
    const name = h("th", { scope: "row" }, h("span", `swatch ${kind}`), KINDS[kind]);
    return h("tr", {}, name, h("td", {}, count(tokens)), h("td", "muted", percent(tokens, now.tokens)));
  });
  return section(
    "In the window now",
    h(
      "p",
      "total",
      h("strong", {}, count(now.tokens)),
      window ? ` of ${count(window)} tokens` : " tokens",
      !!window && h("span", "share", percent(now.tokens, window)),
    ),
    bar(
      kinds.map((kind) => [kind, now.kinds[kind] ?? 0]),
      window ?? 0,
    ),
    h("table", "legend", h("tbody", {}, ...rows)),
    h(
      "p",
      "muted small",
      window
        ? `The window's size is ${SOURCES[windowSource]}.`
        : "The window's size is unknown, so there is no threshold.",
    ),
  );
}

/** @param {Checkpoint} checkpoint */
export function stateTag({ active, undone }) {
  return active ? h("span", "tag good", "In force") : undone && h("span", "tag", "Undone");
}

/** @param {State} state */
function compactions({ key, detail, checkpoints }) {
  const rows = checkpoints.map((checkpoint) => {
    const { id, sessionId, provider, standIn, tokensBefore, tokensAfter, timestamp } = checkpoint;
    return h(
      "a",
      { class: "item", href: link("compaction", { key, id, sessionId }) },
      h(
        "span",
        "item-title",
        provider ?? "Another program",
        standIn && h("span", "tag warn", "Stand-in"),
        stateTag(checkpoint),
      ),
      h("span", "item-meta", h("span", {}, moment(timestamp)), h("span", {}, shrinkage(tokensBefore, tokensAfter))),
    );
  });
  const failure = detail?.lastFailure;
  return section(
    "Compactions",
    detail?.compacting && h("p", "tag warn", "Compacting now…"),
    failure &&
      h("div", "stack", h("p", "cut", `The last try stored nothing: ${failure.reason}`), attemptList(failure.attempts)),
    ...rows,
    detail && !rows.length && h("p", "muted", "None yet."),
  );
}

/** @param {State} state */
function pins({ key, detail }) {
  /** @param {string} id */
  const row = (id) =>
    h(
      "div",
      "item-row",
      h("a", { class: "item", href: link("session", { key, at: id }) }, h("code", {}, id)),
      actionButton("Unpin", () => pin(key, id, false)),
    );
  return !!detail?.pins.length && section("Pinned entries", ...detail.pins.map(row));
}

/** @param {State} state */
function branches({ key, branches: all }) {
  /** @param {Branch} branch */
  const row = ({ leafId, active, timestamp, preview }) =>
    h(
      "div",
      "item-row",
      h(
        "a",
        { class: "item", href: link("session", { key, at: active ? null : leafId }) },
        h("span", "item-text", preview || leafId),
        h("span", "item-meta", moment(timestamp)),
      ),
      active
        ? h("span", "tag good", "Current")
        : !isProxied(key) && actionButton("Switch", () => continueFrom(key, leafId)),
    );
  return all.some(({ active }) => !active) && section("Branches", ...all.map(row));
}

/** @param {State} state */
export const inspector = (state) => [windowNow(state), compactions(state), pins(state), branches(state)];
