// Each plugin: what it exports, what it may do, and how its calls have gone.

/** @import { Page, Plugin } from "../types.js" */
import { get } from "../lib/api.js";
import { facts, fill, h, refill } from "../lib/dom.js";
import { count, duration } from "../lib/format.js";
import { coalesced, onChange } from "../lib/live.js";
import { explain } from "../lib/notices.js";
import { setTitle } from "../lib/routes.js";
import { inline } from "../lib/text.js";

/** Installing a plugin sends no event. */
const POLL_MS = 3000;

/** @param {string[]} names @param {string} className */
const tags = (names, className = "tag") =>
  names.length > 0 && h("span", "tags", ...names.map((name) => h("span", className, name)));

/** @param {Plugin} plugin */
function state({ enabled, fault, exports }) {
  if (!enabled) return h("span", "tag", "Disabled");
  if (fault) return h("span", "tag bad", exports.length ? "Running an older version" : "Failed to load");
  return exports.length ? h("span", "tag good", "Ready") : h("span", "tag", "Loads on first use");
}

/** @param {Plugin} plugin */
function card(plugin) {
  const { id, calls, errors, logs } = plugin;
  const missing = plugin.needs.filter((grant) => !plugin.allow.includes(grant));
  const lines = logs
    .toReversed()
    .map(({ level, message }) => h("div", `log-line ${level}`, h("span", "level", level), h("span", {}, message)));
  return h(
    "section",
    { class: "card plugin", "aria-label": id },
    h("header", {}, h("h2", {}, id), h("span", "muted", plugin.version), state(plugin)),
    h("p", {}, plugin.label),
    h("p", "path", plugin.path ?? "Bundled"),
    plugin.fault && explain(plugin.fault),
    facts([
      ["Exports", tags(plugin.exports)],
      ["Grants", tags(plugin.allow) || "None"],
      ["Asks for, not granted", tags(missing, "tag warn")],
      ["Calls", count(calls)],
      ["Failures", count(plugin.failures)],
      ["Mean time", calls > 0 && duration(plugin.totalMs / calls)],
      ["Longest", calls > 0 && duration(plugin.maxMs)],
      ["Model tokens", plugin.modelTokens > 0 && count(plugin.modelTokens)],
    ]),
    errors.length > 0 && h("div", "stack", h("h3", {}, "Recent errors"), ...errors.toReversed().map(explain)),
    logs.length > 0 &&
      h(
        "div",
        "stack",
        h("h3", {}, "Log, newest first"),
        h("div", { class: "log", role: "group", "aria-label": `Log of ${id}`, tabindex: 0 }, ...lines),
      ),
  );
}

/** @type {Page} */
export async function pluginsPage(root, _, signal) {
  setTitle("Plugins");
  const cards = h("div", "cards");
  const draw = async () => refill(cards, ...(await get("/v1/plugins", {}, signal)).plugins.map(card));
  await draw();
  const lead =
    "Figures count from when each was loaded. Write one with `tersely plugin new`, and add it with `tersely plugin install`.";
  fill(root, h("div", "sheet", h("h1", {}, "Plugins"), h("p", "lead", ...inline(lead)), cards));
  const refresh = coalesced(draw);
  const poll = setInterval(refresh, POLL_MS);
  signal.addEventListener("abort", () => clearInterval(poll));
  onChange(refresh, signal);
}
