// A stretch of one branch, which grows at either end as it is read.

/** @import { Entry, HistoryPage } from "../types.js" */
import { get, sessionPath } from "../lib/api.js";
import { isShown } from "./entry.js";

const PAGE = 100;

export class Stretch {
  /** Each entry's place, counted from wherever the stretch began. @type {Map<string, number>} */
  places = new Map();
  /** The entries to show. @type {Entry[]} */
  items = [];
  /** @type {(() => Promise<Entry[] | null>) | undefined} */
  older = async () => (this.#before ? this.#prepend(await this.#read({ before: this.#before })) : null);
  /** @type {(() => Promise<Entry[] | null>) | undefined} */
  newer;
  /** @type {string | null} */
  #before = null;
  /** @type {string | undefined} */
  #last;
  #firstPlace = 0;
  #read;

  /**
   * @param {{ key: string, sessionId?: string | null }} transcript
   * @param {AbortSignal} signal
   */
  constructor({ key, sessionId }, signal) {
    /** @type {(query: import("../lib/api.js").Query) => Promise<HistoryPage>} */
    this.#read = async (query) => {
      /** @type {HistoryPage} */
      const page = await get(sessionPath(key, "history"), { limit: PAGE, sessionId, withheld: true, ...query }, signal);
      page.entries.forEach((entry) => (entry.withheld = page.withheld?.includes(entry.id)));
      return page;
    };
  }

  /**
   * Reads the first page: around `at` if it is given, and otherwise the one that ends the stretch.
   * @param {{ at?: string | null, end?: string | null }} where without `end`, the branch's own end
   */
  async open({ at, end }) {
    /** @param {HistoryPage} page */
    const cut = ({ entries, next }) => ({
      next,
      entries: entries.slice(0, entries.findIndex(({ id }) => id === end) + 1 || undefined),
    });
    const page = cut(await this.#read({ until: at ?? end }));
    this.items = this.#prepend(page);
    this.#last = page.entries.at(-1)?.id;
    if (at) {
      this.newer = async () => {
        if (this.#last === end) return null;
        const last = this.#last;
        // A page of large entries is cut short at its older end, so ask for fewer until it joins on.
        let added = null;
        for (let ahead = PAGE / 2; !added && ahead >= 1; ahead = Math.floor(ahead / 2)) {
          added = this.#append(cut(await this.#read({ until: last, ahead, limit: ahead + 1 })));
        }
        return this.#last === last ? null : added;
      };
      this.items.push(...((await this.newer()) ?? []));
    }
    return this;
  }

  /**
   * The index of the item that is this entry, or of the last one before it.
   * @param {string} id
   */
  indexOf(id) {
    const place = this.places.get(id) ?? 0;
    return Math.max(
      0,
      this.items.findLastIndex((entry) => (this.places.get(entry.id) ?? 0) <= place),
    );
  }

  /** What has been added to the present branch; null if that no longer follows on from this stretch. */
  async catchUp() {
    return this.#append(await this.#read({}));
  }

  /** @param {HistoryPage} page */
  #prepend({ entries, next }) {
    this.#before = next;
    this.#firstPlace -= entries.length;
    entries.forEach(({ id }, at) => this.places.set(id, this.#firstPlace + at));
    return entries.filter(isShown);
  }

  /** @param {HistoryPage} page */
  #append({ entries }) {
    const joint = entries.findIndex(({ id }) => id === this.#last);
    if (joint < 0) return null;
    const added = entries.slice(joint + 1);
    added.forEach(({ id }) => this.places.set(id, this.#firstPlace + this.places.size));
    this.#last = added.at(-1)?.id ?? this.#last;
    return added.filter(isShown);
  }
}
