// One stored compaction: the originals beside the summary, and how it came about.

/** @import { Checkpoint, Entry, Page } from "../types.js" */
import { ApiError, get, post, sessionPath } from "../lib/api.js";
import { fill, h, refill } from "../lib/dom.js";
import { moment, shortKey } from "../lib/format.js";
import { coalesced, concerns, onChange } from "../lib/live.js";
import { actionButton } from "../lib/notices.js";
import { link, setTitle } from "../lib/routes.js";
import { prose, unmarked } from "../lib/text.js";
import { openFork, undo } from "../session/actions.js";
import { stateTag } from "../session/inspector.js";
import { originals } from "./originals.js";
import { attemptList, figures } from "./report.js";

const REASONS = new Map([
  ["manual", "By hand"],
  ["threshold", "The context passed the threshold"],
  ["overflow", "The context did not fit"],
  ["bytes", "The context passed a limit in bytes"],
]);

/** @type {Page} */
export async function compactionPage(root, params, signal) {
  const [key, id, sessionId] = [params.get("key") ?? "", params.get("id") ?? "", params.get("sessionId")];
  setTitle("Compaction");
  /** @type {Entry} */
  const entry = await get(sessionPath(key, "entries", id), { sessionId }, signal);
  if (entry.type !== "compaction") throw new ApiError({ code: "not_found", message: "that entry is not a compaction" });
  const made = { ...entry, ...entry.tersely };

  const header = h("header", "page-head");
  /** @param {Checkpoint} [checkpoint] */
  function drawHeader(checkpoint) {
    const about = [moment(entry.timestamp), REASONS.get(entry.tersely?.reason ?? "")].map(
      (text) => text && h("span", {}, text),
    );
    const branch = () => openFork(post(sessionPath(key, "checkpoints", id, "branch")));
    refill(
      header,
      h(
        "div",
        "titles",
        h("h1", {}, "Compaction", checkpoint && stateTag(checkpoint)),
        h("p", "meta", h("a", { href: link("session", { key }) }, shortKey(key)), ...about),
      ),
      h(
        "div",
        "actions",
        checkpoint?.active && actionButton("Undo", () => undo(key), { title: "Give the model the originals again" }),
        checkpoint &&
          actionButton("Branch from here", branch, { title: "Start a new session from just before this compaction" }),
      ),
    );
  }
  const refresh = coalesced(async () => {
    /** @type {{ checkpoints: Checkpoint[] }} */
    const { checkpoints } = await get(sessionPath(key, "checkpoints"), {}, signal);
    drawHeader(checkpoints.find((checkpoint) => checkpoint.id === id));
  });

  const source = originals({ key, sessionId }, signal);
  const report = h("div", "report", figures(made, undefined));
  const text = h(
    "div",
    { class: "pane-body", role: "group", "aria-label": "Text of the summary", tabindex: 0 },
    prose(entry.summary ?? "", unmarked, Infinity),
  );
  const summary = h(
    "section",
    { class: "pane", "aria-label": "Summary" },
    h("header", {}, h("h2", {}, "The summary that replaced them")),
    text,
  );
  root.classList.add("comparison");
  fill(root, header, report, h("div", "panes", source.element, summary));
  drawHeader();
  refresh();
  onChange((change) => concerns(change, key) && refresh(), signal);

  const losses = await post(sessionPath(key, "losses"), { compactionId: id, sessionId }, signal);
  fill(report, figures(made, losses), attemptList(entry.tersely?.attempts ?? []));
  await source.show(entry.anchorId, losses);
  await source.readPins();
}
