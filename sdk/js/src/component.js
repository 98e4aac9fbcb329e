// Turns a plugin object into the component's exports.

import "./globals.js";

import { current } from "./backend.js";
import { Failed, PluginError, toWit } from "./errors.js";
import { json, list, mismatch, optional, string } from "./values.js";

/** @import { CustomMessage, Decision, Plan, Plugin, Session, Summary } from "../types/index.js" */

const EVENTS = /** @type {const} */ ({
  "session-start": "onSessionStart",
  "before-prompt-build": "onBeforePromptBuild",
  "turn-end": "onTurnEnd",
  "after-compaction": "onAfterCompaction",
  "before-reset": "onBeforeReset",
});

const HANDLERS = ["summarize", "beforeCompact", ...Object.values(EVENTS)];

/**
 * A plugin may have methods of its own, but a misspelt handler would silently never run.
 * @param {string} name
 */
function checkSpelling(name) {
  const plain = name.toLowerCase().replaceAll("_", "").replace("summarise", "summarize");
  const meant = HANDLERS.find((handler) => handler.toLowerCase() === plain);
  if (meant && meant !== name) throw new TypeError(`\`${name}\` would never be called; name it \`${meant}\``);
}

/**
 * The interfaces that the plugin defines, beside `about`.
 * @param {Plugin} plugin
 */
export function exportsOf(plugin) {
  if (typeof plugin?.id !== "string") throw new TypeError('the default export must be `definePlugin({ id: "…" })`');
  Object.keys(plugin).forEach(checkSpelling);
  const extension = Object.values(EVENTS).some((name) => plugin[name]);
  const defined = { provider: plugin.summarize, hook: plugin.beforeCompact, extension };
  return Object.entries(defined).flatMap(([name, present]) => (present ? [name] : []));
}

/** @param {Summary | undefined} summary */
function lowerSummary(summary) {
  if (typeof summary === "string") return { text: string(summary), details: null };
  if (typeof summary?.text !== "string") throw mismatch("a summary: a string or { text, details }", summary);
  return { text: string(summary.text), details: summary.details === undefined ? null : json(summary.details) };
}

/** @param {Decision} given */
function lowerDecision(given) {
  if (Object.getPrototypeOf(given) !== Object.prototype) throw mismatch("a decision", given);
  // So that `{ cancel: isBusy ? "busy" : undefined }` means what it says.
  const fields = Object.entries(given).filter(([, value]) => value !== undefined && value !== null);
  const decision = /** @type {Decision} */ (Object.fromEntries(fields));
  if ("cancel" in decision) return { tag: "cancel", val: string(decision.cancel) };
  if ("summary" in decision) {
    const firstKeptEntryId = optional(decision.firstKeptEntryId);
    return { tag: "supply", val: { summary: lowerSummary(decision.summary), firstKeptEntryId } };
  }
  const { instructions, pins = [], ...rest } = decision;
  const [unknown] = Object.keys(rest);
  if (unknown) throw new TypeError(`a decision has instructions, pins, cancel or summary, not \`${unknown}\``);
  return { tag: "proceed", val: { instructions: optional(instructions), pins: list(pins, string) } };
}

/** @param {CustomMessage} message */
function lowerMessage(message) {
  if (typeof message?.text !== "string") throw mismatch("a message: { text, display }", message);
  return { text: string(message.text), display: Boolean(message.display) };
}

/**
 * The exception and its frames in the author's own files.
 * @param {unknown} error
 * @param {string} origins
 */
function report(error, origins) {
  const lines = origins.split("\n");
  const stack = error instanceof Error ? (error.stack ?? "") : "";
  const frames = [...stack.matchAll(/at (.*) \(.*bundle\.mjs:(\d+).*\)/g)].flatMap(([, name, line]) => {
    const origin = lines[Number(line) - 1];
    return origin ? [`    at ${name} (${origin})`] : [];
  });
  return [String(error), ...frames].join("\n");
}

/**
 * @param {Plugin} plugin
 * @param {import("./backend.js").Backend} imports
 * @param {string} origins For each line of the bundle, a line with its `file:line`; empty for the SDK's own.
 */
export function bind(plugin, imports, origins) {
  const { id, label = id, version = "0.1.0", needs = [] } = plugin;
  const manifest = { id: string(id), label: string(label), version: string(version), needs: list(needs, string) };
  current.backend = imports;

  /** @type {<T>(call: () => T) => T} */
  function guard(call) {
    try {
      return call();
    } catch (error) {
      throw toWit(error instanceof PluginError ? error : new Failed(report(error, origins)));
    }
  }

  /** @type {(session: Session, event: { tag: keyof typeof EVENTS, val: never }) => CustomMessage[]} */
  const onEvent = (session, { tag, val }) => list(plugin[EVENTS[tag]]?.(session, val) ?? [], lowerMessage);

  return {
    about: { describe: () => manifest },
    provider: {
      /** @param {Plan} plan */
      summarize: (plan) => guard(() => lowerSummary(plugin.summarize?.(plan))),
    },
    hook: {
      /** @param {Plan} plan */
      sessionBeforeCompact: (plan) => guard(() => lowerDecision(plugin.beforeCompact?.(plan) ?? {})),
    },
    extension: {
      /** @type {typeof onEvent} */
      onEvent: (session, event) => guard(() => onEvent(session, event)),
    },
  };
}
