// The first run, and the way to add more: connect an agent, import a file, or chat.

/** @import { Page, Status } from "../types.js" */
import { call, get, post, sessionPath } from "../lib/api.js";
import { fill, h, switcher } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { explain, notify, report } from "../lib/notices.js";
import { go, setTitle } from "../lib/routes.js";
import { inline } from "../lib/text.js";

/** The daemon's limit for a request's body. */
const MAX_UPLOAD_BYTES = 128 << 20;

/** @type {Record<string, string>} */
const SETUPS = {
  anthropic: `export ANTHROPIC_BASE_URL=${location.origin}/proxy/anthropic`,
  openai: `export OPENAI_BASE_URL=${location.origin}/proxy/openai/v1`,
  ollama: `export OPENAI_BASE_URL=${location.origin}/proxy/ollama/v1`,
  own: `curl ${location.origin}/v1/sessions/demo/entries \\
  -H "Authorization: Bearer $(cat ~/.tersely/token)" \\
  -d '{"messages": [{"role": "user", "content": "Hello"}]}'`,
};

/** @param {string} title @param {string} text @param {import("../lib/dom.js").Child[]} rest */
const card = (title, text, ...rest) =>
  h("section", { class: "card", "aria-label": title }, h("h2", {}, title), h("p", {}, ...inline(text)), ...rest);

function connect() {
  const command = h("pre", "command");
  const apis = switcher(
    "API",
    { anthropic: "Anthropic", openai: "OpenAI", ollama: "Ollama", own: "Your own loop" },
    (api) => fill(command, SETUPS[api]),
  );
  apis.select("anthropic");
  return card(
    "Connect an agent",
    "Change its base URL and nothing else. Its session appears here with its first request.",
    apis.element,
    command,
  );
}

/** @param {AbortSignal} signal */
function importer(signal) {
  const outcome = h("div", { class: "stack", role: "status" });

  /** @param {File} file */
  async function upload(file) {
    fill(outcome, h("p", "muted", `Importing ${file.name}…`));
    if (file.size > MAX_UPLOAD_BYTES)
      return fill(outcome, explain({ message: "the file is too large to upload", hint: "run `tersely import FILE`" }));
    try {
      const { key, sessionId, current, entries, warnings } = await call("POST", "/v1/import", {
        query: { name: file.name },
        body: file,
        signal,
      });
      const more = warnings.length > 1 ? ` (and ${warnings.length - 1} more)` : "";
      notify(
        `Imported ${file.name}: ${count(entries)} entries.${warnings.length ? ` Warning: ${warnings[0]}${more}` : ""}`,
      );
      go("session", { key, sessionId: current ? null : sessionId });
    } catch (error) {
      fill(outcome, explain(/** @type {Error} */ (error)));
    }
  }

  const picker = h("input", { type: "file", "aria-label": "Transcript file" });
  picker.addEventListener("change", () => picker.files?.[0] && upload(picker.files[0]).then(() => (picker.value = "")));
  const text =
    "A session of Claude Code, Codex, pi or OpenClaw, or a JSON list of messages. For a whole OpenClaw folder, run `tersely import ~/.openclaw`.";
  return card("Import a transcript", text, picker, outcome);
}

/** @param {Status} status */
function chat({ model }) {
  const title = "Chat here";
  if (!model)
    return card(title, 'First set `agents.defaults.model` in `~/.tersely/config.json5`, such as `"ollama/qwen3:8b"`.');
  const name = h("input", { type: "text", "aria-label": "Name of the session", value: "main", required: true });
  /** @param {SubmitEvent} event */
  async function submit(event) {
    event.preventDefault();
    try {
      // Appending nothing creates the session, and the answer to a description has its key in full.
      await post(sessionPath(name.value, "entries"), { messages: [] });
      go("session", { key: (await get(sessionPath(name.value))).session.key });
    } catch (error) {
      report(error);
    }
  }
  return card(
    title,
    `Talk to \`${model}\` in a session of this name.`,
    h("form", { class: "field-row", submit }, name, h("button", {}, "Open")),
  );
}

/** @type {Page} */
export async function startPage(root, _, signal) {
  setTitle("Start");
  /** @type {Status} */
  const status = await get("/v1/status", {}, signal);
  fill(
    root,
    h(
      "div",
      "sheet",
      h("h1", {}, "See what your model sees"),
      h(
        "p",
        "lead",
        "Tersely keeps each conversation whole and fits it into the model's window. Add one to see what fills that window, and what each compaction took away.",
      ),
      h("div", "cards", connect(), importer(signal), chat(status)),
      h(
        "p",
        "colophon",
        `Tersely ${status.version} · summaries by ${status.provider} · `,
        h("a", { href: "/openapi.json" }, "OpenAPI document"),
      ),
    ),
  );
}
