// The box to chat in. A reply streams into `reply` until the transcript has the stored one.

import { ApiError, post, send, serverEvents, sessionPath } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { actionButton, explain, notify } from "../lib/notices.js";
import { inline } from "../lib/text.js";

/** Unsent text outlives a change of page. @type {Map<string, string>} */
const drafts = new Map();

/**
 * @param {string} key
 * @param {HTMLElement} reply
 * @param {{ showLatest: () => Promise<void>, catchUp: () => Promise<void> }} transcript
 * @param {AbortSignal} signal
 */
export function composer(key, reply, transcript, signal) {
  const field = h("textarea", { rows: 1, "aria-label": "Message", placeholder: "Message this session, or /status" });
  const stop = actionButton("Stop", () => post(sessionPath(key, "abort")), { hidden: true });
  const submit = h("button", "primary", "Send");
  const streamed = h("div", "verbatim");
  /** Sending the same text again after a failure must not store it twice. */
  let last = { message: "", idempotencyKey: "" };

  /** @param {string} text */
  function setDraft(text) {
    drafts.set(key, (field.value = text));
  }

  /** @param {boolean} isBusy */
  function setBusy(isBusy) {
    [stop.hidden, submit.hidden] = [!isBusy, isBusy];
    field.focus();
  }

  /** @param {string} message */
  async function turn(message) {
    if (message !== last.message)
      last = { message, idempotencyKey: crypto.getRandomValues(new Uint32Array(3)).join("-") };
    const response = await send("POST", sessionPath(key, "turns"), { body: { ...last, stream: true }, signal });
    await transcript.showLatest();
    for await (const { name, data } of serverEvents(response)) {
      if (name === "text") streamed.append(data.text);
      else if (name === "error") throw new ApiError(data.error);
      else if (name === "done") return data;
    }
    throw new Error("the daemon went away before the reply was complete");
  }

  /** @param {Event} event */
  async function onSubmit(event) {
    event.preventDefault();
    const message = field.value.trim();
    if (!message || submit.hidden) return;
    setDraft("");
    setBusy(true);
    fill(
      reply,
      h("div", "entry assistant writing", h("div", "speaker", "Assistant"), h("div", "body", fill(streamed))),
    );
    try {
      const done = await turn(message);
      last.message = "";
      await transcript.catchUp();
      // The answer to a command is not stored, so it is shown here.
      const isCommand = message.startsWith("/") && done.reply;
      fill(reply, isCommand && h("div", { class: "answer verbatim", role: "status" }, ...inline(done.reply)));
      if (done.toolCalls.length) notify("The model called a tool. Only the session's own agent can run it.");
    } catch (error) {
      if (signal.aborted) return;
      const wasStopped = error instanceof ApiError && error.code === "aborted";
      fill(reply, !wasStopped && h("div", { role: "alert" }, explain(/** @type {Error} */ (error))));
      if (wasStopped) last.message = "";
      else setDraft(field.value || message);
    }
    setBusy(false);
  }

  field.value = drafts.get(key) ?? "";
  field.addEventListener("input", () => drafts.set(key, field.value));
  field.addEventListener(
    "keydown",
    (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && onSubmit(event),
  );
  return {
    element: h("form", { class: "composer", submit: onSubmit }, field, submit, stop),
    /** Drops the streamed text, once it has been stored. */
    settle: () => fill(streamed),
  };
}
