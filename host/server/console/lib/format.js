// Numbers, times and names, as people read them.

/** @import { Session } from "../types.js" */

const WHOLE = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/** @param {number} number */
export const count = (number) => WHOLE.format(number);

/** @param {number} number */
export const short = (number) => SHORT.format(number).replace("K", "k");

/** @param {number} number @param {string} noun */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} part @param {number} whole */
export const percent = (part, whole) => `${Math.round((100 * part) / Math.max(whole, 1))}%`;

/** @param {number} before @param {number | null | undefined} after */
export const shrinkage = (before, after) =>
  after == null ? (before ? `from ${short(before)}` : "") : `${short(before)} → ${short(after)}`;

/** @param {number} ms */
export const duration = (ms) => (ms < 1000 ? `${Number(ms.toPrecision(3))} ms` : `${(ms / 1000).toFixed(1)} s`);

/**
 * Empty for an entry without a usable time, as imported ones can be.
 * @param {string | undefined} timestamp
 */
export function moment(timestamp) {
  const time = Date.parse(timestamp ?? "");
  return Number.isNaN(time) ? "" : MOMENT.format(time);
}

/** @param {number} time in milliseconds since the epoch */
export function age(time) {
  const minutes = Math.floor((Date.now() - time) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes}m`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)}h` : DAY.format(time);
}

/** @param {string} key */
export const shortKey = (key) => key.replace(/^agent:main:/, "");

/** @param {Session} session */
export const titleOf = (session) => session.label || session.displayName || session.subject || shortKey(session.key);

/** The model that wrote a session's last reply, if any. @param {import("../types.js").Session} session */
export const lastModel = ({ modelProvider, model }) => [modelProvider, model].filter(Boolean).join("/");
