// A list of any length, of which only the rows near the viewport are in the page.
//
// Rows are added and dropped at either end as the reader moves, and what is in view stays put.
// Items that have been loaded are kept, so scrolling back needs no request.

import { h } from "./dom.js";
import { report } from "./notices.js";

/** Rows are kept ready this many pixels past each edge, and dropped at three times that. */
const MARGIN = 1200;
const BATCH = 12;

/**
 * @template T
 * @typedef {object} Source
 * @property {T[]} items
 * @property {() => Promise<T[] | null>} [older] the items before those given so far; null if there are none
 * @property {() => Promise<T[] | null>} [newer]
 */

/** @template T */
export class Scroller {
  #rows = h("div", "rows");
  /** @type {Source<T>} */
  #source = { items: [] };
  /** The index of the first item that has a row. */
  #start = 0;
  #isFilling = false;
  #lastTop = 0;
  #render;
  /** Whether the reader is at the very end, and so stays there as the list grows. */
  isAtEnd = false;

  /**
   * @param {string} label
   * @param {(item: T) => HTMLElement} render
   * @param {AbortSignal} signal
   */
  constructor(label, render, signal) {
    this.#render = render;
    /** Follows the last row. */
    this.footer = h("div", "rows-footer");
    const content = h("div", "scroller-content", this.#rows, this.footer);
    this.element = h("div", { class: "scroller", role: "region", "aria-label": label, tabindex: 0 }, content);
    this.element.addEventListener("scroll", () => this.#scrolled(), { passive: true });
    this.element.addEventListener("keydown", (event) => this.#step(event));
    // Opening a fold at the end must not push its start out of view.
    this.#rows.addEventListener(
      "click",
      (event) => (this.isAtEnd &&= !(event.target instanceof Element && event.target.closest("summary, .more"))),
    );
    const resized = new ResizeObserver(() => {
      if (this.isAtEnd) this.element.scrollTop = this.element.scrollHeight;
      this.#fill();
    });
    [this.element, content].forEach((box) => resized.observe(box));
    signal.addEventListener("abort", () => resized.disconnect());
  }

  /**
   * Starts over, with one item in view. Returns its row.
   * @param {Source<T>} source
   * @param {number | "end"} at
   */
  show(source, at) {
    const index = at === "end" ? source.items.length - 1 : at;
    this.#source = source;
    this.#start = Math.max(0, index - BATCH);
    this.#rows.replaceChildren(...source.items.slice(this.#start, index + BATCH).map(this.#render));
    const row = /** @type {HTMLElement | undefined} */ (this.#rows.children[index - this.#start]);
    this.isAtEnd = at === "end";
    this.element.scrollTop = this.isAtEnd
      ? this.element.scrollHeight
      : (row?.offsetTop ?? 0) - this.element.clientHeight / 4;
    this.#fill();
    return row;
  }

  /** @param {T[]} items */
  append(items) {
    this.#source.items.push(...items);
    if (this.isAtEnd) this.#rows.append(...this.#source.items.slice(this.#end).map(this.#render));
    this.#fill();
  }

  /** Draws the present rows afresh, in place. */
  redraw() {
    const top = this.element.scrollTop;
    this.#rows.replaceChildren(...this.#source.items.slice(this.#start, this.#end).map(this.#render));
    this.element.scrollTop = top;
  }

  /** @param {(row: HTMLElement, item: T) => void} visit */
  forEachRow(visit) {
    [...this.#rows.children].forEach((row, at) =>
      visit(/** @type {HTMLElement} */ (row), this.#source.items[this.#start + at]),
    );
  }

  get #end() {
    return this.#start + this.#rows.childElementCount;
  }

  get #below() {
    return this.element.scrollHeight - this.element.scrollTop - this.element.clientHeight;
  }

  #scrolled() {
    const top = this.element.scrollTop;
    if (this.#below < 4) this.isAtEnd = this.#end === this.#source.items.length && !this.#source.newer;
    // The end can also move away by itself, when the list grows.
    else if (top < this.#lastTop) this.isAtEnd = false;
    this.#lastTop = top;
    this.element.dataset.atEnd = String(this.isAtEnd);
    this.#fill();
  }

  async #fill() {
    if (this.#isFilling) return;
    this.#isFilling = true;
    try {
      // A hidden list has no height, and would never be full.
      while (this.element.clientHeight > 0 && ((await this.#growUp()) || (await this.#growDown()))) this.#trim();
    } catch (error) {
      report(error);
    }
    this.#isFilling = false;
  }

  async #growUp() {
    const source = this.#source;
    if (this.element.scrollTop > MARGIN) return false;
    if (this.#start > 0) {
      const items = source.items.slice(Math.max(0, this.#start - BATCH), this.#start);
      this.#start -= items.length;
      this.#keepingPlace(this.#rows.firstElementChild, () => this.#rows.prepend(...items.map(this.#render)));
      return true;
    }
    if (!source.older) return false;
    const items = await source.older();
    if (!items) source.older = undefined;
    else if (source === this.#source) {
      source.items = items.concat(source.items);
      this.#start += items.length;
    }
    return true;
  }

  async #growDown() {
    const source = this.#source;
    if (this.#below > MARGIN) return false;
    if (this.#end < source.items.length) {
      this.#rows.append(...source.items.slice(this.#end, this.#end + BATCH).map(this.#render));
      return true;
    }
    if (!source.newer) return false;
    const items = await source.newer();
    if (items) source.items.push(...items);
    else source.newer = undefined;
    return true;
  }

  #trim() {
    const view = this.element.getBoundingClientRect();
    const rows = [...this.#rows.children];
    const above = rows.filter((row) => row.getBoundingClientRect().bottom < view.top - 3 * MARGIN);
    const below = this.isAtEnd ? [] : rows.filter((row) => row.getBoundingClientRect().top > view.bottom + 3 * MARGIN);
    const dropped = [...above, ...below];
    if (dropped.some((row) => row.contains(document.activeElement))) this.element.focus({ preventScroll: true });
    this.#start += above.length;
    this.#keepingPlace(rows[above.length], () => dropped.forEach((row) => row.remove()));
  }

  /**
   * Most browsers keep the place by themselves, which does not interrupt a fling; this does the rest.
   * @param {Element | null | undefined} row one that stays
   * @param {() => void} change
   */
  #keepingPlace(row, change) {
    const before = row?.getBoundingClientRect().top ?? 0;
    change();
    const moved = (row?.getBoundingClientRect().top ?? 0) - before;
    if (Math.abs(moved) >= 1) this.element.scrollTop += moved;
    this.#lastTop = this.element.scrollTop;
  }

  /**
   * `j` and `k` move from row to row, starting with the first in view.
   * @param {KeyboardEvent} event
   */
  #step(event) {
    const by = { j: 1, k: -1 }[event.key];
    if (!by || event.ctrlKey || event.metaKey || event.altKey) return;
    const rows = /** @type {HTMLElement[]} */ ([...this.#rows.children]);
    const focused = rows.findIndex((row) => row.contains(document.activeElement));
    const top = this.element.getBoundingClientRect().top;
    const next = focused >= 0 ? rows[focused + by] : rows.find((row) => row.getBoundingClientRect().bottom > top);
    next?.focus({ preventScroll: true });
    next?.scrollIntoView({ block: "nearest" });
  }
}
