// What a plugin can ask of Tersely. `types/index.d.ts` documents each name.

import { backend } from "./backend.js";
import { attempt, fromWit } from "./errors.js";
import { decode, encode, json, list, mismatch, string, u32 } from "./values.js";

/** @import * as sdk from "../types/index.js" */

export { Declined, Denied, Failed, PluginError } from "./errors.js";

/** @type {typeof sdk.definePlugin} */
export const definePlugin = (plugin) => plugin;

/** @type {typeof sdk.log} */
export function log(message, level = "info") {
  if (!["debug", "info", "warn", "error"].includes(level)) throw mismatch("debug, info, warn or error", level);
  backend().host.log(level, string(String(message)));
}

/** @type {typeof sdk.settings} */
export const settings = (defaults) => ({ ...defaults, ...JSON.parse(backend().host.settings()) });

/** @type {typeof sdk.state} */
export function state(initial) {
  const text = backend().host.getState();
  return text === null ? initial : JSON.parse(text);
}

/** @type {typeof sdk.setState} */
export const setState = (value) => backend().host.setState(json(value));

/** @type {typeof sdk.countTokens} */
export const countTokens = (text) => backend().host.countTokens(string(text));

/** @type {typeof sdk.clip} */
export function clip(text, tokens, keep = "start") {
  /** @param {number} length */
  const part = (length) => (keep === "start" ? text.slice(0, length) : text.slice(text.length - length));
  let fits = 0;
  // Doubling first makes the cost follow the result, not the text.
  let over = Math.min(Math.ceil(Math.max(tokens, 1)) * 4, text.length);
  while (countTokens(part(over)) <= tokens) {
    if (over === text.length) return text;
    [fits, over] = [over, Math.min(over * 2, text.length)];
  }
  while (over - fits > 1) {
    const middle = (fits + over) >>> 1;
    if (countTokens(part(middle)) <= tokens) fits = middle;
    else over = middle;
  }
  return part(fits).isWellFormed() ? part(fits) : part(fits - 1);
}

/** @param {sdk.Prompt} prompt */
function lowerPrompt({ system = "", user, maxTokens }) {
  return { system: string(system), user: string(user), maxTokens: u32(maxTokens) };
}

/** @type {typeof sdk.model} */
export const model = {
  window: () => attempt(() => backend().model.window()),
  complete: (prompt) => attempt(() => backend().model.complete(lowerPrompt(prompt))),
  completeAll(prompts) {
    const answers = backend().model.completeAll(list(prompts, lowerPrompt));
    return answers.map((answer) => (answer.tag === "ok" ? answer.val : fromWit(answer.val)));
  },
};

/** @type {typeof sdk.history} */
export const history = {
  search: (query, limit = 10) => attempt(() => backend().history.search(string(query), u32(limit))),
  read: (ids) => attempt(() => backend().history.read(list(ids, string))),
};

/** @type {typeof sdk.workspace} */
export const workspace = {
  read: (path) => attempt(() => backend().workspace.read(string(path))),
  write: (path, text) => attempt(() => backend().workspace.write(string(path), string(text))),
};

/** @type {typeof sdk.http} */
export const http = {
  fetch(url, { method = "GET", headers = {}, body = "" } = {}) {
    /** @type {sdk.Request} */
    const request = {
      method: string(method),
      url: string(url),
      headers: Object.entries(headers).map(([name, value]) => [string(name), string(value)]),
      body: body instanceof Uint8Array ? body : encode(body),
    };
    const response = attempt(() => backend().http.fetch(request));
    const text = () => decode(response.body);
    return { ...response, text, json: () => JSON.parse(text()) };
  },
};
