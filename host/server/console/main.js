// Signs in, lays out the shell, and shows the page that the address names.

/** @import { Page } from "./types.js" */
import { previewPage } from "./compaction/preview.js";
import { compactionPage } from "./compaction/stored.js";
import { fill, h } from "./lib/dom.js";
import { follow, isGap, onChange } from "./lib/live.js";
import { explain, notices } from "./lib/notices.js";
import { currentRoute, link } from "./lib/routes.js";
import { pluginsPage } from "./pages/plugins.js";
import { searchPage } from "./pages/search.js";
import { startPage } from "./pages/start.js";
import { sessionPage } from "./session/page.js";
import { shortcuts } from "./shell/shortcuts.js";
import { sidebar } from "./shell/sidebar.js";
import { redeemCode, signIn, signOut } from "./shell/sign-in.js";

/** @type {Map<string, Page>} */
const PAGES = new Map([
  ["session", sessionPage],
  ["compaction", compactionPage],
  ["preview", previewPage],
  ["search", searchPage],
  ["plugins", pluginsPage],
]);

const main = h("main", { tabindex: -1 });
const banner = h("div", { class: "banner", role: "alert" });
let visit = new AbortController();
let hasFailed = false;

async function route() {
  await redeemCode().catch(() => {});
  const { page, params } = currentRoute();
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const root = h("div", "page");
  // A narrow screen has room for the list of sessions or for a page.
  document.body.dataset.page = page;
  fill(main, root);
  hasFailed = false;
  try {
    await (PAGES.get(page) ?? startPage)(root, params, signal);
  } catch (error) {
    if (signal.aborted) return;
    hasFailed = true;
    const problem = explain(/** @type {Error} */ (error));
    fill(
      main,
      h("div", "sheet", h("h1", {}, "This page cannot be shown"), problem, h("a", { href: link("") }, "All sessions")),
    );
  }
}

/** @param {boolean} connected */
function showConnection(connected) {
  if (connected) fill(banner);
  else if (!banner.hasChildNodes()) {
    fill(
      banner,
      h("strong", {}, "The daemon is not answering."),
      " This page will catch up when it is back. To start it: ",
      h("code", {}, "tersely serve"),
    );
  }
}

await signIn();
const skip = h("button", { type: "button", class: "skip", click: () => main.focus() }, "Skip to the page");
const back = h("nav", { class: "back", "aria-label": "Back" }, h("a", { href: link("") }, "‹ Sessions"));
const help = shortcuts();
fill(document.body, h("header", "top", skip, banner), back, sidebar(help), main, notices, help);
addEventListener("hashchange", () => {
  main.focus();
  route();
});
onChange((change) => isGap(change) && hasFailed && route());
route();
follow(showConnection).then(signOut);
