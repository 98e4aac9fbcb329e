export type Json = null | boolean | number | string | Json[] | { [key: string]: Json | undefined };
export type Level = "debug" | "info" | "warn" | "error";

export interface ToolCall {
  id: string;
  name: string;
  /** JSON text. */
  arguments: string;
}

/** One message. Thinking, images and provider blocks are left out. */
export interface Entry {
  /** Cite it in a summary, and the agent can look the original up. */
  id: string;
  role: "system" | "developer" | "user" | "assistant" | "tool";
  /** Harnesses send text of their own in the user's role, so quote only `person` as the user. */
  origin: "person" | "harness" | "model" | "tool";
  text: string;
  toolCalls: ToolCall[];
  /** For a tool result, the id of its call. */
  toolCallId: string | null;
  isError: boolean;
  /** ISO 8601, or empty where the source had none. */
  timestamp: string;
  tokens: number;
}

export interface Session {
  /** Such as `agent:main:main`. It outlasts resets. */
  key: string;
  id: string;
  model: string | null;
}

/** A compaction that is about to happen. */
export interface Plan {
  /** What the summary replaces, oldest first. */
  entries: Entry[];
  /** If the cut falls inside a turn, the index in `entries` where that turn starts. */
  splitTurn: number | null;
  firstKeptEntryId: string | null;
  /** Whether the agent is between a request and its final answer. */
  midTurn: boolean;
  /** The last summary, which the new one replaces too. */
  previousSummary: string | null;
  instructions: string[];
  identifierPolicy: "strict" | "off" | "custom";
  /** The most that the summary may take, as `countTokens` counts. */
  tokenBudget: number;
  tokensBefore: number;
  /** What the whole context must fit in. */
  contextBudget: number;
  reason: "manual" | "threshold" | "overflow" | "bytes";
  session: Session;
}

/** `details` is stored with the compaction and never sent to a model. */
export type Summary = string | { text: string; details?: Json };

/** Lets the compaction go on. Every later summary quotes the entries whose ids are in `pins`. */
export interface Proceed {
  instructions?: string;
  pins?: string[];
}

/** No compaction now, for this reason. A request that then cannot fit fails. */
export interface Cancel {
  cancel: string;
}

/** Uses this summary and asks no provider. `firstKeptEntryId` keeps one of the plan's entries and all after it. */
export interface Supply {
  summary: Summary;
  firstKeptEntryId?: string | null;
}

export type Decision = Proceed | Cancel | Supply;

/** Appended to the session. It reaches the model in the user's role; with `display`, people see it too. */
export interface CustomMessage {
  text: string;
  display?: boolean;
}

export interface Compacted {
  summary: string;
  provider: string;
  tokensBefore: number;
  tokensAfter: number;
}

/** The component exports only the functions given here. None may be `async`: imports block until they answer. */
export interface Plugin {
  /** Its name in the configuration: lower-case letters, digits and `-`. */
  id: string;
  label?: string;
  version?: string;
  /** The grants that it asks for. Only the configuration gives them. */
  needs?: string[];
  /** The provider. An error, empty text or text over the budget hands over to the built-in summariser. */
  summarize?(plan: Plan): Summary;
  /** The hook. Returning nothing proceeds. */
  beforeCompact?(plan: Plan): Decision | void;
  /** A transcript begins. */
  onSessionStart?(session: Session): CustomMessage[] | void;
  /** A turn is about to go to the model, with these new entries. */
  onBeforePromptBuild?(session: Session, entries: Entry[]): CustomMessage[] | void;
  /** The model gave its final answer; these are the turn's entries that are still live. */
  onTurnEnd?(session: Session, entries: Entry[]): CustomMessage[] | void;
  onAfterCompaction?(session: Session, compacted: Compacted): CustomMessage[] | void;
  /** The transcript is about to be replaced; these are its live entries. */
  onBeforeReset?(session: Session, entries: Entry[]): CustomMessage[] | void;
}

/** Makes the default export of `plugin.js` or `plugin.ts`. */
export function definePlugin<P extends Plugin>(plugin: P): P;

/** Why a call gave no answer. Any other exception is reported as `Failed`, with its stack. */
export class PluginError extends Error {}
/** The plugin chose not to act; the next provider is tried. */
export class Declined extends PluginError {}
/** A grant is missing or used up. The message names the key that would allow the call. */
export class Denied extends PluginError {}
/** A failure that needs no stack. */
export class Failed extends PluginError {}

/** Writes a line to the plugin's log, as `console.log` and its kin do. */
export function log(message: string, level?: Level): void;

/** `plugins.entries.<id>.config` over these defaults. The types are not checked. */
export function settings<T extends object = Record<string, Json>>(defaults?: T): T;

/** The plugin's own state on this branch of this session, or `initial` if it has none. */
export function state<T = Json>(initial: T): T;

/** Replaces that state when the operation commits. A preview or a failed call discards it. */
export function setState(value: Json | object): void;

/** Tersely's estimate, by which budgets are checked. */
export function countTokens(text: string): number;

/** The longest start or end of `text` within `tokens`. */
export function clip(text: string, tokens: number, keep?: "start" | "end"): string;

export interface Prompt {
  system?: string;
  user: string;
  maxTokens: number;
}

export interface Completion {
  text: string;
  /** Whether `maxTokens` ended the text. */
  cutOff: boolean;
  inputTokens: number;
  outputTokens: number;
}

/** The summary model. Needs the grant `model`. */
export const model: {
  /** The window in tokens, which a prompt and its answer must fit. */
  window(): number;
  /** One call, with retries. */
  complete(prompt: Prompt): Completion;
  /** Several calls at once, answered in order. A call that fails has its error in its place. */
  completeAll(prompts: Prompt[]): (Completion | PluginError)[];
};

export interface Hit {
  entryId: string;
  snippet: string;
}

/** The originals of this branch, compacted or not. Needs the grant `history`. */
export const history: {
  /** Finds entries by plain text, best first. */
  search(query: string, limit?: number): Hit[];
  /** An id that is not on this branch is left out. */
  read(ids: string[]): Entry[];
};

/** Text files in the agent's workspace, by relative path. */
export const workspace: {
  /** Null if there is no such file. Needs the grant `workspace`. */
  read(path: string): string | null;
  /** Replaces a file when the operation commits. Needs the grant `workspace:write`. */
  write(path: string, text: string): void;
};

export interface Request {
  method: string;
  url: string;
  headers: [string, string][];
  body: Uint8Array;
}

export interface Response {
  status: number;
  headers: [string, string][];
  body: Uint8Array;
  text(): string;
  json(): unknown;
}

/** HTTP to named hosts. Needs the grant `http:<host>`. */
export const http: {
  /** Any status is an answer; redirects are not followed. */
  fetch(
    url: string,
    init?: { method?: string; headers?: Record<string, string>; body?: string | Uint8Array },
  ): Response;
};
