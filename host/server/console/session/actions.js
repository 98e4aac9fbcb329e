// What can be done to a session, from whichever page.

/** @import { Session } from "../types.js" */
import { call, post, sessionPath } from "../lib/api.js";
import { notify } from "../lib/notices.js";
import { go } from "../lib/routes.js";

/** The history of such a session is its client's, so only the client can add to it or move in it. @param {string} key */
export const isProxied = (key) => /^agent:[^:]*:proxy:/.test(key);

/** @param {string} key @param {{ pinned?: boolean, archived?: boolean, unread?: boolean }} body */
export const patch = (key, body) => call("PATCH", sessionPath(key), { body });

/**
 * @param {string} key
 * @param {string} entryId
 * @param {boolean} pinned
 * @returns {Promise<string[]>} the ids that are pinned now
 */
export async function pin(key, entryId, pinned) {
  const { pins } = await post(sessionPath(key, "pins"), { entryId, pinned });
  notify(pinned ? "Pinned. Every later summary will quote this entry." : "Unpinned.");
  return pins;
}

/** @param {string} key */
export async function undo(key) {
  await post(sessionPath(key, "undo"));
  notify("Undone. The model sees again what that summary replaced.");
}

/** @param {string} key @param {string} entryId */
export async function continueFrom(key, entryId) {
  await post(sessionPath(key, "leaf"), { entryId });
  notify("The session now goes on from here. What came after is kept as a branch.");
  go("session", { key });
}

/**
 * Opens the new session that a request makes.
 * @param {Promise<Session>} request
 */
export async function openFork(request) {
  go("session", { key: (await request).key });
  notify("This is a new session. The one it came from is unchanged.");
}
