// The size of the context after each entry, with the threshold and each compaction.

/** @import { Point } from "../types.js" */
/** @import { State } from "./page.js" */
import { fill, h, svg } from "../lib/dom.js";
import { count, moment, plural, short } from "../lib/format.js";
import { go } from "../lib/routes.js";

const INSET = { top: 10, right: 8, bottom: 4, left: 40 };
/** The pointer takes a compaction over its neighbours from this many pixels away. */
const SNAP = 8;

/** Round values from zero to at most `top`. @param {number} top */
function ticks(top) {
  const magnitude = 10 ** Math.floor(Math.log10(top / 3));
  const step = magnitude * ([1, 2, 5].find((factor) => factor * magnitude >= top / 3.5) ?? 10);
  return Array.from({ length: Math.floor(top / step) + 1 }, (_, at) => at * step);
}

/**
 * @param {State} state
 * @param {AbortSignal} signal
 */
export function chart(state, signal) {
  const plot = h("div", "plot");
  const readout = h("span", "readout");
  const [from, basis, to] = [h("span"), h("span"), h("span")];

  function draw() {
    const { points, whole } = state.timeline;
    const isEmpty = state.detail?.leafId === null;
    plot.classList.toggle("none", isEmpty);
    const [width, height, last] = [plot.clientWidth, plot.clientHeight, points.at(-1)];
    if (isEmpty || !last || !width) {
      [plot, from, basis, to].forEach((part) => fill(part));
      return void fill(readout, isEmpty && "Starts with the first message");
    }
    const threshold = state.detail?.threshold;
    const peak = Math.max(...points.map(({ tokens }) => tokens));
    const top = 1.06 * Math.max(peak, threshold ?? 0, 10);
    /** @param {Point} point */
    const x = ({ position }) =>
      INSET.left + (position / Math.max(last.position, 1)) * (width - INSET.left - INSET.right);
    /** @param {number} tokens */
    const y = (tokens) => height - INSET.bottom - (tokens / top) * (height - INSET.top - INSET.bottom);
    /** @param {string} className @param {number} tokens */
    const level = (className, tokens) =>
      svg("path", { class: className, d: `M${INSET.left} ${Math.round(y(tokens)) + 0.5}H${width - INSET.right}` });

    const line = points
      .map((point, at) =>
        point.compaction && at ? `H${x(point)}V${y(point.tokens)}` : `${at ? "L" : "M"}${x(point)} ${y(point.tokens)}`,
      )
      .join("");
    const compactions = points.filter((point) => point.compaction);
    const cursor = svg("g", {});
    const summary = `${whole ? "" : "last "}${count(last.position + 1)} entries · peak ${short(peak)} · ${plural(compactions.length, "compaction")}`;

    /** @param {MouseEvent} event */
    function pointAt({ clientX }) {
      const left = clientX - plot.getBoundingClientRect().left;
      /** @param {Point} point */
      const distance = (point) => Math.abs(x(point) - left) - (point.compaction ? SNAP : 0);
      return points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
    }
    const listeners = {
      /** @param {MouseEvent} event */
      pointermove(event) {
        const point = pointAt(event);
        fill(
          cursor,
          svg("path", { class: "cursor", d: `M${x(point)} ${INSET.top}V${y(0)}` }),
          svg("circle", { class: "cursor-dot", cx: x(point), cy: y(point.tokens), r: 3 }),
        );
        fill(
          readout,
          [`${point.compaction ? "compacted to " : ""}${count(point.tokens)} tokens`, moment(point.timestamp)]
            .filter(Boolean)
            .join(" · "),
        );
      },
      pointerleave: () => [fill(cursor), fill(readout, summary)],
      /** @param {MouseEvent} event */
      click(event) {
        const { compaction, entryId } = pointAt(event);
        if (compaction) go("compaction", { key: state.key, id: entryId });
        else go("session", { key: state.key, at: entryId });
      },
    };

    fill(
      plot,
      svg(
        "svg",
        { width, height, role: "img", "aria-label": `Context size: ${summary}`, ...listeners },
        ...ticks(top).flatMap((tokens) => [
          level("grid", tokens),
          svg("text", { class: "tick", x: INSET.left - 8, y: y(tokens) + 3 }, short(tokens)),
        ]),
        svg("path", { class: "area", d: `${line}V${y(0)}H${INSET.left}Z` }),
        svg("path", { class: "line", d: line }),
        !!threshold && level("threshold", threshold),
        !!threshold &&
          svg(
            "text",
            { class: "threshold-label", x: INSET.left + 4, y: y(threshold) - 4 },
            `compacts at ${short(threshold)}`,
          ),
        ...compactions.map((point) => svg("circle", { class: "compacted", cx: x(point), cy: y(point.tokens), r: 4 })),
        cursor,
      ),
    );
    fill(readout, summary);
    fill(from, moment(points[0].timestamp));
    const isAboveNow = last.tokens > 1.1 * (state.detail?.tokens ?? Infinity);
    fill(basis, isAboveNow && "As counted at each reply, with that request's system prompt and tools");
    fill(to, moment(last.timestamp));
  }

  const resized = new ResizeObserver(draw);
  resized.observe(plot);
  signal.addEventListener("abort", () => resized.disconnect());
  const element = h(
    "section",
    { class: "chart", "aria-label": "Context over time" },
    h("header", {}, h("h2", {}, "Context over time"), readout),
    plot,
    h("div", "axis", from, basis, to),
  );
  return { element, draw };
}
