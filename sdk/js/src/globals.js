// Mends the globals of QuickJS in a snapshot. It runs before the plugin's own code.

import { current } from "./backend.js";
import { log } from "./index.js";

/** @param {unknown} value */
function show(value) {
  try {
    return typeof value === "object" && !(value instanceof Error) ? JSON.stringify(value) : String(value);
  } catch {
    return String(value);
  }
}

/** @type {(level: import("../types/index.js").Level) => (...values: unknown[]) => void} */
function logger(level) {
  // While the snapshot is made, there is no log to write to.
  return (...values) => current.backend && log(values.map(show).join(" "), level);
}

globalThis.console ??= /** @type {Console} */ ({
  debug: logger("debug"),
  log: logger("info"),
  info: logger("info"),
  warn: logger("warn"),
  error: logger("error"),
});

// The snapshot holds the generator's seed, so each instance would draw the same numbers.
// Shifting them by an amount taken from the clocks keeps them uniform, and differs in each call.
const frozen = Math.random;
Math.random = () => {
  // `performance.now()` counts from a moment in the build, on another clock, so it may be negative.
  const ticks = (Date.now() % 1e6) + Math.abs(performance.now()) * 1e6;
  return (frozen() + (((ticks % 1e9) * Math.SQRT2) % 1)) % 1;
};
