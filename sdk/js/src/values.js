// Checks what leaves the component: a value of the wrong type traps at the boundary, with no stack.

/** @type {(wanted: string, value: unknown) => TypeError} */
export function mismatch(wanted, value) {
  if (value instanceof Promise) return new TypeError(`expected ${wanted}, got a promise; remove \`async\``);
  return new TypeError(`expected ${wanted}, got ${value === null ? "null" : typeof value}`);
}

/**
 * Half of a surrogate pair, as `slice` can leave, becomes U+FFFD.
 * @param {unknown} value
 */
export function string(value) {
  if (typeof value !== "string") throw mismatch("a string", value);
  return value.toWellFormed();
}

/** @param {unknown} value */
export function optional(value) {
  return value === undefined || value === null ? null : string(value);
}

/** @param {unknown} value */
export function u32(value) {
  if (typeof value !== "number" || !(value >= 0 && value < 2 ** 32)) throw mismatch("a count", value);
  return Math.floor(value);
}

/** @type {<T, U>(value: T[], item: (value: T) => U) => U[]} */
export function list(value, item) {
  if (!Array.isArray(value)) throw mismatch("an array", value);
  return Array.from(value, (each) => item(each));
}

/** @param {unknown} value */
export function json(value) {
  const text = JSON.stringify(value);
  if (text === undefined) throw mismatch("a JSON value", value);
  return text;
}

// QuickJS has no TextEncoder or TextDecoder; the URI functions are its only UTF-8.

/** @param {string} text */
export function encode(text) {
  return Uint8Array.from(unescape(encodeURIComponent(string(text))), (char) => char.charCodeAt(0));
}

/** @param {Uint8Array} bytes */
export function decode(bytes) {
  return decodeURIComponent(escape(Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")));
}
