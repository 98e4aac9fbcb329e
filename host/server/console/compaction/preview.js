// Compacting by hand: the originals beside one draft, or two to compare.

/** @import { Page, Plugin, Status } from "../types.js" */
import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { shortKey } from "../lib/format.js";
import { link, setTitle } from "../lib/routes.js";
import { draft } from "./draft.js";
import { originals } from "./originals.js";

const BUILT_IN = ["digest", "summarizeInStages"];

/** @type {Page} */
export async function previewPage(root, params, signal) {
  const key = params.get("key") ?? "";
  setTitle("Compact");
  /** @type {[Status, { plugins: Plugin[] }]} */
  const [status, { plugins }] = await Promise.all([get("/v1/status", {}, signal), get("/v1/plugins", {}, signal)]);
  const installed = plugins
    .filter(({ enabled, exports }) => enabled && exports.includes("provider"))
    .map(({ id }) => id);
  const providers = [...new Set([status.provider, ...installed, ...BUILT_IN])];

  const source = originals({ key }, signal);
  const focus = h("input", {
    type: "text",
    "aria-label": "Instructions",
    placeholder: "What should the summary dwell on? (optional)",
  });
  const panes = h("div", "panes", source.element);
  /** @type {import("./draft.js").Desk} */
  const desk = {
    key,
    providers,
    signal,
    instructions: () => focus.value.trim() || undefined,
    markLosses(pane, { result, losses }) {
      [...panes.children].forEach((other) => other.classList.toggle("marking", other === pane));
      return source.show(result.anchorId, losses);
    },
  };
  const compare = h("button", { type: "button" }, "Compare two");
  compare.addEventListener("click", () => {
    const second = draft(desk, "Draft B", providers[1]);
    panes.append(second);
    panes.classList.add("three");
    compare.remove();
    second.querySelector("select")?.focus();
  });
  panes.append(draft(desk, "Draft A", providers[0]));

  const titles = h(
    "div",
    "titles",
    h("h1", {}, "Compact"),
    h("p", "meta", h("a", { href: link("session", { key }) }, shortKey(key))),
  );
  root.classList.add("comparison");
  fill(root, h("header", "page-head", titles, h("div", "actions grow", focus, compare)), panes);
  await source.show();
  await source.readPins();
}
