// Draws one entry of a transcript as a row.

/** @import { Entry, Message } from "../types.js" */
/** @import { Marker } from "../lib/text.js" */
import { h } from "../lib/dom.js";
import { moment, shrinkage } from "../lib/format.js";
import { link } from "../lib/routes.js";
import { drawMessage, speakerOf } from "./message.js";

/**
 * What an entry says, unless it is bookkeeping or was marked as hidden from people.
 * @param {Entry} entry
 * @returns {Message | undefined}
 */
export function messageOf({ type, message, content, display, summary }) {
  if (type === "message") return message?.display === false ? undefined : message;
  if (type === "custom_message") return display ? { role: "custom", content } : undefined;
  return type === "branch_summary" ? { role: "branchSummary", summary } : undefined;
}

/**
 * A line for an entry that is no message, if it matters to a reader.
 * @param {Entry} entry
 */
function noteOf(entry) {
  switch (entry.type) {
    case "compaction":
      return [
        `Compacted by ${entry.tersely?.provider ?? "another program"}`,
        shrinkage(entry.tokensBefore ?? 0, entry.tokensAfter),
      ]
        .filter(Boolean)
        .join(" · ");
    case "custom":
      return entry.customType === "tersely" && entry.data?.kind === "undo" ? "Compaction undone" : undefined;
    case "model_change":
      return `Model: ${entry.provider}/${entry.modelId}`;
    case "label":
      return entry.label && `Label: ${entry.label}`;
    case "reset":
      return "Context reset";
  }
}

/** @param {Entry} entry */
export const isShown = (entry) => Boolean(messageOf(entry) ?? noteOf(entry));

/**
 * @param {Entry} entry
 * @param {{ key: string, sessionId?: string | null }} transcript
 * @param {Marker} mark
 * @param {HTMLElement[]} actions
 */
export function drawEntry(entry, { key, sessionId }, mark, actions = []) {
  const message = messageOf(entry);
  const attributes = { "data-id": entry.id, tabindex: -1 };
  if (!message) {
    const href = entry.type === "compaction" && link("compaction", { key, id: entry.id, sessionId });
    return h("article", { class: "entry note", ...attributes }, h(href ? "a" : "span", { href }, noteOf(entry)));
  }
  const speaker = speakerOf(message);
  const body = h("div", "body", ...drawMessage(message, mark));
  const isWork = ["Assistant", "Tool"].includes(speaker) && !body.querySelector(":scope > :not(.fold)");
  if (entry.withheld) body.append(h("span", "tag", "Not sent to the model"));
  const classes = ["entry", speaker.toLowerCase(), isWork && "work", entry.withheld && "withheld"];
  return h(
    "article",
    { class: classes.filter(Boolean).join(" "), "aria-label": speaker, ...attributes },
    h("div", "speaker", speaker),
    body,
    h("div", "entry-tools", h("span", "muted", moment(entry.timestamp)), ...actions),
  );
}
