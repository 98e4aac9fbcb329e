import type { Completion, Entry, Json, Level, Plan, Prompt, Request, Session } from "./index.js";

/** What the imports answer with, and what the plugin has written. */
export interface Host {
  settings: Record<string, Json>;
  state?: Json;
  /** Unset, model calls are denied. */
  model?(prompt: Prompt): string | Completion;
  window: number;
  history: Entry[];
  files: Record<string, string>;
  /** Unset, requests are denied. */
  http?(request: Request): { status: number; headers?: [string, string][]; body: string };
  prompts: Prompt[];
  logs: [Level, string][];
}

/** Makes a fresh host, which answers the imports from now on. */
export function useHost(fields?: Partial<Host>): Host;

/** What a person typed. */
export function user(text: string): Entry;
export function assistant(text: string): Entry;
/** An assistant message that makes one call. */
export function call(id: string, name: string, args: Json): Entry;
export function result(callId: string, text: string, fields?: Partial<Entry>): Entry;
export function session(): Session;
/** A manual compaction of these entries, which get the ids `e1`, `e2` and so on. */
export function plan(entries: Entry[], fields?: Partial<Plan>): Plan;
