// The live list of sessions. Changes come with their rows, so a busy daemon costs no requests.

/** @import { Session, Status } from "../types.js" */
import { get } from "../lib/api.js";
import { bar, h, refill } from "../lib/dom.js";
import { age, lastModel, percent, short, titleOf } from "../lib/format.js";
import { coalesced, isGap, onChange } from "../lib/live.js";
import { currentRoute, link } from "../lib/routes.js";

const PAGE = 100;
const AGE_TICK_MS = 60_000;

/**
 * Marking a session read changes its row too, but should not move it from under the pointer.
 * @param {Session} session
 */
const changedAt = ({ updatedAt, lastReadAt = 0, lastActivityAt }) =>
  updatedAt - lastReadAt < 100 ? (lastActivityAt ?? updatedAt) : updatedAt;

/** @param {Session} a @param {Session} b */
const inListOrder = (a, b) => (b.pinnedAt ?? 0) - (a.pinnedAt ?? 0) || changedAt(b) - changedAt(a);

/**
 * @param {Session} session
 * @param {Status | undefined} defaults for a session that has not called a model yet
 */
function row(session, defaults) {
  const { key, contextTokens: tokens } = session;
  const window = session.contextWindow ?? defaults?.window;
  const model = lastModel(session);
  const isCurrent = currentRoute().params.get("key") === key;
  const use =
    tokens == null
      ? []
      : window
        ? [bar([[tokens > window ? "over" : "used", tokens]], window), percent(tokens, window)]
        : [`${short(tokens)} tokens`];
  const dot = session.unread && h("span", { class: "dot", role: "img", "aria-label": "Unread" });
  return h(
    "a",
    {
      href: link("session", { key }),
      class: session.unread && "unread",
      "aria-current": isCurrent && "page",
      title: key,
    },
    h(
      "span",
      "line",
      h("span", "name", dot, titleOf(session)),
      h("span", "when", session.pinned ? "Pinned" : age(changedAt(session))),
    ),
    h(
      "span",
      { class: "line", title: model && "The model and the context at the last reply" },
      h("span", "model", model || (defaults?.model ?? "No model")),
      h("span", "use", ...use),
    ),
  );
}

export function sessionList() {
  const element = h("div", "sessions");
  /** @type {Map<string, Session>} */
  let sessions = new Map();
  /** @type {Status | undefined} */
  let defaults;
  let [archived, limit, hasMore] = [false, PAGE, false];
  /** Changes that come while the list is being read may be newer than it. @type {(() => void)[] | null} */
  let toReplay = null;

  function showMore() {
    limit += PAGE;
    load();
  }

  const draw = coalesced(() => {
    const shown = [...sessions.values()].filter((session) => session.archived === archived).sort(inListOrder);
    shown.slice(limit).forEach(({ key }) => (hasMore = sessions.delete(key)));
    const start = h("a", { href: link("start") }, "Connect an agent or import a file");
    const none = archived
      ? h("p", "empty", "Nothing is archived.")
      : h("p", "empty", "No sessions yet.", h("br"), start);
    const more = hasMore && h("button", { type: "button", class: "plain", click: showMore }, "Show more");
    refill(
      element,
      ...shown.slice(0, limit).map((session) => row(session, defaults)),
      defaults && !shown.length && none,
      more,
    );
  });

  const load = coalesced(async () => {
    toReplay = [];
    const [page, status] = await Promise.all([get("/v1/sessions", { archived, limit }), get("/v1/status")]);
    sessions = new Map(page.sessions.map((/** @type {Session} */ session) => [session.key, session]));
    [defaults, hasMore] = [status, page.next !== null];
    toReplay.forEach((apply) => apply());
    toReplay = null;
    draw();
  });

  onChange((change) => {
    if (isGap(change)) return void load();
    const apply = () => {
      if (change.type === "session.changed") sessions.set(change.session.key, change.session);
      if (change.type === "session.deleted") sessions.delete(change.key);
    };
    apply();
    toReplay?.push(apply);
    draw();
  });
  addEventListener("hashchange", draw);
  setInterval(draw, AGE_TICK_MS);

  /** @param {boolean} onlyArchived */
  function show(onlyArchived) {
    [archived, limit] = [onlyArchived, PAGE];
    load();
  }
  return { element, show };
}
