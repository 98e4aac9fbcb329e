// The transcript of a session, which follows it as it grows.

/** @import { Entry } from "../types.js" */
/** @import { Panel, State } from "./page.js" */
import { post, sessionPath } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { actionButton } from "../lib/notices.js";
import { link } from "../lib/routes.js";
import { Scroller } from "../lib/scroller.js";
import { unmarked } from "../lib/text.js";
import { drawEntry } from "../transcript/entry.js";
import { Stretch } from "../transcript/stretch.js";
import { continueFrom, isProxied, openFork, pin } from "./actions.js";
import { composer } from "./composer.js";

/**
 * @param {State} state
 * @param {URLSearchParams} params `at` opens it at an entry, and `sessionId` in an earlier transcript
 * @param {AbortSignal} signal
 * @returns {Panel}
 */
export function transcript(state, params, signal) {
  const { key } = state;
  let [at, sessionId] = [params.get("at"), params.get("sessionId")];
  /** @type {Stretch | undefined} */
  let stretch;

  /** @param {HTMLElement} row @param {Entry} entry */
  function decorate(row, { id }) {
    const anchor = stretch?.places.get(state.checkpoints.find(({ active }) => active)?.anchorId ?? "");
    const isPinned = state.detail?.pins.includes(id) ?? false;
    row.classList.toggle("covered", (stretch?.places.get(id) ?? 0) <= (anchor ?? -Infinity));
    row.classList.toggle("pinned", isPinned);
    row.querySelector(".pin")?.replaceChildren(isPinned ? "Unpin" : "Pin");
    return row;
  }

  /** @param {Entry} entry */
  function render(entry) {
    const entryId = entry.id;
    const actions = [
      actionButton("Pin", () => pin(key, entryId, !state.detail?.pins.includes(entryId)), { class: "pin" }),
      ...(isProxied(key) ? [] : [actionButton("Branch from here", () => continueFrom(key, entryId))]),
      actionButton("Fork", () => openFork(post(sessionPath(key, "fork"), { entryId }))),
    ];
    return decorate(drawEntry(entry, { key, sessionId }, unmarked, actions), entry);
  }

  const scroller = new Scroller("Transcript", render, signal);
  const latest = actionButton("Jump to the latest", showLatest, { class: "latest" });
  const reply = h("div", "pending");
  const empty = h("p", "empty");
  fill(scroller.footer, empty, reply);

  const earlier = h(
    "p",
    { class: "composer muted", role: "note" },
    "This is an earlier transcript. The chart and the figures are those of the present one.",
  );
  function markEarlier() {
    const present = state.detail?.session.sessionId;
    earlier.hidden = !sessionId || !present || sessionId === present;
    scroller.element.classList.toggle("earlier", !!sessionId && sessionId !== present);
  }

  async function open() {
    markEarlier();
    stretch = await new Stretch({ key, sessionId }, signal).open({ at });
    fill(empty, stretch.places.size === 0 && "Nothing has been said yet.");
    const row = scroller.show(stretch, at ? stretch.indexOf(at) : "end");
    scroller.element.dataset.atEnd = String(!at);
    latest.classList.toggle("away", at !== null);
    if (at && row) {
      row.classList.add("target");
      row.querySelectorAll("details").forEach((fold) => (fold.open = true));
      row.focus({ preventScroll: true });
    }
  }

  async function showLatest() {
    [at, sessionId] = [null, null];
    history.replaceState(null, "", link("session", { key }));
    await open();
    if (!document.activeElement?.closest(".composer")) scroller.element.focus();
  }

  async function catchUp() {
    const read = stretch;
    if (!read) return open();
    if (at) return;
    const added = await read.catchUp();
    if (read !== stretch) return;
    if (added) scroller.append(added);
    else if (scroller.isAtEnd) await open();
    // The session has moved to another branch; the reader keeps this one until they ask.
    else latest.classList.add("away");
    if (added?.some(({ message }) => message?.role === "assistant")) chat?.settle();
  }

  const chat = isProxied(key) ? null : composer(key, reply, { showLatest, catchUp }, signal);
  const foot =
    chat?.element ??
    h("p", "composer muted", "This session's client holds its history. Fork it from any entry to chat here.");
  return {
    element: h("div", "panel", h("div", "viewport", scroller.element, latest), earlier, foot),
    refresh: catchUp,
    restyle() {
      scroller.forEachRow(decorate);
      markEarlier();
    },
  };
}
