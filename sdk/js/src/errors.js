// The contract's error, as exceptions.

/** @import { WitError } from "./backend.js" */

export class PluginError extends Error {}

export class Declined extends PluginError {
  name = "Declined";
}

export class Denied extends PluginError {
  name = "Denied";
}

export class Failed extends PluginError {
  name = "Failed";
}

/** @param {WitError} error */
export function fromWit({ tag, val }) {
  return new { declined: Declined, denied: Denied, failed: Failed }[tag](val);
}

/** @type {(error: PluginError) => WitError} */
export function toWit(error) {
  const tag = error instanceof Declined ? "declined" : error instanceof Denied ? "denied" : "failed";
  return { tag, val: error.message.toWellFormed() };
}

/**
 * Calls an import, and throws its error as a `PluginError`.
 * @type {<T>(call: () => T) => T}
 */
export function attempt(call) {
  try {
    return call();
  } catch (error) {
    throw error instanceof Error && "payload" in error ? fromWit(/** @type {WitError} */ (error.payload)) : error;
  }
}
