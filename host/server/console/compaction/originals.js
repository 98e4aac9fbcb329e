// The originals that a summary stands for, with what it did not keep marked; or just a list of that.

/** @import { Entry, Losses } from "../types.js" */
import { get, sessionPath } from "../lib/api.js";
import { fill, h, switcher } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { actionButton } from "../lib/notices.js";
import { Scroller } from "../lib/scroller.js";
import { marking } from "../lib/text.js";
import { pin } from "../session/actions.js";
import { drawEntry } from "../transcript/entry.js";
import { Stretch } from "../transcript/stretch.js";

const LISTED_LINES = 300;
const LINE_CHARS = 300;

/**
 * @param {Losses} losses
 * @param {(entryId: string) => unknown} reveal
 */
function lossList({ entries, lostNames, lines, names, whole }, reveal) {
  const lost = entries.flatMap(({ entryId, lines }) => lines.map((line) => ({ entryId, line }))).slice(-LISTED_LINES);
  /** @param {number} listed @param {Losses["lines"]} survival @param {string} which */
  const tally = (listed, { total, kept }, which) =>
    h("span", "muted", listed < total - kept ? ` ${which} ${listed} of ${count(total - kept)}` : ` ${listed}`);
  return [
    !whole && h("p", "muted", "The summary covers more than is examined here: only its newest entries are."),
    h("h2", {}, "The user's lines that are not there word for word", tally(lost.length, lines, "the last")),
    h(
      "div",
      "lost-lines",
      ...lost.map(({ entryId, line }) =>
        actionButton(
          line.length > LINE_CHARS ? `${line.slice(0, LINE_CHARS).toWellFormed()}…` : line,
          () => reveal(entryId),
          { class: "plain" },
        ),
      ),
    ),
    h("h2", {}, "Names that the user or the agent wrote, now gone", tally(lostNames.length, names, "the commonest")),
    h(
      "div",
      "lost-names",
      ...lostNames.map(({ name, mentions, entryId }) =>
        actionButton(name, () => reveal(entryId), { title: `Came up ${plural(mentions, "time")}` }),
      ),
    ),
  ];
}

/**
 * @param {{ key: string, sessionId?: string | null }} transcript
 * @param {AbortSignal} signal
 */
export function originals(transcript, signal) {
  /** @type {Map<string, string[]>} */
  let lost = new Map();
  /** @type {string | null | undefined} */
  let end;
  /** @type {string[]} */
  let pins = [];

  /** @param {Entry} entry */
  function render(entry) {
    const show = () => {
      row.classList.toggle("pinned", pins.includes(entry.id));
      fill(button, pins.includes(entry.id) ? "Unpin" : "Pin");
    };
    const button = actionButton("Pin", async () => {
      pins = await pin(transcript.key, entry.id, !pins.includes(entry.id));
      show();
    });
    const row = drawEntry(entry, transcript, marking(lost.get(entry.id) ?? [], "lost"), [button]);
    show();
    return row;
  }

  const scroller = new Scroller("Originals", render, signal);
  const list = h(
    "div",
    { class: "pane-body losses", role: "region", "aria-label": "What was lost", tabindex: 0 },
    h("p", "muted", "There is no summary yet."),
  );
  const viewport = h("div", "viewport", scroller.element);
  const views = switcher(
    "Originals",
    { all: "Originals", lost: "What was lost" },
    (view) => ([viewport.hidden, list.hidden] = [view !== "all", view === "all"]),
  );
  const legend = h("span", { class: "muted", hidden: true }, h("mark", "lost", "Marked"), " did not survive");
  views.select("all");

  /** @param {string} [at] */
  async function open(at) {
    const stretch = await new Stretch(transcript, signal).open({ at, end });
    return scroller.show(stretch, at ? stretch.indexOf(at) : "end");
  }

  /** @param {string} entryId */
  async function reveal(entryId) {
    views.select("all");
    const row = await open(entryId);
    row?.classList.add("target");
    row?.querySelectorAll("details.call").forEach((fold) => fold.setAttribute("open", ""));
    row?.focus({ preventScroll: true });
  }

  /**
   * @param {string | null} [anchorId] the last entry covered; without it, the whole branch
   * @param {Losses} [losses]
   */
  async function show(anchorId, losses) {
    const hasMoved = anchorId !== end || !losses;
    end = anchorId;
    lost = new Map(losses?.entries.map(({ entryId, lines, names }) => [entryId, [...lines, ...names]]));
    legend.hidden = !losses;
    if (losses) fill(list, ...lossList(losses, reveal));
    // The newest line that was lost says more than whatever happens to come last.
    if (hasMoved) await open(losses?.entries.findLast(({ lines }) => lines.length > 0)?.entryId);
    else scroller.redraw();
  }

  async function readPins() {
    pins = (await get(sessionPath(transcript.key), {}, signal)).pins;
    if (pins.length) scroller.redraw();
  }

  const element = h(
    "section",
    { class: "pane originals", "aria-label": "The conversation" },
    h("header", {}, views.element, legend),
    viewport,
    list,
  );
  return { element, show, readPins };
}
