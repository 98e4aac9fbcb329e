// Sets a conversation's text: a little Markdown, marked passages, and a fold for what is long.

import { h } from "./dom.js";
import { count } from "./format.js";

/** @typedef {(text: string) => (Node | string)[]} Marker */

const FOLD_AT = 2400;
/** Laying out megabytes at once would freeze the page. */
const UNFOLD_BY = 50_000;

/** @type {Marker} */
export const unmarked = (text) => [text];

/**
 * Marks each occurrence of these exact passages. Where two overlap, the earlier and longer wins.
 * @param {string[]} passages
 * @param {string} className
 * @param {(text: string) => string} fold makes both sides alike before they are compared
 * @returns {Marker}
 */
export function marking(passages, className, fold = (text) => text) {
  return (text) => {
    const folded = fold(text);
    const spans = [];
    for (const passage of folded.length === text.length ? passages.filter(Boolean).map(fold) : []) {
      for (let at = folded.indexOf(passage); at >= 0; at = folded.indexOf(passage, at + passage.length))
        spans.push([at, at + passage.length]);
    }
    const nodes = [];
    let done = 0;
    for (const [start, end] of spans.sort((a, b) => a[0] - b[0] || b[1] - a[1])) {
      if (start < done) continue;
      nodes.push(text.slice(done, start), h("mark", className, text.slice(start, end)));
      done = end;
    }
    return [...nodes, text.slice(done)];
  };
}

/**
 * Code spans and bold. Links stay text: a conversation must not steer the reader anywhere.
 * @param {string} text
 * @param {Marker} mark
 * @returns {(Node | string)[]}
 */
export function inline(text, mark = unmarked) {
  return text.split(/(`[^`\n]+`|\*\*[^*\n]+\*\*)/).flatMap((piece, at) => {
    if (at % 2 === 0) return mark(piece);
    return piece.startsWith("`")
      ? h("code", {}, ...mark(piece.slice(1, -1)))
      : h("strong", {}, ...inline(piece.slice(2, -2), mark));
  });
}

/**
 * @param {string} text
 * @param {Marker} mark
 */
function markdown(text, mark) {
  const blocks = [];
  /** @type {string[] | null} */
  let code = null;
  let isSpaced = false;
  for (const line of [...text.split("\n"), null]) {
    const isFence = line === null || line.trimStart().startsWith("```");
    if (code && isFence) {
      blocks.push(h("pre", {}, ...mark(code.join("\n"))));
      code = null;
    } else if (isFence) code = [];
    else if (code) code.push(line);
    else if (line.trim()) {
      const [, quote, heading, bullet, indent, rest] = /^(> ?)?(?:(#{1,6} )|( *[-*] )|( {2}))?([^]*)/.exec(line) ?? [];
      const traits = { quote, heading, item: bullet, nested: bullet?.length > 2, indented: indent, spaced: isSpaced };
      const classes = Object.entries(traits).flatMap(([trait, isSo]) => (isSo ? trait : []));
      blocks.push(h("p", classes.join(" "), ...inline(rest, mark)));
    }
    isSpaced = !line?.trim();
  }
  return blocks;
}

/**
 * @param {HTMLElement} box
 * @param {string} text
 * @param {(text: string) => (Node | string)[]} set
 * @param {number} limit
 */
function folded(box, text, set, limit) {
  // A fold that hides only a few lines is not worth a click.
  const shown = text.length > limit * 1.25 ? limit : text.length;
  box.replaceChildren(...set(text.slice(0, shown).toWellFormed()));
  if (shown < text.length) {
    const unfold = () => {
      box.closest("article")?.focus({ preventScroll: true });
      folded(box, text, set, limit + UNFOLD_BY);
    };
    box.append(
      h(
        "button",
        { type: "button", class: "more", click: unfold },
        `Show more (${count(text.length - shown)} characters)`,
      ),
    );
  }
  return box;
}

/** @param {string} text @param {Marker} mark */
export const prose = (text, mark = unmarked, limit = FOLD_AT) =>
  folded(h("div", "prose"), text, (part) => markdown(part, mark), limit);

/** Exactly as written. @param {string} text @param {Marker} mark */
export const verbatim = (text, mark = unmarked, limit = FOLD_AT) => folded(h("div", "verbatim"), text, mark, limit);
