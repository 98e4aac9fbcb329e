// The TypeScript twin of ../python/plugin.py.

import { Declined, definePlugin, Denied, history, http, model, PluginError, settings, workspace } from "tersely-sdk";
import type { Plan, Summary } from "tersely-sdk";

import extension from "./extension/plugin.js";
import hook from "./hook/plugin.js";
import provider from "./provider/plugin.js";

console.log("there is no log yet, and that must not stop the build");

function explode(): never {
  throw new RangeError("no such luck");
}

const ping = { user: "ping", maxTokens: 5 };

const acts: Record<string, (plan: Plan) => Summary> = {
  throw: explode,
  decline() {
    throw new Declined("not today");
  },
  "wrong-type": () => 42 as never,
  async: (async () => "late") as never,
  "half-a-character": () => "half 😀".slice(0, 6),
  random: () => String(Math.random()),
  spin() {
    for (;;);
  },
  imports(plan) {
    console.warn("a line for", "the log");
    workspace.write("note.md", "café");
    const reply = http.fetch(settings({ url: "" }).url, { method: "POST", headers: { "x-probe": "1" }, body: "café" });
    const found = history.read(history.search("tabs", 1).map((hit) => hit.entryId));
    const text = JSON.stringify({
      model: model.complete(ping).text,
      all: model.completeAll([ping, ping]).map((answer) => (answer instanceof PluginError ? null : answer.text)),
      history: found.map((entry) => [entry.origin, entry.text]),
      files: [workspace.read("note.md"), workspace.read("absent.md")],
      http: [reply.status, reply.json()],
    });
    return { text, details: { entries: plan.entries.length } };
  },
  denials() {
    try {
      return String(history.search("tabs"));
    } catch (error) {
      if (!(error instanceof Denied)) throw error;
      return `${error.message}\n${model.completeAll([ping])[0]}`;
    }
  },
  echo(plan) {
    const entries = plan.entries.slice(0, 4).map((e) => [e.role, e.origin, e.text, e.toolCalls, e.toolCallId]);
    return JSON.stringify([entries, plan.reason, plan.identifierPolicy, plan.session.key]);
  },
};

export default definePlugin({
  id: "js",
  needs: ["model", "history", "workspace:write"],
  summarize: (plan) => (plan.instructions.map((act) => acts[act]).find(Boolean) ?? provider.summarize)(plan),
  beforeCompact(plan) {
    if (plan.instructions.includes("cancel")) return { cancel: "not now" };
    if (plan.instructions.includes("supply")) return { summary: { text: "the hook's own", details: { by: "hook" } } };
    return hook.beforeCompact(plan);
  },
  onAfterCompaction: extension.onAfterCompaction,
  onSessionStart: (session) => [{ text: `Welcome to ${session.key}`, display: true }],
});
