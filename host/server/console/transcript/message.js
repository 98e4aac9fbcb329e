// Draws one message for people: prose is set, and tool calls, results and thinking are folded.

/** @import { Block, Content, Message } from "../types.js" */
/** @import { Marker } from "../lib/text.js" */
import { fold, h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { prose, verbatim } from "../lib/text.js";

const GIST_CHARS = 200;
/** Anything else, SVG above all, is named and not shown. */
const PICTURE = /^image\/(png|jpeg|gif|webp)$/;

const SPEAKERS = new Map([
  ["user", "User"],
  ["assistant", "Assistant"],
  ["toolResult", "Tool"],
  ["system", "System"],
  ["developer", "Developer"],
  ["bashExecution", "Shell"],
  ["branchSummary", "Summary"],
  ["compactionSummary", "Summary"],
]);

/** @param {Message} message */
export const speakerOf = ({ role, writtenBy }) =>
  role === "user" && writtenBy === "harness" ? "Harness" : (SPEAKERS.get(role) ?? "Extension");

/**
 * @param {Content} content
 * @returns {Block[]}
 */
export const blocksOf = (content) =>
  typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []);

/** @param {string} text */
const gist = (text) => text.trimStart().slice(0, GIST_CHARS).toWellFormed();

/** @param {unknown} value */
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value ?? null, null, 2));

/** @param {Block} block */
export function picture({ data, mimeType = "" }) {
  return PICTURE.test(mimeType)
    ? h("img", { src: `data:${mimeType};base64,${data}`, alt: "An image in the conversation" })
    : h("p", "muted", `[${mimeType}]`);
}

/** @param {Block} call @param {Marker} mark */
function toolCall({ name = "", arguments: given }, mark) {
  const fields = given && typeof given === "object" ? Object.entries(given) : [["input", given]];
  const first = fields.map(([, value]) => value).find((value) => typeof value === "string") ?? asText(given);
  const body = () =>
    fields.flatMap(([field, value]) => [h("div", "field", String(field)), verbatim(asText(value), mark)]);
  return fold("fold call", [h("span", "tool", name), h("span", "gist", ...mark(gist(first)))], body);
}

/** @param {Block} block @param {Marker} mark @param {typeof prose} set */
function drawBlock(block, mark, set) {
  const { type, text = "", thinking } = block;
  if (type === "text") return text.trim() !== "" && set(text.trim(), mark);
  if (type === "toolCall") return toolCall(block, mark);
  if (type === "image") return picture(block);
  if (type === "thinking")
    return (
      thinking &&
      fold("fold thinking", [h("span", "tool", "Thinking"), h("span", "gist", gist(thinking))], () => [prose(thinking)])
    );
  return fold("fold", [h("span", "tool", String(type))], () => [verbatim(asText(block))]);
}

/**
 * @param {Message} message
 * @param {Marker} mark
 * @returns {import("../lib/dom.js").Child[]}
 */
export function drawMessage(message, mark) {
  const { role, isError, stopReason, summary, command, output = "" } = message;
  const blocks = blocksOf(message.content ?? summary);
  if (role === "assistant") {
    const isCut = ["error", "aborted", "length"].includes(stopReason ?? "");
    const cause = `Cut off (${stopReason})${message.errorMessage ? `: ${message.errorMessage}` : ""}`;
    return [...blocks.map((block) => drawBlock(block, mark, prose)), isCut && h("p", "cut", cause)];
  }
  if (command)
    return [
      fold("fold call", [h("span", "tool", "$"), h("span", "gist", gist(command))], () => [
        verbatim(`$ ${command}\n${output}`),
      ]),
    ];
  const draw = () => blocks.map((block) => drawBlock(block, mark, summary ? prose : verbatim));
  if (["User", "Extension"].includes(speakerOf(message))) return draw();

  const text = blocks.map((block) => block.text ?? `[${block.type}]`).join("\n");
  const size = h("span", "size", text.trim() ? plural(text.trim().split("\n").length, "line") : "empty");
  const outcome = role === "toolResult" && h("span", "tool", isError ? "Failed" : "Result");
  return [fold(`fold result${isError ? " failed" : ""}`, [outcome, h("span", "gist", gist(text)), size], draw)];
}
