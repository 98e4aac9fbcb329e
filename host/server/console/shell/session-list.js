// The live list of sessions. Changes come with their rows, so a busy daemon costs no requests.

/** @import { Session, Status } from "../types.js" */
import { get } from "../lib/api.js";
import { bar, h, refill } from "../lib/dom.js";
import { age, percent, short, titleOf } from "../lib/format.js";
import { coalesced, isGap, onChange } from "../lib/live.js";
import { actionButton } from "../lib/notices.js";
import { currentRoute, link } from "../lib/routes.js";

const PAGE = 100;
const AGE_TICK_MS = 60_000;

/** @param {Session} a @param {Session} b */
const inListOrder = (a, b) => (b.pinnedAt ?? 0) - (a.pinnedAt ?? 0) || b.updatedAt - a.updatedAt;

/**
 * @param {Session} session
 * @param {Status | undefined} defaults for a session that has not called a model yet
 */
function row(session, defaults) {
  const { key, contextTokens: tokens = 0 } = session;
  const window = session.contextWindow ?? defaults?.window;
  const isCurrent = currentRoute().params.get("key") === key;
  return h(
    "a",
    {
      href: link("session", { key }),
      class: session.unread ? "unread" : null,
      "aria-current": isCurrent && "page",
      title: key,
    },
    h(
      "span",
      "name",
      session.unread && h("span", { class: "dot", role: "img", "aria-label": "Unread" }),
      titleOf(session),
    ),
    h("span", "when", session.pinned ? "Pinned" : age(session.updatedAt)),
    h("span", "model", session.model ?? defaults?.model ?? session.kind),
    h(
      "span",
      "use",
      !!window && bar([[tokens > window ? "over" : "used", tokens]], window),
      window ? percent(tokens, window) : short(tokens),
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

  const more = actionButton("Show more", () => ((limit += PAGE), load()), { class: "plain" });

  const draw = coalesced(() => {
    const shown = [...sessions.values()].filter((session) => session.archived === archived).sort(inListOrder);
    shown.slice(limit).forEach(({ key }) => (hasMore = sessions.delete(key)));
    const none = h("p", "empty", archived ? "Nothing is archived." : "No sessions yet.");
    refill(
      element,
      ...shown.slice(0, limit).map((session) => row(session, defaults)),
      defaults && !shown.length && none,
    );
    if (hasMore) element.append(more);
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
