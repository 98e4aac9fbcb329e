// Who answers the plugin's imports: the component's own, or a test's host.

/** @import { Completion, Entry, Hit, Level, Prompt, Request, Response } from "../types/index.js" */

/**
 * The imports of `plugin.wit` as the runtime gives them. A failed call throws its `WitError` as `payload`.
 * @typedef {{ tag: "declined" | "denied" | "failed", val: string }} WitError
 * @typedef {{ tag: "ok", val: Completion } | { tag: "err", val: WitError }} Answer
 * @typedef {object} Backend
 * @property {{
 *   log(level: Level, message: string): void,
 *   settings(): string,
 *   countTokens(text: string): number,
 *   getState(): string | null,
 *   setState(json: string): void,
 * }} host
 * @property {{
 *   window(): number,
 *   complete(prompt: Prompt): Completion,
 *   completeAll(prompts: Prompt[]): Answer[],
 * }} model
 * @property {{ search(query: string, limit: number): Hit[], read(ids: string[]): Entry[] }} history
 * @property {{ read(path: string): string | null, write(path: string, text: string): void }} workspace
 * @property {{ fetch(request: Request): Pick<Response, "status" | "headers" | "body"> }} http
 */

/** @type {{ backend?: Backend }} */
export const current = {};

export function backend() {
  if (!current.backend) throw new Error("Tersely answers only during a call; in a test, call `useHost()` first");
  return current.backend;
}
