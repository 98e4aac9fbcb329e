// Follows the daemon's changes, and keeps trying while it is away.

/** @import { Change } from "../types.js" */
import { ApiError, send, serverEvents } from "./api.js";
import { report } from "./notices.js";

const RETRY_MS = 1000;
/** The daemon sends a keep-alive every 15 seconds. */
const SILENCE_MS = 35_000;
const REFRESH_GAP_MS = 250;

/** @type {Set<(change: Change) => void>} */
const listeners = new Set();

/** @param {number} ms */
const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

/**
 * @param {(change: Change) => void} listener
 * @param {AbortSignal} [signal]
 */
export function onChange(listener, signal) {
  if (signal?.aborted) return;
  listeners.add(listener);
  signal?.addEventListener("abort", () => listeners.delete(listener));
}

/**
 * Whether changes may have been missed, so that everything must be read again.
 * @param {Change} change
 */
export const isGap = (change) => change.type === "ready" || change.type === "lagged";

/** @param {Change} change @param {string} key */
export const concerns = (change, key) =>
  isGap(change) || ("session" in change ? change.session.key : "key" in change && change.key) === key;

/**
 * Wraps a refresh so that one runs at a time, and any burst of calls meanwhile makes one more.
 * @param {() => Promise<unknown> | void} refresh
 */
export function coalesced(refresh) {
  let [running, wanted] = [false, false];
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    while (wanted) {
      wanted = false;
      const started = performance.now();
      await refresh()?.catch((error) => error.code === "unreachable" || report(error));
      // A costly refresh of a busy session must leave the daemon time for its work.
      await pause(Math.max(REFRESH_GAP_MS, performance.now() - started));
    }
    running = false;
  };
}

/**
 * Runs until the daemon refuses the token. A hidden tab lets go of its stream, because a browser
 * allows only six connections to one server.
 * @param {(connected: boolean) => void} tell
 */
export async function follow(tell) {
  for (;;) {
    if (document.hidden)
      await new Promise((shown) => document.addEventListener("visibilitychange", shown, { once: true }));
    const stream = new AbortController();
    const hangUp = () => stream.abort();
    document.addEventListener("visibilitychange", hangUp, { signal: stream.signal });
    let watchdog = setTimeout(hangUp, SILENCE_MS);
    try {
      for await (const { data } of serverEvents(await send("GET", "/v1/events", { signal: stream.signal }))) {
        clearTimeout(watchdog);
        watchdog = setTimeout(hangUp, SILENCE_MS);
        if (data?.type === "ready") tell(true);
        if (data) [...listeners].forEach((listener) => listener(data));
      }
    } catch (error) {
      if (error instanceof ApiError && error.code === "unauthorized") return;
    } finally {
      clearTimeout(watchdog);
      hangUp();
    }
    if (!document.hidden) tell(false);
    await pause(RETRY_MS);
  }
}
