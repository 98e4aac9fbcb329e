// Keys that work on every page, and the dialog that lists them.

import { h } from "../lib/dom.js";

/** Each key focuses the first element that its selector finds. */
const TARGETS = [
  { key: "/", selector: "#search", does: "Search the originals" },
  { key: "s", selector: ".sessions a", does: "Go to the list of sessions" },
  { key: "t", selector: "main .scroller", does: "Go to the transcript" },
  { key: "c", selector: ".composer textarea", does: "Write a message" },
];

const OTHERS = [
  { key: "j k", does: "Move to the next or previous entry; Tab then reaches its actions" },
  { key: "Esc", does: "Leave a text field" },
  { key: "?", does: "Show this list" },
];

export function shortcuts() {
  const rows = [...TARGETS, ...OTHERS].flatMap(({ key, does }) => [
    h("dt", {}, ...key.split(" ").map((name) => h("kbd", {}, name))),
    h("dd", {}, does),
  ]);
  const close = h("button", { type: "button", click: () => dialog.close() }, "Close");
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": "Keyboard" }, h("h2", {}, "Keyboard"), h("dl", "keys", ...rows), close);

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || dialog.open) return;
    if (event.target instanceof HTMLElement && event.target.matches("input, textarea, select")) {
      if (event.key === "Escape") document.querySelector("main")?.focus();
      return;
    }
    if (event.key === "?") return dialog.showModal();
    const selector = TARGETS.find(({ key }) => key === event.key)?.selector;
    const target = selector && document.querySelector(selector);
    if (target instanceof HTMLElement) {
      event.preventDefault();
      target.focus();
    }
  });
  return dialog;
}
