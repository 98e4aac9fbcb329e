// One session. The transcript is read first and by itself, since only its cost is the same for any session.

/** @import { Branch, Checkpoint, ModelWindow, Page, SessionDetail, Timeline } from "../types.js" */
import { get, sessionPath } from "../lib/api.js";
import { fill, h, refill, switcher } from "../lib/dom.js";
import { lastModel, percent, shortKey, titleOf } from "../lib/format.js";
import { coalesced, concerns, onChange } from "../lib/live.js";
import { actionButton, notify } from "../lib/notices.js";
import { go, link, setTitle } from "../lib/routes.js";
import { patch } from "./actions.js";
import { chart } from "./chart.js";
import { inspector } from "./inspector.js";
import { modelView } from "./model-view.js";
import { transcript } from "./transcript.js";

/**
 * @typedef {object} State
 * @property {string} key
 * @property {SessionDetail} [detail]
 * @property {ModelWindow} [window]
 * @property {Timeline} timeline
 * @property {Checkpoint[]} checkpoints
 * @property {Branch[]} branches
 */

/**
 * @typedef {object} Panel
 * @property {HTMLElement} element
 * @property {() => Promise<void>} refresh reads what has changed
 * @property {() => void} [restyle] takes up a new {@link State}
 */

/** On a narrow screen the chart and the inspector are a view of their own. */
const VIEWS = { transcript: "Transcript", model: "What the model gets", details: "Details" };

/**
 * The list shows the last reply's model, and the page that of the next. Where they differ, both are named.
 * @param {SessionDetail} detail
 */
function models({ session, model }) {
  const { contextTokens: tokens, contextWindow: window } = session;
  const last = lastModel(session);
  if (!last || last === model) return [model ?? "No model is set"];
  const use = tokens && window ? `, at ${percent(tokens, window)} of its window` : "";
  return [model ? `Next reply: ${model}` : "No model is set", `Last reply: ${last}${use}`];
}

/** @param {State} state */
function heading({ key, detail }) {
  const { session } = detail ?? {};
  const markUnread = () => patch(key, { unread: true }).then(() => go(""));
  return [
    h(
      "div",
      "titles",
      h("h1", {}, session ? titleOf(session) : shortKey(key)),
      h("p", "meta", h("code", {}, key), ...(detail ? models(detail) : []).map((text) => h("span", {}, text))),
    ),
    h(
      "div",
      "actions",
      session &&
        actionButton(session.pinned ? "Unpin" : "Pin", () => patch(key, { pinned: !session.pinned }), {
          "aria-label": `${session.pinned ? "Unpin" : "Pin"} session`,
        }),
      session && actionButton("Mark unread", markUnread),
      session &&
        actionButton(session.archived ? "Unarchive" : "Archive", () => patch(key, { archived: !session.archived })),
      h("a", { class: "button primary", href: link("preview", { key }) }, "Compact…"),
    ),
  ];
}

/** @param {SessionDetail} [detail] */
const compactionsIn = (detail) =>
  [detail?.session.sessionId, detail?.session.compactionCount, detail?.compactionId].join();

/** @type {Page} */
export async function sessionPage(root, params, signal) {
  const key = params.get("key") ?? "";
  /** @type {State} */
  const state = { key, timeline: { points: [], whole: true }, checkpoints: [], branches: [] };
  const [header, aside, holder] = [
    h("header", "page-head"),
    h("aside", { class: "inspector", "aria-label": "Details" }),
    h("div", "holder"),
  ];
  const sizes = chart(state, signal);
  let showing = new AbortController();
  /** @type {Panel} */
  let panel;
  const refreshPanel = coalesced(() => panel.refresh());

  const views = switcher("View", VIEWS, (view) => {
    const isFirst = !panel;
    root.dataset.view = view;
    showing.abort();
    showing = new AbortController();
    if (!isFirst) history.replaceState(null, "", link("session", { key, view }));
    panel = (view === "model" ? modelView : transcript)(
      state,
      isFirst ? params : new URLSearchParams(),
      AbortSignal.any([signal, showing.signal]),
    );
    fill(holder, panel.element);
    return isFirst ? panel.refresh() : refreshPanel();
  });

  function draw() {
    setTitle(state.detail ? titleOf(state.detail.session) : shortKey(key));
    refill(header, ...heading(state));
    refill(aside, ...inspector(state));
    sizes.draw();
    panel?.restyle?.();
  }

  /** @param {string} part @param {import("../lib/api.js").Query} [query] */
  const read = (part, query) => get(sessionPath(key, part), query, signal);

  /** Checkpoints come with their summaries, so they are read only when they have changed. */
  async function readDetail() {
    const detail = await get(sessionPath(key), {}, signal);
    return { detail, ...(compactionsIn(detail) === compactionsIn(state.detail) ? {} : await read("checkpoints")) };
  }

  /** The last turn that this page has marked as read. @type {number | undefined} */
  let seen;
  const refresh = coalesced(async () => {
    const parts = [
      readDetail(),
      read("window", { limit: 0 }).then((window) => ({ window })),
      read("timeline").then((timeline) => ({ timeline })),
      read("branches"),
    ];
    await Promise.all(parts.map((part) => part.then((fresh) => Object.assign(state, fresh)).then(draw)));
    // New turns are read as they come, but a mark that is made meanwhile stays.
    const { markedUnreadAt, lastReadAt = 0, lastActivityAt = 0 } = state.detail?.session ?? {};
    const isUnread = markedUnreadAt ? seen === undefined : lastReadAt < lastActivityAt && seen !== lastActivityAt;
    seen = lastActivityAt;
    if (isUnread) await patch(key, { unread: false });
  });

  root.classList.add("session");
  fill(root, header, sizes.element, h("div", "views", views.element), holder, aside);
  draw();
  const view = params.get("view") ?? "";
  await views.select(Object.hasOwn(VIEWS, view) ? view : "transcript");
  onChange((change) => {
    if (!concerns(change, key)) return;
    if (change.type === "session.deleted") return [notify(`${shortKey(key)} has been deleted.`), go("")];
    refreshPanel();
    refresh();
  }, signal);
  // Whatever came between the first read and now.
  refreshPanel();
  refresh();
}
