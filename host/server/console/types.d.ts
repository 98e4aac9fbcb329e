// The parts of the API's answers that the console reads. /openapi.json has them whole.

export interface Session {
  key: string;
  sessionId: string;
  archived: boolean;
  pinned: boolean;
  unread: boolean;
  updatedAt: number;
  pinnedAt?: number;
  lastReadAt?: number;
  markedUnreadAt?: number;
  lastActivityAt?: number;
  label?: string;
  displayName?: string;
  subject?: string;
  model?: string;
  modelProvider?: string;
  contextTokens?: number;
  contextWindow?: number;
  compactionCount: number;
}

export interface SessionDetail {
  session: Session;
  model: string | null;
  tokens: number;
  window: number | null;
  windowSource: string;
  threshold: number | null;
  leafId: string | null;
  compactionId: string | null;
  pins: string[];
  compacting: boolean;
  lastFailure: CompactionResult | null;
}

export interface Status {
  version: string;
  model: string | null;
  window: number | null;
  provider: string;
}

export type Change =
  | { type: "ready" | "lagged" }
  | { type: "session.changed"; session: Session; appended: number }
  | { type: "session.deleted" | "compaction.start" | "compaction.complete"; key: string };

export interface Block {
  type: string;
  text?: string;
  thinking?: string;
  name?: string;
  arguments?: unknown;
  data?: string;
  mimeType?: string;
}

export type Content = string | Block[] | undefined;

export interface Message {
  role: string;
  content?: Content;
  writtenBy?: string;
  toolName?: string;
  isError?: boolean;
  model?: string;
  stopReason?: string;
  errorMessage?: string;
  display?: boolean;
  summary?: string;
  command?: string;
  output?: string;
}

export interface Entry {
  type: string;
  id: string;
  timestamp?: string;
  anchorId?: string;
  message?: Message;
  customType?: string;
  content?: Content;
  display?: boolean;
  data?: { kind?: string };
  summary?: string;
  tokensBefore?: number;
  tokensAfter?: number;
  tersely?: { provider: string; standIn: boolean; reason: string; attempts: Attempt[]; durationMs: number };
  provider?: string;
  modelId?: string;
  label?: string;
  /** Set by the console, from the page's list. */
  withheld?: boolean;
}

export interface HistoryPage {
  entries: Entry[];
  next: string | null;
  withheld?: string[];
}

export type Kind = "system" | "summary" | "user" | "assistant" | "toolResult";

export interface Part {
  kind: Kind;
  tokens: number;
  entryId: string | null;
  altered: boolean;
  message: Message;
}

export interface ModelWindow {
  tokens: number;
  kinds: Partial<Record<Kind, number>>;
  tools: { name: string }[];
  count: number;
  parts: Part[];
}

export interface Point {
  position: number;
  entryId: string;
  timestamp: string;
  tokens: number;
  compaction: boolean;
}

export interface Timeline {
  points: Point[];
  whole: boolean;
}

export interface Attempt {
  provider: string;
  outcome: "ok" | "declined" | "failed" | "crashed";
  error?: string;
  hint?: string;
  durationMs: number;
}

export interface CompactionResult {
  compacted: boolean;
  provider: string | null;
  summary: string | null;
  account: string | null;
  standIn: boolean;
  tokensBefore: number;
  tokensAfter: number;
  attempts: Attempt[];
  entryId: string | null;
  anchorId: string | null;
  reason?: string;
}

export interface Checkpoint {
  id: string;
  sessionId: string;
  timestamp: string;
  anchorId: string | null;
  provider: string | null;
  standIn: boolean;
  tokensBefore: number;
  tokensAfter: number | null;
  undone: boolean;
  active: boolean;
}

export interface Branch {
  leafId: string;
  active: boolean;
  timestamp: string;
  preview: string;
}

export interface Losses {
  lines: { total: number; kept: number };
  names: { total: number; kept: number };
  lostNames: { name: string; mentions: number; entryId: string }[];
  entries: { entryId: string; lines: string[]; names: string[] }[];
  whole: boolean;
}

export interface Hit {
  key: string;
  sessionId: string;
  entryId: string;
  role: string;
  timestamp: string;
  snippet: string;
}

export interface Problem {
  message: string;
  hint?: string | null;
}

export interface Plugin {
  id: string;
  label: string;
  version: string;
  path: string | null;
  enabled: boolean;
  exports: string[];
  allow: string[];
  needs: string[];
  calls: number;
  failures: number;
  totalMs: number;
  maxMs: number;
  modelTokens: number;
  errors: Problem[];
  logs: { level: string; message: string }[];
  fault: Problem | null;
}

/** Fills `root`, and stops all its work when `signal` aborts. */
export type Page = (root: HTMLElement, params: URLSearchParams, signal: AbortSignal) => Promise<void>;
