// Tells how an action went.

/** @import { Problem } from "../types.js" */
import { fill, h } from "./dom.js";
import { inline } from "./text.js";

const SHOWN_MS = 6000;

export const notices = h("div", { class: "notices", role: "status" });

/** @param {string} text */
export function notify(text) {
  const notice = h("p", "notice", text);
  fill(notices, notice);
  setTimeout(() => notice.remove(), SHOWN_MS);
}

/** @param {string} text */
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? "" : ".");

/**
 * What went wrong, and what to do about it.
 * @param {Problem} problem
 */
export function explain({ message, hint }) {
  return h(
    "div",
    "problem",
    h("p", {}, ...inline(sentence(message))),
    hint && h("p", "hint", ...inline(sentence(hint))),
  );
}

/**
 * Shows an error until it is dismissed. Work that was called off is no error.
 * @param {any} error
 */
export function report(error) {
  if (error.name === "AbortError") return;
  fill(
    notices,
    h("div", "notice failed", explain(error), h("button", { type: "button", click: () => fill(notices) }, "Dismiss")),
  );
}

/**
 * A button that ignores presses while its action runs, and reports a failure.
 * It is never `disabled` for that, which would drop the keyboard's focus.
 * @param {string} caption
 * @param {() => unknown} action
 * @param {import("./dom.js").Attributes} attributes
 */
export function actionButton(caption, action, attributes = {}) {
  const button = h("button", { type: "button", ...attributes }, caption);
  button.addEventListener("click", async () => {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    await Promise.resolve().then(action).catch(report);
    button.ariaDisabled = null;
  });
  return button;
}
