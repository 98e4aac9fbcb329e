// One provider's summary before it is stored: preview it, edit it, commit it.

/** @import { CompactionResult, Losses } from "../types.js" */
import { post, sessionPath } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { actionButton, explain, notify } from "../lib/notices.js";
import { go } from "../lib/routes.js";
import { prose, unmarked } from "../lib/text.js";
import { attemptList, figures } from "./report.js";

/** @typedef {{ provider?: string, instructions?: string, summary?: string, anchorId?: string | null }} Request */
/** @typedef {{ request: Request, result: CompactionResult, losses: Losses }} Preview */

/**
 * @typedef {object} Desk what the drafts of one page share
 * @property {string} key
 * @property {string[]} providers
 * @property {() => string | undefined} instructions
 * @property {(pane: HTMLElement, preview: Preview) => Promise<void>} markLosses
 * @property {AbortSignal} signal
 */

/** @param {CompactionResult} result */
const nothingMade = ({ reason, attempts }) => [
  explain({ message: `there is no summary: ${reason}` }),
  attemptList(attempts),
];

/**
 * @param {Desk} desk
 * @param {string} name
 * @param {string} first the provider that is chosen at first
 */
export function draft({ key, providers, instructions, markLosses, signal }, name, first) {
  const choice = h(
    "select",
    { "aria-label": "Provider" },
    ...providers.map((id) => h("option", { selected: id === first }, id)),
  );
  const [report, footer] = [h("div", { class: "report", "aria-live": "polite" }), h("footer")];
  const body = h("div", { class: "pane-body", role: "group", "aria-label": `Text of ${name}`, tabindex: 0 });
  const editor = h("textarea", { class: "editor", "aria-label": "Summary", spellcheck: "false" });
  const run = actionButton("Preview", () => preview({ provider: choice.value, instructions: instructions() }));
  const pane = h(
    "section",
    { class: "pane draft", "aria-label": name },
    h("header", {}, h("h2", {}, name), choice, run),
    report,
    body,
    footer,
  );
  fill(body, h("p", "empty", "Choose a provider and preview its summary. Nothing is stored until you commit."));

  /** @param {Request} request */
  async function preview(request) {
    fill(report, h("p", "muted", "Summarising…"));
    try {
      /** @type {CompactionResult} */
      const result = await post(sessionPath(key, "compact"), { ...request, preview: true }, signal);
      const { anchorId, summary } = result;
      if (summary === null) {
        fill(report, ...nothingMade(result));
        // An edit that was refused stays, to be mended.
        if (request.summary === undefined) [body, footer].forEach((part) => fill(part));
        return;
      }
      await show({
        request,
        result,
        losses: await post(sessionPath(key, "losses"), { anchorId, summary }, signal),
      });
    } catch (error) {
      fill(report, explain(/** @type {Error} */ (error)));
    }
  }

  /** @param {Preview} shown */
  async function show(shown) {
    const { request, result, losses } = shown;
    const durationMs = result.attempts.reduce((sum, attempt) => sum + attempt.durationMs, 0);
    // Sending the account back stores what was shown, which asking the provider again would not.
    const isOwn = !result.standIn && providers.includes(result.provider ?? "");
    const same = isOwn
      ? { ...request, provider: result.provider ?? undefined, summary: result.account ?? "" }
      : request;
    const hadFocus = footer.contains(document.activeElement);
    fill(report, figures({ ...result, durationMs }, losses));
    fill(body, attemptList(result.attempts), prose(result.summary ?? "", unmarked, Infinity));
    fill(
      footer,
      actionButton("Mark its losses", () => markLosses(pane, shown), { class: "mark-losses" }),
      actionButton("Edit", () => edit(shown)),
      actionButton("Commit", () => commit({ ...same, anchorId: result.anchorId }), { class: "primary" }),
    );
    if (hadFocus) body.focus();
    await markLosses(pane, shown);
  }

  /** @param {Preview} shown */
  function edit(shown) {
    editor.value = shown.result.account ?? "";
    const edited = () => {
      if (!editor.value.trim()) throw new Error("the summary is empty");
      return { summary: editor.value, anchorId: shown.result.anchorId };
    };
    fill(body, h("p", "muted", "The record of the user's lines, files and names is added after your text."), editor);
    fill(
      footer,
      actionButton("Discard the edit", () => show(shown)),
      actionButton("Preview the edit", () => preview(edited())),
      actionButton("Commit", () => commit(edited()), { class: "primary" }),
    );
    editor.focus();
    editor.setSelectionRange(0, 0);
    editor.scrollTop = 0;
  }

  /** @param {Request} request with the preview's anchor, so that whatever came since stays uncovered */
  async function commit(request) {
    /** @type {CompactionResult} */
    const result = await post(sessionPath(key, "compact"), request, signal);
    if (!result.compacted) return fill(report, ...nothingMade(result));
    notify("Compacted. The originals are kept, and this can be undone.");
    go("compaction", { key, id: result.entryId });
  }

  return pane;
}
