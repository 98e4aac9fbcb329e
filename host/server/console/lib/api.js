// Calls the daemon's public API, with the token that this tab was given.

const TOKEN = "tersely.token";

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  /** @param {string} value */
  set: (value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

export class ApiError extends Error {
  /** @param {{ code: string, message: string, hint?: string }} error */
  constructor({ code, message, hint }) {
    super(message);
    this.code = code;
    this.hint = hint;
  }
}

const unreachable = () =>
  new ApiError({ code: "unreachable", message: "the daemon does not answer", hint: "start it with `tersely serve`" });

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */
/** @typedef {{ query?: Query, body?: object, signal?: AbortSignal }} Options */

/** @param {Query} query */
export function queryString(query) {
  const given = Object.entries(query).flatMap(([name, value]) => (value == null ? [] : [[name, String(value)]]));
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/**
 * A successful response, unread. A file is sent as it is, and any other body as JSON.
 * @param {string} method
 * @param {string} path
 * @param {Options} options
 */
export async function send(method, path, { query = {}, body, signal } = {}) {
  const headers = { authorization: `Bearer ${encodeURI(token.get() ?? "")}` };
  const request = { method, headers, signal, body: body instanceof Blob ? body : JSON.stringify(body) };
  const response = await fetch(path + queryString(query), request).catch((cause) => {
    throw signal?.aborted ? cause : unreachable();
  });
  if (response.ok) return response;
  // What answers without an error body is a reverse proxy that has lost the daemon.
  const refusal = await response.json().catch(() => null);
  throw refusal?.error?.code ? new ApiError(refusal.error) : unreachable();
}

/**
 * @param {string} method
 * @param {string} path
 * @param {Options} [options]
 * @returns {Promise<any>}
 */
export const call = async (method, path, options) => (await send(method, path, options)).json();

/** @param {string} path @param {Query} [query] @param {AbortSignal} [signal] */
export const get = (path, query, signal) => call("GET", path, { query, signal });

/** @param {string} path @param {object} [body] @param {AbortSignal} [signal] */
export const post = (path, body, signal) => call("POST", path, { body, signal });

/** @param {string} key @param {string[]} rest */
export const sessionPath = (key, ...rest) => ["/v1/sessions", ...[key, ...rest].map(encodeURIComponent)].join("/");

/**
 * The daemon's server-sent events. A keep-alive comes as an event without data.
 * `EventSource` cannot do this, as it sends no token.
 * @param {Response} response
 * @returns {AsyncGenerator<{ name: string | undefined, data: any }>}
 */
export async function* serverEvents(response) {
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const events = (unfinished + read.value).split("\n\n");
    unfinished = events.pop() ?? "";
    for (const lines of events.map((event) => event.split("\n"))) {
      /** @param {string} name */
      const field = (name) => lines.find((line) => line.startsWith(`${name}:`))?.slice(name.length + 1);
      yield { name: field("event")?.trim(), data: JSON.parse(field("data") ?? "null") };
    }
  }
}
