// Exactly what the model gets: each message as it is sent, hidden ones too, with nothing set or folded away.

/** @import { Block, ModelWindow, Part } from "../types.js" */
/** @import { Panel, State } from "./page.js" */
import { get, sessionPath } from "../lib/api.js";
import { fill, fold, h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { link } from "../lib/routes.js";
import { Scroller } from "../lib/scroller.js";
import { verbatim } from "../lib/text.js";
import { blocksOf, picture } from "../transcript/message.js";
import { isProxied } from "./actions.js";
import { KINDS } from "./inspector.js";

const PAGE = 100;

/** @param {Block} block */
function drawBlock(block) {
  if (block.type === "text") return verbatim(block.text ?? "");
  if (block.type === "image") return picture(block);
  const text =
    block.type === "toolCall"
      ? `${block.name}(${JSON.stringify(block.arguments)})`
      : (block.thinking ?? JSON.stringify(block));
  return h("div", {}, h("div", "field", block.type === "toolCall" ? "tool call" : block.type), verbatim(text));
}

/** @param {string} key @param {Part} part */
function drawPart(key, { kind, tokens, entryId, altered, message }) {
  const source = kind === "summary" ? link("compaction", { key, id: entryId }) : link("session", { key, at: entryId });
  return h(
    "article",
    { class: `part ${kind}`, "aria-label": KINDS[kind], tabindex: -1 },
    h(
      "header",
      {},
      h("span", `swatch ${kind}`),
      h("strong", {}, message.role),
      kind === "summary" && h("span", "tag", "Summary"),
      altered && h("span", "tag warn", "Differs from the original"),
      !entryId && kind !== "system" && h("span", "tag", "Added to keep the request valid"),
      h("span", "size", plural(tokens, "token")),
      entryId && h("a", { href: source }, kind === "summary" ? "Compaction" : "Original"),
    ),
    ...blocksOf(message.content).map(drawBlock),
  );
}

/**
 * @param {State} state
 * @param {URLSearchParams} _
 * @param {AbortSignal} signal
 * @returns {Panel}
 */
export function modelView(state, _, signal) {
  const { key } = state;
  const scroller = new Scroller("What the model gets", (/** @type {Part} */ part) => drawPart(key, part), signal);
  const lead = h("div", "model-lead");
  /** @type {(offset: number) => Promise<ModelWindow>} */
  const read = (offset) => get(sessionPath(key, "window"), { offset, limit: PAGE }, signal);
  let shown = "";

  async function refresh() {
    const { parts, tools, tokens, count: total } = await read(0);
    // Starting over loses the reader's place, so it takes a change in the request.
    if (shown === (shown = `${total} ${tokens} ${parts.map(({ entryId }) => entryId)}`)) return;
    const caveat = isProxied(key) ? " The client adds its own system prompt and tools, which are not stored." : "";
    const declared = [
      h("span", "tool", plural(tools.length, "tool")),
      h("span", "gist", tools.map(({ name }) => name).join(", ")),
    ];
    fill(
      lead,
      h(
        "p",
        "muted",
        `The next request starts with these ${plural(total, "message")}: ${count(tokens)} tokens.${caveat}`,
      ),
      tools.length > 0 && fold("fold", declared, () => [verbatim(JSON.stringify(tools, null, 2))]),
    );
    let offset = parts.length;
    const newer = async () => {
      const more = offset < total ? (await read(offset)).parts : [];
      offset += more.length;
      return more.length ? more : null;
    };
    scroller.show({ items: parts, newer }, 0);
  }
  return { element: h("div", "panel", lead, h("div", "viewport", scroller.element)), refresh };
}
