// Runs a plugin's logic under Node, with no WebAssembly. `types/testing.d.ts` documents each name.

import { current } from "./backend.js";
import { Denied, PluginError, toWit } from "./errors.js";
import { encode } from "./values.js";

/** @import { Entry, Prompt } from "../types/index.js" */
/** @import * as testing from "../types/testing.js" */

/**
 * Near Tersely's estimate for English, but not equal to it.
 * @param {string} text
 */
const estimate = (text) => Math.ceil(Buffer.byteLength(text) / 3);

/** @type {(role: Entry["role"], origin: Entry["origin"], text: string) => Entry} */
function entry(role, origin, text) {
  const tokens = estimate(text);
  return { id: "", role, origin, text, toolCalls: [], toolCallId: null, isError: false, timestamp: "", tokens };
}

/** @type {typeof testing.user} */
export const user = (text) => entry("user", "person", text);

/** @type {typeof testing.assistant} */
export const assistant = (text) => entry("assistant", "model", text);

/** @type {typeof testing.call} */
export function call(id, name, args) {
  return { ...assistant(""), toolCalls: [{ id, name, arguments: JSON.stringify(args) }] };
}

/** @type {typeof testing.result} */
export const result = (toolCallId, text, fields) => ({ ...entry("tool", "tool", text), toolCallId, ...fields });

/** @type {typeof testing.session} */
export const session = () => ({ key: "agent:main:main", id: "test", model: null });

/** @type {typeof testing.plan} */
export const plan = (entries, fields) => ({
  entries: entries.map((each, at) => ({ ...each, id: each.id || `e${at + 1}` })),
  splitTurn: null,
  firstKeptEntryId: null,
  midTurn: false,
  previousSummary: null,
  instructions: [],
  identifierPolicy: "strict",
  tokenBudget: 2000,
  tokensBefore: entries.reduce((sum, each) => sum + each.tokens, 0),
  contextBudget: 24_000,
  reason: "manual",
  session: session(),
  ...fields,
});

/** @type {(name: string) => never} */
function deny(name) {
  throw new Denied(`the test's host has no \`${name}\``);
}

/** @type {(host: testing.Host) => import("./backend.js").Backend["model"]} */
function modelOf(host) {
  /** @param {Prompt} prompt */
  function complete(prompt) {
    host.prompts.push(prompt);
    const text = host.model ? host.model(prompt) : deny("model");
    if (typeof text !== "string") return text;
    return { text, cutOff: false, inputTokens: estimate(prompt.system + prompt.user), outputTokens: estimate(text) };
  }
  return {
    window: () => (host.model ? host.window : deny("model")),
    complete,
    completeAll: (prompts) =>
      prompts.map((prompt) => {
        try {
          return { tag: "ok", val: complete(prompt) };
        } catch (error) {
          if (error instanceof PluginError) return { tag: "err", val: toWit(error) };
          throw error;
        }
      }),
  };
}

/** @type {typeof testing.useHost} */
export function useHost(fields) {
  /** @type {testing.Host} */
  const host = { settings: {}, window: 32_000, history: [], files: {}, prompts: [], logs: [], ...fields };
  current.backend = {
    host: {
      log: (level, message) => host.logs.push([level, message]),
      settings: () => JSON.stringify(host.settings),
      countTokens: estimate,
      getState: () => JSON.stringify(host.state) ?? null,
      setState: (json) => (host.state = JSON.parse(json)),
    },
    model: modelOf(host),
    history: {
      search: (query, limit) =>
        host.history
          .filter(({ text }) => text.toLowerCase().includes(query.toLowerCase()))
          .slice(0, limit)
          .map(({ id, text }) => ({ entryId: id, snippet: text })),
      read: (ids) => host.history.filter(({ id }) => ids.includes(id)),
    },
    workspace: {
      read: (path) => host.files[path] ?? null,
      write: (path, text) => (host.files[path] = text),
    },
    http: {
      fetch(request) {
        const { status, headers = [], body } = host.http ? host.http(request) : deny("http");
        return { status, headers, body: encode(body) };
      },
    },
  };
  return host;
}
