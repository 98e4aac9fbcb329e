// The frame around the list of sessions: search, and the way to the other pages.

import { h, switcher } from "../lib/dom.js";
import { go, link } from "../lib/routes.js";
import { sessionList } from "./session-list.js";

/** @param {HTMLDialogElement} help */
export function sidebar(help) {
  const query = h("input", {
    id: "search",
    type: "search",
    placeholder: "Search the originals",
    "aria-label": "Search the originals",
    required: true,
  });
  /** @param {SubmitEvent} event */
  const submit = (event) => {
    event.preventDefault();
    go("search", { q: query.value });
  };
  const list = sessionList();
  const shelf = switcher("Which sessions", { active: "Sessions", archived: "Archived" }, (value) =>
    list.show(value === "archived"),
  );
  shelf.select("active");
  return h(
    "nav",
    { class: "sidebar", "aria-label": "Sessions and pages" },
    h(
      "a",
      { class: "brand", href: link("start") },
      h("img", { src: "/console/icon.svg", alt: "", width: 22, height: 22 }),
      "Tersely",
    ),
    h("form", { role: "search", submit }, query),
    shelf.element,
    list.element,
    h(
      "div",
      "sidebar-foot",
      h("a", { href: link("start") }, "Connect or import"),
      h("a", { href: link("plugins") }, "Plugins"),
      h("button", { type: "button", class: "plain", click: () => help.showModal() }, "Keys"),
    ),
  );
}
